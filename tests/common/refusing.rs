//! Checking that a command is refused.

use watchpost::{ApplyError, Catalog, Command};

use crate::saving::bytes_of;

/// Applies a command that must fail with these words, and change nothing.
#[track_caller]
pub fn assert_refused(catalog: &Catalog, command: impl Into<Command>, words: &str) -> ApplyError {
    let before = bytes_of(catalog);
    let error = catalog.apply(command).expect_err("the command is refused");
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
    assert!(bytes_of(catalog) == before, "a refused command changed the catalog");
    error
}
