//! Replacing a running catalog's contents.

use watchpost_store::for_hosts::{Contents, Loading, has_same_origin};

use super::error::SnapshotError;
use crate::catalog::counters::FIRST_INDEX;
use crate::catalog::tables::all_tables;
use crate::catalog::{Catalog, CatalogSnapshot, own_tables};

impl Catalog {
    /// Replaces everything with the contents of a snapshot, of this catalog or another.
    ///
    /// Every set that read the old contents fires, blocked queries return, and
    /// [subscriptions](crate::stream) end. Indexes may be lower afterwards: a blocking query
    /// whose index has fallen below its caller's returns at once. [Your own tables](crate::tables)
    /// end up as after a [load](watchpost_store::Store::load).
    ///
    /// # Panics
    ///
    /// Where [`try_restore`](Self::try_restore) fails, which takes a snapshot of a catalog that was
    /// built with other tables or indexes.
    #[track_caller]
    pub fn restore(&self, snapshot: &CatalogSnapshot) {
        if let Err(error) = self.try_restore(snapshot) {
            panic!("{error}");
        }
    }

    /// As [`restore`](Self::restore), for a snapshot whose own tables may not be this catalog's.
    ///
    /// # Errors
    ///
    /// If the snapshot has rows in a saved table that this catalog does not save, or rows that break
    /// one of its unique indexes. Nothing changes then.
    #[track_caller]
    pub fn try_restore(&self, snapshot: &CatalogSnapshot) -> Result<(), SnapshotError> {
        let own = Contents::copy(&snapshot.0, &self.read().0).map_err(SnapshotError::of)?;
        let loading = Loading::begin(&self.store);
        let given_out = loading.given_out();
        let mut txn = loading.fill(own).map_err(SnapshotError::of)?;
        let present = self.read();
        self.restored_peerings.note(present.view(), snapshot.view());
        self.past.abandon(present.last_index().max(snapshot.last_index()));
        if present.last_index() > FIRST_INDEX && !share_history(&present, snapshot) {
            self.past.note_foreign(present.last_index(), self.clock.uptime());
        }
        drop(present);
        all_tables().for_each(|table| table.copy(snapshot.0.view(), &mut txn, given_out));
        own_tables::commit_loaded(self, txn);
        Ok(())
    }
}

/// Whether one index is known to stand for the same rows in both.
fn share_history(one: &CatalogSnapshot, other: &CatalogSnapshot) -> bool {
    let identity = one.view().identity().value;
    has_same_origin(&one.0, &other.0)
        || identity.is_some() && identity == other.view().identity().value
}
