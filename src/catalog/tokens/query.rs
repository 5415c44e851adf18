//! Queries for tokens.

use std::sync::Arc;

use super::{TOKEN_BY_SECRET, TOKENS};
use crate::catalog::{CatalogView, Counted, Indexed};
use crate::model::{SecretHash, Token};

impl CatalogView<'_, '_> {
    /// All tokens, by name.
    pub fn tokens(self) -> Indexed<Vec<Arc<Token>>> {
        self.counted(Counted::Tokens, self.view.all(&TOKENS).cloned().collect())
    }

    /// Whether there is any token. While there is none, everything is allowed.
    pub fn has_tokens(self) -> Indexed<bool> {
        self.counted(Counted::Tokens, self.view.all(&TOKENS).first().is_some())
    }

    /// The token with this secret, or for `None` the anonymous one.
    pub fn token(self, secret: Option<SecretHash>) -> Indexed<Option<Arc<Token>>> {
        self.counted(
            Counted::Tokens,
            self.view.get(&TOKEN_BY_SECRET, secret.map(|hash| hash.0)).cloned(),
        )
    }
}
