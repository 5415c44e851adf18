//! One version of the whole store.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;
use watchpost_internals::Span;
use watchpost_watch::WatchSet;
use watchpost_watch::for_stores::{IndexName, Version, WatchedStore};

use crate::derive::{Dependencies, Derivation};
use crate::handle::Identity;
use crate::inspect::ShowRows;
use crate::table::{AnyTable, TableData};

/// Where a handle's data is.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) table: usize,
    /// Counted across all tables.
    pub(crate) index: usize,
    pub(crate) is_derived: bool,
}

/// What the builder was given. A store's forks share it.
pub(crate) struct Definition {
    pub(crate) names: Arc<[IndexName]>,
    pub(crate) table_of_index: Vec<usize>,
    /// How many of the tables are the user's. Those that track readiness follow them.
    pub(crate) listed_tables: usize,
    pub(crate) derivations: Vec<Derivation>,
    /// Each table that awaits a source, with the source's name.
    pub(crate) awaited: Vec<(usize, &'static str)>,
    /// The tables whose rows may be inspected.
    pub(crate) shown: Vec<(usize, ShowRows)>,
    /// The tables that commits keep up to date by themselves.
    pub(crate) maintained: Vec<usize>,
    #[cfg(feature = "save")]
    pub(crate) saving: crate::save::Declarations,
}

/// What all versions of one store have in common.
pub(crate) struct Schema {
    /// By handle number.
    pub(crate) places: Arc<[Option<Place>]>,
    /// Empty, but for a fork whose reads are watched.
    pub(crate) origins: Vec<Origin>,
    pub(crate) store: Arc<dyn WatchedStore>,
    pub(crate) id: StoreId,
    pub(crate) definition: Arc<Definition>,
}

/// The version that a fork began from, and the set that takes the fork's reads as reads of that.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) state: Arc<State>,
    pub(crate) reads: Arc<WatchSet>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct StoreId(u64);

impl StoreId {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

pub(crate) type Tables = SmallVec<[Arc<dyn AnyTable>; 2]>;

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) schema: Arc<Schema>,
    pub(crate) tables: Tables,
    pub(crate) revision: u64,
    /// The revision of the latest replace.
    pub(crate) replaced_at: u64,
    /// What each derived row read. Without it, the next commit derives every row.
    pub(crate) dependencies: Option<Arc<Dependencies>>,
}

impl Schema {
    #[inline]
    pub(crate) fn place(&self, handle: &Identity) -> Option<Place> {
        *self.places.get(handle.number())?
    }

    /// For reads, which return no errors: an unregistered handle is a bug in the program.
    #[inline]
    #[track_caller]
    pub(crate) fn expect_place(&self, handle: &Identity) -> Place {
        match self.place(handle) {
            Some(place) => place,
            None => {
                panic!("{handle:?} is not registered in this store; pass it to the `StoreBuilder`")
            }
        }
    }
}

impl State {
    #[inline]
    pub(crate) fn table<R>(&self, table: usize) -> &TableData<R> {
        self.tables[table].typed()
    }

    pub(crate) fn shares_table(&self, table: usize, other: &Self) -> bool {
        Arc::ptr_eq(&self.tables[table], &other.tables[table])
    }

    fn table_of(&self, index: usize) -> &dyn AnyTable {
        &*self.tables[self.schema.definition.table_of_index[index]]
    }
}

impl Version for State {
    fn revision(&self) -> u64 {
        self.revision
    }

    fn store(&self) -> &Arc<dyn WatchedStore> {
        &self.schema.store
    }

    fn count(&self, index: usize, span: &Span) -> usize {
        self.table_of(index).count(index, span)
    }

    fn differs(&self, index: usize, span: &Span, revision: u64, entries: usize) -> bool {
        self.table_of(index).differs(index, span, revision, entries)
    }
}
