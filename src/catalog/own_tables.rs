//! A user's tables beside the catalog's: following them, and keeping their indexes.

use watchpost_store::{Follower, Key, Snapshot, Table, Txn, View, WorkQueue, for_hosts};

use super::counters::last_index;
use super::{Catalog, Counted, HOME, written};

impl Catalog {
    /// A reader of the changes to one of [your tables or the catalog's](crate::tables), which
    /// cannot fall behind.
    ///
    /// # Panics
    ///
    /// If the table is not in this catalog.
    #[must_use]
    #[track_caller]
    pub fn follow<R: PartialEq, K: Key>(&self, table: &'static Table<R, K>) -> Follower<R> {
        self.store.follow(table)
    }

    /// A queue with a job for each row of one of [your tables or the catalog's](crate::tables), and
    /// for each later change to one. Query the catalog in a job with
    /// [`CatalogView::new(job.view())`](crate::CatalogView::new).
    ///
    /// # Panics
    ///
    /// If the table is not in this catalog.
    #[must_use]
    #[track_caller]
    pub fn work_queue<R, K: Key>(&self, table: &'static Table<R, K>) -> WorkQueue<R>
    where
        R: PartialEq + Send + Sync,
    {
        self.store.work_queue(table)
    }
}

/// Commits, and gives the own tables that changed the index of the last command, or else the next.
pub(super) fn commit(catalog: &Catalog, mut txn: Txn<'_>, has_command: bool) -> Snapshot {
    let changed = for_hosts::changed_tables(&txn);
    raise(&mut txn, changed, |view| {
        if has_command { last_index(view) } else { catalog.unused_index(last_index(view)) }
    });
    txn.commit()
}

/// Commits loaded contents, once each own table has an index that fits what it now holds.
pub(super) fn commit_loaded(catalog: &Catalog, mut txn: Txn<'_>) -> Snapshot {
    // These may differ from what was read under their saved indexes.
    let unrestored = for_hosts::unrestored_tables(txn.view());
    raise(&mut txn, unrestored, |view| catalog.unused_index(last_index(view)));
    // These were derived from records that were saved without them.
    let mut new = for_hosts::changed_tables(&txn);
    new.retain(|table| Counted::Table(table).read(txn.view(), HOME).is_none());
    raise(&mut txn, new, last_index);
    txn.commit()
}

fn raise(txn: &mut Txn<'_>, tables: Vec<&str>, index: impl FnOnce(View<'_, '_>) -> u64) {
    if tables.is_empty() {
        return;
    }
    let index = index(txn.view());
    for counter in tables.into_iter().map(Counted::Table).chain([Counted::Everything]) {
        written(counter.raise(txn, HOME, index));
    }
}
