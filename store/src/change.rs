//! What happened to one row.

use crate::slots::Slots;
use crate::stored::Stored;

/// How one row differs between two versions. At least one side is present.
#[derive(Debug)]
pub struct Change<R> {
    pub(crate) before: Option<Stored<R>>,
    pub(crate) after: Option<Stored<R>>,
}

/// Whether a change is to be made or taken back.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Undo,
    Redo,
}

impl<R> Change<R> {
    /// The row as it was, unless it has been inserted.
    pub fn before(&self) -> Option<&Stored<R>> {
        self.before.as_ref()
    }

    /// The row as it is, unless it has been deleted.
    pub fn after(&self) -> Option<&Stored<R>> {
        self.after.as_ref()
    }

    /// The row as it is, or as it last was if it has been deleted.
    pub fn row(&self) -> &Stored<R> {
        self.after().or(self.before()).expect("a change has a side")
    }

    /// Whether the row has been deleted.
    pub fn is_deleted(&self) -> bool {
        self.after.is_none()
    }

    /// The row that a table has, and the one that it is to have.
    pub(crate) fn sides(&self, direction: Direction) -> (Option<&Stored<R>>, Option<&Stored<R>>) {
        match direction {
            Direction::Undo => (self.after(), self.before()),
            Direction::Redo => (self.before(), self.after()),
        }
    }
}

/// One change for each row that differs, by primary key.
pub(crate) fn changes_between<R: PartialEq>(older: &Slots<R>, newer: &Slots<R>) -> Vec<Change<R>> {
    let mut changes = Vec::new();
    for (old, new) in newer.since(older) {
        let (before, after) = (old.map(|(_, row)| row), new.map(|(_, row)| row));
        if !matches!((before, after), (Some(old), Some(new)) if old.is(new) || old == new) {
            changes.push(Change { before: before.cloned(), after: after.cloned() });
        }
    }
    changes
}

impl<R> Clone for Change<R> {
    fn clone(&self) -> Self {
        Self { before: self.before.clone(), after: self.after.clone() }
    }
}
