//! What each derived row read, kept in persistent maps so that it is part of the version.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use watchpost_internals::{KeyBytes, Range, Span};
use watchpost_watch::for_stores::Touched;

use super::filing::{Filer, Shelf};
use crate::key::Encoder;
use crate::map::{Batching, Whole};
use crate::slots::Slot;

/// A derivation's number, and the slot of a row of its source.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Reader(pub(super) usize, pub(super) Slot);

const READER_BYTES: usize = 8;

/// One reader's reads, sorted and without repeats.
pub(super) type Filings = SmallVec<[KeyBytes; 2]>;

#[derive(Clone, Default)]
pub(crate) struct Dependencies {
    filer: Filer,
    /// A reader, then a filing.
    by_reader: Batching,
    /// A filing, then a reader.
    by_filing: Batching,
    /// How many filings each derivation has on each shelf.
    shelves: BTreeMap<(Shelf, usize), usize>,
}

impl Reader {
    fn bytes(self) -> [u8; READER_BYTES] {
        ((self.0 as u64) << 32 | u64::from(self.1.0)).to_be_bytes()
    }

    fn at_end_of(entry: &[u8]) -> Self {
        let both = entry.last_chunk().copied().map_or(0, u64::from_be_bytes);
        Self((both >> 32) as usize, Slot(both as u32))
    }
}

impl Dependencies {
    pub(super) fn filings_for(&self, reads: impl Iterator<Item = (usize, Span)>) -> Filings {
        let mut filings = Filings::new();
        reads.for_each(|(index, span)| self.filer.file(index, &span, &mut filings));
        filings.sort_unstable();
        filings.dedup();
        filings
    }

    pub(super) fn filings_of(&self, reader: Reader) -> Filings {
        let entries =
            self.by_reader.read(&Whole).between(&Range::beginning_with(&reader.bytes()), &Whole);
        entries.map(|entry| KeyBytes::new(&entry.key(&Whole)[READER_BYTES..])).collect()
    }

    /// `old` is what [`filings_of`](Self::filings_of) gives.
    pub(super) fn refile(&mut self, reader: Reader, old: &[KeyBytes], new: &[KeyBytes]) {
        let entries = |filing: &[u8]| {
            let parts = [&reader.bytes()[..], filing];
            [[0, 1], [1, 0]].map(|order| {
                let mut entry = Encoder::new();
                order.into_iter().for_each(|part| entry.raw(parts[part]));
                entry.finish()
            })
        };
        for gone in old.iter().filter(|filing| new.binary_search(filing).is_err()) {
            let [by_reader, by_filing] = entries(gone);
            self.by_reader.remove(&by_reader, &Whole);
            self.by_filing.remove(&by_filing, &Whole);
            let shelf = (Shelf::of(gone), reader.0);
            match self.shelves.get_mut(&shelf) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.shelves.remove(&shelf),
            }
        }
        for added in new.iter().filter(|filing| old.binary_search(filing).is_err()) {
            let [by_reader, by_filing] = entries(added);
            self.by_reader.insert(&by_reader, reader.1, 0, &Whole);
            self.by_filing.insert(&by_filing, reader.1, 0, &Whole);
            *self.shelves.entry((Shelf::of(added), reader.0)).or_default() += 1;
        }
    }

    pub(super) fn is_read(&self, index: usize) -> bool {
        self.shelves_of(index).next().is_some()
    }

    /// Visits the readers of these entries, each at most once for each of its reads.
    pub(super) fn for_each_reader(&self, entries: &mut [Touched], mut visit: impl FnMut(Reader)) {
        entries.sort_unstable();
        for entries in entries.chunk_by(|left, right| left.index == right.index) {
            for shelf in self.shelves_of(entries[0].index) {
                for range in self.filer.holding_any(shelf, entries) {
                    let found = self.by_filing.read(&Whole).between(&range, &Whole);
                    found.for_each(|entry| visit(Reader::at_end_of(&entry.key(&Whole))));
                }
            }
        }
    }

    fn shelves_of(&self, index: usize) -> impl Iterator<Item = Shelf> {
        let [first, end] = [0, 1].map(|step| (Shelf::first_of(index + step), 0));
        let mut last = None;
        let shelves = self.shelves.range(first..end).map(|((shelf, _), _)| *shelf);
        shelves.filter(move |shelf| last.replace(*shelf) != Some(*shelf))
    }

    /// Each index that a derived row has read, with that derivation's number. They may repeat.
    pub(crate) fn indexes_read(&self) -> impl Iterator<Item = (usize, usize)> {
        self.shelves.keys().map(|(shelf, derivation)| (shelf.index as usize, *derivation))
    }

    pub(super) fn settle(&mut self) {
        self.by_reader.settle(&Whole);
        self.by_filing.settle(&Whole);
    }
}
