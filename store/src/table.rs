//! One version of one table: its rows and a map for each index, kept in step.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_internals::{KeyBytes, Range, Span};
use watchpost_watch::for_stores::Touched;

use crate::change::{Change, Direction};
use crate::error::WriteError;
use crate::hints::{Edit, Edits, Guess, Hints};
use crate::journal::{AnyWrites, Writes};
use crate::layout::{Layout, Refiling, Trades};
use crate::map::{Batching, Map};
use crate::scan::Scan;
use crate::slots::{Slot, Slots};
use crate::state::StoreId;
use crate::stored::Stored;

pub(crate) struct TableData<R: 'static> {
    pub(crate) layout: Arc<Layout<R>>,
    /// The primary index, then the secondaries.
    maps: SmallVec<[Batching; 4]>,
    pub(crate) rows: Slots<R>,
    hints: Hints,
    /// No commit after this revision has written the table.
    pub(crate) written_at: u64,
    /// No row has a lower revision.
    oldest: u64,
    /// Where the latest row was inserted. It has no hint until the commit, and is often read before.
    last_insert: Slot,
}

/// A row, and where it is.
pub(crate) type Placed<R> = (Slot, Stored<R>);

/// A table with its row type erased.
pub(crate) trait AnyTable: Any + Send + Sync {
    fn name(&self) -> &'static str;
    fn len(&self) -> usize;
    fn slots(&self) -> Vec<Slot>;
    /// A copy to write to, which shares everything with this one.
    fn copy(&self) -> Arc<dyn AnyTable>;
    fn emptied(&self) -> Arc<dyn AnyTable>;
    /// Makes the inserts that were held back.
    fn settle(&mut self);
    /// Readies the table for readers of `revision`.
    fn seal(&mut self, revision: u64);
    /// Gives `store` hints of its own.
    fn renew_hints(&mut self, store: StoreId);
    /// What turns another version of this table into this one.
    fn writes_since(&self, older: &dyn AnyTable) -> Box<dyn AnyWrites>;
    fn count(&self, index: usize, span: &Span) -> usize;
    fn differs(&self, index: usize, span: &Span, revision: u64, entries: usize) -> bool;
}

const ROW_TYPE: &str = "a handle's place holds rows of the handle's type";

impl dyn AnyTable {
    #[inline]
    pub(crate) fn typed<R>(&self) -> &TableData<R> {
        (self as &dyn Any).downcast_ref().expect(ROW_TYPE)
    }

    #[inline]
    pub(crate) fn typed_mut<R>(&mut self) -> &mut TableData<R> {
        (self as &mut dyn Any).downcast_mut().expect(ROW_TYPE)
    }
}

impl<R> TableData<R> {
    pub(crate) fn new(layout: Arc<Layout<R>>) -> Self {
        let maps = layout.indexes().map(|_| Batching::default()).collect();
        let (rows, hints, last_insert) = (Slots::new(), Hints::default(), Slot::default());
        Self { layout, maps, rows, hints, written_at: 0, oldest: u64::MAX, last_insert }
    }

    pub(crate) fn len(&self) -> usize {
        self.maps[0].read(&self.rows).len()
    }

    /// Takes `source`'s rows and shares its indexes, if the two have the same. Returns whether they do.
    /// The rows get new revisions, unless all that `source` has had were above `given_out`.
    #[cfg(feature = "save")]
    pub(crate) fn adopt(
        &mut self,
        source: &Self,
        given_out: u64,
        revisions: &crate::draft::Revisions,
    ) -> bool
    where
        R: Clone,
    {
        let indexes = |it: &Self| {
            Vec::from_iter(it.layout.secondaries.iter().map(|it| it.identity().number()))
        };
        if indexes(self) != indexes(source) {
            return false;
        }
        self.maps = source.maps.iter().map(|map| map.settled(&source.rows)).collect();
        (self.oldest, self.rows, self.hints) = if source.oldest > given_out {
            revisions.skip_to(source.written_at);
            (source.oldest, source.rows.clone(), source.hints.detached())
        } else {
            let mut renumber =
                |row: &Stored<R>| Stored::new(row.key().clone(), revisions.next(), R::clone(row));
            (revisions.last() + 1, source.rows.map(&mut renumber), Hints::default())
        };
        true
    }

