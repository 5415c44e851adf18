//! Writing tokens.

use std::collections::HashSet;

use super::TOKENS;
use crate::catalog::{ApplyError, Counted, Writer};
use crate::model::{Token, clip, folded};

impl Writer<'_> {
    pub(crate) fn create_token(&mut self, token: Token) -> Result<(), ApplyError> {
        if self.view().get(&TOKENS, &token.name).is_some() {
            return Err(ApplyError::TokenExists(clip(&token.name)));
        }
        self.put_token(token)
    }

    pub(crate) fn put_token(&mut self, token: Token) -> Result<(), ApplyError> {
        if token.name.is_empty() {
            return Err(ApplyError::MissingTokenName);
        }
        let clash = ApplyError::SecretTaken(clip(&token.name));
        self.put_record(&TOKENS, token, Counted::Tokens).map(drop).map_err(|_| clash)
    }

    pub(crate) fn delete_token(&mut self, name: &str) {
        self.delete_record(&TOKENS, name, Counted::Tokens);
    }

    pub(crate) fn replace_tokens(&mut self, tokens: Vec<Token>) -> Result<(), ApplyError> {
        let mut names = HashSet::<String>::new();
        if let Some(twice) = tokens.iter().find(|it| !names.insert(folded(&it.name))) {
            return Err(ApplyError::DuplicateToken(clip(&twice.name)));
        }
        // First, so that a secret can pass from one name to another.
        let kept: HashSet<(String, _)> =
            tokens.iter().map(|it| (folded(&it.name), it.secret_hash)).collect();
        for old in Vec::from_iter(self.view().all(&TOKENS).cloned()) {
            if !kept.contains(&(folded(&old.name), old.secret_hash)) {
                self.delete_token(&old.name);
            }
        }
        tokens.into_iter().try_for_each(|token| self.put_token(token))
    }
}
