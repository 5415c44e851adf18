//! The persistent ordered map behind each index. No other module names `imbl`.

use std::ops::Bound;

use imbl::ordmap::{OrdMap, RangedIter};
use imbl::shared_ptr::DefaultSharedPtr;
use watchpost_watch::hook::{End, KeyBytes, Range};

use crate::stored::Stored;

/// Entries to rows. A clone is O(1), and a write copies only the nodes that a clone shares.
pub(crate) struct Map<R>(OrdMap<KeyBytes, Stored<R>>);

/// The entries of a range, from either end.
pub(crate) struct Entries<'m, R>(RangedIter<'m, KeyBytes, Stored<R>, DefaultSharedPtr>);

impl<R> Map<R> {
    pub(crate) fn new() -> Self {
        Self(OrdMap::new())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(crate) fn get(&self, entry: &KeyBytes) -> Option<&Stored<R>> {
        self.0.get(entry)
    }

    pub(crate) fn insert(&mut self, entry: KeyBytes, row: Stored<R>) {
        self.0.insert(entry, row);
    }

    pub(crate) fn remove(&mut self, entry: &KeyBytes) {
        self.0.remove(entry);
    }

    /// Everything between the range's bounds, which may be in the wrong order.
    #[inline]
    pub(crate) fn between(&self, range: &Range) -> Entries<'_, R> {
        let end = match &range.end {
            End::Before(end) => Bound::Excluded(end),
            End::Open => Bound::Unbounded,
        };
        Entries(self.0.range::<_, KeyBytes>((Bound::Included(&range.start), end)))
    }
}

impl<R> Clone for Map<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<'m, R> Iterator for Entries<'m, R> {
    type Item = (&'m KeyBytes, &'m Stored<R>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl<R> DoubleEndedIterator for Entries<'_, R> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back()
    }
}
