//! What a transaction has written: for each row, how it began and how it is now.

use std::any::Any;
use std::collections::HashMap;

use foldhash::fast::RandomState;
use smallvec::SmallVec;
use watchpost_internals::KeyBytes;
use watchpost_watch::for_stores::{Touched, Written};

use crate::change::Change;
use crate::feed::{Changes, TableChanges};
use crate::hints::Edit;
use crate::layout::Refiling;
use crate::slots::{Slot, Slots};
use crate::state::{State, StoreId};
use crate::stored::Stored;
use crate::table::{AnyTable, Placed};

/// Past this many index entries a table's writes are no longer listed as they come, since a bulk
/// load often has no watchers to look them up for.
const LISTED_ENTRIES: usize = 4096;

/// A list that outgrows its place makes room for this many at once, which is enough for most commits.
const USUAL_MOST: usize = 8;

/// Each written table's number, with its [`Writes`].
#[derive(Default)]
pub(crate) struct Journal {
    tables: SmallVec<[(usize, Box<dyn AnyWrites>); 2]>,
    has_deletes: bool,
}

/// One table's write set, with one place for each primary key.
pub(crate) struct Writes<R> {
    /// In the order of their first writes.
    rows: SmallVec<[RowWrite<R>; 1]>,
    /// The places of the first rows. It is filled in only when a row may be written again, which
    /// most transactions can rule out.
    places: HashMap<KeyBytes, usize, RandomState>,
    /// The index entries of the changed rows, or `None` if they have to be worked out.
    touched: Option<Vec<Touched>>,
}

struct RowWrite<R> {
    before: Option<Placed<R>>,
    after: Option<Placed<R>>,
}

/// A written row without its type.
pub(crate) struct Moved<'k> {
    pub(crate) key: &'k KeyBytes,
    pub(crate) from: Option<Slot>,
    pub(crate) to: Option<Slot>,
    /// A row that was deleted and put back may have moved and yet be unchanged.
    pub(crate) is_changed: bool,
}

/// [`Writes`] with the row type erased. Each `table` is a version of the one that was written.
pub(crate) trait AnyWrites: Any + Send + Sync {
    fn has_changes(&self) -> bool;
    fn for_each_row(&self, visit: &mut dyn FnMut(Moved<'_>));
    /// Whether listing the index entries would take long.
    fn is_bulk(&self) -> bool;
    /// May run the key functions.
    fn list_entries(&mut self, table: &dyn AnyTable) -> &[Touched];
    fn written(&self, table: &dyn AnyTable) -> Written<'_>;
    fn edit_hints(&self, store: StoreId, table: &mut dyn AnyTable);
    fn changes(&self) -> Box<dyn TableChanges>;
}

impl Journal {
    /// Adds what turned the `older` version of each of these tables into the `newer`.
    pub(crate) fn add_diffs(
        &mut self,
        tables: impl IntoIterator<Item = usize>,
        older: &State,
        newer: &State,
    ) {
        for table in tables.into_iter().filter(|table| !newer.shares_table(*table, older)) {
            self.tables.push((table, newer.tables[table].writes_since(&*older.tables[table])));
        }
    }

    #[inline]
    fn of<R: Send + Sync + 'static>(&mut self, table: usize) -> &mut Writes<R> {
        let at = self.tables.iter().position(|(number, _)| *number == table).unwrap_or_else(|| {
            let writes = Writes::<R>::new(SmallVec::new(), Some(Vec::with_capacity(USUAL_MOST)));
            push(&mut self.tables, (table, Box::new(writes)));
            self.tables.len() - 1
        });
        let writes: &mut dyn Any = &mut *self.tables[at].1;
        writes.downcast_mut().expect("a table's writes have its row type")
    }

    /// The row as it was before the transaction, which began at `base`, if that is not `current`.
    #[inline]
    pub(crate) fn original<R: Send + Sync + 'static>(
        &mut self,
        base: u64,
        table: usize,
        key: &KeyBytes,
        current: Option<&Stored<R>>,
    ) -> Option<&Stored<R>> {
        if !self.may_have_written(base, current) {
            return None;
        }
        let writes = self.of(table);
        let place = writes.place_of(key)?;
        writes.rows[place].before.as_ref().map(|(_, row)| row)
    }

    /// Notes that the row in `slot` went from `old` to `new`.
    #[inline]
    pub(crate) fn record<R: Send + Sync + 'static>(
        &mut self,
        base: u64,
        table: usize,
        refiling: &Refiling,
        slot: Slot,
        [old, new]: [Option<Stored<R>>; 2],
    ) {
        let may_be_written = self.may_have_written(base, old.as_ref());
        self.has_deletes |= new.is_none();
        let write =
            RowWrite { before: old.map(|row| (slot, row)), after: new.map(|row| (slot, row)) };
        self.of(table).record(refiling, write, may_be_written);
    }

    #[inline]
    fn may_have_written<R>(&self, base: u64, current: Option<&Stored<R>>) -> bool {
        current.map_or(self.has_deletes, |row| row.revision().0 > base)
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.tables.iter().any(|(_, writes)| writes.has_changes())
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = (usize, &dyn AnyWrites)> + Clone {
        self.tables.iter().map(|(table, writes)| (*table, &**writes))
    }

    pub(crate) fn tables_mut(&mut self) -> impl Iterator<Item = (usize, &mut dyn AnyWrites)> {
        self.tables.iter_mut().map(|(table, writes)| (*table, &mut **writes))
    }

    pub(crate) fn changes(&self, revision: u64) -> Changes {
        Changes::new(revision, self.tables().map(|(table, writes)| (table, writes.changes())))
    }
}

