//! Why a snapshot could not be written or read.

use std::io;
use std::path::{Path, PathBuf};

use thiserror::Error;
use watchpost_store::{BuildError, SaveErrorKind};

use crate::catalog::Edition;
use crate::catalog::schema::LoadError;
use crate::model::clip;

/// Why a snapshot could not be written or read. The message gives the whole cause.
///
/// ```
/// use watchpost::{Catalog, SnapshotError};
///
/// let error = Catalog::read_from(&b"{\"Node\": \"host-1\"}"[..]).unwrap_err();
/// assert!(matches!(error, SnapshotError::NotASnapshot));
/// ```
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum SnapshotError {
    /// There was not one byte.
    #[error("the snapshot is empty")]
    Empty,
    /// The input ended before the snapshot did.
    #[error("the snapshot is truncated: it ends after {length} bytes")]
    #[non_exhaustive]
    Truncated {
        /// How many bytes there were.
        length: u64,
    },
    /// The bytes are not the ones that were written.
    #[error("the snapshot is damaged: the checksum at byte {offset} does not match")]
    #[non_exhaustive]
    Damaged {
        /// Where the first checksum that fails is.
        offset: u64,
    },
    /// A later release wrote the snapshot, in a format that this one does not know.
    #[error(
        "the snapshot has format version {found}, newer than version {supported} that this \
         Watchpost reads; upgrade to restore it"
    )]
    #[non_exhaustive]
    NewerVersion {
        /// The snapshot's version.
        found: u32,
        /// The highest that can be read.
        supported: u32,
    },
    /// The input does not start as a snapshot does.
    #[error("this is not a Watchpost snapshot")]
    NotASnapshot,
    /// The input is compressed with gzip, as Consul's snapshots are.
    #[error(
        "this is a gzip file, not a Watchpost snapshot; Consul's own snapshots cannot be \
         restored, and a compressed Watchpost snapshot must be unpacked first"
    )]
    Gzip,
    /// The input goes on after the snapshot's end.
    #[error("there is trailing data after the snapshot's end at byte {offset}")]
    #[non_exhaustive]
    TrailingData {
        /// The length of the snapshot itself.
        offset: u64,
    },
    /// The snapshot holds rows that this catalog has no table for.
    #[error(
        "the snapshot has an unknown table {0:?}; a newer Watchpost may have saved it, or a \
         program with tables of its own"
    )]
    UnknownTable(String),
    /// A row has the same key as an earlier one, or the same node ID or token secret.
    #[error("row {row} of the snapshot's table `{table}` clashes with an earlier one: {reason}")]
    #[non_exhaustive]
    ClashingRow {
        /// The table.
        table: &'static str,
        /// The row's position, from 1.
        row: u64,
        /// Which key is taken.
        reason: String,
    },
    /// The checksums match, but what they cover breaks the format.
    #[error("the snapshot is malformed: {0}")]
    Malformed(String),
    /// The catalog holds what only the given edition, or a later one, can read.
    #[error("the snapshot holds records that need edition {}; upgrade every member first", .0.number())]
    NeedsEdition(Edition),
    /// A row of one of your own tables could not be written, or would not load as itself.
    #[error("row {row} of table `{table}` cannot be saved: {reason}")]
    #[non_exhaustive]
    UnsaveableRow {
        /// The table.
        table: &'static str,
        /// The row's position in key order, from 1.
        row: u64,
        /// What went wrong.
        reason: String,
    },
    /// The tables given to the [builder](crate::CatalogBuilder) make no catalog.
    #[error("{0}")]
    Tables(BuildError),
    /// The reader or writer failed.
    #[error("the snapshot could not be transferred: {0}")]
    Io(io::Error),
    /// The file could not be opened, read or written.
    #[error("snapshot file {}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl SnapshotError {
    pub(super) fn of(cause: SaveErrorKind) -> Self {
        use SaveErrorKind as Kind;
        match cause {
            Kind::Empty => Self::Empty,
            Kind::Truncated { length, .. } => Self::Truncated { length },
            Kind::Damaged { offset, .. } => Self::Damaged { offset },
            Kind::NewerVersion { found, supported, .. } => Self::NewerVersion { found, supported },
            Kind::OtherFormat => Self::NotASnapshot,
            Kind::Gzip => Self::Gzip,
            Kind::TrailingData { offset, .. } => Self::TrailingData { offset },
            Kind::UnknownTable { table, .. } => Self::UnknownTable(clip(&table)),
            Kind::ClashingRow { table, row, reason, .. } => {
                Self::ClashingRow { table, row, reason: reason.to_string() }
            }
            Kind::UnreadableRow { table, row, reason, .. } => {
                Self::Malformed(format!("row {row} of table `{table}`: {reason}"))
            }
            Kind::UnsaveableRow { table, row, reason, .. } => {
                Self::UnsaveableRow { table, row, reason }
            }
            Kind::Malformed(reason) => Self::Malformed(reason),
            Kind::Io(cause) => Self::Io(cause),
            other => Self::Malformed(other.to_string()),
        }
    }

    pub(super) fn of_load(cause: LoadError) -> Self {
        match cause {
            LoadError::Unreadable(cause) => Self::of(cause),
            LoadError::Clash { table, row, cause } => {
                Self::ClashingRow { table, row, reason: cause.to_string() }
            }
        }
    }

    pub(super) fn in_file(self, path: &Path) -> Self {
        match self {
            Self::Io(cause) => Self::File { path: path.to_owned(), cause },
            other => other,
        }
    }
}
