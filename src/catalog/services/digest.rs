//! Short keys that stand for lists of texts. No two lists can be found that have the same.

use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use crate::model::as_folded;

/// No text holds this byte.
const END: u8 = 0xFF;

pub(super) fn digest(texts: &[impl AsRef<str>]) -> u128 {
    let mut hash = Sha256::new();
    for text in texts {
        hash.update(text.as_ref());
        hash.update([END]);
    }
    shortened(&hash.finalize())
}

/// The same for all their spellings.
pub(super) fn digest_of_names(names: &[&str]) -> u128 {
    shortened(&Sha256::digest(key_of_names(names)))
}

/// As [`digest_of_names`], for a key that is not kept: it is longer, and quicker to make.
pub(super) fn key_of_names(names: &[&str]) -> SmallVec<[u8; 64]> {
    let mut key = SmallVec::new();
    for name in names {
        if !name.is_empty() {
            key.extend_from_slice(as_folded(name).as_bytes());
        }
        key.push(END);
    }
    key
}

fn shortened(hash: &[u8]) -> u128 {
    u128::from_le_bytes(*hash.first_chunk().expect("it has 32 bytes"))
}
