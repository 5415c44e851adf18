//! Cutting a query short, to learn cheaply that it is a large one.

use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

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

    /// Returns whether that many were left.
    pub(super) fn spend(&self, rows: usize) -> bool {
        let rows = rows as isize;
        self.0.fetch_sub(rows, Relaxed) >= rows
    }
}

/// What a row counts as, given the items and the bytes that a filter may have to go through.
pub(in crate::catalog) fn weight(items: usize, bytes: usize) -> usize {
    1 + items / 32 + bytes / 1024
}
