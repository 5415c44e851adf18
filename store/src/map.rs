//! The persistent ordered map behind each index. No other module names `imbl`.

use std::ops::Bound;

use imbl::ordmap::{OrdMap, RangedIter};
use imbl::shared_ptr::DefaultSharedPtr;
use watchpost_watch::hook::{End, KeyBytes, Range};

use crate::slots::Slot;

/// Entries to slots. A clone is O(1), and a write copies only the nodes that a clone shares.
#[derive(Clone, Default)]
pub(crate) struct Map(OrdMap<KeyBytes, Slot>);

/// The entries of a range, from either end.
pub(crate) type Entries<'m> = RangedIter<'m, KeyBytes, Slot, DefaultSharedPtr>;

impl Map {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn get(&self, entry: &KeyBytes) -> Option<Slot> {
        self.0.get(entry).copied()
    }

    pub(crate) fn insert(&mut self, entry: KeyBytes, slot: Slot) {
        self.0.insert(entry, slot);
    }

    pub(crate) fn remove(&mut self, entry: &KeyBytes) {
        self.0.remove(entry);
    }

    /// Everything between the range's bounds, which may be in the wrong order.
    pub(crate) fn between(&self, range: &Range) -> Entries<'_> {
        let end = match &range.end {
            End::Before(end) => Bound::Excluded(end),
            End::Open => Bound::Unbounded,
        };
        self.0.range::<_, KeyBytes>((Bound::Included(&range.start), end))
    }
}
