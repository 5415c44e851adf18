//! The write transaction.

mod bulk;
#[cfg(feature = "save")]
mod loading;
mod work;

use std::fmt;
use std::sync::Arc;

use watchpost_internals::{KeyBytes, Span};

pub use self::bulk::Synced;
pub(crate) use self::work::Work;
use crate::change::{Change, changes_between};
use crate::error::WriteError;
use crate::handle::Table;
use crate::handle::sealed::Identified;
use crate::journal::Journal;
use crate::key::{Key, encode};
use crate::layout::Refiling;
use crate::slots::Slot;
use crate::snapshot::Snapshot;
use crate::state::Place;
use crate::store::Writer;
use crate::stored::{Revision, Stored};
use crate::table::TableData;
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
    work: Work<'a>,
    /// `None` when replacing the whole state.
    journal: Option<Journal>,
    /// The tables that it may not write now: a host's, while a guest holds the transaction.
    pub(crate) reserved: std::ops::Range<usize>,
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
    pub(crate) fn new(writer: Writer<'a>, work: Work<'a>, journal: Option<Journal>) -> Self {
        Self { writer, work, journal, reserved: 0..0, not_send: std::marker::PhantomData }
    }

    /// Reads the store with this transaction's writes applied, in derived tables too. These reads
    /// are never watched.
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
        View::of_writer(&self.work)
    }

    /// One change for each row of `table` that a commit would now change, by primary key.
    ///
    /// # Panics
    ///
    /// If the table was not given to the store's builder.
    #[must_use]
    #[track_caller]
    pub fn changes<R: PartialEq + 'static, K: Key>(&self, table: &Table<R, K>) -> Vec<Change<R>> {
        let (_, now) = self.view().open(table.identity());
        changes_between(self.writer.committed().rows_of(table), &now.rows)
    }

    /// Inserts or replaces a row, and returns the one that was there.
    ///
    /// # Errors
    ///
    /// [`WriteError::NotUnique`], or as for every write [`WriteError::Unregistered`] or
    /// [`WriteError::Derived`].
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

    /// Publishes the writes, fires the sets that they affect, and returns the resulting state.
    ///
    /// # Panics
    ///
    /// If the function of a [derived table](crate::StoreBuilder::derive) does. Nothing is published then.
    pub fn commit(mut self) -> Snapshot {
        if self.journal.as_ref().is_some_and(|journal| !journal.has_changes()) {
            return Snapshot(Arc::clone(&self.work.base));
        }
        self.work.derive_for_commit(self.journal.as_mut());
        let Self { writer, work, journal, .. } = self;
        let (draft, base) = work.finish();
        let snapshot = writer.publish(draft, journal);
        drop(base);
        snapshot
    }

    #[inline]
    fn place_of<R, K: Key>(&self, table: &Table<R, K>) -> Result<Place, WriteError> {
        match self.work.state().schema.place(table.identity()) {
            None => Err(WriteError::Unregistered { table: table.name() }),
            Some(place) if place.is_derived => Err(WriteError::Derived { table: table.name() }),
            Some(place) if self.reserved.contains(&place.table) => {
                Err(WriteError::Reserved { table: table.name() })
            }
            Some(place) => Ok(place),
        }
    }

    #[inline]
    fn target<R: 'static, K: Key>(
        &self,
        table: &Table<R, K>,
        key: KeyBytes,
    ) -> Result<Target<R>, WriteError> {
        let (name, Place { table, index, .. }) = (table.name(), self.place_of(table)?);
        let (slot, current) = self.work.state().table(table).find_primary(&key).unzip();
        // A plan on a fork depends on the rows that it writes too.
        self.view().record(index, slot.iter().count(), || Span::Key(key.clone()));
        Ok(Target { table, name, key, slot, current: current.cloned() })
    }

    fn write<R>(&mut self, target: Target<R>, row: R) -> Result<Option<Stored<R>>, WriteError>
    where
        R: PartialEq + Send + Sync + 'static,
    {
        if target.current.as_deref() == Some(&row) {
            return Ok(target.current);
        }
        let new = self.stamp(&target, row);
        self.write_stamped(target, new)
    }

    #[inline]
    fn write_stamped<R: Send + Sync + 'static>(
        &mut self,
        target: Target<R>,
        new: Stored<R>,
    ) -> Result<Option<Stored<R>>, WriteError> {
        let Target { table, key, slot, current, .. } = target;
        let data = self.work.state().table::<R>(table);
        let refiling = Refiling::new(&data.layout, key, current.as_deref(), Some(&new));
        self.record_claims(data, &refiling);
        data.check_unique(&refiling)?;
        self.refile(table, &refiling, slot, current.clone(), Some(new));
        Ok(current)
    }

    /// A plan on a fork depends on whether the unique keys that it wants are free.
    #[inline]
    fn record_claims<R>(&self, table: &TableData<R>, refiling: &Refiling) {
        if !self.work.state().schema.origins.is_empty() {
            for claim in refiling.added().filter(|entry| table.layout.is_unique(entry)) {
                self.view().record(claim.index, 0, || Span::Key(claim.entry.clone()));
            }
        }
    }

    /// A row that is back to what it was keeps its old revision, and so counts as unchanged.
    #[inline]
    fn stamp<R>(&mut self, target: &Target<R>, row: R) -> Stored<R>
    where
        R: PartialEq + Send + Sync + 'static,
    {
        let (base, Target { table, key, current, .. }) = (self.work.base.revision, target);
        match self.journal.as_mut().and_then(|it| it.original(base, *table, key, current.as_ref()))
        {
            Some(original) if **original == row => original.clone(),
            _ => Stored::new(key.clone(), self.work.revisions.next(), row),
        }
    }

    fn remove<R: Send + Sync + 'static>(&mut self, target: Target<R>) -> Option<Stored<R>> {
        let Target { table, key, slot, current, .. } = target;
        let current = current?;
        let layout = &self.work.state().table::<R>(table).layout;
        let refiling = Refiling::new(layout, key, Some(&current), None);
        self.refile(table, &refiling, slot, Some(current.clone()), None);
        Some(current)
    }

    #[inline]
    fn refile<R: Send + Sync + 'static>(
        &mut self,
        table: usize,
        refiling: &Refiling,
        occupied: Option<Slot>,
        old: Option<Stored<R>>,
        new: Option<Stored<R>>,
    ) {
        let slot = self.work.draft_mut().table_mut(table).write(refiling, occupied, new.clone());
        if let Some(journal) = &mut self.journal {
            journal.record(self.work.base.revision, table, refiling, slot, [old, new]);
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
