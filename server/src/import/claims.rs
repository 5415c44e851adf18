//! Which of some records are the import's.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Claims {
    /// Each record's `CreateIndex` in Watchpost, which tells it from a later one of the same name.
    #[serde(flatten)]
    brought: BTreeMap<String, u64>,
    /// Hashes of the records that are about to be written. They are saved first, so that a crash
    /// after the write leaves no record that nobody would remove. A name alone would also claim
    /// whatever somebody else wrote in place of a write that was never made.
    #[serde(rename = "Intended", default, skip_serializing_if = "BTreeSet::is_empty")]
    intended: BTreeSet<String>,
}

impl Claims {
    /// Whether the stored record is the import's. `contents` gives it without its indexes.
    pub fn holds<T: Serialize>(
        &self,
        key: &str,
        create_index: u64,
        contents: impl FnOnce() -> T,
    ) -> bool {
        self.brought.get(key) == Some(&create_index)
            || !self.intended.is_empty() && self.intended.contains(&hash(key, &contents()))
    }

    pub fn create_index(&self, key: &str) -> Option<u64> {
        self.brought.get(key).copied()
    }

    pub fn intend(&mut self, key: &str, contents: &impl Serialize) {
        self.intended.insert(hash(key, contents));
    }

    pub fn claim(&mut self, key: String, create_index: u64) {
        self.brought.insert(key, create_index);
    }

    pub fn release(&mut self, key: &str) {
        self.brought.remove(key);
    }

    /// For when no write is under way, and those that were made have been claimed.
    pub fn forget_intended(&mut self) {
        self.intended.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.brought.is_empty() && self.intended.is_empty()
    }
}

impl FromIterator<(String, u64)> for Claims {
    fn from_iter<I: IntoIterator<Item = (String, u64)>>(brought: I) -> Self {
        Self { brought: brought.into_iter().collect(), intended: BTreeSet::new() }
    }
}

fn hash(key: &str, contents: &impl Serialize) -> String {
    STANDARD_NO_PAD.encode(&Sha256::digest(json!([key, contents]).to_string())[..16])
}
