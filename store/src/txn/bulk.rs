//! Writes of many rows at once.

use std::collections::HashSet;

use foldhash::fast::RandomState;
use watchpost_internals::KeyBytes;

use super::Txn;
use crate::change::{Change, Direction};
use crate::error::WriteError;
use crate::handle::Table;
use crate::key::{Key, encode};
use crate::layout::Refiling;
use crate::rows::Rows;
use crate::view::View;

/// How many rows a [`sync`](Txn::sync) or an [`apply`](Txn::apply) changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Synced {
    /// Rows that were not there.
    pub inserted: usize,
    /// Rows that differed.
    pub updated: usize,
    /// Rows that were removed.
    pub deleted: usize,
}

/// Writes that are worked out and yet to be made.
struct Batch<R> {
    keys: HashSet<KeyBytes, RandomState>,
    changes: Vec<Change<R>>,
}

impl Txn<'_> {
    /// Deletes from `table` the rows that `query` finds, and returns how many there were.
    ///
    /// ```
    /// # use watchpost_store::{Store, Table};
    /// static KEYS: Table<String, String> = Table::new("keys", |key| key);
    ///
    /// # let store = Store::builder().table(&KEYS).build()?;
    /// let mut txn = store.write();
    /// for key in ["queue/1", "queue/2", "quota"] {
    ///     txn.put(&KEYS, key.to_owned())?;
    /// }
    /// assert_eq!(txn.delete_where(&KEYS, |view| view.all(&KEYS), |key| key.ends_with('2'))?, 1);
    /// assert_eq!(txn.delete_all(&KEYS, |view| view.prefix(&KEYS, "queue/"))?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`WriteError::Unregistered`].
    pub fn delete_all<R: Send + Sync + 'static, K: Key>(
        &mut self,
        table: &Table<R, K>,
        query: impl for<'s> FnOnce(View<'s, 'static>) -> Rows<'s, 'static, R>,
    ) -> Result<usize, WriteError> {
        self.delete_where(table, query, |_| true)
    }

    /// As [`delete_all`](Self::delete_all), but only the rows that meet `condition`.
    ///
    /// # Errors
    ///
    /// [`WriteError::Unregistered`].
    pub fn delete_where<R: Send + Sync + 'static, K: Key>(
        &mut self,
        table: &Table<R, K>,
        query: impl for<'s> FnOnce(View<'s, 'static>) -> Rows<'s, 'static, R>,
        mut condition: impl FnMut(&R) -> bool,
    ) -> Result<usize, WriteError> {
        self.place_of(table)?;
        let doomed = query(self.view()).filter(|row| condition(row));
        // The query may be of another table with the same type of rows.
        let keys: Vec<_> = doomed.map(|row| encode::<K>(&table.key(row))).collect();
        keys.into_iter().try_fold(0, |deleted, key| {
            let target = self.target(table, key)?;
            Ok(deleted + usize::from(self.remove(target).is_some()))
        })
    }

    /// Makes `table` hold exactly `rows`, as after listing them afresh from elsewhere.
    ///
    /// A row that is already there keeps its revision and wakes nobody. The rows are written as one
    /// step, so two of them may swap a unique key.
    ///
    /// # Errors
    ///
    /// [`WriteError::RepeatedKey`], or [`WriteError::NotUnique`] if the result would break an index.
    pub fn sync<R, K: Key>(
        &mut self,
        table: &Table<R, K>,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<Synced, WriteError>
    where
        R: PartialEq + Send + Sync + 'static,
    {
        self.sync_part(table, |view| view.all(table), rows)
    }

    /// As [`sync`](Self::sync), for the part of `table` that `query` finds: it puts `rows`, and
    /// deletes the other rows of that part.
    ///
    /// ```
    /// # use watchpost_store::{Store, Table};
    /// static HOSTS: Table<(&str, u32), (String, u32)> = Table::new("hosts", |host| *host);
    ///
    /// # let store = Store::builder().table(&HOSTS).build()?;
    /// let mut txn = store.write();
    /// txn.sync(&HOSTS, [("east", 1), ("east", 2), ("west", 1)])?;
    /// let east = txn.sync_part(&HOSTS, |view| view.under(&HOSTS, ("east",)), [("east", 2)])?;
    /// assert_eq!((east.deleted, txn.view().all(&HOSTS).count()), (1, 2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`sync`](Self::sync).
    pub fn sync_part<R, K: Key>(
        &mut self,
        table: &Table<R, K>,
        query: impl for<'s> FnOnce(View<'s, 'static>) -> Rows<'s, 'static, R>,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<Synced, WriteError>
    where
        R: PartialEq + Send + Sync + 'static,
    {
        self.place_of(table)?;
        let wanted = rows.into_iter().map(|row| {
            let key = encode::<K>(&table.key(&row));
            (key, Some(row))
        });
        let mut batch = self.prepare(table, wanted)?;
        for row in query(self.view()) {
            // The query may be of another table with the same type of rows, or meet a row twice.
            let key = encode::<K>(&table.key(row));
            if batch.keys.insert(key.clone())
                && let before @ Some(_) = self.target(table, key)?.current
            {
                batch.changes.push(Change { before, after: None });
            }
        }
        self.write_batch(table, &batch.changes)
    }

    /// Makes changes that were worked out elsewhere, as on a [fork](crate::Snapshot::fork_watching):
    /// it puts each row that they leave, and deletes each that they remove.
    ///
    /// It does not look at [`Change::before`]. As in [`sync`](Self::sync), rows may swap a unique key.
    ///
    /// # Errors
    ///
    /// As [`sync`](Self::sync).
    pub fn apply<R, K: Key>(
        &mut self,
        table: &Table<R, K>,
        changes: &[Change<R>],
    ) -> Result<Synced, WriteError>
    where
        R: Clone + PartialEq + Send + Sync + 'static,
    {
        let wanted = changes.iter().map(|change| {
            (encode::<K>(&table.key(change.row())), change.after.as_deref().cloned())
        });
        let batch = self.prepare(table, wanted)?;
        self.write_batch(table, &batch.changes)
    }

    fn prepare<R, K: Key>(
        &mut self,
        table: &Table<R, K>,
        wanted: impl Iterator<Item = (KeyBytes, Option<R>)>,
    ) -> Result<Batch<R>, WriteError>
    where
        R: PartialEq + Send + Sync + 'static,
    {
        let mut batch = Batch { keys: HashSet::default(), changes: Vec::new() };
        for (key, row) in wanted {
            if !batch.keys.insert(key.clone()) {
                return Err(WriteError::RepeatedKey { table: table.name() });
            }
            let target = self.target(table, key)?;
            if target.current.as_deref() != row.as_ref() {
                let after = row.map(|row| self.stamp(&target, row));
                batch.changes.push(Change { before: target.current, after });
            }
        }
        Ok(batch)
    }

    fn write_batch<R: Send + Sync + 'static, K: Key>(
        &mut self,
        table: &Table<R, K>,
        changes: &[Change<R>],
    ) -> Result<Synced, WriteError> {
        let (table, base) = (self.place_of(table)?.table, self.work.base.revision);
        let (data, mut synced) = (self.work.state().table::<R>(table), Synced::default());
        for change in changes.iter().filter(|_| !self.work.state().schema.origins.is_empty()) {
            let (key, old, new) = (change.row().key().clone(), &change.before, &change.after);
            self.record_claims(
                data,
                &Refiling::new(&data.layout, key, old.as_deref(), new.as_deref()),
            );
        }
        let data = self.work.draft_mut().table_mut(table);
        data.write_all(
            changes,
            Direction::Redo,
            &mut |refiling, slot, Change { before, after }| {
                match (before, after) {
                    (None, _) => synced.inserted += 1,
                    (_, None) => synced.deleted += 1,
                    _ => synced.updated += 1,
                }
                if let Some(journal) = &mut self.journal {
                    journal.record(base, table, refiling, slot, [before.clone(), after.clone()]);
                }
            },
        )?;
        Ok(synced)
    }
}
