//! One version of one table: its rows and a map for each index, kept in step.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_watch::hook::{KeyBytes, Range, Span, Tally, Touched};

use crate::error::WriteError;
use crate::handle::sealed::Secondary;
use crate::map::{Batching, Map};
use crate::scan::Scan;
use crate::shortcuts::Shortcuts;
use crate::slots::{Slot, Slots};
use crate::stored::Stored;

/// How a table's rows are filed. All its versions share this.
pub(crate) struct Layout<R: 'static> {
    pub(crate) name: &'static str,
    pub(crate) secondaries: Vec<&'static dyn Secondary<R>>,
    /// The store-wide number of the primary index. The secondaries follow it.
    pub(crate) first_index: usize,
}

/// A row's entries in the secondary indexes, sorted and without repeats.
pub(crate) type RowEntries = SmallVec<[Touched; 4]>;

pub(crate) struct TableData<R: 'static> {
    pub(crate) layout: Arc<Layout<R>>,
    /// The primary index, then the secondaries.
    maps: SmallVec<[Batching; 4]>,
    rows: Slots<R>,
    shortcuts: Shortcuts,
}

/// A table with its row type erased.
pub(crate) trait AnyTable: Any + Send + Sync {
    fn name(&self) -> &'static str;
    fn len(&self) -> usize;
    fn fork(&self) -> Arc<dyn AnyTable>;
    fn emptied(&self) -> Arc<dyn AnyTable>;
    fn finish_writing(&mut self);
    fn tally(&self, index: usize, span: &Span) -> Tally;
}

impl<R> Layout<R> {
    pub(crate) fn entries(&self, key: &KeyBytes, row: Option<&R>, out: &mut RowEntries) {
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
        };
        layout.entries(&refiling.primary.entry, old, &mut refiling.old);
        layout.entries(&refiling.primary.entry, new, &mut refiling.new);
        refiling
    }

    /// Every entry that led to the old row or leads to the new one.
    pub(crate) fn touched(&self) -> impl Iterator<Item = &Touched> {
        [&self.primary].into_iter().chain(self.removed()).chain(&self.new)
    }

    fn removed(&self) -> impl Iterator<Item = &Touched> {
        self.old.iter().filter(|entry| self.new.binary_search(entry).is_err())
    }

    fn added(&self) -> impl Iterator<Item = &Touched> {
        self.new.iter().filter(|entry| self.old.binary_search(entry).is_err())
    }
}

impl<R> TableData<R> {
    pub(crate) fn new(layout: Arc<Layout<R>>) -> Self {
        let maps = (0..=layout.secondaries.len()).map(|_| Batching::default()).collect();
        Self { layout, maps, rows: Slots::new(), shortcuts: Shortcuts::default() }
    }

    /// The map of the index with this store-wide number.
    #[inline]
    pub(crate) fn map(&self, index: usize) -> &Map {
        self.maps[index - self.layout.first_index].read()
    }

    #[inline]
    pub(crate) fn find(&self, index: usize, entry: &KeyBytes) -> Option<(Slot, &Stored<R>)> {
        if index == self.layout.first_index
            && let Some((slot, address)) = self.shortcuts.guess(entry)
        {
            Stored::<R>::prefetch(address);
            if let Some(row) = self.rows.get(slot).filter(|row| row.key() == entry) {
                return Some((slot, row));
            }
        }
        let slot = self.map(index).get(entry)?;
        Some((slot, self.rows.get(slot)?))
    }

    #[inline]
    pub(crate) fn find_primary(&self, key: &KeyBytes) -> Option<(Slot, &Stored<R>)> {
        self.find(self.layout.first_index, key)
    }

    #[inline]
    pub(crate) fn scan(&self, index: usize, range: &Range) -> Scan<'_, R> {
        Scan::new(self.map(index).between(range), &self.rows)
    }

    /// Refuses a row that takes another's key in a unique index.
    pub(crate) fn check_unique(&self, refiling: &Refiling) -> Result<(), WriteError> {
        for Touched { index, entry, .. } in refiling.added() {
            let secondary = self.layout.secondaries[index - self.layout.first_index - 1];
            if secondary.is_unique() && self.map(*index).get(entry).is_some() {
                let name = secondary.identity().name;
                let (table, index) = (name.table, name.index.unwrap_or_default());
                return Err(WriteError::NotUnique { table, index });
            }
        }
        Ok(())
    }

    /// `occupied` is the old row's slot, if there is an old row.
    pub(crate) fn apply(
        &mut self,
        refiling: &Refiling,
        occupied: Option<Slot>,
        new: Option<Stored<R>>,
    ) {
        let first = self.layout.first_index;
        let slot = occupied.unwrap_or_else(|| self.rows.vacant());
        let key = &refiling.primary.entry;
        match (occupied, &new) {
            (None, _) => self.maps[0].insert(key, slot),
            (_, None) => self.maps[0].remove(key),
            _ => {}
        }
        refiling.removed().for_each(|gone| self.maps[gone.index - first].remove(&gone.entry));
        refiling.added().for_each(|new| self.maps[new.index - first].insert(&new.entry, slot));
        self.shortcuts.note(key, slot, new.as_ref().map(Stored::address));
        self.rows.set(slot, new);
    }
}

impl<R: Send + Sync> AnyTable for TableData<R> {
    fn name(&self) -> &'static str {
        self.layout.name
    }

    fn len(&self) -> usize {
        self.maps[0].read().len()
    }

    fn fork(&self) -> Arc<dyn AnyTable> {
        let Self { layout, maps, rows, shortcuts } = self;
        let (maps, rows, shortcuts) = (maps.clone(), rows.clone(), shortcuts.clone());
        Arc::new(Self { layout: Arc::clone(layout), maps, rows, shortcuts })
    }

    fn finish_writing(&mut self) {
        self.maps.iter_mut().for_each(Batching::settle);
        self.shortcuts.commit(self.len());
    }

    fn emptied(&self) -> Arc<dyn AnyTable> {
        Arc::new(Self::new(Arc::clone(&self.layout)))
    }

    fn tally(&self, index: usize, span: &Span) -> Tally {
        let entries = self.scan(index, &span.to_range());
        entries.filter(|(entry, _)| span.contains(&entry.key())).fold(
            Tally::default(),
            |sum, (_, row)| Tally {
                entries: sum.entries + 1,
                newest: sum.newest.max(row.revision().0),
            },
        )
    }
}
