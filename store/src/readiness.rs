//! Whether a table has heard from all its sources.
//!
//! Readiness is kept in two tables of the store's own, so that snapshots, aborts, forks and watches
//! treat it as they do rows. A store in which no table awaits anything lacks them.

use std::collections::BTreeSet;

use crate::error::WriteError;
use crate::handle::Table;
use crate::handle::sealed::Identified;
use crate::key::Key;
use crate::state::State;
use crate::txn::Txn;
use crate::view::View;

/// Each table's number, with each source that it has yet to hear from.
pub(crate) static AWAITED: Table<(usize, &str), (usize, String)> =
    Table::new("awaited sources", |source| *source);

/// The numbers of the tables that are not ready. Commits derive it.
pub(crate) static UNREADY: Table<usize, usize> = Table::new("readiness", |table| *table);

impl View<'_, '_> {
    /// Whether every source that `table` [awaits](crate::StoreBuilder::awaits) has been loaded. A
    /// derived table also needs the table that it comes from to be ready, and those that its rows read.
    ///
    /// A watching view fires when the answer changes.
    #[track_caller]
    pub fn is_ready<R, K: Key>(self, table: &Table<R, K>) -> bool {
        self.is_table_ready(self.state.schema.expect_place(table.identity()).table)
    }

    /// The sources that `table` itself still awaits, by name.
    #[track_caller]
    pub fn awaited<R, K: Key>(self, table: &Table<R, K>) -> Vec<&'static str> {
        let table = self.state.schema.expect_place(table.identity()).table;
        if !self.state.tracks_readiness() {
            return Vec::new();
        }
        self.under(&AWAITED, (table,)).map(|(_, source)| *source).collect()
    }

    pub(crate) fn is_table_ready(self, table: usize) -> bool {
        !self.state.tracks_readiness() || self.get(&UNREADY, table).is_none()
    }
}

impl Txn<'_> {
    /// Says that `source` has put all its first rows in `table`, as of this commit. Saying so again
    /// is no change. After a [replace](crate::Store::replace), every source is awaited anew.
    ///
    /// # Errors
    ///
    /// [`WriteError::NotAwaited`] unless the builder was told that the table
    /// [awaits](crate::StoreBuilder::awaits) this source.
    pub fn mark_ready<R, K: Key>(
        &mut self,
        table: &Table<R, K>,
        source: &str,
    ) -> Result<(), WriteError> {
        let (state, name) = (self.view().state, table.name());
        let table = state
            .schema
            .place(table.identity())
            .ok_or(WriteError::Unregistered { table: name })?
            .table;
        if !state.schema.definition.awaited.contains(&(table, source)) {
            return Err(WriteError::NotAwaited { table: name, name: source.to_owned() });
        }
        self.delete(&AWAITED, (table, source)).map(drop)
    }

    pub(crate) fn await_every_source(&mut self) {
        for source in self.view().state.schema.definition.awaited.clone() {
            self.put(&AWAITED, source).expect("a store that awaits a source has this table");
        }
    }
}

impl State {
    pub(crate) fn tracks_readiness(&self) -> bool {
        !self.schema.definition.awaited.is_empty()
    }

    /// The tables on which [`UNREADY`] is wrong, each with whether it should list that table.
    pub(crate) fn readiness_to_correct(&self) -> Vec<(usize, bool)> {
        if !self.tracks_readiness() {
            return Vec::new();
        }
        let rows = |table: &dyn Identified| self.schema.expect_place(table.identity()).table;
        let (mut unready, mut listed) = (BTreeSet::new(), BTreeSet::new());
        let awaited = &self.table::<(usize, &str)>(rows(&AWAITED)).rows;
        awaited.for_each(&mut |_, source| _ = unready.insert(source.0));
        let mut spreading = Vec::from_iter(unready.iter().copied());
        while let Some(table) = spreading.pop() {
            spreading.extend(self.tables_derived_from(table).filter(|it| unready.insert(*it)));
        }
        self.table::<usize>(rows(&UNREADY))
            .rows
            .for_each(&mut |_, table| _ = listed.insert(**table));
        listed.symmetric_difference(&unready).map(|it| (*it, unready.contains(it))).collect()
    }

    /// Those whose source it is, and those with a row that read it.
    fn tables_derived_from(&self, table: usize) -> impl Iterator<Item = usize> {
        let definition = &self.schema.definition;
        let readers = self.dependencies.iter().flat_map(|it| it.indexes_read());
        let readers = readers.filter(move |(index, _)| definition.table_of_index[*index] == table);
        let readers = readers.map(|(_, derivation)| &definition.derivations[derivation]);
        definition
            .derivations
            .iter()
            .filter(move |it| it.from == table)
            .chain(readers)
            .map(|it| it.into)
    }
}
