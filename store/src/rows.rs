//! The iterator over a query's rows, which tells its set how much of the span was really read.

use std::fmt;
use std::iter::FusedIterator;

use watchpost_watch::WatchSet;
use watchpost_watch::hook::{self, KeyBytes, Used};

use crate::scan::Scan;
use crate::stored::Stored;

/// The rows of a query, in key order, from either end.
///
/// In a watching view the query's whole span is watched from the start. If the iterator is dropped
/// before it has returned `None`, that narrows to what each end consumed: after `take(10)`, a
/// change beyond the tenth row wakes nobody. Only a set that another thread is already waiting on
/// can fire in between.
#[must_use = "a query reads and watches only as far as it is iterated"]
pub struct Rows<'s, 'w, R>(StoredRows<'s, 'w, R>);

/// [`Rows`] with their revisions, and cheap to keep. Made by [`Rows::stored`].
#[must_use = "a query reads and watches only as far as it is iterated"]
pub struct StoredRows<'s, 'w, R> {
    entries: Scan<'s, R>,
    progress: Progress<'s, 'w>,
}

#[derive(Default)]
struct Progress<'s, 'w> {
    /// The set, and this read's slot in it.
    watch: Option<(&'w WatchSet, usize)>,
    used: Used<'s>,
}

impl<'s, 'w, R> Rows<'s, 'w, R> {
    #[inline]
    pub(crate) fn new(entries: Scan<'s, R>) -> Self {
        Self(StoredRows { entries, progress: Progress::default() })
    }

    #[inline]
    pub(crate) fn recorded_in(mut self, watch: &'w WatchSet, slot: usize) -> Self {
        self.0.progress.watch = Some((watch, slot));
        self
    }

    /// The first row. Watches from the lower bound through that row.
    pub fn first(mut self) -> Option<&'s R> {
        self.next()
    }

    /// The last row, found without a scan. Watches from the upper bound through that row.
    pub fn last(mut self) -> Option<&'s R> {
        self.next_back()
    }

    /// How many rows there are, found by a scan. Watches the whole span.
    pub fn count(self) -> usize {
        self.0.count()
    }

    /// Yields [`Stored`] rows instead.
    pub fn stored(self) -> StoredRows<'s, 'w, R> {
        self.0
    }
}

impl<'s, R> StoredRows<'s, '_, R> {
    /// As [`Rows::first`].
    pub fn first(mut self) -> Option<&'s Stored<R>> {
        self.next()
    }

    #[inline]
    fn note(
        &mut self,
        next: Option<(&'s KeyBytes, &'s Stored<R>)>,
        end: impl for<'u> FnOnce(&'u mut Used<'s>) -> &'u mut hook::UsedEnd<'s>,
    ) -> Option<&'s Stored<R>> {
        let Some((entry, row)) = next else {
            self.progress.used.exhausted = true;
            return None;
        };
        let end = end(&mut self.progress.used);
        end.furthest = Some(entry);
        end.entries += 1;
        Some(row)
    }
}

impl<'s, R> Iterator for StoredRows<'s, '_, R> {
    type Item = &'s Stored<R>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let next = self.entries.next();
        self.note(next, |used| &mut used.front)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl<R> DoubleEndedIterator for StoredRows<'_, '_, R> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let next = self.entries.next_back();
        self.note(next, |used| &mut used.back)
    }
}

impl<'s, R> Iterator for Rows<'s, '_, R> {
    type Item = &'s R;

    #[inline]
    fn next(&mut self) -> Option<&'s R> {
        self.0.next().map(|row| &**row)
    }

    fn last(self) -> Option<&'s R> {
        Rows::last(self)
    }
}

impl<R> DoubleEndedIterator for Rows<'_, '_, R> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back().map(|row| &**row)
    }
}

impl<R> FusedIterator for StoredRows<'_, '_, R> {}
impl<R> FusedIterator for Rows<'_, '_, R> {}

impl Drop for Progress<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((watch, slot)) = self.watch {
            hook::narrow(watch, slot, self.used);
        }
    }
}

impl<R> fmt::Debug for Rows<'_, '_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").finish_non_exhaustive()
    }
}

impl<R> fmt::Debug for StoredRows<'_, '_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredRows").finish_non_exhaustive()
    }
}
