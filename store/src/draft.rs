//! A version in the making.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use crate::state::State;
use crate::table::{AnyTable, TableData};

pub(crate) struct Draft {
    pub(crate) state: State,
    /// The tables of which it has a copy of its own. It shares the others.
    own: SmallVec<[usize; 4]>,
}

impl Draft {
    #[inline]
    pub(crate) fn new(state: State) -> Self {
        Self { state, own: SmallVec::new() }
    }

    #[inline]
    pub(crate) fn table_mut<R>(&mut self, table: usize) -> &mut TableData<R> {
        self.any_table_mut(table).typed_mut()
    }

    #[inline]
    pub(crate) fn any_table_mut(&mut self, table: usize) -> &mut dyn AnyTable {
        let data = &mut self.state.tables[table];
        if !self.own.contains(&table) {
            *data = data.copy();
            self.own.push(table);
        }
        Arc::get_mut(data).expect("nothing that shares a draft's own table outlives a read")
    }

    pub(crate) fn for_each_own_table(&mut self, mut visit: impl FnMut(&mut dyn AnyTable)) {
        for at in 0..self.own.len() {
            visit(self.any_table_mut(self.own[at]));
        }
    }
}

/// Hands out a store's revisions. Only its one writer, or a view that this lends, uses it.
pub(crate) struct Revisions(AtomicU64);

impl Revisions {
    pub(crate) fn after(last: u64) -> Self {
        Self(AtomicU64::new(last))
    }

    #[cfg(feature = "save")]
    pub(crate) fn last(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// Makes every later revision higher than `last`.
    #[cfg(feature = "save")]
    pub(crate) fn skip_to(&self, last: u64) {
        self.0.fetch_max(last, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn next(&self) -> u64 {
        let next = self.0.load(Ordering::Relaxed) + 1;
        self.0.store(next, Ordering::Relaxed);
        next
    }
}
