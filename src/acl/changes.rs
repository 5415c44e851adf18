//! Changes to the tokens that lock nobody out and revive no secret.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::{CatalogView, Command};
use crate::model::{Access, Resource, SecretHash, Token, folded, same_name};

/// How two sets of tokens differ. It holds names alone, so it may be logged and shown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct TokenChanges {
    /// The names that only the new set has.
    pub created: Vec<String>,
    /// The names whose secret, rules or spelling differ.
    pub changed: Vec<String>,
    /// The names that only the old set has.
    pub revoked: Vec<String>,
}

impl TokenChanges {
    /// What it changes to replace `old` with `new`.
    pub fn between(old: &[Arc<Token>], new: &[Token]) -> Self {
        let mut old = BTreeMap::from_iter(old.iter().map(|it| (folded(&it.name), it)));
        let mut changes = Self::default();
        for Token { name, secret_hash, rules, .. } in new {
            let Some(stored) = old.remove(&folded(name)) else {
                changes.created.push(name.clone());
                continue;
            };
            if (&stored.name, &stored.secret_hash, &stored.rules) != (name, secret_hash, rules) {
                changes.changed.push(name.clone());
            }
        }
        changes.revoked.extend(old.into_values().map(|it| it.name.clone()));
        changes
    }

    /// A line for each, such as `revoked token "web"`.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        [("created", &self.created), ("changed", &self.changed), ("revoked", &self.revoked)]
            .into_iter()
            .flat_map(|(verb, names)| names.iter().map(move |it| format!("{verb} token {it:?}")))
    }
}

/// A change to the tokens after which some token can still change them again.
///
/// Check that the caller has write access to [`Resource::Operator`] before making one.
///
/// ```
/// use watchpost::Catalog;
/// use watchpost::acl::{Access, Rules, SecretHash, Token, TokenEdit, TokenEditError};
///
/// let catalog = Catalog::new();
/// let root = Token::new("root", "8f2c41d7a09b4e6c", Rules::everything(Access::Write));
/// let edit = TokenEdit::create(catalog.read().view(), None, root)?;
/// catalog.apply_as(edit.apply_as, edit.command)??;
///
/// let caller = Some(SecretHash::of("8f2c41d7a09b4e6c"));
/// let refusal = TokenEdit::revoke(catalog.read().view(), caller, "root").unwrap_err();
/// assert_eq!(refusal, TokenEditError::Lockout);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TokenEdit {
    /// The command that makes the change.
    pub command: Command,
    /// The secret to give to [`Catalog::apply_as`](crate::Catalog::apply_as) with it.
    pub apply_as: Option<SecretHash>,
    /// What the command changes in the view that it was made from.
    pub changes: TokenChanges,
}

/// Why a [`TokenEdit`] cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TokenEditError {
    /// No token would be left that may change the tokens.
    #[error(r#"no token would have "Operator": "write", so nobody could change the tokens again"#)]
    Lockout,
    /// No token has the name.
    #[error("there is no such token")]
    NoSuchToken,
}

impl TokenEdit {
    /// Makes `tokens` the only ones.
    ///
    /// # Errors
    ///
    /// If none of them is an operator's.
    pub fn replace(
        view: CatalogView<'_, '_>,
        caller: Option<SecretHash>,
        tokens: Vec<Token>,
    ) -> Result<Self, TokenEditError> {
        if !tokens.iter().any(is_operator) {
            return Err(TokenEditError::Lockout);
        }
        let changes = TokenChanges::between(&view.tokens().value, &tokens);
        Ok(Self { command: Command::ReplaceTokens(tokens), apply_as: caller, changes })
    }

    /// Adds a token under a new name.
    ///
    /// # Errors
    ///
    /// If it would be the first, and is not an operator's.
    pub fn create(
        view: CatalogView<'_, '_>,
        caller: Option<SecretHash>,
        token: Token,
    ) -> Result<Self, TokenEditError> {
        if !is_operator(&token) && !view.has_tokens().value {
            return Err(TokenEditError::Lockout);
        }
        let changes = TokenChanges { created: vec![token.name.clone()], ..TokenChanges::default() };
        Ok(Self { command: Command::CreateToken(Box::new(token)), apply_as: caller, changes })
    }

    /// Removes a token.
    ///
    /// # Errors
    ///
    /// If there is none of this name, or it is the caller's own and no other is an operator's.
    pub fn revoke(
        view: CatalogView<'_, '_>,
        caller: Option<SecretHash>,
        name: &str,
    ) -> Result<Self, TokenEditError> {
        let mut others = view.tokens().value;
        let at = others.iter().position(|it| same_name(&it.name, name));
        let token = others.remove(at.ok_or(TokenEditError::NoSuchToken)?);
        // A command is judged where it is applied. So made in the name of an operator who stays, it
        // cannot take the last one, even if two revoke at once.
        let mut apply_as = caller;
        if token.secret_hash == caller {
            let heir = others.iter().find(|it| is_operator(it));
            apply_as = heir.ok_or(TokenEditError::Lockout)?.secret_hash;
        }
        let changes = TokenChanges { revoked: vec![token.name.clone()], ..TokenChanges::default() };
        Ok(Self { command: Command::delete_token(&token.name), apply_as, changes })
    }
}

fn is_operator(token: &Token) -> bool {
    token.rules.decide(Resource::Operator) == Access::Write
}

/// The command to apply to a backup before it is restored over `current`, so that it revives no
/// token that has been revoked since. `None` if `current` has no tokens: the backup's then count.
pub fn keep_tokens(current: CatalogView<'_, '_>) -> Option<Command> {
    let tokens = Vec::from_iter(current.tokens().value.into_iter().map(Arc::unwrap_or_clone));
    (!tokens.is_empty()).then_some(Command::ReplaceTokens(tokens))
}
