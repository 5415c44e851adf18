//! Turns declared tables and indexes into an empty store.

use std::any::Any;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use watchpost_watch::for_stores::IndexName;

use crate::derive::{self, Declared};
use crate::error::BuildError;
use crate::handle::sealed::{self, Identified};
use crate::handle::{Identity, Secondary, Table};
use crate::inspect::{ShowRows, show_rows};
use crate::key::Key;
use crate::layout::Layout;
use crate::readiness::{AWAITED, UNREADY};
use crate::state::{Definition, Place, Tables};
use crate::store::Store;
use crate::table::{AnyTable, TableData};
use crate::view::View;

/// Lists a store's tables and indexes, in any order. Made by [`Store::builder`].
#[derive(Default)]
#[must_use]
pub struct StoreBuilder {
    tables: Vec<DeclaredTable>,
    indexes: Vec<DeclaredIndex>,
    derivations: Vec<Declared>,
    awaited: Vec<(&'static Identity, &'static str)>,
    shown: Vec<(&'static Identity, ShowRows)>,
    #[cfg(feature = "save")]
    pub(crate) saving: crate::save::Declarations,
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
    is_unique: bool,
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
        let (identity, table, is_unique) = (index.identity(), index.table(), index.is_unique());
        self.indexes.push(DeclaredIndex { identity, table, is_unique, erased: Box::new(erased) });
        self
    }

    /// Keeps `into` equal to what `function` gives for each row of `from`, inside every commit.
    /// Both tables must be added too.
    ///
    /// A derived row depends on whatever the function read through its view, and a commit runs the
    /// function again only where that, or the row itself, has changed. `None` gives no row.
    ///
    /// ```
    /// use watchpost_store::{Index, Store, Table};
    ///
    /// static NODES: Table<String, String> = Table::new("nodes", |node| node);
    /// // A task's ID, node and CPU.
    /// static TASKS: Table<(u32, &str, u32), u32> = Table::new("tasks", |task| task.0);
    /// static BY_NODE: Index<(u32, &str, u32), String> = Index::new(&TASKS, "node", |task| task.1);
    /// static USED: Table<(String, u32), String> = Table::new("used", |used| &used.0);
    ///
    /// let builder = Store::builder().table(&NODES).table(&TASKS).index(&BY_NODE).table(&USED);
    /// let store = builder
    ///     .derive(&USED, &NODES, |view, node| {
    ///         Some((node.clone(), view.list(&BY_NODE, node).map(|task| task.2).sum()))
    ///     })
    ///     .build()?;
    ///
    /// let mut txn = store.write();
    /// txn.put(&NODES, "ash".to_owned())?;
    /// txn.put(&TASKS, (1, "ash", 200))?;
    /// txn.put(&TASKS, (2, "ash", 300))?;
    /// assert_eq!(txn.commit().view().get(&USED, "ash").unwrap().1, 500);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// The function runs under the writer's lock, and must depend on its two arguments alone.
    ///
    /// # Panics
    ///
    /// A commit panics, and is aborted, if the function does, if it gives a row with another primary
    /// key than its argument's, if it reads a live query, or if rows depend on each other in a circle.
    pub fn derive<R, S, K: Key>(
        mut self,
        into: &'static Table<R, K>,
        from: &'static Table<S, K>,
        function: impl Fn(View<'_, '_>, &S) -> Option<R> + Send + Sync + 'static,
    ) -> Self
    where
        R: PartialEq + Send + Sync,
    {
        self.derivations.push(Declared::new(into, from, function));
        self
    }

    /// Makes `table` not [ready](View::is_ready) until a transaction has [marked](crate::Txn::mark_ready)
    /// the source of this name, and any other that it awaits, as loaded.
    pub fn awaits<R, K: Key>(mut self, table: &'static Table<R, K>, source: &'static str) -> Self {
        self.awaited.push((table.identity(), source));
        self
    }

    /// Lets [`Snapshot::inspect`](crate::Snapshot::inspect) show the rows of `table`, which must be added
    /// too. They are hidden otherwise, since they may hold secrets.
    pub fn inspectable<R: fmt::Debug, K: Key>(mut self, table: &'static Table<R, K>) -> Self {
        self.shown.push((table.identity(), show_rows::<R>));
        self
    }

    /// Makes the store.
    ///
    /// # Errors
    ///
    /// If a name is used twice, a table is missing, or the derived tables break a rule.
    pub fn build(mut self) -> Result<Store, BuildError> {
        self.check()?;
        let listed_tables = self.tables.len();
        let number = |table| self.number_of(table);
        let derivations = self.derivations.iter().map(|declared| declared.placed(number));
        let derivations = derive::sources_first(derivations.collect::<Result<_, _>>()?)?;
        let awaited = self.awaited.iter().map(|(table, source)| Ok((number(table)?, *source)));
        let awaited: Vec<_> = awaited.collect::<Result<_, _>>()?;
        let shown = self.shown.iter().map(|(table, show)| Ok((number(table)?, *show)));
        let shown = shown.collect::<Result<_, _>>()?;
        let mut maintained = Vec::from_iter(derivations.iter().map(|it| it.into));
        if !awaited.is_empty() {
            self = self.table(&AWAITED).table(&UNREADY);
            maintained.push(self.tables.len() - 1);
        }

        let (mut places, mut table_of_index, mut names) = (Vec::new(), Vec::new(), Vec::new());
        let mut tables = Tables::new();
        for (table, declared) in self.tables.iter().enumerate() {
            let indexes: Vec<_> = self.indexes.iter().filter(|index| declared.has(index)).collect();
            tables.push((declared.make)(&indexes, names.len()));
            for handle in [declared.identity].into_iter().chain(indexes.iter().map(|i| i.identity))
            {
                let is_derived = maintained.contains(&table);
                places.resize(places.len().max(handle.number() + 1), None);
                places[handle.number()] = Some(Place { table, index: names.len(), is_derived });
                table_of_index.push(table);
                names.push(handle.name);
            }
        }
        let names = names.into();
        let definition = Definition {
            names,
            table_of_index,
            listed_tables,
            derivations,
            awaited,
            shown,
            maintained,
            #[cfg(feature = "save")]
            saving: self.saving,
        };
        let store = Store::empty(places.into(), definition, tables);
        #[cfg(feature = "save")]
        crate::save::Declarations::note_built(&store.read().0);
        Ok(store)
    }

    /// Adds a host's tables and indexes after these, which may index its rows but not constrain or
    /// derive them.
    #[cfg(feature = "save")]
    pub(crate) fn build_hosted(self, host: impl FnOnce(Self) -> Self) -> Result<Store, BuildError> {
        let (tables, indexes) = (self.tables.len(), self.indexes.len());
        let mut all = host(self);
        let unique = all.indexes[..indexes].iter().filter(|it| it.is_unique).map(|it| it.table);
        for table in unique.chain(all.derivations.iter().map(|it| it.into)) {
            if all.number_of(table).is_ok_and(|number| number >= tables) {
                return Err(BuildError::Reserved { table: table.name.table });
            }
        }
        all.saving.hosts = tables..all.tables.len();
        all.build()
    }

    fn number_of(&self, table: &'static Identity) -> Result<usize, BuildError> {
        let number = self.tables.iter().position(|it| std::ptr::eq(it.identity, table));
        number.ok_or(BuildError::Unregistered { table: table.name.table })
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
            let is_derived =
                self.derivations.iter().any(|it| std::ptr::eq(it.into, declared.table));
            if declared.is_unique && is_derived {
                return Err(BuildError::UniqueIndexOnDerived { table, index });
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