impl<R> Writes<R> {
    fn new(rows: SmallVec<[RowWrite<R>; 1]>, touched: Option<Vec<Touched>>) -> Self {
        Self { rows, places: HashMap::default(), touched }
    }

    pub(crate) fn between(older: &Slots<R>, newer: &Slots<R>) -> Self {
        let own = |(slot, row): (Slot, &Stored<R>)| (slot, row.clone());
        let mut rows = SmallVec::new();
        for (old, new) in newer.since(older) {
            rows.push(RowWrite { before: old.map(own), after: new.map(own) });
        }
        Self::new(rows, None)
    }

    #[inline]
    fn record(&mut self, refiling: &Refiling, write: RowWrite<R>, may_be_written: bool) {
        // Once a row has been written twice it may be back at its old revision.
        let looks = may_be_written || !self.places.is_empty();
        if let Some(place) = looks.then(|| self.place_of(refiling.key())).flatten() {
            self.rows[place].after = write.after;
            self.touched = None;
        } else {
            push(&mut self.rows, write);
            self.touched.take_if(|touched| touched.len() > LISTED_ENTRIES);
            self.touched.iter_mut().for_each(|it| refiling.add_touched_to(it));
        }
    }

    fn place_of(&mut self, key: &KeyBytes) -> Option<usize> {
        for place in self.places.len()..self.rows.len() {
            if let Some(key) = self.rows[place].key() {
                self.places.insert(key.clone(), place);
            }
        }
        self.places.get(key).copied()
    }

    /// How many rows differ from what they were, counting no further than `most`.
    fn count_changed(&self, most: usize) -> usize {
        self.rows.iter().filter(|write| write.is_changed()).take(most).count()
    }
}

impl<R> RowWrite<R> {
    /// `None` for a row that came and went.
    fn key(&self) -> Option<&KeyBytes> {
        self.after.as_ref().or(self.before.as_ref()).map(|(_, row)| row.key())
    }

    fn is_changed(&self) -> bool {
        match (&self.before, &self.after) {
            (Some((_, before)), Some((_, after))) => !before.is(after),
            (before, after) => before.is_some() || after.is_some(),
        }
    }
}

#[inline]
fn push<T, const INLINE: usize>(list: &mut SmallVec<[T; INLINE]>, item: T) {
    if list.len() == INLINE {
        list.reserve(USUAL_MOST - INLINE);
    }
    list.push(item);
}

fn slot_of<R>(side: &Option<Placed<R>>) -> Option<Slot> {
    side.as_ref().map(|(slot, _)| *slot)
}

fn row_of<R>(side: &Option<Placed<R>>) -> Option<&Stored<R>> {
    side.as_ref().map(|(_, row)| row)
}

impl<R: Send + Sync + 'static> AnyWrites for Writes<R> {
    fn has_changes(&self) -> bool {
        self.count_changed(1) > 0
    }

    fn for_each_row(&self, visit: &mut dyn FnMut(Moved<'_>)) {
        for write in &self.rows {
            if let Some(key) = write.key() {
                let (from, to) = (slot_of(&write.before), slot_of(&write.after));
                visit(Moved { key, from, to, is_changed: write.is_changed() });
            }
        }
    }

    fn is_bulk(&self) -> bool {
        self.touched.is_none() && self.count_changed(LISTED_ENTRIES) > LISTED_ENTRIES / 4
    }

    fn list_entries(&mut self, table: &dyn AnyTable) -> &[Touched] {
        let listed = self.touched.take().unwrap_or_else(|| {
            let (layout, mut touched) = (&table.typed::<R>().layout, Vec::new());
            for write in &self.rows {
                if let (Some(key), true) = (write.key(), write.is_changed()) {
                    let (old, new) = (row_of(&write.before), row_of(&write.after));
                    Refiling::new(
                        layout,
                        key.clone(),
                        old.map(Stored::as_ref),
                        new.map(Stored::as_ref),
                    )
                    .add_touched_to(&mut touched);
                }
            }
            touched
        });
        self.touched.insert(listed)
    }

    fn written(&self, table: &dyn AnyTable) -> Written<'_> {
        match &self.touched {
            Some(touched) => Written::Listed(touched),
            None => Written::Unlisted(table.typed::<R>().layout.indexes()),
        }
    }

    fn edit_hints(&self, store: StoreId, table: &mut dyn AnyTable) {
        table.typed_mut::<R>().edit_hints(store, self.rows.len(), &|note| {
            for write in &self.rows {
                match (&write.before, &write.after) {
                    (Some((from, _)), Some((to, row))) if from == to => {
                        note(row.key(), *to, Edit::Rewritten(row.address()));
                    }
                    (before, after) => {
                        if let Some((slot, row)) = before {
                            note(row.key(), *slot, Edit::Removed);
                        }
                        if let Some((slot, row)) = after {
                            note(row.key(), *slot, Edit::Added(row.address()));
                        }
                    }
                }
            }
        });
    }

    fn changes(&self) -> Box<dyn TableChanges> {
        let mut changes = Vec::with_capacity(self.count_changed(usize::MAX));
        for write in &self.rows {
            if write.is_changed() {
                let (before, after) = (row_of(&write.before), row_of(&write.after));
                changes.push(Change { before: before.cloned(), after: after.cloned() });
            }
        }
        Box::new(changes)
    }
}
