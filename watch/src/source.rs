//! What a set asks of a store when the recent commits cannot tell it whether a read still holds.

use std::sync::Arc;

use crate::registry::Registry;
use crate::span::Span;

/// A store, across all its versions.
pub trait Source: Send + Sync {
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
    fn source(&self) -> &Arc<dyn Source>;

    /// Sums up a span of an index.
    fn tally(&self, index: usize, span: &Span) -> Tally;
}

/// Enough about a span to tell whether it changed: a write raises `newest`, and deletes alone
/// lower `entries`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// How many entries the span holds.
    pub entries: usize,
    /// The highest revision among their rows.
    pub newest: u64,
}
