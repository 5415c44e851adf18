//! A transaction made on the store and on the model at once, which must agree on every outcome.

use std::collections::BTreeSet;
use std::rc::Rc;

use watchpost_store::{Revision, Snapshot, Stored, Txn, WriteError};

use crate::model::{Change, Filed, Tables, assert_same};
use crate::reached::{Class, Reached};
use crate::refusal::Refusal;
use crate::schema::{ITEMS, Key, PAIRS, Row, Source};
use crate::steps::{Edit, Op, batch};

/// Evaluates `$body` with the table's handle, and `$row`'s primary key in that handle's type.
macro_rules! typed {
    ($table:expr, $row:expr, |$handle:ident, $key:ident| $body:expr) => {
        if $table == Source::Items {
            let ($handle, $key) = (&ITEMS, $row.id.as_str());
            $body
        } else {
            let ($handle, $key) = (&PAIRS, ($row.group.as_str(), $row.id.as_str()));
            $body
        }
    };
}

pub struct Draft<'a> {
    txn: Txn<'a>,
    base: &'a Tables,
    tables: Tables,
    /// In the order of their first writes, with repeats.
    written: Vec<(Source, Key)>,
    /// The highest revision that any row has had, even in an aborted transaction.
    highest: &'a mut u64,
    reached: &'a Reached,
}

impl<'a> Draft<'a> {
    pub fn new(txn: Txn<'a>, base: &'a Tables, highest: &'a mut u64, reached: &'a Reached) -> Self {
        Self { txn, base, tables: base.clone(), written: Vec::new(), highest, reached }
    }

    pub fn apply(&mut self, table: Source, op: &Op) {
        match op {
            Op::Put(aim) => self.put(table, aim.row(&self.tables, table)),
            Op::Insert(aim) => self.insert(table, aim.row(&self.tables, table)),
            Op::Update(aim, edit) => self.update(table, &aim.row(&self.tables, table), edit),
            Op::Delete(aim) => self.delete(table, &aim.row(&self.tables, table)),
            Op::DeleteAll(ask) => {
                let query = ask.query(&self.tables);
                let entries = self.tables.answer(&query).entries;
                let keys = Vec::from_iter(entries.iter().map(|(_, row)| row.primary_key.clone()));
                let table = query.source.table();
                let deleted = match table {
                    Source::Items => self.txn.delete_all(&ITEMS, |view| query.rows(view)),
                    _ => self.txn.delete_all(&PAIRS, |view| query.rows(view)),
                };
                assert_eq!(deleted, Ok(BTreeSet::from_iter(&keys).len()), "{query:?}");
                keys.into_iter().for_each(|key| self.unfile(table, key));
            }
            Op::Swap { aim, edit, stale } => {
                let mut row = aim.row(&self.tables, table);
                edit.apply(&mut row);
                let (expected, refusal) = self.revision_to_expect(table, &row, *stale);
                let outcome = typed!(table, row, |handle, _key| {
                    self.txn.compare_and_swap(handle, expected, row.clone())
                });
                self.settle(table, row, refusal, outcome);
            }
            Op::DeleteAt { aim, stale } => {
                let row = aim.row(&self.tables, table);
                let (expected, refusal) = self.revision_to_expect(table, &row, *stale);
                let outcome = typed!(table, row, |handle, key| {
                    self.txn.compare_and_delete(handle, expected, key)
                });
                assert_eq!(outcome.err().map(Refusal::from), refusal);
                if refusal.is_none() {
                    self.unfile(table, table.primary_key(&row));
                }
            }
            Op::ThereAndBack(aim, edit) => {
                let row = aim.row(&self.tables, table);
                let before = self.current(table, &row);
                match (&before, edit) {
                    (None, _) => self.put(table, row.clone()),
                    (Some(_), None) => self.delete(table, &row),
                    (Some(_), Some(edit)) => self.update(table, &row, edit),
                }
                self.restore(table, &row, before.as_deref());
            }
            Op::Fill { batch: number, payload } => {
                batch(*number, *payload).for_each(|row| self.put(table, row));
            }
            Op::Query(ask, take) => {
                ask.query(&self.tables).check(self.txn.view(), &self.tables, take);
            }
        }
    }

    /// Makes the row with `row`'s primary key what it was `before`.
    pub fn restore(&mut self, table: Source, row: &Row, before: Option<&Filed>) {
        match before {
            Some(before) => self.put(table, before.row.clone()),
            None => self.delete(table, row),
        }
    }

    pub fn commit(self) -> (Snapshot, Tables, Vec<Change>) {
        let mut seen = BTreeSet::new();
        let mut changes = Vec::new();
        for (table, key) in self.written.iter().filter(|&written| seen.insert(written)) {
            let [before, after] =
                [self.base, &self.tables].map(|all| all.of(*table).get(key).cloned());
            if before.as_ref().map(|filed| &filed.row) == after.as_ref().map(|filed| &filed.row) {
                self.reached.note(Class::WriteUndoneInItsTransaction);
            } else {
                changes.push(Change { table: *table, before, after });
            }
        }
        (self.txn.commit(), self.tables, changes)
    }

