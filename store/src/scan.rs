//! Walks a range of an index and fetches each entry's row.

use smallvec::SmallVec;
use watchpost_internals::prefetch::{prefetch, prefetch_line};

use crate::map::{Entries, Entry};
use crate::slots::Slots;
use crate::stored::Stored;

/// Rows are scattered in memory, so a forward scan fetches many together, to overlap their cache
/// misses. The batches grow, because the caller may want only a few rows.
const BATCHES: [usize; 3] = [1, 16, 128];
/// How far the prefetching of rows runs ahead of the caller.
const ROWS_AHEAD: usize = 24;
/// A batch this small takes no allocation.
const SMALL_BATCH: usize = 4;

pub(crate) type Found<'s, R> = (Entry<'s>, &'s Stored<R>);
/// An entry, and where its row's pointer is.
type Located<'s, R> = (Entry<'s>, &'s Option<Stored<R>>);

pub(crate) struct Scan<'s, R> {
    entries: Entries<'s>,
    rows: &'s Slots<R>,
    batches_fetched: usize,
    /// What has been taken from the front of `entries`. Those before `next` have been yielded.
    batch: SmallVec<[Located<'s, R>; SMALL_BATCH]>,
    next: usize,
}

impl<'s, R> Scan<'s, R> {
    #[inline]
    pub(crate) fn new(entries: Entries<'s>, rows: &'s Slots<R>) -> Self {
        Self { entries, rows, batches_fetched: 0, batch: SmallVec::new(), next: 0 }
    }

    /// Says that the caller will take every row, so that no batch need be small.
    #[inline]
    pub(crate) fn expect_all(&mut self) {
        self.batches_fetched = BATCHES.len();
    }

    /// Uses up the scan without fetching its rows, and returns how many were left.
    pub(crate) fn skip_all(&mut self) -> usize {
        self.batch.drain(self.next..).len() + self.entries.skip_all()
    }

    fn fetch(&mut self) {
        let size = BATCHES[self.batches_fetched.min(BATCHES.len() - 1)];
        (self.batches_fetched, self.next) = (self.batches_fetched + 1, 0);
        self.batch.clear();
        self.entries.prefetch(size);
        for entry in self.entries.by_ref().take(size) {
            let cell = self.rows.cell(*entry.slot()).expect("an entry's slot is in use");
            prefetch_line(cell);
            if self.batch.len() == SMALL_BATCH {
                self.batch.reserve(size - SMALL_BATCH);
            }
            self.batch.push((entry, cell));
        }
        let first = self.batch.iter().take(ROWS_AHEAD).filter_map(|(_, cell)| cell.as_ref());
        first.for_each(|row| prefetch::<R>(row));
    }

    #[inline]
    fn prefetch_row(&self, at: usize) {
        if let Some((_, Some(row))) = self.batch.get(at) {
            prefetch::<R>(row);
        }
    }
}

impl<'s, R> Iterator for Scan<'s, R> {
    type Item = Found<'s, R>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.next == self.batch.len() {
            self.fetch();
        }
        let &(entry, cell) = self.batch.get(self.next)?;
        self.prefetch_row(self.next + ROWS_AHEAD);
        self.next += 1;
        Some((entry, cell.as_ref()?))
    }
}

impl<R> DoubleEndedIterator for Scan<'_, R> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let entry = match self.entries.next_back() {
            None if self.next < self.batch.len() => self.batch.pop()?.0,
            entry => entry?,
        };
        Some((entry, self.rows.get(*entry.slot())?))
    }
}
