//! What loading a file, and hosting a guest's tables, need of a transaction.

use std::sync::Arc;

use super::{Target, Txn};
use crate::draft::{Draft, Revisions};
use crate::error::WriteError;
use crate::handle::Table;
use crate::handle::sealed::Identified;
use crate::key::{Key, encode};
use crate::snapshot::Snapshot;
use crate::stored::Stored;
use crate::view::View;

impl<'a> Txn<'a> {
    /// Inserts a row that has its revision already.
    pub(crate) fn insert_stamped<R: Send + Sync + 'static, K: Key>(
        &mut self,
        table: &Table<R, K>,
        row: Stored<R>,
    ) -> Result<(), WriteError> {
        let target = self.target(table, row.key().clone())?;
        if target.current.is_some() {
            return Err(WriteError::Exists { table: target.name });
        }
        self.write_stamped(target, row).map(drop)
    }

    /// Fills an empty table of a replace with its rows in `source`, which may be another store's.
    pub(crate) fn copy_table<R, K: Key>(
        &mut self,
        table: &Table<R, K>,
        source: View<'_, 'static>,
        given_out: u64,
    ) -> Result<(), WriteError>
    where
        R: Clone + PartialEq + Send + Sync + 'static,
    {
        assert!(self.journal.is_none(), "only a replace can do without a journal");
        let (place, revisions) = (self.place_of(table)?, self.work.revisions);
        let (_, rows) = source.open::<R>(table.identity());
        if self.work.draft_mut().table_mut(place.table).adopt(rows, given_out, revisions) {
            return Ok(());
        }
        source.all(table).try_for_each(|row| self.insert(table, row.clone()))
    }

    /// Inserts rows whose keys are known to be new. Looking each up first would keep the indexes from
    /// taking them in one sorted batch.
    pub(crate) fn insert_new<R: Send + Sync + 'static, K: Key>(
        &mut self,
        table: &Table<R, K>,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<(), WriteError> {
        let (name, number) = (table.name(), self.place_of(table)?.table);
        rows.into_iter().try_for_each(|row| {
            let key = encode::<K>(&table.key(&row));
            let row = Stored::new(key.clone(), self.work.revisions.next(), row);
            let target = Target { table: number, name, key, slot: None, current: None };
            self.write_stamped(target, row).map(drop)
        })
    }

    /// As [`for_hosts::put_with`](crate::for_hosts::put_with).
    pub(crate) fn put_with<R: PartialEq + Send + Sync + 'static, K: Key>(
        &mut self,
        table: &Table<R, K>,
        key: K::Ref<'_>,
        make: impl FnOnce(Option<&R>) -> Option<R>,
    ) -> Result<bool, WriteError> {
        let target = self.target(table, encode::<K>(&key))?;
        let Some(row) = make(target.current.as_deref()) else { return Ok(false) };
        debug_assert!(encode::<K>(&table.key(&row)) == target.key, "the row has another key");
        self.write(target, row).map(|_| true)
    }

    pub(crate) fn revisions(&self) -> &'a Revisions {
        self.work.revisions
    }

    /// The tables as they are now, to read while writing goes on. Derived ones may be out of date.
    pub(crate) fn checkpoint(&mut self) -> Snapshot {
        // A new draft owns no table, so it copies each before its next write.
        let draft = self.work.draft_mut();
        *draft = Draft::new(draft.state.clone());
        Snapshot(Arc::new(draft.state.clone()))
    }

    /// Whether a commit would now change the table with this number.
    pub(crate) fn has_changed(&self, table: usize) -> bool {
        let base = &self.work.base;
        let is_maintained = base.schema.definition.maintained.contains(&table);
        let now = if is_maintained { self.work.derived() } else { self.work.state() };
        !now.shares_table(table, base)
            && now.tables[table].writes_since(&*base.tables[table]).has_changes()
    }
}
