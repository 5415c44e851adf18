//! The write transaction.

use std::fmt;
use std::sync::Arc;

use watchpost_watch::hook::KeyBytes;

use crate::error::WriteError;
use crate::handle::Table;
use crate::handle::sealed::Identified;
use crate::journal::Journal;
use crate::key::{Key, encode};
use crate::rows::Rows;
use crate::slots::Slot;
use crate::state::{Snapshot, State};
use crate::store::Writer;
use crate::stored::{Revision, Stored};
use crate::table::Refiling;
use crate::view::View;

/// Writes to any of a store's tables, which become visible together on [`commit`](Self::commit).
///
/// Dropping a transaction, or a panic, aborts it. An operation that fails changes nothing and
/// leaves the transaction usable. Changes are net: a row that ends as it began keeps its revision
/// and wakes nobody.
///
/// ```
/// use watchpost_store::{Store, Table, WriteError};
///
/// static STOCK: Table<(String, u32), String> = Table::new("stock", |(item, _)| item);
///
/// let store = Store::builder().table(&STOCK).build()?;
/// let mut txn = store.write();
/// txn.insert(&STOCK, ("bolts".into(), 10))?;
/// let seen = txn.commit().view().stored(&STOCK, "bolts").unwrap().revision();
///
/// let mut txn = store.write();
/// txn.update(&STOCK, "bolts", |(_, count)| *count -= 1)?;
/// let late = txn.compare_and_swap(&STOCK, seen, ("bolts".into(), 0));
/// assert!(matches!(late, Err(WriteError::Stale { .. })));
/// assert_eq!(txn.commit().view().get(&STOCK, "bolts").unwrap().1, 9);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Other writers wait while it is open, so keep it short. It cannot leave its thread, or be held
/// across an `.await` in a `Send` future:
///
/// ```compile_fail,E0277
/// # let store = watchpost_store::Store::builder().build().unwrap();
/// let txn = store.write();
/// std::thread::scope(|scope| drop(scope.spawn(move || txn.commit())));
/// ```
#[must_use = "a transaction is aborted unless it is committed"]
pub struct Txn<'a> {
    /// First, so that an abort unlocks before it frees rows.
    writer: Writer<'a>,
    draft: State,
    /// `None` when replacing the whole state.
    journal: Option<Journal>,
    /// The lock's guard is `Send` if any crate in the build turns on `parking_lot/send_guard`.
    not_send: std::marker::PhantomData<std::sync::MutexGuard<'a, ()>>,
}

/// A row that is about to be written.
struct Target<R> {
    table: usize,
    name: &'static str,
    key: KeyBytes,
    slot: Option<Slot>,
    current: Option<Stored<R>>,
}

impl<'a> Txn<'a> {
    pub(crate) fn new(writer: Writer<'a>, draft: State, journal: Option<Journal>) -> Self {
        Self { writer, draft, journal, not_send: std::marker::PhantomData }
    }

    /// Reads the store with this transaction's writes applied. These reads are never watched.
    ///
    /// The view borrows the transaction, so a scan cannot overlap a write. Collect first, or use
    /// [`delete_all`](Self::delete_all):
    ///
    /// ```compile_fail,E0502
    /// # use watchpost_store::{Store, Table};
    /// # static JOBS: Table<u32, u32> = Table::new("jobs", |job| *job);
    /// # let store = Store::builder().table(&JOBS).build().unwrap();
    /// let mut txn = store.write();
    /// for job in txn.view().all(&JOBS).copied() {
    ///     txn.delete(&JOBS, job).unwrap();
    /// }
    /// ```
    ///
    /// ```
    /// # use watchpost_store::{Store, Table};
    /// # static JOBS: Table<u32, u32> = Table::new("jobs", |job| *job);
    /// # let store = Store::builder().table(&JOBS).build().unwrap();
    /// let mut txn = store.write();
    /// for job in Vec::from_iter(txn.view().all(&JOBS).copied()) {
    ///     txn.delete(&JOBS, job).unwrap();
    /// }
    /// ```
    #[inline]
    pub fn view(&self) -> View<'_, 'static> {
        View::unwatched(&self.draft)
    }

    /// Inserts or replaces a row, and returns the one that was there.
    ///
    /// # Errors
    ///
    /// [`WriteError::NotUnique`], or [`WriteError::Unregistered`] as for every write.
    pub fn put<R, K: Key>(
        &mut self,
        table: &Table<R, K>,
        row: R,
    ) -> Result<Option<Stored<R>>, WriteError>
    where
        R: PartialEq + Send + Sync + 'static,
    {
        let target = self.target(table, encode::<K>(&table.key(&row)))?;
        self.write(target, row)
    }

    /// Inserts a row if its primary key is free.
    ///
    /// # Errors
    ///
    /// [`WriteError::Exists`] or [`WriteError::NotUnique`].
    pub fn insert<R, K: Key>(&mut self, table: &Table<R, K>, row: R) -> Result<(), WriteError>
    where
        R: PartialEq + Send + Sync + 'static,
    {
        let target = self.target(table, encode::<K>(&table.key(&row)))?;
        if target.current.is_some() {
            return Err(WriteError::Exists { table: target.name });
        }
        self.write(target, row).map(drop)
    }

