//! Turns declared tables and indexes into an empty store.

use std::any::Any;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use watchpost_watch::hook::IndexName;

use crate::error::BuildError;
use crate::handle::sealed::{self, Identified};
use crate::handle::{Identity, Secondary, Table};
use crate::key::Key;
use crate::state::{Place, Schema, State};
use crate::store::{Shared, Store};
use crate::table::{AnyTable, Layout, TableData};

/// Lists a store's tables and indexes, in any order. Made by [`Store::builder`].
#[derive(Default)]
#[must_use]
pub struct StoreBuilder {
    tables: Vec<DeclaredTable>,
    indexes: Vec<DeclaredIndex>,
}

/// Makes the empty table, given its indexes and the number of its primary index.
type MakeTable = dyn Fn(&[&DeclaredIndex], usize) -> Arc<dyn AnyTable> + Send + Sync;

struct DeclaredTable {
    identity: &'static Identity,
    make: Box<MakeTable>,
}

struct DeclaredIndex {
    identity: &'static Identity,
    table: &'static Identity,
    /// A `&'static dyn sealed::Secondary<R>`.
    erased: Box<dyn Any + Send + Sync>,
}

impl StoreBuilder {
    /// Adds a table.
    pub fn table<R: Send + Sync, K: Key>(mut self, table: &'static Table<R, K>) -> Self {
        let make = move |indexes: &[&DeclaredIndex], first_index| -> Arc<dyn AnyTable> {
            let secondaries = indexes
                .iter()
                .map(|index| *index.erased.downcast_ref().expect("an index has its table's rows"))
                .collect();
            let layout = Layout::<R> { name: table.name(), secondaries, first_index };
            Arc::new(TableData::new(Arc::new(layout)))
        };
        self.tables.push(DeclaredTable { identity: table.identity(), make: Box::new(make) });
        self
    }

    /// Adds an index. Its table must be added too.
    pub fn index<I: Secondary>(mut self, index: &'static I) -> Self {
        let erased: &'static dyn sealed::Secondary<I::Row> = index;
        let (identity, table) = (index.identity(), index.table());
        self.indexes.push(DeclaredIndex { identity, table, erased: Box::new(erased) });
        self
    }

    /// Makes the store.
    ///
    /// # Errors
    ///
    /// If a name is used twice, or an index's table is missing.
    pub fn build(self) -> Result<Store, BuildError> {
        self.check()?;
        let (mut places, mut table_of_index, mut names) = (Vec::new(), Vec::new(), Vec::new());
        let mut tables = Vec::new();
        for (table, declared) in self.tables.iter().enumerate() {
            let indexes: Vec<_> = self.indexes.iter().filter(|index| declared.has(index)).collect();
            tables.push((declared.make)(&indexes, names.len()));
            for handle in [declared.identity].into_iter().chain(indexes.iter().map(|i| i.identity))
            {
                places.resize(places.len().max(handle.number() + 1), None);
                places[handle.number()] = Some(Place { table, index: names.len() });
                table_of_index.push(table);
                names.push(handle.name);
            }
        }
        let shared = Arc::new(Shared::new(names));
        let schema = Arc::new(Schema { places, table_of_index, source: shared.clone() });
        Ok(Store::new(shared, State { schema, tables: tables.into(), revision: 0, replaced_at: 0 }))
    }

    fn check(&self) -> Result<(), BuildError> {
        let mut seen = HashSet::new();
        for declared in &self.tables {
            let table = declared.identity.name.table;
            if !seen.insert((table, None)) {
                return Err(BuildError::DuplicateTable { table });
            }
        }
        for declared in &self.indexes {
            let IndexName { table, index } = declared.identity.name;
            let index = index.unwrap_or_default();
            if !self.tables.iter().any(|table| table.has(declared)) {
                return Err(BuildError::MissingTable { table, index });
            }
            if !seen.insert((table, Some(index))) {
                return Err(BuildError::DuplicateIndex { table, index });
            }
        }
        Ok(())
    }
}

impl DeclaredTable {
    fn has(&self, index: &DeclaredIndex) -> bool {
        std::ptr::eq(self.identity, index.table)
    }
}

impl fmt::Debug for StoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tables = self.tables.iter().map(|table| table.identity);
        f.debug_list().entries(tables.chain(self.indexes.iter().map(|i| i.identity))).finish()
    }
}
