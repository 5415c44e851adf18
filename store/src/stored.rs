//! A row as the store holds it: shared, immutable, and stamped with a revision.

use std::fmt;
use std::ops::Deref;

use watchpost_internals::KeyBytes;
use watchpost_internals::prefetch::{prefetch_at, prefetch_line};

use crate::hints::Address;

/// Identifies one write of one row, for compare-and-swap.
///
/// A store's revisions rise and never repeat, even across an abort or a replace. They mean
/// nothing to another store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(pub(crate) u64);

impl From<Revision> for u64 {
    fn from(revision: Revision) -> Self {
        revision.0
    }
}

impl From<u64> for Revision {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A stored row and its revision.
///
/// It dereferences to the row and compares as the row does. A clone shares the row, and outlives
/// the snapshot without keeping it alive.
pub struct Stored<R>(triomphe::Arc<Stamped<R>>);

/// In this order, so that reading the key or the revision also fetches the start of the row.
#[repr(C)]
struct Stamped<R> {
    /// The primary key, by which a lookup checks a hint.
    key: KeyBytes,
    revision: Revision,
    row: R,
}

impl<R> Stored<R> {
    pub(crate) fn new(key: KeyBytes, revision: u64, row: R) -> Self {
        Self(triomphe::Arc::new(Stamped { key, revision: Revision(revision), row }))
    }

    #[inline]
    pub(crate) fn key(&self) -> &KeyBytes {
        &self.0.key
    }

    #[inline]
    pub(crate) fn address(&self) -> Address {
        triomphe::Arc::as_ptr(&self.0).addr()
    }

    /// Starts loading the row that may be at `address`.
    #[inline]
    pub(crate) fn prefetch(address: Address) {
        prefetch_at(std::ptr::without_provenance::<Stamped<R>>(address));
    }

    /// Starts loading a long key, which lies apart from its row.
    #[inline]
    pub(crate) fn prefetch_key(&self) {
        prefetch_line(self.key().as_ptr());
    }

    /// Whether the two are the same write of the same row.
    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        triomphe::Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn holders(&self) -> usize {
        triomphe::Arc::strong_count(&self.0)
    }

    /// The revision at which the row was last changed.
    pub fn revision(&self) -> Revision {
        self.0.revision
    }
}

impl<R> Deref for Stored<R> {
    type Target = R;

    #[inline]
    fn deref(&self) -> &R {
        &self.0.row
    }
}

impl<R> AsRef<R> for Stored<R> {
    #[inline]
    fn as_ref(&self) -> &R {
        self
    }
}

impl<R> Clone for Stored<R> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R: PartialEq> PartialEq for Stored<R> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<R: Eq> Eq for Stored<R> {}

impl<R: fmt::Debug> fmt::Debug for Stored<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stored")
            .field("revision", &self.revision().0)
            .field("row", &**self)
            .finish()
    }
}