    /// The map of the index with this store-wide number.
    #[inline]
    pub(crate) fn map(&self, index: usize) -> &Map {
        self.maps[index - self.layout.first_index].read(&self.rows)
    }

    #[inline(always)]
    pub(crate) fn find(&self, index: usize, entry: &[u8]) -> Option<(Slot, &Stored<R>)> {
        if index == self.layout.first_index {
            match self.hints.guess(entry) {
                Guess::At(slot, address) => {
                    Stored::<R>::prefetch(address);
                    if let Some(row) = self.rows.get(slot).filter(|row| **row.key() == *entry) {
                        return Some((slot, row));
                    }
                }
                Guess::Absent => return None,
                Guess::Unknown => {}
            }
        }
        self.search(index, entry)
    }

    /// Starts loading the rows with these primary keys, a step at a time for them all.
    #[cfg(feature = "save")]
    pub(crate) fn prefetch(&self, keys: &[KeyBytes]) {
        keys.iter().for_each(|key| self.hints.prefetch(key));
        for key in keys {
            if let Guess::At(slot, address) = self.hints.guess(key) {
                Stored::<R>::prefetch(address);
                self.rows.cell(slot).into_iter().for_each(watchpost_internals::prefetch::prefetch);
            }
        }
    }

    fn search(&self, index: usize, entry: &[u8]) -> Option<(Slot, &Stored<R>)> {
        let is_last_insert = index == self.layout.first_index
            && self.rows.get(self.last_insert).is_some_and(|row| **row.key() == *entry);
        let slot = if is_last_insert {
            self.last_insert
        } else {
            self.map(index).get(&KeyBytes::new(entry), &self.rows)?
        };
        Some((slot, self.rows.get(slot)?))
    }

    #[inline]
    pub(crate) fn find_primary(&self, key: &KeyBytes) -> Option<(Slot, &Stored<R>)> {
        self.find(self.layout.first_index, key)
    }

    #[inline]
    pub(crate) fn scan(&self, index: usize, range: &Range) -> Scan<'_, R> {
        Scan::new(self.map(index).between(range, &self.rows), &self.rows)
    }

    /// Refuses a row that takes another's key in a unique index.
    pub(crate) fn check_unique(&self, refiling: &Refiling) -> Result<(), WriteError> {
        for entry in refiling.added() {
            if self.layout.is_unique(entry) && self.has(entry) {
                return Err(self.layout.clash_at(entry));
            }
        }
        Ok(())
    }

    /// Writes one row, and returns its slot. `occupied` is the old row's, if there is an old row.
    #[inline]
    pub(crate) fn write(
        &mut self,
        refiling: &Refiling,
        occupied: Option<Slot>,
        new: Option<Stored<R>>,
    ) -> Slot {
        for gone in refiling.removed() {
            self.unfile(gone);
        }
        self.file(refiling, occupied, new)
    }

    /// Writes rows with distinct keys as one step, so that they can trade unique keys, and shows
    /// `written` each write. An error changes nothing.
    pub(crate) fn write_all(
        &mut self,
        changes: &[Change<R>],
        direction: Direction,
        written: &mut dyn FnMut(&Refiling, Slot, &Change<R>),
    ) -> Result<(), WriteError> {
        let layout = Arc::clone(&self.layout);
        let refile = |change: &Change<R>| {
            let (old, new) = change.sides(direction);
            Refiling::new(
                &layout,
                change.row().key().clone(),
                old.map(Stored::as_ref),
                new.map(Stored::as_ref),
            )
        };
        if layout.has_unique_index() {
            let mut trades = Trades::default();
            for change in changes {
                trades.add(&refile(change), &|entry| layout.is_unique(entry));
            }
            if let Some(taken) = trades.clash(&|entry| self.has(entry)) {
                return Err(layout.clash_at(taken));
            }
            for gone in &trades.released {
                self.unfile(gone);
            }
        }
        for change in changes {
            let (refiling, (old, new)) = (refile(change), change.sides(direction));
            for gone in refiling.removed() {
                if !layout.is_unique(gone) {
                    self.unfile(gone);
                }
            }
            let occupied = old.and_then(|old| self.find_primary(old.key())).map(|(slot, _)| slot);
            written(&refiling, self.file(&refiling, occupied, new.cloned()), change);
        }
        Ok(())
    }

    fn has(&self, entry: &Touched) -> bool {
        self.map(entry.index).get(&entry.entry, &self.rows).is_some()
    }

    #[inline]
    fn unfile(&mut self, gone: &Touched) {
        self.maps[gone.index - self.layout.first_index].remove(&gone.entry, &self.rows);
    }

    /// All of a write but removing the old row's entries from the secondary indexes.
    #[inline]
    fn file(
        &mut self,
        refiling: &Refiling,
        occupied: Option<Slot>,
        new: Option<Stored<R>>,
    ) -> Slot {
        // The maps may read a row's key for as long as it has an entry in any.
        let (key, slot) = (refiling.key(), occupied.unwrap_or_else(|| self.rows.vacant()));
        match &new {
            Some(row) => self.oldest = self.oldest.min(row.revision().0),
            None => self.maps[0].remove(key, &self.rows),
        }
        self.rows.set(slot, new);
        if occupied.is_none() {
            self.hints.note_insert();
            self.last_insert = slot;
            self.maps[0].insert(key, slot, key.len(), &self.rows);
        }
        for Touched { index, entry, key_len } in refiling.added() {
            let map = &mut self.maps[index - self.layout.first_index];
            map.insert(entry, slot, entry.len() - key_len, &self.rows);
        }
        slot
    }
}

