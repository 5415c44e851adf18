//! What every query returns.

/// A query's result and its index.
///
/// The index is at least 1. It rises whenever the result changes, may rise when it does not, and
/// falls only in a restore. Give it to [`Wait::after`](crate::Wait::after) to wait for a change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Indexed<T> {
    /// The index.
    pub index: u64,
    /// The result.
    pub value: T,
}

impl<T> Indexed<T> {
    /// A result of your own, as of `index`.
    pub const fn new(index: u64, value: T) -> Self {
        Self { index, value }
    }

    /// Changes the result and keeps the index.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Indexed<U> {
        Indexed { index: self.index, value: change(self.value) }
    }

    /// Joins two results, under the higher of their indexes.
    pub fn zip<U>(self, other: Indexed<U>) -> Indexed<(T, U)> {
        Indexed { index: self.index.max(other.index), value: (self.value, other.value) }
    }
}

impl<T> Indexed<Vec<T>> {
    pub(in crate::catalog) fn first(self) -> Indexed<Option<T>> {
        self.map(|all| all.into_iter().next())
    }
}
