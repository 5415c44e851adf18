//! What happened to one row.

use crate::slots::Slots;
use crate::stored::Stored;

/// How one row differs between two versions. At least one side is present.
#[derive(Debug)]
pub struct Change<R> {
    pub(crate) before: Option<Stored<R>>,
    pub(crate) after: Option<Stored<R>>,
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
}

/// One change for each row that differs, by primary key.
pub(crate) fn changes_between<R: PartialEq>(older: &Slots<R>, newer: &Slots<R>) -> Vec<Change<R>> {
    let rows = newer.since(older).map(|sides| <[_; 2]>::from(sides).map(|it| it.map(|it| it.1)));
    let differing =
        rows.filter(|it| !matches!(it, [Some(old), Some(new)] if old.is(new) || old == new));
    differing
        .map(|[before, after]| Change { before: before.cloned(), after: after.cloned() })
        .collect()
}

impl<R> Clone for Change<R> {
    fn clone(&self) -> Self {
        Self { before: self.before.clone(), after: self.after.clone() }
    }
}
