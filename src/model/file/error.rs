//! What can go wrong with a file of registrations.

use std::io;

use crate::model::abridge::abridge_to;

pub(super) const MAX_RECORD_MIB: usize = 1;

/// A problem in a file of registrations, and where it is.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {kind}")]
pub struct FileError {
    line: u64,
    kind: FileErrorKind,
}

impl FileError {
    /// The line, counted from 1, on which the bad record starts, or the fault between records is.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The cause.
    pub fn kind(&self) -> &FileErrorKind {
        &self.kind
    }
}

/// The cause of a [`FileError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileErrorKind {
    /// The input could not be read. Reading ends.
    #[error("cannot read the file: {0}")]
    Io(io::Error),
    /// The file is UTF-16. Reading ends.
    #[error("the file looks like UTF-16: save it as UTF-8")]
    Utf16,
    /// A file of intentions is empty or blank, as a failed download leaves it.
    #[error("the file is empty: save the intentions again, or write `[]` if there are none")]
    Empty,
    /// The text is not JSON, for the given reason. Reading ends.
    #[error("invalid JSON: {0}; the rest of the file was not read")]
    Syntax(String),
    /// A record takes more than 1 MiB. Reading ends.
    #[error(
        "the record is larger than the limit of {MAX_RECORD_MIB} MiB; the rest of the file was not read"
    )]
    TooLarge,
    /// A record has bytes that are not UTF-8. Reading goes on.
    #[error("the record is not valid UTF-8: save the file as UTF-8")]
    NotUtf8,
    /// A record is some other kind of JSON, as the given text explains. Reading goes on.
    #[error("not a register body or a /v1/health/service row: {0}")]
    NotARegistration(&'static str),
    /// A field has a value that it cannot hold, as the given text explains. Reading goes on.
    #[error("{0}")]
    InvalidField(String),
}

impl FileErrorKind {
    pub(super) fn at(self, line: u64) -> FileError {
        FileError { line, kind: self }
    }
}

/// Words an error from parsing a record that starts on line `start`. The parser counts lines from
/// the record's start and quotes values whole, and neither suits a message about a file.
pub(super) fn describe(error: &serde_json::Error, start: u64) -> String {
    const KEPT_AT_EACH_END: usize = 160;

    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    let text =
        abridge_to(text.strip_suffix(&position).unwrap_or(&text).to_owned(), KEPT_AT_EACH_END);
    match error.line() as u64 {
        line if line <= 1 || error.is_eof() => text,
        line => format!("{text} (at line {})", start + line - 1),
    }
}
