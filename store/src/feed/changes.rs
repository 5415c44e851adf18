//! What one commit changed, which is all that a feed keeps of it for long.

use std::any::Any;

use smallvec::SmallVec;

use crate::change::{Change, Direction};
use crate::draft::Draft;

pub(crate) struct Changes {
    /// The commit's.
    pub(super) revision: u64,
    /// Each written table's number, with its `Vec<Change<R>>`.
    tables: SmallVec<[(usize, Box<dyn TableChanges>); 1]>,
}

pub(crate) trait TableChanges: Any + Send + Sync {
    fn len(&self) -> usize;
    fn split_off_last(&mut self, rows: usize) -> Box<dyn TableChanges>;
    fn replay(&self, draft: &mut Draft, table: usize, direction: Direction);
}

impl Changes {
    pub(crate) fn new(
        revision: u64,
        tables: impl Iterator<Item = (usize, Box<dyn TableChanges>)>,
    ) -> Self {
        Self { revision, tables: tables.collect() }
    }

    pub(super) fn len(&self) -> usize {
        self.tables.iter().map(|(_, changes)| changes.len()).sum()
    }

    pub(super) fn of<R: 'static>(&self, table: usize) -> &[Change<R>] {
        let Some((_, changes)) = self.tables.iter().find(|(number, _)| *number == table) else {
            return &[];
        };
        (&**changes as &dyn Any)
            .downcast_ref::<Vec<_>>()
            .expect("a table's changes have its row type")
    }

    /// Takes out up to this many rows, so that a large commit can be freed piece by piece.
    pub(super) fn split_off(&mut self, rows: usize) -> Self {
        let table = self.tables.iter_mut().find(|(_, changes)| changes.len() > 0);
        Self::new(
            self.revision,
            table.map(|(table, it)| (*table, it.split_off_last(rows))).into_iter(),
        )
    }

    pub(super) fn replay(&self, draft: &mut Draft, direction: Direction) {
        self.tables.iter().for_each(|(table, changes)| changes.replay(draft, *table, direction));
    }
}

impl<R: Send + Sync + 'static> TableChanges for Vec<Change<R>> {
    fn len(&self) -> usize {
        Vec::len(self)
    }

    fn split_off_last(&mut self, rows: usize) -> Box<dyn TableChanges> {
        Box::new(self.split_off(Vec::len(self).saturating_sub(rows)))
    }

    fn replay(&self, draft: &mut Draft, table: usize, direction: Direction) {
        let written = draft.table_mut(table).write_all(self, direction, &mut |_, _, _| ());
        written.expect("both versions kept their unique indexes");
    }
}