impl<R: Send + Sync> TableData<R> {
    /// Brings the hints up to date with a commit that wrote this many rows.
    pub(crate) fn edit_hints(&mut self, store: StoreId, writes: usize, edits: Edits<'_>) {
        if self.hints.should_be_renewed(store, writes, self.len()) {
            self.renew_hints(store);
        } else {
            self.hints.edit(store, edits);
        }
    }
}

impl<R: Send + Sync> AnyTable for TableData<R> {
    fn name(&self) -> &'static str {
        self.layout.name
    }

    fn len(&self) -> usize {
        Self::len(self)
    }

    fn slots(&self) -> Vec<Slot> {
        let mut slots = Vec::with_capacity(self.len());
        self.rows.for_each(&mut |slot, _| slots.push(slot));
        slots
    }

    fn copy(&self) -> Arc<dyn AnyTable> {
        let Self { layout, maps, rows, hints, written_at, oldest, last_insert } = self;
        let (layout, rows, hints) = (Arc::clone(layout), rows.clone(), hints.clone());
        let maps = maps.iter().map(|map| map.settled(&rows)).collect();
        Arc::new(Self {
            layout,
            maps,
            rows,
            hints,
            written_at: *written_at,
            oldest: *oldest,
            last_insert: *last_insert,
        })
    }

    fn emptied(&self) -> Arc<dyn AnyTable> {
        Arc::new(Self::new(Arc::clone(&self.layout)))
    }

    fn settle(&mut self) {
        self.maps.iter_mut().for_each(|map| map.settle(&self.rows));
    }

    fn seal(&mut self, revision: u64) {
        self.settle();
        self.written_at = revision;
    }

    fn renew_hints(&mut self, store: StoreId) {
        if self.hints.claim(store, self.len()) {
            return;
        }
        self.hints.renew(store, self.len());
        self.hints.edit(store, &|note| {
            self.rows.for_each(&mut |slot, row| note(row.key(), slot, Edit::Added(row.address())));
        });
    }

    fn writes_since(&self, older: &dyn AnyTable) -> Box<dyn AnyWrites> {
        Box::new(Writes::between(&older.typed::<R>().rows, &self.rows))
    }

    fn count(&self, index: usize, span: &Span) -> usize {
        let (map, range) = (self.map(index), span.to_range());
        if range == Range::all() {
            return map.len();
        }
        let mut entries = map.between(&range, &self.rows);
        if range.only_prefixes {
            entries.filter(|it| range.contains(&it.key(&self.rows))).count()
        } else {
            entries.skip_all()
        }
    }

    fn differs(&self, index: usize, span: &Span, revision: u64, entries: usize) -> bool {
        let range = span.to_range();
        if self.written_at <= revision || index == self.layout.first_index && range == Range::all()
        {
            return self.written_at > revision;
        }
        let now = self.scan(index, &range);
        let mut now =
            now.filter(|(it, row)| !range.only_prefixes || range.contains(&it.key(row.key())));
        let old =
            now.try_fold(0, |old, (_, row)| (row.revision().0 <= revision).then_some(old + 1));
        old != Some(entries)
    }
}
