//! One version of one table: a map for each index, kept in step.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_watch::hook::{KeyBytes, Span, Tally, Touched};

use crate::error::WriteError;
use crate::handle::Primary;
use crate::handle::sealed::Secondary;
use crate::map::Map;
use crate::stored::Stored;

/// How a table's rows are filed. All its versions share this.
pub(crate) struct Layout<R: 'static> {
    pub(crate) primary: &'static dyn Primary<R>,
    pub(crate) secondaries: Vec<&'static dyn Secondary<R>>,
    /// The store-wide number of the primary index. The secondaries follow it.
    pub(crate) first_index: usize,
}

/// A row's entries in the secondary indexes, sorted and without repeats.
pub(crate) type RowEntries = SmallVec<[Touched; 6]>;

pub(crate) struct TableData<R: 'static> {
    pub(crate) layout: Arc<Layout<R>>,
    /// The primary index, then the secondaries.
    maps: SmallVec<[Map<R>; 4]>,
}

/// A table with its row type erased.
pub(crate) trait AnyTable: Any + Send + Sync {
    fn name(&self) -> &'static str;
    fn len(&self) -> usize;
    fn fork(&self) -> Arc<dyn AnyTable>;
    fn emptied(&self) -> Arc<dyn AnyTable>;
    fn tally(&self, index: usize, span: &Span) -> Tally;
}

impl<R> Layout<R> {
    pub(crate) fn entries(&self, key: &KeyBytes, row: Option<&R>, out: &mut RowEntries) {
        let Some(row) = row else { return };
        for (index, secondary) in (self.first_index + 1..).zip(&self.secondaries) {
            let suffix = if secondary.is_unique() { &[] } else { &key[..] };
            secondary.for_each_key(row, &mut |entry| {
                let key_len = entry.bytes.len();
                entry.raw(suffix);
                out.push(Touched { index, entry: KeyBytes::new(&entry.bytes), key_len });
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
    pub(crate) primary: Touched,
    /// The old row's entries that the new one lacks.
    pub(crate) removed: RowEntries,
    /// All the new row's entries.
    pub(crate) written: RowEntries,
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
            removed: RowEntries::new(),
            written: RowEntries::new(),
        };
        let Self { primary, removed, written } = &mut refiling;
        layout.entries(&primary.entry, old, removed);
        layout.entries(&primary.entry, new, written);
        removed.retain(|entry| written.binary_search(entry).is_err());
        refiling
    }

    pub(crate) fn touched(&self) -> impl Iterator<Item = &Touched> {
        [&self.primary].into_iter().chain(&self.removed).chain(&self.written)
    }
}

impl<R> TableData<R> {
    pub(crate) fn new(layout: Arc<Layout<R>>) -> Self {
        Self { maps: (0..=layout.secondaries.len()).map(|_| Map::new()).collect(), layout }
    }

    /// The map of the index with this store-wide number.
    #[inline]
    pub(crate) fn map(&self, index: usize) -> &Map<R> {
        &self.maps[index - self.layout.first_index]
    }

    #[inline]
    pub(crate) fn get(&self, key: &KeyBytes) -> Option<&Stored<R>> {
        self.maps[0].get(key)
    }

    /// Refuses a new row that takes a unique key from any row but `old`.
    pub(crate) fn check_unique(
        &self,
        refiling: &Refiling,
        old: Option<&Stored<R>>,
    ) -> Result<(), WriteError> {
        for Touched { index, entry, .. } in &refiling.written {
            let secondary = self.layout.secondaries[index - self.layout.first_index - 1];
            if secondary.is_unique()
                && let Some(holder) = self.map(*index).get(entry)
                && Some(holder.revision()) != old.map(Stored::revision)
            {
                let name = secondary.identity().name;
                let (table, index) = (name.table, name.index.unwrap_or_default());
                return Err(WriteError::NotUnique { table, index });
            }
        }
        Ok(())
    }

    pub(crate) fn apply(&mut self, refiling: &Refiling, new: Option<&Stored<R>>) {
        let first = self.layout.first_index;
        for Touched { index, entry, .. } in &refiling.removed {
            self.maps[index - first].remove(entry);
        }
        let Some(new) = new else {
            return self.maps[0].remove(&refiling.primary.entry);
        };
        for Touched { index, entry, .. } in [&refiling.primary].into_iter().chain(&refiling.written)
        {
            self.maps[index - first].insert(entry.clone(), new.clone());
        }
    }
}

impl<R: Send + Sync> AnyTable for TableData<R> {
    fn name(&self) -> &'static str {
        self.layout.primary.identity().name.table
    }

    fn len(&self) -> usize {
        self.maps[0].len()
    }

    fn fork(&self) -> Arc<dyn AnyTable> {
        Arc::new(Self { layout: Arc::clone(&self.layout), maps: self.maps.clone() })
    }

    fn emptied(&self) -> Arc<dyn AnyTable> {
        Arc::new(Self::new(Arc::clone(&self.layout)))
    }

    fn tally(&self, index: usize, span: &Span) -> Tally {
        let entries = self.map(index).between(&span.to_range());
        entries.filter(|(entry, _)| span.contains(entry)).fold(Tally::default(), |sum, (_, row)| {
            Tally { entries: sum.entries + 1, newest: sum.newest.max(row.revision().0) }
        })
    }
}
