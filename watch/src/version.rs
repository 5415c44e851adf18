//! What a set asks of a store when the recent commits cannot tell it whether a read still holds.

use std::sync::Arc;

use watchpost_internals::Span;

use crate::registry::Registry;

/// A store, across all its versions.
pub trait WatchedStore: Send + Sync {
    /// Where the store's watchers register.
    fn registry(&self) -> &Registry;

    /// The newest version, unless the state was replaced or dropped after `revision`.
    fn successor_of(&self, revision: u64) -> Option<Arc<dyn Version>>;
}

/// One immutable version of a store.
pub trait Version: Send + Sync {
    /// The revision of the commit that made it. No row in it has a higher one.
    fn revision(&self) -> u64;

    /// The store that it belongs to.
    fn store(&self) -> &Arc<dyn WatchedStore>;

    /// How many entries a span of an index holds.
    fn count(&self, index: usize, span: &Span) -> usize;

    /// Whether a span that held this many entries at `revision` now differs. That much tells: a
    /// write leaves a newer row, and deletes alone leave fewer entries.
    fn differs(&self, index: usize, span: &Span, revision: u64, entries: usize) -> bool;
}
