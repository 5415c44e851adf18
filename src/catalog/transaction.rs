//! Commands and a user's own writes, in one transaction.

use std::ops::{Deref, DerefMut};

use watchpost_store::{Txn, for_hosts};

use super::apply::{Applied, Terms};
use super::dispatch::{growth, narrow, prepare};
use super::tables::all_tables;
use super::{ApplyError, Catalog, CatalogSnapshot, CatalogView, Command, own_tables};

const INTERRUPTED: &str = "a command panicked, which aborted this transaction";

/// Commands, and writes to [your own tables](crate::tables), that become visible together on
/// [`commit`](Self::commit). Dropping it aborts them all. Made by [`Catalog::write`].
///
/// It dereferences to a [`Txn`] for your tables, which refuses to write the catalog's. Other
/// writers wait while it is open.
///
/// ```
/// use watchpost::store::{Store, Table};
/// use watchpost::{Catalog, Node, Registration};
///
/// // A node's name, and its rack.
/// static RACKS: Table<(String, u32), String> = Table::new("racks", |rack| &rack.0);
///
/// let catalog = Catalog::builder().tables(Store::builder().saved_table(&RACKS)).build()?;
/// let mut txn = catalog.write();
/// txn.apply(Registration::new(Node::new("ash", "10.0.0.1")))?;
/// txn.put(&RACKS, ("ash".into(), 7))?;
///
/// let snapshot = txn.commit();
/// assert!(snapshot.view().node("ash").value.is_some());
/// assert_eq!(snapshot.view().tables().get(&RACKS, "ash").unwrap().1, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "a transaction is aborted unless it is committed"]
pub struct CatalogTxn<'a> {
    catalog: &'a Catalog,
    /// `None` while a command has it.
    txn: Option<Txn<'a>>,
    /// Whether a command has changed anything.
    has_command: bool,
}

impl Catalog {
    /// Starts a transaction, after waiting for any other writer.
    ///
    /// # Panics
    ///
    /// If this thread already has one on this catalog. While it does, [`apply`](Self::apply) and
    /// [`restore`](Self::restore) panic too, since they would wait for ever.
    #[track_caller]
    pub fn write(&self) -> CatalogTxn<'_> {
        CatalogTxn::new(self, self.store.write())
    }

    /// As [`Store::try_write`](watchpost_store::Store::try_write).
    pub fn try_write(&self) -> Option<CatalogTxn<'_>> {
        self.store.try_write().map(|txn| CatalogTxn::new(self, txn))
    }

    /// As [`Store::write_async`](watchpost_store::Store::write_async).
    pub async fn write_async(&self) -> CatalogTxn<'_> {
        CatalogTxn::new(self, self.store.write_async().await)
    }
}

impl<'a> CatalogTxn<'a> {
    fn new(catalog: &'a Catalog, mut txn: Txn<'a>) -> Self {
        for_hosts::reserve(&mut txn, true);
        Self { catalog, txn: Some(txn), has_command: false }
    }

    /// Applies a command at the next index, wholly or not at all.
    ///
    /// # Errors
    ///
    /// As [`Catalog::apply`]. The transaction is as it was then, and can go on.
    pub fn apply(&mut self, command: impl Into<Command>) -> Result<Applied, ApplyError> {
        let mut command = command.into();
        command.check_size()?;
        prepare(&mut command)?;
        narrow(self.view().tables(), &mut command);
        growth(self.view().tables(), &command)?;

        let mut txn = self.txn.take().expect(INTERRUPTED);
        for_hosts::reserve(&mut txn, false);
        let before = for_hosts::checkpoint(&mut txn);
        let (mut txn, outcome) =
            self.catalog.apply_prepared(txn, before.clone(), Terms::NEW, command);
        if outcome.as_ref().is_ok_and(|applied| applied.changed) {
            self.has_command = true;
        } else {
            let after = for_hosts::checkpoint(&mut txn);
            all_tables().for_each(|table| table.undo(&mut txn, &before, &after));
        }
        for_hosts::reserve(&mut txn, true);
        self.txn = Some(txn);
        outcome
    }

    /// Reads the catalog and your tables, with this transaction's writes applied. These reads are
    /// never watched.
    pub fn view(&self) -> CatalogView<'_, 'static> {
        CatalogView::new(Txn::view(self))
    }

    /// Publishes the writes, and returns the resulting state. If only your own tables have changed,
    /// that takes the next index.
    ///
    /// # Panics
    ///
    /// As [`Txn::commit`] does.
    pub fn commit(self) -> CatalogSnapshot {
        let mut txn = self.txn.expect(INTERRUPTED);
        for_hosts::reserve(&mut txn, false);
        CatalogSnapshot(own_tables::commit(self.catalog, txn, self.has_command))
    }
}

impl<'a> Deref for CatalogTxn<'a> {
    type Target = Txn<'a>;

    fn deref(&self) -> &Txn<'a> {
        self.txn.as_ref().expect(INTERRUPTED)
    }
}

impl DerefMut for CatalogTxn<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.txn.as_mut().expect(INTERRUPTED)
    }
}
