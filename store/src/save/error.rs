//! Why a store could not be saved or loaded.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use thiserror::Error;

/// Why a store could not be saved or loaded. The message gives the file, if there is one, and the cause.
///
/// ```
/// use watchpost_store::{SaveErrorKind, Store};
///
/// let error = Store::builder().build()?.load_from(&b""[..]).unwrap_err();
/// assert!(matches!(error.kind(), SaveErrorKind::Empty));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct SaveError {
    kind: SaveErrorKind,
    path: Option<PathBuf>,
}

/// The cause of a [`SaveError`].
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum SaveErrorKind {
    /// A table is neither saved, transient nor derived, so its rows would be lost.
    #[error(
        "the rows of table `{table}` would be lost; declare it with `saved_table`, or with \
         `transient_table` to leave it out"
    )]
    #[non_exhaustive]
    Undeclared {
        /// The table.
        table: &'static str,
    },
    /// A row could not be written, or would not load as itself.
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
    /// There was not one byte.
    #[error("the saved store is empty")]
    Empty,
    /// The input ended too soon.
    #[error("the saved store is truncated: it ends after {length} bytes")]
    #[non_exhaustive]
    Truncated {
        /// How many bytes there were.
        length: u64,
    },
    /// The bytes are not the ones that were written.
    #[error("the saved store is damaged: the checksum at byte {offset} does not match")]
    #[non_exhaustive]
    Damaged {
        /// Where the first checksum that fails is.
        offset: u64,
    },
    /// A later release wrote the file, in a format that this one does not know.
    #[error(
        "the saved store has format version {found}, newer than version {supported} that this \
         release reads; upgrade to load it"
    )]
    #[non_exhaustive]
    NewerVersion {
        /// The file's version.
        found: u32,
        /// The highest that can be read.
        supported: u32,
    },
    /// The input does not start as a saved store does.
    #[error("this is not a saved store")]
    OtherFormat,
    /// The input is compressed with gzip.
    #[error("this is a gzip file, not a saved store; unpack it first")]
    Gzip,
    /// The input goes on after the end mark.
    #[error("there is trailing data after the saved store's end at byte {offset}")]
    #[non_exhaustive]
    TrailingData {
        /// The length of the saved store itself.
        offset: u64,
    },
    /// There are rows for a table that the store does not have as a saved one.
    #[error(
        "there are rows for table {table:?}, which this store has not declared with `saved_table`"
    )]
    #[non_exhaustive]
    UnknownTable {
        /// The name, cut short if it is long.
        table: String,
    },
    /// A row does not fit its table's type.
    #[error("row {row} of table `{table}` cannot be read: {reason}")]
    #[non_exhaustive]
    UnreadableRow {
        /// The table.
        table: &'static str,
        /// The row's position, from 1.
        row: u64,
        /// What the parser said.
        reason: String,
    },
    /// A row has the primary key of an earlier one, or its key in a unique index.
    #[error("row {row} of table `{table}` clashes with an earlier one: {reason}")]
    #[non_exhaustive]
    ClashingRow {
        /// The table.
        table: &'static str,
        /// The row's position, from 1.
        row: u64,
        /// Which key is taken.
        reason: crate::WriteError,
    },
    /// The checksums match, but what they cover breaks the format.
    #[error("the saved store is malformed: {0}")]
    Malformed(String),
    /// The file, the reader or the writer failed.
    #[error("{0}")]
    Io(io::Error),
}

impl SaveError {
    /// The cause.
    pub fn kind(&self) -> &SaveErrorKind {
        &self.kind
    }

    /// The file, if a path was given.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub(super) fn new(kind: SaveErrorKind, path: Option<&Path>) -> Self {
        Self { kind, path: path.map(Path::to_owned) }
    }
}

impl From<io::Error> for SaveErrorKind {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

impl fmt::Display for SaveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", path.display())?;
        }
        self.kind.fmt(f)
    }
}

impl std::error::Error for SaveError {}

/// A name or a message from a file may be of any size.
pub(super) fn clip(text: &str) -> String {
    const LONGEST: usize = 400;
    text.chars().take(LONGEST).collect()
}

/// A parser's message without the text or number that it quotes from the row, which may be a secret.
/// The name of a field or a variant stays: it tells how the row's type has changed.
pub(super) fn reason_of(error: &serde_json::Error) -> String {
    let message = error.to_string();
    if let (Some(start), Some(end)) = (message.find("string \""), message.rfind('"')) {
        return clip(&[&message[..start], "a string", &message[end + 1..]].concat());
    }
    // As in "invalid type: integer `7`, expected a string".
    if let Some((kind, rest)) = message.split_once(" `")
        && kind.starts_with("invalid ")
        && !kind.contains("expected")
        && let Some((_value, expected)) = rest.split_once('`')
    {
        return clip(&[kind, expected].concat());
    }
    clip(&message)
}
