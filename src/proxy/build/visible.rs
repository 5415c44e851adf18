//! Cuts shared endpoints down to those that one token may read.

use std::collections::HashMap;
use std::sync::Arc;

use crate::acl::{Authorizer, Permissions};
use crate::proxy::Endpoints;

/// Remembers the last pass, so that a list is gone through again only when it has changed.
#[derive(Default)]
pub(in crate::proxy) struct Visible {
    caller: Option<Permissions>,
    last: ByAddress,
    current: ByAddress,
}

/// The whole list, which is held so that its address is not reused, and the part.
type ByAddress = HashMap<usize, (Endpoints, Endpoints)>;

impl Visible {
    pub(super) fn start_pass(&mut self, caller: &Permissions) {
        std::mem::swap(&mut self.last, &mut self.current);
        self.current.clear();
        if self.caller.as_ref() != Some(caller) {
            self.last.clear();
            self.caller = Some(caller.clone());
        }
    }

    pub(super) fn part_of(&mut self, all: Endpoints, caller: &Permissions) -> Endpoints {
        let address = Arc::as_ptr(&all).addr();
        let cut = || {
            let rows = caller.readable(all.iter().cloned());
            let part = if rows.len() == all.len() { Arc::clone(&all) } else { rows.into() };
            (all, part)
        };
        let known = || self.last.remove(&address).unwrap_or_else(cut);
        Arc::clone(&self.current.entry(address).or_insert_with(known).1)
    }
}
