//! What a transaction has written, reduced at commit to its net effect.

use std::any::Any;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_watch::hook::{KeyBytes, Touched};

use crate::state::State;
use crate::stored::Stored;
use crate::table::Refiling;

/// What one commit did to one row. At least one side is present.
#[derive(Debug)]
pub struct Change<R> {
    before: Option<Stored<R>>,
    after: Option<Stored<R>>,
}

impl<R> Clone for Change<R> {
    fn clone(&self) -> Self {
        Self { before: self.before.clone(), after: self.after.clone() }
    }
}

impl<R> Change<R> {
    /// The row before the commit, unless it was inserted.
    pub fn before(&self) -> Option<&Stored<R>> {
        self.before.as_ref()
    }

    /// The row after the commit, unless it was deleted.
    pub fn after(&self) -> Option<&Stored<R>> {
        self.after.as_ref()
    }

    fn either(&self) -> Option<&Stored<R>> {
        self.after().or(self.before())
    }
}

/// Past this many index entries a transaction stops listing them, since a bulk load often has no
/// watchers to look them up for.
const LISTED_ENTRIES: usize = 4096;

pub(crate) struct Journal {
    /// The version that the transaction started from.
    pub(crate) base: Arc<State>,
    changes: Changes,
    /// The index entries of `changes`, or `None` if they have to be worked out from those.
    touched: Option<Vec<Touched>>,
    /// A row may have been written twice, so `changes` may overstate the effect.
    overlaps: bool,
    has_deletes: bool,
}

/// Each written table's number, with its `Vec<Change<R>>`.
#[derive(Default)]
pub(crate) struct Changes(SmallVec<[(usize, Box<dyn TableChanges>); 2]>);

trait TableChanges: Any + Send + Sync {
    fn len(&self) -> usize;

    /// Leaves one change for each row that differs.
    fn reduce(&mut self);

    fn list_entries(&self, base: &State, table: usize, touched: &mut Vec<Touched>);
}

impl Journal {
    pub(crate) fn new(base: Arc<State>) -> Self {
        let (changes, touched) = (Changes::default(), Some(Vec::new()));
        Self { base, changes, touched, overlaps: false, has_deletes: false }
    }

    /// The row as it was before the transaction, if that may differ from `current`.
    pub(crate) fn original<R: 'static>(
        &self,
        table: usize,
        key: &KeyBytes,
        current: Option<&Stored<R>>,
    ) -> Option<&Stored<R>> {
        let found =
            self.may_have_written(current).then(|| self.base.table(table).find_primary(key));
        Some(found??.1)
    }

    pub(crate) fn record<R: Send + Sync + 'static>(
        &mut self,
        table: usize,
        refiling: &Refiling,
        before: Option<Stored<R>>,
        after: Option<Stored<R>>,
    ) {
        self.overlaps |= self.may_have_written(before.as_ref());
        self.has_deletes |= after.is_none();
        self.touched.take_if(|touched| self.overlaps || touched.len() > LISTED_ENTRIES);
        if let Some(touched) = &mut self.touched {
            touched.extend(refiling.touched().cloned());
        }
        self.changes.of_mut(table).push(Change { before, after });
    }

    /// Reduces the journal to the net effect, and returns whether there is any.
    pub(crate) fn finish(&mut self) -> bool {
        if self.overlaps {
            self.changes.0.iter_mut().for_each(|(_, changes)| changes.reduce());
        }
        self.changes.len() > 0
    }

    /// Whether listing the index entries would take long.
    pub(crate) fn is_bulk(&self) -> bool {
        self.touched.is_none() && self.changes.len() > LISTED_ENTRIES / 4
    }

    /// May run the key functions.
    pub(crate) fn touched(&mut self) -> &[Touched] {
        self.touched.get_or_insert_with(|| {
            let mut touched = Vec::new();
            for (table, changes) in &self.changes.0 {
                changes.list_entries(&self.base, *table, &mut touched);
            }
            touched
        })
    }

    pub(crate) fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    fn may_have_written<R>(&self, current: Option<&Stored<R>>) -> bool {
        current.map_or(self.has_deletes, |row| row.revision().0 > self.base.revision)
    }
}

const ROW_TYPE: &str = "a table's changes have its row type";

impl Changes {
    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|(_, changes)| changes.len()).sum()
    }

    pub(crate) fn of<R: 'static>(&self, table: usize) -> &[Change<R>] {
        match self.0.iter().find(|(number, _)| *number == table) {
            Some((_, changes)) => {
                (&**changes as &dyn Any).downcast_ref::<Vec<_>>().expect(ROW_TYPE)
            }
            None => &[],
        }
    }

    fn of_mut<R: Send + Sync + 'static>(&mut self, table: usize) -> &mut Vec<Change<R>> {
        let at = self.0.iter().position(|(number, _)| *number == table).unwrap_or_else(|| {
            self.0.push((table, Box::new(Vec::<Change<R>>::new())));
            self.0.len() - 1
        });
        (&mut *self.0[at].1 as &mut dyn Any).downcast_mut().expect(ROW_TYPE)
    }
}

impl<R: Send + Sync + 'static> TableChanges for Vec<Change<R>> {
    fn len(&self) -> usize {
        Vec::len(self)
    }

    fn reduce(&mut self) {
        let mut first_writes = HashMap::<_, usize, foldhash::fast::RandomState>::default();
        for change in std::mem::take(self) {
            let Some(row) = change.either() else { continue };
            match first_writes.entry(row.key().clone()) {
                Entry::Occupied(first) => self[*first.get()].after = change.after,
                Entry::Vacant(first) => {
                    first.insert(Vec::len(self));
                    self.push(change);
                }
            }
        }
        self.retain(|it| it.before().map(Stored::revision) != it.after().map(Stored::revision));
    }

    fn list_entries(&self, base: &State, table: usize, touched: &mut Vec<Touched>) {
        let layout = &base.table::<R>(table).layout;
        for change in self {
            let Some(row) = change.either() else { continue };
            let (old, new) = (change.before.as_deref(), change.after.as_deref());
            touched.extend(Refiling::new(layout, row.key().clone(), old, new).touched().cloned());
        }
    }
}
