//! One version of the whole store.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_watch::WatchSet;
use watchpost_watch::hook::{self, Span, Tally, Version};

use crate::handle::Identity;
use crate::table::{AnyTable, TableData};
use crate::view::View;

/// Where a handle's data is.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) table: usize,
    /// Counted across all tables.
    pub(crate) index: usize,
}

/// What all versions of a store have in common.
pub(crate) struct Schema {
    /// By handle number.
    pub(crate) places: Vec<Option<Place>>,
    pub(crate) table_of_index: Vec<usize>,
    pub(crate) source: Arc<dyn hook::Source>,
}

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) schema: Arc<Schema>,
    pub(crate) tables: SmallVec<[Arc<dyn AnyTable>; 2]>,
    pub(crate) revision: u64,
    /// The revision of the latest replace.
    pub(crate) replaced_at: u64,
}

const ROW_TYPE: &str = "a handle's place holds rows of the handle's type";

impl State {
    #[inline]
    pub(crate) fn place(&self, handle: &Identity) -> Option<Place> {
        *self.schema.places.get(handle.number())?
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

    #[inline]
    pub(crate) fn table<R>(&self, table: usize) -> &TableData<R> {
        (&*self.tables[table] as &dyn Any).downcast_ref().expect(ROW_TYPE)
    }

    /// Forks the table first if another version shares it.
    pub(crate) fn table_mut<R>(&mut self, table: usize) -> &mut TableData<R> {
        let table = &mut self.tables[table];
        if Arc::strong_count(table) > 1 {
            *table = table.fork();
        }
        let table = Arc::get_mut(table).expect("a fork is not shared");
        (table as &mut dyn Any).downcast_mut().expect(ROW_TYPE)
    }

    /// Readies the tables that this draft wrote, which are those that it does not share.
    pub(crate) fn finish_writing(&mut self) {
        let written = self.tables.iter_mut().filter(|table| Arc::strong_count(table) == 1);
        written.filter_map(Arc::get_mut).for_each(AnyTable::finish_writing);
    }
}

impl Version for State {
    fn revision(&self) -> u64 {
        self.revision
    }

    fn source(&self) -> &Arc<dyn hook::Source> {
        &self.schema.source
    }

    fn tally(&self, index: usize, span: &Span) -> Tally {
        self.tables[self.schema.table_of_index[index]].tally(index, span)
    }
}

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
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("revision", &self.0.revision).finish_non_exhaustive()
    }
}
