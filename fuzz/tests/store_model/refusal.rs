//! The model's own form of a `WriteError`, which only the store can build.

use watchpost_store::{Revision, WriteError};

/// Each names its table first.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    NotUnique(&'static str, &'static str),
    Exists(&'static str),
    NotFound(&'static str),
    KeyChanged(&'static str),
    Stale(&'static str, Revision, Option<Revision>),
}

impl From<WriteError> for Refusal {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::NotUnique { table, index, .. } => Self::NotUnique(table, index),
            WriteError::Exists { table, .. } => Self::Exists(table),
            WriteError::NotFound { table, .. } => Self::NotFound(table),
            WriteError::KeyChanged { table, .. } => Self::KeyChanged(table),
            WriteError::Stale { table, expected, found, .. } => Self::Stale(table, expected, found),
            other => panic!("the model expects no such error: {other}"),
        }
    }
}
