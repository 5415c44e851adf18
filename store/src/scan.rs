//! Walks a range of an index and fetches each entry's row.

use smallvec::SmallVec;
use watchpost_internals::prefetch::{prefetch, prefetch_line};

use crate::map::{Entries, Entry};
use crate::slots::Slots;
use crate::stored::Stored;

/// Rows are scattered in memory, so a forward scan fetches many together, to overlap their cache
/// misses. The first batch is small, because the caller may want only a few rows.
const FIRST_BATCH: usize = 16;
const BATCH: usize = 128;
/// How far the prefetching of rows runs ahead of the caller.
const ROWS_AHEAD: usize = 24;

pub(crate) type Found<'s, R> = (Entry<'s>, &'s Stored<R>);

pub(crate) struct Scan<'s, R> {
    entries: Entries<'s>,
    rows: &'s Slots<R>,
    batch_size: usize,
    /// Where the pointers to some rows are. That at `next` is of the first of `entries`.
    batch: SmallVec<[&'s Option<Stored<R>>; FIRST_BATCH]>,
    next: usize,
}

impl<'s, R> Scan<'s, R> {
    #[inline]
    pub(crate) fn new(entries: Entries<'s>, rows: &'s Slots<R>) -> Self {
        Self { entries, rows, batch_size: FIRST_BATCH, batch: SmallVec::new(), next: 0 }
    }

    /// Says how many rows the caller will take at most.
    #[inline]
    pub(crate) fn expect(&mut self, rows: usize) {
        self.batch_size = rows.min(BATCH);
    }

    /// Uses up the scan without fetching its rows, and returns how many were left.
    pub(crate) fn skip_all(&mut self) -> usize {
        self.entries.skip_all()
    }

    /// Begins a batch with an entry that has just been taken.
    #[inline(never)]
    fn fetch(&mut self, first: Entry<'s>) {
        let (size, mut ahead) =
            (std::mem::replace(&mut self.batch_size, BATCH), self.entries.clone());
        let locate = |slot: &_| {
            let cell = self.rows.cell(*slot).expect("an entry's slot is in use");
            prefetch_line(cell);
            cell
        };
        if size > 1 {
            ahead.prefetch();
        }
        self.next = 0;
        self.batch.clear();
        self.batch.push(locate(&first.slot()));
        while self.batch.len() < size
            && let Some(slots) = ahead.next_slots(size - self.batch.len())
        {
            if self.batch.len() + slots.len() > FIRST_BATCH {
                self.batch.reserve_exact(size - self.batch.len());
            }
            self.batch.extend(slots.iter().map(locate));
        }
        let first = self.batch.iter().take(ROWS_AHEAD).filter_map(|cell| cell.as_ref());
        first.for_each(|row| prefetch::<R>(row));
    }
}

impl<'s, R> Iterator for Scan<'s, R> {
    type Item = Found<'s, R>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.entries.next()?;
        if self.next == self.batch.len() {
            self.fetch(entry);
        }
        let (batch, at) = (&self.batch[..], self.next);
        if let Some(Some(row)) = batch.get(at + ROWS_AHEAD) {
            prefetch::<R>(row);
        }
        self.next += 1;
        Some((entry, batch[at].as_ref()?))
    }
}

impl<R> DoubleEndedIterator for Scan<'_, R> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let entry = self.entries.next_back()?;
        Some((entry, self.rows.get(entry.slot())?))
    }
}
