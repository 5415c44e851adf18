//! What can go wrong.

use thiserror::Error;

use crate::stored::Revision;

/// Why a set of tables and indexes makes no store.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum BuildError {
    /// Two tables have one name, or one table was registered twice.
    #[error("two tables are named `{table}`, or one was added twice")]
    #[non_exhaustive]
    DuplicateTable {
        /// The name.
        table: &'static str,
    },
    /// Two indexes of a table have one name, or one index was registered twice.
    #[error("table `{table}` has two indexes named `{index}`")]
    #[non_exhaustive]
    DuplicateIndex {
        /// The table.
        table: &'static str,
        /// The name.
        index: &'static str,
    },
    /// An index was registered without its table.
    #[error("index `{index}` belongs to table `{table}`, which is not registered")]
    #[non_exhaustive]
    MissingTable {
        /// The table.
        table: &'static str,
        /// The index.
        index: &'static str,
    },
    /// `derive` or `awaits` named a table that was not registered.
    #[error("table `{table}` is not registered; pass it to `StoreBuilder::table`")]
    #[non_exhaustive]
    Unregistered {
        /// The table.
        table: &'static str,
    },
    /// A table was given two functions to derive it.
    #[error("table `{table}` is derived twice")]
    #[non_exhaustive]
    DerivedTwice {
        /// The table.
        table: &'static str,
    },
    /// A table is derived from itself, directly or through others.
    #[error("table `{table}` is derived from itself, directly or through other tables")]
    #[non_exhaustive]
    Cycle {
        /// One of the tables in the cycle.
        table: &'static str,
    },
    /// A derived table has a unique index, which a commit could not keep.
    #[error("derived table `{table}` cannot have the unique index `{index}`; use an `Index`")]
    #[non_exhaustive]
    UniqueIndexOnDerived {
        /// The table.
        table: &'static str,
        /// The index.
        index: &'static str,
    },
    /// One of a catalog's tables was given a unique index or a function to derive it.
    #[error("table `{table}` is the catalog's, so it cannot be derived or given a unique index")]
    #[non_exhaustive]
    Reserved {
        /// The table.
        table: &'static str,
    },
    /// A table beside a catalog's is neither saved, transient nor derived.
    #[error(
        "the catalog's snapshots would lose table `{table}`; declare it with `saved_table`, or \
         with `transient_table` to leave it out"
    )]
    #[non_exhaustive]
    Undeclared {
        /// The table.
        table: &'static str,
    },
}

/// Why a write was refused. It changed nothing, and the transaction can go on.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum WriteError {
    /// The table was not given to the store's builder.
    #[error("table `{table}` is not registered in this store; pass it to `StoreBuilder::table`")]
    #[non_exhaustive]
    Unregistered {
        /// The table.
        table: &'static str,
    },
    /// Another row holds the same key in a unique index.
    #[error("another row of table `{table}` has the same key in unique index `{index}`")]
    #[non_exhaustive]
    NotUnique {
        /// The table.
        table: &'static str,
        /// The index.
        index: &'static str,
    },
    /// An insert found a row with the same primary key.
    #[error("table `{table}` already has a row with this primary key")]
    #[non_exhaustive]
    Exists {
        /// The table.
        table: &'static str,
    },
    /// An update found no row.
    #[error("table `{table}` has no row with this primary key")]
    #[non_exhaustive]
    NotFound {
        /// The table.
        table: &'static str,
    },
    /// An update changed the row's primary key.
    #[error("an update may not change a primary key of table `{table}`; delete and insert instead")]
    #[non_exhaustive]
    KeyChanged {
        /// The table.
        table: &'static str,
    },
    /// The row is not at the revision that the caller expected.
    #[error(
        "expected a row of table `{table}` at revision {expected}, but it is {}",
        found.map_or("absent".to_owned(), |found| format!("at {found}"))
    )]
    #[non_exhaustive]
    Stale {
        /// The table.
        table: &'static str,
        /// The caller's revision.
        expected: Revision,
        /// The row's revision, if there is a row.
        found: Option<Revision>,
    },
    /// The table is derived, so only its function decides its rows.
    #[error("table `{table}` is derived; write to the tables that it comes from")]
    #[non_exhaustive]
    Derived {
        /// The table.
        table: &'static str,
    },
    /// The table is one of a catalog's, which only commands write.
    #[error("table `{table}` is the catalog's; apply a command to change it")]
    #[non_exhaustive]
    Reserved {
        /// The table.
        table: &'static str,
    },
    /// Two of the rows that were to be written together have one primary key.
    #[error("two of the rows given for table `{table}` have the same primary key")]
    #[non_exhaustive]
    RepeatedKey {
        /// The table.
        table: &'static str,
    },
    /// The table was not declared to await a source of this name.
    #[error("table `{table}` awaits no source named {name:?}; see `StoreBuilder::awaits`")]
    #[non_exhaustive]
    NotAwaited {
        /// The table.
        table: &'static str,
        /// The name.
        name: String,
    },
}

/// Why a [`Feed`](crate::Feed) has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum FeedError {
    /// The reader fell further behind than the feed's capacity.
    #[error("the feed fell behind and lost changes; restart it")]
    Lagged,
    /// The store's whole state was replaced.
    #[error("the store's state was replaced; restart the feed")]
    Replaced,
    /// The store was dropped.
    #[error("the store was dropped")]
    Closed,
}

/// The store was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[error("the store was dropped")]
#[non_exhaustive]
pub struct Closed;
