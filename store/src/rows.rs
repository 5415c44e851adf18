//! The iterator over a query's rows, which tells its set how much of the span was really read.

use std::fmt;
use std::iter::FusedIterator;

use watchpost_watch::WatchSet;
use watchpost_watch::hook::{self, Used, UsedEnd};

use crate::map::Entry;
use crate::scan::{Found, Scan};
use crate::stored::Stored;

/// The rows of a query, in key order, from either end.
///
/// In a watching view the query's whole span is watched from the start. If the iterator is dropped
/// before it has returned `None`, that narrows to what each end consumed: after `take(10)`, a
/// change beyond the tenth row wakes nobody. Only a set that is already armed can fire in between.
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
    front: Reach<'s>,
    back: Reach<'s>,
    exhausted: bool,
}

/// The last entry yielded from one end, and how many there were.
type Reach<'s> = (Option<Entry<'s>>, usize);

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

    /// How many rows there are, found by a scan of the index. Watches the whole span.
    ///
    /// [`Store::stats`](crate::Store::stats) has the size of a whole table at once.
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
        next: Option<Found<'s, R>>,
        end: impl for<'p> FnOnce(&'p mut Progress<'s, '_>) -> &'p mut Reach<'s>,
    ) -> Option<&'s Stored<R>> {
        let Some((entry, row)) = next else {
            self.progress.exhausted = true;
            return None;
        };
        let end = end(&mut self.progress);
        *end = (Some(entry), end.1 + 1);
        Some(row)
    }
}

impl<'s, R> Iterator for StoredRows<'s, '_, R> {
    type Item = &'s Stored<R>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let next = self.entries.next();
        self.note(next, |progress| &mut progress.front)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }

    fn count(mut self) -> usize {
        let left = self.entries.skip_all();
        self.progress.front.1 += left;
        self.progress.exhausted = true;
        left
    }

    #[inline]
    fn fold<T, F: FnMut(T, Self::Item) -> T>(mut self, mut sum: T, mut add: F) -> T {
        self.entries.expect_all();
        for row in self {
            sum = add(sum, row);
        }
        sum
    }
}

impl<R> DoubleEndedIterator for StoredRows<'_, '_, R> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let next = self.entries.next_back();
        self.note(next, |progress| &mut progress.back)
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

    fn count(self) -> usize {
        Rows::count(self)
    }

    #[inline]
    fn fold<T, F: FnMut(T, &'s R) -> T>(self, start: T, mut add: F) -> T {
        self.0.fold(start, |sum, row| add(sum, row))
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
            let end = |(last, entries): Reach<'_>| {
                last.map(|last| UsedEnd { furthest: last.key(), entries })
            };
            let used = if self.exhausted {
                Used::All { entries: self.front.1 + self.back.1 }
            } else {
                Used::Ends { front: end(self.front), back: end(self.back) }
            };
            hook::narrow(watch, slot, used);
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
