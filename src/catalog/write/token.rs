//! Writing tokens.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Writer, written};
use crate::catalog::ApplyError;
use crate::catalog::counters::Counted;
use crate::catalog::place::Place;
use crate::catalog::tables::TOKENS;
use crate::model::{Token, clip, folded};

impl Writer<'_> {
    pub(super) fn put_token(&mut self, mut token: Token) -> Result<(), ApplyError> {
        if token.name.is_empty() {
            return Err(ApplyError::MissingTokenName);
        }
        let old = self.view().get(&TOKENS, &token.name).map(Arc::as_ref);
        if self.stamp(&mut token, old) {
            let clash = ApplyError::SecretTaken(clip(&token.name));
            self.txn.put(&TOKENS, Arc::new(token)).map_err(|_| clash)?;
            self.raise(Place::default(), [Counted::Tokens]);
        }
        Ok(())
    }

    pub(super) fn delete_token(&mut self, name: &str) {
        if written(self.txn.delete(&TOKENS, name)).is_some() {
            self.raise(Place::default(), [Counted::Tokens]);
        }
    }

    pub(super) fn replace_tokens(&mut self, tokens: Vec<Token>) -> Result<(), ApplyError> {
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
