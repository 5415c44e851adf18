//! What the topics' limits on new commands share. A command that is already in a log never meets them.

use super::{ApplyError, Verdict};

/// A name is copied into each record that refers to it, and into their keys.
const LONGEST_NAME: usize = 512;

/// For the quotes and the comma of an item in a list.
const PUNCTUATION: usize = 3;

/// What a command adds to the products that the limits bound.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Growth {
    Ordinary,
    /// It adds to something large that answers repeat.
    Multiplied,
}

/// Checks the length of each name, given with the field that holds it.
pub(super) fn short(names: &[(&str, &str)]) -> Verdict {
    for (field, name) in names {
        at_most(name.len(), LONGEST_NAME, || format!("bytes in {field}"))?;
    }
    Ok(())
}

pub(super) fn at_most(found: usize, limit: usize, what: impl FnOnce() -> String) -> Verdict {
    if found <= limit { Ok(()) } else { Err(ApplyError::TooLarge { what: what(), found, limit }) }
}

/// About how many bytes these texts add to an answer.
pub(super) fn size_of_texts<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts.into_iter().map(|text| text.len() + PUNCTUATION).sum()
}
