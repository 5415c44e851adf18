//! What snapshots are made from: typed queries, each run once for all the proxies that want it.

mod exports;
mod input;
mod provider;
pub(super) mod queries;

use std::sync::Arc;

use watchpost_store::Signal;

pub(super) use self::input::Input;
#[cfg(test)]
pub(super) use self::provider::Provider;
pub(super) use self::provider::Reading;
use self::queries::{Key, Query, Value};
use super::ManagerOptions;
use crate::catalog::Catalog;
use crate::runtime::{Member, Pool};

/// To ask for an input is to want it watched.
pub(super) trait Inputs {
    fn read_key(&mut self, key: Key) -> Reading<Value>;

    fn read<Q: Query>(&mut self, query: Q) -> Reading<Q::Value> {
        let Reading { value, fault } = self.read_key(query.into());
        Reading { value: value.map(Q::unwrap), fault }
    }

    /// Says which upstream the next reads are for, by its position, if they are for only one.
    fn read_for(&mut self, _upstream: Option<usize>) {}
}

/// The queries that run for one manager's proxies, and what they read.
pub(super) struct SharedInputs {
    pub(super) catalog: Catalog,
    pub(super) options: ManagerOptions,
    pub(super) running: Pool<Key, Input>,
}

/// An input that a proxy's snapshot was made from. It keeps the query running.
pub(super) struct Held {
    input: Arc<Member<Key, Input>>,
    /// Fires when the input has another value than the one that was read.
    pub(super) outdated: Signal,
    pub(super) upstream: Option<usize>,
}

impl Held {
    /// Asks the input, since the signal fires only after the query has run again.
    pub(super) fn is_outdated(&self) -> bool {
        self.input.look(|_, outdated| *outdated != self.outdated)
    }
}

/// The shared inputs, for one pass over one proxy.
pub(super) struct Watching<'a> {
    shared: &'a SharedInputs,
    upstream: Option<usize>,
    pub(super) held: Vec<Held>,
}

impl<'a> Watching<'a> {
    pub(super) fn new(shared: &'a SharedInputs) -> Self {
        Self { shared, upstream: None, held: Vec::new() }
    }
}

impl Inputs for Watching<'_> {
    fn read_key(&mut self, key: Key) -> Reading<Value> {
        let SharedInputs { catalog, options, running } = self.shared;
        let input = running.join(&key, || Input::start(catalog, key.clone().provider(options)));
        let (reading, outdated) = input.look(|reading, signal| (reading.clone(), signal.clone()));
        self.held.push(Held { input, outdated, upstream: self.upstream });
        reading
    }

    fn read_for(&mut self, upstream: Option<usize>) {
        self.upstream = upstream;
    }
}
