//! What a proxy's watchers see, and the indexes and counts that a manager keeps of it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use watchpost_store::Signal;

use super::build::Claim;
use super::ending::Ending;
use super::{Fault, ProxySnapshot};
use crate::catalog::Catalog;

#[derive(Clone, Default, PartialEq)]
pub(super) enum Status {
    #[default]
    Absent,
    /// Certificates are awaited. If their source has failed, this says why.
    Pending(Option<Fault>),
    Ready(Arc<ProxySnapshot>),
}

#[derive(Default)]
pub(super) struct Published {
    pub(super) status: Status,
    /// What the status was made from.
    pub(super) claim: Option<Claim>,
    pub(super) index: u64,
    /// Fires when the status or the claim changes.
    pub(super) changed: Signal,
    /// That of the present watchers. Those who come after a failure get another.
    pub(super) ending: Ending,
}

/// Shared by all the proxies of a manager.
#[derive(Default)]
pub(super) struct Counters {
    last_index: Mutex<u64>,
    pub(super) passes: AtomicU64,
    pub(super) published: AtomicU64,
}

impl Counters {
    /// Certificates and other datacenters change without the catalog, so its index is only a floor.
    /// So is the time: other processes have the same catalog index, and theirs must not pass for ours.
    pub(super) fn next_index(&self, catalog: &Catalog) -> u64 {
        let now = catalog.clock().now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let now = u64::try_from(now.as_micros()).unwrap_or(0);
        let floor = catalog.read().last_index().max(now);
        let mut last = self.last_index.lock();
        *last = floor.max(last.saturating_add(1));
        *last
    }
}
