//! A committed version, as its readers hold it.

use std::fmt;
use std::sync::Arc;

use watchpost_watch::WatchSet;

use crate::change::{Change, changes_between};
use crate::handle::Table;
use crate::handle::sealed::Identified;
use crate::key::Key;
use crate::slots::Slots;
use crate::state::{Origin, State};
use crate::store::Store;
use crate::view::View;

/// The store as it stood after one commit. It never changes.
///
/// Taking or cloning one is O(1) and never waits for a writer. It keeps its own version in memory,
/// and none of the later ones.
#[derive(Clone)]
pub struct Snapshot(pub(crate) Arc<State>);

impl Snapshot {
    /// A view whose reads are not recorded.
    #[inline]
    pub fn view(&self) -> View<'_, 'static> {
        View::unwatched(&self.0)
    }

    /// A view that records every read in `watch`.
    #[inline]
    pub fn watching<'s, 'w>(&'s self, watch: &'w WatchSet) -> View<'s, 'w> {
        View::watched(&self.0, watch)
    }

    /// A number that rises with each [replace](crate::Store::replace), and stays the same between them.
    pub fn generation(&self) -> u64 {
        self.0.replaced_at
    }

    /// One change for each row of `table` that differs from `older`'s, by primary key.
    ///
    /// The cost follows the rows that were written between the two, and not the size of the table.
    /// Any two snapshots can be compared: in either order, across a replace, or of a store and its fork.
    ///
    /// ```
    /// use watchpost_store::{Store, Table};
    ///
    /// static NAMES: Table<&str, String> = Table::new("names", |name| name);
    ///
    /// let store = Store::builder().table(&NAMES).build()?;
    /// let older = store.read();
    /// let mut txn = store.write();
    /// txn.put(&NAMES, "ash")?;
    /// let [change] = &txn.commit().changes_since(&older, &NAMES)[..] else { panic!() };
    /// assert!(change.before().is_none() && **change.row() == "ash");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the table was not given to the store's builder.
    #[must_use]
    #[track_caller]
    pub fn changes_since<R: PartialEq + 'static, K: Key>(
        &self,
        older: &Self,
        table: &Table<R, K>,
    ) -> Vec<Change<R>> {
        changes_between(older.rows_of(table), self.rows_of(table))
    }

    /// A store of its own that starts from this snapshot, with the same derived tables. It is O(1).
    ///
    /// Neither store sees the other's writes or wakes the other's watchers.
    #[must_use]
    pub fn fork(&self) -> Store {
        Store::fork(&self.0, None)
    }

    /// As [`fork`](Self::fork), for a plan that must be applied only if nothing that it read has changed.
    ///
    /// Every read of the fork, through any snapshot or transaction, is recorded in `reads` as a read
    /// of this snapshot. So is each row that the fork writes. While a transaction is open on this
    /// snapshot's store, `reads.fired()` is `None` only if all of that still holds.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use watchpost_store::{Store, Table, WatchSet};
    ///
    /// static SEATS: Table<u32, u32> = Table::new("seats", |seat| *seat);
    ///
    /// let store = Store::builder().table(&SEATS).build()?;
    /// loop {
    ///     let (base, reads) = (store.read(), Arc::new(WatchSet::new()));
    ///     let fork = base.fork_watching(&reads);
    ///     let mut plan = fork.write();
    ///     let next = plan.view().all(&SEATS).last().map_or(1, |last| last + 1);
    ///     plan.insert(&SEATS, next)?;
    ///     let changes = plan.changes(&SEATS);
    ///
    ///     let mut txn = store.write();
    ///     if reads.fired().is_none() {
    ///         txn.apply(&SEATS, &changes)?;
    ///         txn.commit();
    ///         break;
    ///     }
    /// }
    /// assert!(store.read().view().get(&SEATS, 1).is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn fork_watching(&self, reads: &Arc<WatchSet>) -> Store {
        Store::fork(&self.0, Some(Origin { state: Arc::clone(&self.0), reads: Arc::clone(reads) }))
    }

    #[track_caller]
    pub(crate) fn rows_of<R: 'static, K: Key>(&self, table: &Table<R, K>) -> &Slots<R> {
        &self.0.table(self.0.schema.expect_place(table.identity()).table).rows
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("revision", &self.0.revision).finish_non_exhaustive()
    }
}
