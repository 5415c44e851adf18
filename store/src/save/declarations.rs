//! Which tables are saved, as the builder was told.

use std::ops::Range;
use std::sync::OnceLock;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::SaveErrorKind;
use super::rows::SavedTable;
use crate::builder::StoreBuilder;
use crate::handle::sealed::Identified;
use crate::handle::{Identity, Table};
use crate::key::Key;
use crate::state::State;

#[derive(Default)]
pub(crate) struct Declarations {
    saved: Vec<&'static dyn SavedTable>,
    transient: Vec<&'static Identity>,
    /// The numbers of a host's tables, which it saves itself. Its guest's come before them.
    pub(crate) hosts: Range<usize>,
    /// The revision of the new store. Only readiness has used the revisions up to it.
    built_at: OnceLock<u64>,
}

impl StoreBuilder {
    /// Adds a table whose rows are [saved](crate::Snapshot::save) and [loaded](crate::Store::load),
    /// in place of [`table`](Self::table). A file knows it by its name.
    ///
    /// A derived table is never saved, however it is added.
    pub fn saved_table<R, K: Key>(mut self, table: &'static Table<R, K>) -> Self
    where
        R: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync,
    {
        self.saving.saved.push(table);
        self.table(table)
    }

    /// Adds a table that is left out of a save and is empty after a load, in place of
    /// [`table`](Self::table).
    pub fn transient_table<R: Send + Sync, K: Key>(mut self, table: &'static Table<R, K>) -> Self {
        self.saving.transient.push(table.identity());
        self.table(table)
    }
}

impl Declarations {
    pub(crate) fn note_built(state: &State) {
        state.declarations().built_at.get_or_init(|| state.revision);
    }

    /// The highest revision that a user can have been given, if the store's latest is `last`.
    pub(super) fn given_out(&self, last: u64) -> u64 {
        if self.built_at.get() == Some(&last) { 0 } else { last }
    }
}

impl State {
    pub(super) fn declarations(&self) -> &Declarations {
        &self.schema.definition.saving
    }

    pub(super) fn number_of(&self, table: &Identity) -> usize {
        self.schema.expect_place(table).table
    }

    pub(super) fn saved_tables(&self) -> impl Iterator<Item = &'static dyn SavedTable> {
        let saved = self.declarations().saved.iter().copied();
        saved.filter(|table| !self.is_derived(self.number_of(table.identity())))
    }

    pub(super) fn is_saved(&self, table: usize) -> bool {
        self.saved_tables().any(|it| self.number_of(it.identity()) == table)
    }

    pub(super) fn is_transient(&self, table: usize) -> bool {
        let mut transient = self.declarations().transient.iter();
        transient.any(|it| self.number_of(it) == table) && !self.is_derived(table)
    }

    fn is_derived(&self, table: usize) -> bool {
        self.schema.definition.maintained.contains(&table)
    }

    /// The first of the first `tables` that a save would leave out unasked.
    pub(super) fn undeclared(&self, tables: usize) -> Option<&'static str> {
        let is_declared = |it| self.is_saved(it) || self.is_transient(it) || self.is_derived(it);
        (0..tables).find(|table| !is_declared(*table)).map(|table| self.tables[table].name())
    }

    pub(super) fn check_declared(&self) -> Result<(), SaveErrorKind> {
        let undeclared = self.undeclared(self.schema.definition.listed_tables);
        undeclared.map_or(Ok(()), |table| Err(SaveErrorKind::Undeclared { table }))
    }
}
