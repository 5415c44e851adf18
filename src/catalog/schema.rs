//! A topic's tables and indexes with their row types erased, for work that must cover them all.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use watchpost_store::for_hosts::{SectionReader, SectionWriter, copy_table};
use watchpost_store::{
    Key, SaveErrorKind, Secondary, Snapshot, StoreBuilder, Table, Txn, View, WriteError,
};

/// Every table and index that a topic declares. Listing one here puts it in the store, in saved
/// snapshots and in restores.
pub(super) struct Schema {
    pub(super) tables: &'static [&'static dyn SavedTable],
    pub(super) indexes: &'static [&'static dyn AnyIndex],
}

/// A topic's tables that are not saved. Each command keeps them true.
pub(super) struct Unsaved {
    pub(super) tables: &'static [&'static dyn AnyTable],
    /// Works them out from the saved tables, once those are loaded.
    pub(super) fill: &'static [fn(&mut Txn<'_>)],
}

pub(super) trait AnyIndex: Sync {
    fn add_to(&'static self, builder: StoreBuilder) -> StoreBuilder;
}

impl<I: Secondary> AnyIndex for I {
    fn add_to(&'static self, builder: StoreBuilder) -> StoreBuilder {
        builder.index(self)
    }
}

pub(super) trait AnyTable: Sync {
    fn name(&self) -> &'static str;
    fn add_to(&'static self, builder: StoreBuilder) -> StoreBuilder;
    fn copy(&self, from: View<'_, 'static>, into: &mut Txn<'_>, given_out: u64);
    /// Takes back what was written between two checkpoints, at a cost that follows those writes.
    fn undo(&self, txn: &mut Txn<'_>, before: &Snapshot, after: &Snapshot);
}

pub(super) trait SavedTable: AnyTable {
    fn save(&self, from: View<'_, 'static>, into: &mut SectionWriter<'_>) -> io::Result<()>;
    fn load(&self, from: &mut SectionReader<'_>, into: &mut Txn<'_>) -> Result<(), LoadError>;
}

impl<R: Clone + PartialEq + Send + Sync + 'static, K: Key> AnyTable for Table<R, K> {
    fn name(&self) -> &'static str {
        Table::name(self)
    }

    fn add_to(&'static self, builder: StoreBuilder) -> StoreBuilder {
        builder.table(self)
    }

    fn copy(&self, from: View<'_, 'static>, into: &mut Txn<'_>, given_out: u64) {
        copy_table(into, self, from, given_out).expect("rows of one catalog fit another");
    }

    fn undo(&self, txn: &mut Txn<'_>, before: &Snapshot, after: &Snapshot) {
        let back = before.changes_since(after, self);
        if !back.is_empty() {
            txn.apply(self, &back).expect("the table held these rows before");
        }
    }
}

impl<R, K: Key> SavedTable for Table<R, K>
where
    R: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    fn save(&self, from: View<'_, 'static>, into: &mut SectionWriter<'_>) -> io::Result<()> {
        into.section(self.name(), from.all(self))
    }

    fn load(&self, from: &mut SectionReader<'_>, into: &mut Txn<'_>) -> Result<(), LoadError> {
        load_section(self.name(), from, &mut |row| into.insert(self, row).map(drop))
    }
}

pub(super) enum LoadError {
    Unreadable(SaveErrorKind),
    Clash { table: &'static str, row: u64, cause: WriteError },
}

/// Hands each remaining line of the section headed `table` to `insert`.
pub(super) fn load_section<L: DeserializeOwned>(
    table: &'static str,
    from: &mut SectionReader<'_>,
    insert: &mut dyn FnMut(L) -> Result<(), WriteError>,
) -> Result<(), LoadError> {
    while let Some((row, line)) = from.next_row(table).map_err(LoadError::Unreadable)? {
        insert(line).map_err(|cause| LoadError::Clash { table, row, cause })?;
    }
    Ok(())
}
