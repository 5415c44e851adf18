//! Reads files of registrations.

mod error;
mod intentions;
mod shape;
mod split;

use std::io::Read;
use std::iter::FusedIterator;

pub use error::{FileError, FileErrorKind};
pub use intentions::read_legacy_intentions;

use super::Registration;
use split::Splitter;

/// Reads a file of registrations, one record at a time.
///
/// Each record is the body of a `PUT /v1/catalog/register`, or a row of a saved
/// `/v1/health/service` answer. Records may follow one another, as in JSON Lines, or be the
/// elements of an array. The text is UTF-8, with or without a byte order mark.
///
/// One record may take up to 1 MiB, and no more than one is held in memory. The input is
/// buffered here. The rules of registration are applied when a record is registered, not here.
///
/// A record that is JSON but no registration is an error, and reading goes on. Any other error
/// is the last item.
///
/// ```
/// let file = r#"{"Node": "host-1", "Address": "10.0.0.1"}
/// {"Node": "host-2", "Address": "10.0.0.2", "Service": {"Service": "web", "Port": "eighty"}}
/// {"Node": "host-3", "Address": "10.0.0.3"}"#;
///
/// let mut records = watchpost::file::read_registrations(file.as_bytes());
/// assert_eq!(records.next().unwrap()?.registration.node.name, "host-1");
/// assert_eq!(records.next().unwrap().unwrap_err().line(), 2);
/// assert_eq!(records.next().unwrap()?.line, 3);
/// # Ok::<(), watchpost::file::FileError>(())
/// ```
pub fn read_registrations<R: Read>(input: R) -> Registrations<R> {
    Registrations { splitter: Some(Splitter::new(input)) }
}

/// The records of a file, from [`read_registrations`].
#[derive(Debug)]
#[must_use = "nothing is read until the records are iterated over"]
pub struct Registrations<R> {
    /// Gone once the file has ended or lost its structure.
    splitter: Option<Splitter<R>>,
}

/// A registration and its place in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileRecord {
    /// The line on which the record starts, counted from 1.
    pub line: u64,
    /// The record.
    pub registration: Registration,
}

impl<R: Read> Iterator for Registrations<R> {
    type Item = Result<FileRecord, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.splitter.as_mut()?.next_record() {
            Ok(Some((line, json))) => {
                Some(shape::parse(line, json).map(|registration| FileRecord { line, registration }))
            }
            Ok(None) => {
                self.splitter = None;
                None
            }
            Err(error) => {
                self.splitter = None;
                Some(Err(error))
            }
        }
    }
}

impl<R: Read> FusedIterator for Registrations<R> {}