    fn put(&mut self, table: Source, row: Row) {
        let outcome = typed!(table, row, |handle, _key| self.txn.put(handle, row.clone()));
        let outcome =
            outcome.map(|old| assert_same(old.as_ref(), self.current(table, &row).as_deref()));
        self.settle(table, row, None, outcome);
    }

    fn insert(&mut self, table: Source, row: Row) {
        let refusal = self.current(table, &row).map(|_| Refusal::Exists(table.names().0));
        let outcome = typed!(table, row, |handle, _key| self.txn.insert(handle, row.clone()));
        self.settle(table, row, refusal, outcome);
    }

    fn update(&mut self, table: Source, at: &Row, edit: &Edit) {
        let name = table.names().0;
        let outcome =
            typed!(table, at, |handle, key| self.txn.update(handle, key, |row| edit.apply(row)));
        let Some(current) = self.current(table, at) else {
            return assert_eq!(outcome.map_err(Refusal::from), Err(Refusal::NotFound(name)));
        };
        let mut row = current.row.clone();
        edit.apply(&mut row);
        let refusal = (row.id != at.id).then_some(Refusal::KeyChanged(name));
        self.settle(table, row, refusal, outcome);
    }

    fn delete(&mut self, table: Source, at: &Row) {
        let old = typed!(table, at, |handle, key| self.txn.delete(handle, key));
        assert_same(
            old.expect("a delete cannot fail").as_ref(),
            self.current(table, at).as_deref(),
        );
        self.unfile(table, table.primary_key(at));
    }

    fn current(&self, table: Source, at: &Row) -> Option<Rc<Filed>> {
        self.tables.of(table).get(&table.primary_key(at)).cloned()
    }

    fn stored(&self, table: Source, at: &Row) -> Option<&Stored<Row>> {
        typed!(table, at, |handle, key| self.txn.view().stored(handle, key))
    }

    fn revision_to_expect(
        &self,
        table: Source,
        at: &Row,
        stale: bool,
    ) -> (Revision, Option<Refusal>) {
        let found = self.current(table, at).map(|filed| filed.revision);
        let expected =
            Revision::from(found.map_or(*self.highest, |at| u64::from(at) - u64::from(stale)));
        let refusal = Refusal::Stale(table.names().0, expected, found);
        (expected, (found != Some(expected)).then_some(refusal))
    }

    /// Holds the store's `outcome` of writing `row` against the model, and then follows it.
    fn settle(
        &mut self,
        table: Source,
        row: Row,
        refusal: Option<Refusal>,
        outcome: Result<(), WriteError>,
    ) {
        let current = self.current(table, &row);
        let mut new = Filed::new(table, row, Revision::from(0));
        let refusals = refusal.map_or_else(|| self.clashes(table, &new), |refusal| vec![refusal]);
        match &outcome {
            Ok(()) => assert_eq!(refusals, [], "{new:?} was accepted"),
            Err(error) => assert!(refusals.contains(&error.clone().into()), "{error} for {new:?}"),
        }
        if matches!(outcome, Err(WriteError::NotUnique { .. })) {
            self.reached.note(Class::UniqueKeyRefused);
        }
        if outcome.is_err() || current.as_ref().is_some_and(|current| current.row == new.row) {
            return assert_same(self.stored(table, &new.row), current.as_deref());
        }
        new.revision = self.stored(table, &new.row).expect("the row was written").revision();
        match self.base.of(table).get(&new.primary_key).filter(|old| old.row == new.row) {
            Some(original) => assert_eq!(new.revision, original.revision),
            None => {
                assert!(u64::from(new.revision) > *self.highest, "a revision was reused");
                *self.highest = new.revision.into();
            }
        }
        self.written.push((table, new.primary_key.clone()));
        self.tables.of_mut(table).insert(new.primary_key.clone(), Rc::new(new));
    }

    /// An error for each unique index in which another row has one of `new`'s keys.
    fn clashes(&self, table: Source, new: &Filed) -> Vec<Refusal> {
        let rows = self.tables.of(table);
        let clash = |source: Source| {
            let (table, index) = source.names();
            let index = index.filter(|_| source.is_unique())?;
            let taken = new.keys(source).iter().any(|key| {
                let mut holders = rows.values().filter(|other| other.keys(source).contains(key));
                holders.any(|other| other.primary_key != new.primary_key)
            });
            taken.then_some(Refusal::NotUnique(table, index))
        };
        Source::ALL.into_iter().filter_map(clash).collect()
    }

    fn unfile(&mut self, table: Source, key: Key) {
        if self.tables.of_mut(table).remove(&key).is_some() {
            self.written.push((table, key));
        }
    }
}
