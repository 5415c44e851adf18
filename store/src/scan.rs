//! Walks a range of an index and fetches each entry's row.

use watchpost_watch::hook::KeyBytes;

use crate::map::Entries;
use crate::prefetch::prefetch;
use crate::slots::Slots;
use crate::stored::Stored;

/// Rows are scattered in memory, so a forward scan fetches this many together, to overlap their
/// cache misses.
const BATCH: usize = 64;
/// Until this many rows have been asked for, the caller may want only a few.
const UNBATCHED: usize = 4;

type Found<'s, R> = (&'s KeyBytes, &'s Stored<R>);

pub(crate) struct Scan<'s, R> {
    entries: Entries<'s>,
    rows: &'s Slots<R>,
    unbatched: usize,
    /// What has been taken from the front of `entries`. Those before `next` have been yielded.
    batch: Vec<Found<'s, R>>,
    next: usize,
}

impl<'s, R> Scan<'s, R> {
    #[inline]
    pub(crate) fn new(entries: Entries<'s>, rows: &'s Slots<R>) -> Self {
        Self { entries, rows, unbatched: UNBATCHED, batch: Vec::new(), next: 0 }
    }

    fn fetch(&mut self) -> Option<Found<'s, R>> {
        let (entry, slot) = self.entries.next()?;
        let first = (entry, self.rows.get(*slot)?);
        if self.unbatched > 0 {
            self.unbatched -= 1;
            return Some(first);
        }
        let mut slots = [slot; BATCH];
        self.batch.clear();
        self.batch.reserve(BATCH);
        for (kept, (entry, slot)) in slots.iter_mut().zip(&mut self.entries) {
            prefetch(slot);
            *kept = slot;
            self.batch.push((entry, first.1));
        }
        let rows = self.rows.get_each::<BATCH>(&slots[..self.batch.len()]);
        for ((_, row), found) in self.batch.iter_mut().zip(rows) {
            *row = found?;
            prefetch::<R>(row);
        }
        self.next = 0;
        Some(first)
    }
}

impl<'s, R> Iterator for Scan<'s, R> {
    type Item = Found<'s, R>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Some(&found) = self.batch.get(self.next) else {
            return self.fetch();
        };
        self.next += 1;
        Some(found)
    }
}

impl<R> DoubleEndedIterator for Scan<'_, R> {
    fn next_back(&mut self) -> Option<Self::Item> {
        match self.entries.next_back() {
            Some((entry, slot)) => Some((entry, self.rows.get(*slot)?)),
            None if self.next < self.batch.len() => self.batch.pop(),
            None => None,
        }
    }
}
