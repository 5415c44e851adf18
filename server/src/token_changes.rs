//! Sets of tokens: reading one, and telling two apart by name.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use watchpost::acl::{Token, read_tokens};
use watchpost::{Catalog, Command};

/// What `read_tokens` takes.
pub const MOST_FILE_BYTES: u64 = 16 << 20;

/// Also tries them out, so that a clash is reported along with the file.
pub fn read_token_set(file: impl Read) -> Result<Vec<Token>> {
    let tokens = read_tokens(file)?;
    Catalog::new().apply(Command::ReplaceTokens(tokens.clone()))?;
    Ok(tokens)
}

/// It holds names alone, so it may be logged and shown.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct TokenChanges {
    pub created: Vec<String>,
    pub changed: Vec<String>,
    pub revoked: Vec<String>,
}

impl TokenChanges {
    pub fn between(old: &[Arc<Token>], new: &[Token]) -> Self {
        let mut old = BTreeMap::from_iter(old.iter().map(|it| (folded(&it.name), it)));
        let mut changes = Self::default();
        for Token { name, secret_hash, rules, .. } in new {
            match old.remove(&folded(name)) {
                None => changes.created.push(name.clone()),
                Some(it)
                    if (&it.name, &it.secret_hash, &it.rules) == (name, secret_hash, rules) => {}
                Some(_) => changes.changed.push(name.clone()),
            }
        }
        changes.revoked.extend(old.into_values().map(|it| it.name.clone()));
        changes
    }

    /// A line for each.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        [("created", &self.created), ("changed", &self.changed), ("revoked", &self.revoked)]
            .into_iter()
            .flat_map(|(verb, names)| names.iter().map(move |it| format!("{verb} token {it:?}")))
    }

    pub fn log(&self, author: &str) {
        self.lines().for_each(|line| tracing::info!("{author} {line}"));
    }
}

/// As the catalog compares names.
pub fn folded(name: &str) -> String {
    name.chars().flat_map(char::to_lowercase).collect()
}
