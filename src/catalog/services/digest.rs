//! Short keys that stand for lists of texts. No two lists can be found that have the same.

use sha2::{Digest, Sha256};

use crate::model::as_folded;

/// No text holds this byte.
const END: u8 = 0xFF;

pub(super) fn digest(texts: &[impl AsRef<str>]) -> u128 {
    let mut hash = Sha256::new();
    for text in texts {
        hash.update(text.as_ref());
        hash.update([END]);
    }
    u128::from_le_bytes(*hash.finalize().first_chunk().expect("it has 32 bytes"))
}

/// The same for all their spellings.
pub(super) fn digest_of_names<const N: usize>(names: [&str; N]) -> u128 {
    digest(&names.map(as_folded))
}
