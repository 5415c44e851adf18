//! Cutting a query short, to learn cheaply that it is a large one.

use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use super::CatalogView;

/// How many rows a trial of a query may go through.
#[derive(Debug)]
pub struct Allowance(AtomicIsize);

impl Allowance {
    /// A row with many tags or much text counts as several.
    pub fn of_rows(rows: u16) -> Self {
        Self(AtomicIsize::new(rows as isize))
    }

    /// Whether a query was cut short, so that its result is worthless.
    pub fn is_exceeded(&self) -> bool {
        self.0.load(Relaxed) < 0
    }
}

/// What a row counts as, given the items and the bytes that a filter may have to go through.
pub(super) fn weight(items: usize, bytes: usize) -> usize {
    1 + items / 32 + bytes / 1024
}

impl<'s> CatalogView<'s, '_> {
    /// Stops listing rows once `allowance` is exceeded.
    #[doc(hidden)]
    #[must_use]
    pub fn within(self, allowance: &'s Allowance) -> Self {
        Self { allowance: Some(allowance), ..self }
    }

    /// Returns whether to go on.
    pub(super) fn spend(self, rows: usize) -> bool {
        let rows = rows as isize;
        self.allowance.is_none_or(|left| left.0.fetch_sub(rows, Relaxed) >= rows)
    }
}
