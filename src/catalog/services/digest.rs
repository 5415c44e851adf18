//! Short keys that stand for lists of texts. No two lists can be found that have the same.

use sha2::{Digest, Sha256};

use crate::model::folded;

pub(super) fn digest(texts: &[String]) -> u128 {
    let mut hash = Sha256::new();
    for text in texts {
        hash.update(text.len().to_le_bytes());
        hash.update(text);
    }
    u128::from_le_bytes(*hash.finalize().first_chunk().expect("it has 32 bytes"))
}

/// The same for all their spellings.
pub(super) fn digest_of_names<const N: usize>(names: [&str; N]) -> u128 {
    digest(&names.map(folded))
}
