//! Where a table's indexes file a row.

use std::ops::Range;

use smallvec::SmallVec;
use watchpost_internals::KeyBytes;
use watchpost_watch::for_stores::Touched;

use crate::error::WriteError;
use crate::handle::sealed::Secondary;

/// How a table's rows are filed. All its versions share this.
pub(crate) struct Layout<R: 'static> {
    pub(crate) name: &'static str,
    pub(crate) secondaries: Vec<&'static dyn Secondary<R>>,
    /// The store-wide number of the primary index. The secondaries follow it.
    pub(crate) first_index: usize,
}

/// A row's entries in the secondary indexes, sorted and without repeats.
type RowEntries = SmallVec<[Touched; 4]>;

impl<R> Layout<R> {
    /// The store-wide numbers of the table's indexes.
    pub(crate) fn indexes(&self) -> Range<usize> {
        self.first_index..self.first_index + 1 + self.secondaries.len()
    }

    pub(crate) fn has_unique_index(&self) -> bool {
        self.secondaries.iter().any(|secondary| secondary.is_unique())
    }

    /// Whether an entry of a secondary index is of a unique one.
    pub(crate) fn is_unique(&self, entry: &Touched) -> bool {
        self.secondary_of(entry).is_unique()
    }

    pub(crate) fn clash_at(&self, entry: &Touched) -> WriteError {
        let index = self.secondary_of(entry).identity().name.index.unwrap_or_default();
        WriteError::NotUnique { table: self.name, index }
    }

    fn secondary_of(&self, entry: &Touched) -> &'static dyn Secondary<R> {
        self.secondaries[entry.index - self.first_index - 1]
    }

    fn entries(&self, key: &KeyBytes, row: Option<&R>, out: &mut RowEntries) {
        let Some(row) = row else { return };
        for (index, secondary) in (self.first_index + 1..).zip(&self.secondaries) {
            let suffix = if secondary.is_unique() { &[] } else { &key[..] };
            secondary.for_each_key(row, &mut |entry| {
                let key_len = entry.len();
                entry.raw(suffix);
                out.push(Touched { index, entry: entry.finish(), key_len });
            });
        }
        if !out.is_sorted_by(|left, right| left < right) {
            out.sort_unstable();
            out.dedup();
        }
    }
}

/// The index entries involved in going from one version of a row to another.
pub(crate) struct Refiling {
    primary: Touched,
    old: RowEntries,
    new: RowEntries,
    /// The two are equal, as they are for most updates.
    keeps_keys: bool,
}

impl Refiling {
    /// Runs the key functions. Nothing is changed yet, so they may panic.
    #[inline]
    pub(crate) fn new<R>(
        layout: &Layout<R>,
        key: KeyBytes,
        old: Option<&R>,
        new: Option<&R>,
    ) -> Self {
        let mut refiling = Self {
            primary: Touched { index: layout.first_index, key_len: key.len(), entry: key },
            old: RowEntries::new(),
            new: RowEntries::new(),
            keeps_keys: false,
        };
        layout.entries(&refiling.primary.entry, old, &mut refiling.old);
        layout.entries(&refiling.primary.entry, new, &mut refiling.new);
        refiling.keeps_keys = refiling.old == refiling.new;
        refiling
    }

    #[inline]
    pub(crate) fn key(&self) -> &KeyBytes {
        &self.primary.entry
    }

    /// Every entry that led to the old row or leads to the new one.
    pub(crate) fn touched(&self) -> impl Iterator<Item = &Touched> {
        [&self.primary].into_iter().chain(self.removed()).chain(&self.new)
    }

    #[inline]
    pub(crate) fn add_touched_to(&self, all: &mut Vec<Touched>) {
        all.reserve(1 + self.new.len());
        self.touched().for_each(|entry| all.push(entry.clone()));
    }

    pub(crate) fn removed(&self) -> impl Iterator<Item = &Touched> {
        let old = if self.keeps_keys { &[] } else { &self.old[..] };
        old.iter().filter(|entry| self.new.binary_search(entry).is_err())
    }

    pub(crate) fn added(&self) -> impl Iterator<Item = &Touched> {
        let new = if self.keeps_keys { &[] } else { &self.new[..] };
        new.iter().filter(|entry| self.old.binary_search(entry).is_err())
    }
}

/// The unique entries that rows written as one step let go of, and those that they take.
#[derive(Default)]
pub(crate) struct Trades {
    pub(crate) released: Vec<Touched>,
    claimed: Vec<Touched>,
}

impl Trades {
    pub(crate) fn add(&mut self, row: &Refiling, is_unique: &dyn Fn(&Touched) -> bool) {
        self.released.extend(row.removed().filter(|entry| is_unique(entry)).cloned());
        self.claimed.extend(row.added().filter(|entry| is_unique(entry)).cloned());
    }

    /// An entry that two rows would end up sharing.
    pub(crate) fn clash(&mut self, is_filed: &dyn Fn(&Touched) -> bool) -> Option<&Touched> {
        self.released.sort_unstable();
        self.claimed.sort_unstable();
        let twice = self.claimed.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| &pair[0]);
        let is_kept =
            |entry: &&Touched| is_filed(entry) && self.released.binary_search(entry).is_err();
        twice.or_else(|| self.claimed.iter().find(is_kept))
    }
}