    /// Lets `edit` change a copy of a row, and stores the copy.
    ///
    /// # Errors
    ///
    /// [`WriteError::NotFound`], [`WriteError::KeyChanged`] or [`WriteError::NotUnique`].
    pub fn update<R, K: Key>(
        &mut self,
        table: &Table<R, K>,
        key: K::Ref<'_>,
        edit: impl FnOnce(&mut R),
    ) -> Result<(), WriteError>
    where
        R: Clone + PartialEq + Send + Sync + 'static,
    {
        let target = self.target(table, encode::<K>(&key))?;
        let mut row = target
            .current
            .as_deref()
            .cloned()
            .ok_or(WriteError::NotFound { table: target.name })?;
        edit(&mut row);
        if encode::<K>(&table.key(&row)) != target.key {
            return Err(WriteError::KeyChanged { table: target.name });
        }
        self.write(target, row).map(drop)
    }

    /// Replaces a row if it is still at the revision `expected`.
    ///
    /// # Errors
    ///
    /// [`WriteError::Stale`] or [`WriteError::NotUnique`].
    pub fn compare_and_swap<R, K: Key>(
        &mut self,
        table: &Table<R, K>,
        expected: Revision,
        row: R,
    ) -> Result<(), WriteError>
    where
        R: PartialEq + Send + Sync + 'static,
    {
        let target = self.target(table, encode::<K>(&table.key(&row)))?.at(expected)?;
        self.write(target, row).map(drop)
    }

    /// Deletes a row and returns it, if there is one.
    ///
    /// # Errors
    ///
    /// [`WriteError::Unregistered`].
    pub fn delete<R: Send + Sync + 'static, K: Key>(
        &mut self,
        table: &Table<R, K>,
        key: K::Ref<'_>,
    ) -> Result<Option<Stored<R>>, WriteError> {
        let target = self.target(table, encode::<K>(&key))?;
        Ok(self.remove(target))
    }

    /// Deletes a row if it is still at the revision `expected`.
    ///
    /// # Errors
    ///
    /// [`WriteError::Stale`].
    pub fn compare_and_delete<R: Send + Sync + 'static, K: Key>(
        &mut self,
        table: &Table<R, K>,
        expected: Revision,
        key: K::Ref<'_>,
    ) -> Result<(), WriteError> {
        let target = self.target(table, encode::<K>(&key))?.at(expected)?;
        self.remove(target);
        Ok(())
    }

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
        self.number_of(table)?;
        let doomed = query(self.view()).filter(|row| condition(row));
        // The query may be of another table with the same type of rows.
        let keys: Vec<_> = doomed.map(|row| encode::<K>(&table.key(row))).collect();
        keys.into_iter().try_fold(0, |deleted, key| {
            let target = self.target(table, key)?;
            Ok(deleted + usize::from(self.remove(target).is_some()))
        })
    }

    /// Publishes the writes, fires the sets that they affect, and returns the resulting state.
    pub fn commit(self) -> Snapshot {
        let Self { writer, draft, mut journal, .. } = self;
        if let Some(journal) = &mut journal
            && !journal.finish()
        {
            drop(writer);
            return Snapshot(Arc::clone(&journal.base));
        }
        writer.publish(draft, journal.as_mut())
    }

    fn number_of<R, K: Key>(&self, table: &Table<R, K>) -> Result<usize, WriteError> {
        let place = self.draft.place(table.identity());
        Ok(place.ok_or(WriteError::Unregistered { table: table.name() })?.table)
    }

    #[inline]
    fn target<R: 'static, K: Key>(
        &self,
        table: &Table<R, K>,
        key: KeyBytes,
    ) -> Result<Target<R>, WriteError> {
        let (name, table) = (table.name(), self.number_of(table)?);
        let (slot, current) = self.draft.table(table).find_primary(&key).unzip();
        Ok(Target { table, name, key, slot, current: current.cloned() })
    }

    fn write<R>(&mut self, target: Target<R>, row: R) -> Result<Option<Stored<R>>, WriteError>
    where
        R: PartialEq + Send + Sync + 'static,
    {
        let Target { table, key, slot, current, .. } = target;
        if current.as_deref() == Some(&row) {
            return Ok(current);
        }
        // A row that is back to what it was keeps its old revision, and so counts as unchanged.
        let original =
            self.journal.as_ref().and_then(|j| j.original(table, &key, current.as_ref()));
        let new = match original {
            Some(original) if **original == row => original.clone(),
            _ => Stored::new(key.clone(), self.writer.next_revision(), row),
        };
        let data = self.draft.table::<R>(table);
        let refiling = Refiling::new(&data.layout, key, current.as_deref(), Some(&new));
        data.check_unique(&refiling)?;
        self.apply(table, &refiling, slot, current.as_ref(), Some(new));
        Ok(current)
    }

    fn remove<R: Send + Sync + 'static>(&mut self, target: Target<R>) -> Option<Stored<R>> {
        let Target { table, key, slot, current, .. } = target;
        let current = current?;
        let refiling =
            Refiling::new(&self.draft.table::<R>(table).layout, key, Some(&current), None);
        self.apply(table, &refiling, slot, Some(&current), None);
        Some(current)
    }

    fn apply<R: Send + Sync + 'static>(
        &mut self,
        table: usize,
        refiling: &Refiling,
        slot: Option<Slot>,
        old: Option<&Stored<R>>,
        new: Option<Stored<R>>,
    ) {
        self.draft.table_mut(table).apply(refiling, slot, new.clone());
        if let Some(journal) = &mut self.journal {
            journal.record(table, refiling, old.cloned(), new);
        }
    }
}

impl<R> Target<R> {
    fn at(self, expected: Revision) -> Result<Self, WriteError> {
        match self.current.as_ref().map(Stored::revision) {
            Some(found) if found == expected => Ok(self),
            found => Err(WriteError::Stale { table: self.name, expected, found }),
        }
    }
}

impl fmt::Debug for Txn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Txn").field("replaces", &self.journal.is_none()).finish_non_exhaustive()
    }
}
