//! Callers as the catalog's tokens know them, and writes that are made in their name.

use std::sync::Arc;

use super::authorizer::Authorizer;
use super::caller::AclError;
use super::command;
use super::readable::{Readable, keep_readable};
use crate::catalog::{Applied, ApplyError, Catalog, CatalogView, Command, Edition, Indexed};
use crate::model::{Access, Resource, Rules, SecretHash, Token};

/// What the catalog's tokens allow one caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permissions(Grant);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Grant {
    Everything,
    Nothing,
    Token(Arc<Token>),
}

impl Permissions {
    /// Whether the catalog has no tokens, so that everything is allowed.
    pub(crate) fn is_unrestricted(&self) -> bool {
        self.0 == Grant::Everything
    }

    /// Whether the catalog has tokens, and the caller has none: no secret, and no anonymous token.
    pub fn lacks_token(&self) -> bool {
        self.0 == Grant::Nothing
    }

    /// The rules that these come to, for a host that judges callers itself. `None` while the
    /// catalog has no tokens, and everything is allowed.
    pub fn rules(&self) -> Option<Rules> {
        match &self.0 {
            Grant::Everything => None,
            Grant::Nothing => Some(Rules::new()),
            Grant::Token(token) => Some(token.rules.clone()),
        }
    }

    /// Looks up the caller who presented `secret`. A watching view fires when the answer may change.
    ///
    /// In a catalog without tokens everything is allowed. Otherwise a caller without a secret has
    /// the anonymous token's rules, or no access if there is no such token.
    ///
    /// # Errors
    ///
    /// [`AclError::UnknownToken`].
    pub fn resolve(
        view: CatalogView<'_, '_>,
        secret: Option<SecretHash>,
    ) -> Result<Indexed<Self>, AclError> {
        let found = view.token(secret);
        let grant = match &found.value {
            Some(token) => Grant::Token(Arc::clone(token)),
            None if !view.has_tokens().value => Grant::Everything,
            None if secret.is_none() => Grant::Nothing,
            None => return Err(AclError::UnknownToken),
        };
        Ok(found.map(|_| Self(grant)))
    }

    fn authorize_normalized(
        &self,
        view: CatalogView<'_, '_>,
        command: &Command,
    ) -> Result<(), AclError> {
        match self.0 {
            Grant::Everything => Ok(()),
            _ => command::authorize_normalized(self, view, command),
        }
    }
}

impl Catalog {
    /// Applies a command for the caller who presented `secret`. It is judged in its own transaction,
    /// so neither their token nor the records can change in between.
    ///
    /// # Errors
    ///
    /// The outer one if the caller may not, and the inner one as for [`apply`](Self::apply).
    pub fn apply_as(
        &self,
        secret: Option<SecretHash>,
        command: impl Into<Command>,
    ) -> Result<Result<Applied, ApplyError>, AclError> {
        self.apply_if(command.into(), |view, command| {
            Permissions::resolve(view, secret)?.value.authorize_normalized(view, command)
        })
    }

    /// As [`replay`](Self::replay), for a command that was logged for the caller who presented
    /// `secret`. It is judged as in [`apply_as`](Self::apply_as).
    ///
    /// # Errors
    ///
    /// The outer one if the caller may not, and the inner one as for [`replay`](Self::replay).
    pub fn replay_as(
        &self,
        edition: Edition,
        secret: Option<SecretHash>,
        command: Command,
    ) -> Result<Result<Applied, ApplyError>, AclError> {
        self.replay_if(edition, command, |view, command| {
            Permissions::resolve(view, secret)?.value.authorize_normalized(view, command)
        })
    }
}

impl Authorizer for Permissions {
    fn access(&self, resource: Resource<'_>) -> Access {
        match &self.0 {
            Grant::Everything => Access::Write,
            Grant::Nothing => Access::Deny,
            Grant::Token(token) => token.rules.decide(resource),
        }
    }

    fn authorize(&self, view: CatalogView<'_, '_>, command: &Command) -> Result<(), AclError> {
        match self.0 {
            Grant::Everything => Ok(()),
            _ => command::authorize(self, view, command),
        }
    }

    fn readable<T: Readable>(&self, rows: impl IntoIterator<Item = T>) -> Vec<T> {
        match self.0 {
            // Asking about each row's names would bring every record into the cache.
            Grant::Everything => rows.into_iter().collect(),
            _ => keep_readable(self, rows),
        }
    }
}
