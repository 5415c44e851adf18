//! Who may read and write what.
//!
//! A [`Token`] gives [`Rules`] to whoever presents its secret. While a catalog has no tokens,
//! everything is allowed. The catalog itself checks nothing, so code that serves others writes
//! through [`Catalog::apply_as`], and passes results through the caller's [`Permissions`] or
//! another [`Authorizer`].

mod changes;
mod command;
mod config;
mod file;
mod readable;
mod repeats;

use std::sync::Arc;

pub use self::changes::{TokenChanges, TokenEdit, TokenEditError, keep_tokens};
pub use self::file::{MOST_TOKEN_FILE_BYTES, TokenFileError, read_tokens};
pub use self::readable::Readable;
pub(crate) use self::readable::may_read;
use crate::catalog::{Applied, ApplyError, Catalog, CatalogView, Command, Indexed};
use crate::model::abridge;
use crate::model::config::ConfigKind;
pub use crate::model::{Access, Resource, Rules, SecretHash, Token};

/// Decides what one caller may do. Implement [`access`](Self::access) to bring your own policy, or
/// use the catalog's tokens through [`Permissions`].
///
/// The catalog itself checks nothing. Code that serves others asks before each command, and
/// filters each result.
///
/// ```
/// use watchpost::acl::{Access, Authorizer, Rules};
/// use watchpost::{Catalog, Node, Registration};
///
/// let catalog = Catalog::new();
/// for name in ["db-1", "web-1"] {
///     catalog.apply(Registration::new(Node::new(name, "10.0.0.1")))?;
/// }
/// let (snapshot, rules) = (catalog.read(), Rules::new().with_node_prefix("web-", Access::Read));
///
/// assert_eq!(rules.readable(snapshot.view().nodes().value).len(), 1);
/// let move_it = Registration::new(Node::new("web-1", "10.0.0.2")).into();
/// assert!(rules.authorize(snapshot.view(), &move_it).is_err());
/// # Ok::<(), watchpost::ApplyError>(())
/// ```
pub trait Authorizer: Send + Sync {
    /// The caller's access to `resource`. Names come as they are spelled, and should match in any case.
    fn access(&self, resource: Resource<'_>) -> Access;

    /// Checks that the caller has at least `needed`.
    ///
    /// # Errors
    ///
    /// [`AclError::Denied`].
    fn require(&self, resource: Resource<'_>, needed: Access) -> Result<(), AclError> {
        if self.access(resource) >= needed {
            return Ok(());
        }
        Err(AclError::Denied { needed, resource: abridge(resource.to_string()) })
    }

    /// Checks that the caller may apply `command` to the catalog in `view`: that takes access to
    /// what it writes, and to what it would replace or remove. The verdict holds for that view
    /// alone; with concurrent writers, use [`Catalog::apply_as`] or a lock of your own.
    ///
    /// # Errors
    ///
    /// [`AclError::Denied`].
    fn authorize(&self, view: CatalogView<'_, '_>, command: &Command) -> Result<(), AclError> {
        command::authorize(self, view, command)
    }

    /// The rows that the caller may read, less any parts of them that it may not.
    fn readable<T: Readable>(&self, rows: impl IntoIterator<Item = T>) -> Vec<T>
    where
        Self: Sized,
    {
        rows.into_iter().filter_map(|row| row.readable_by(self)).collect()
    }

    /// Whether the caller may read the config entry with this kind and name. Ask before looking it
    /// up, so that a refusal does not tell whether there is one.
    fn may_read_config(&self, kind: ConfigKind, name: &str) -> bool
    where
        Self: Sized,
    {
        config::require_entry(self, kind, name, Access::Read).is_ok()
    }

    /// Whether the caller may read an intention with these names, which takes access to either
    /// side. The peer is empty for a local source.
    fn may_read_intention(&self, source: &str, source_peer: &str, destination: &str) -> bool
    where
        Self: Sized,
    {
        // A peer's service is not the local one of the same name.
        self.may_read_intentions_of(destination)
            || (source_peer.is_empty() && self.may_read_intentions_of(source))
    }

    /// Whether the caller may read the intentions that name this local service, or `*`.
    fn may_read_intentions_of(&self, service: &str) -> bool
    where
        Self: Sized,
    {
        config::require_side(self, service, Access::Read).is_ok()
    }
}

impl Authorizer for Rules {
    fn access(&self, resource: Resource<'_>) -> Access {
        self.decide(resource)
    }
}

/// A pointer forwards every check, since what it points to may have made them stricter.
macro_rules! forward_authorizer {
    ($($pointer:ty),*) => {$(
        impl<A: Authorizer + ?Sized> Authorizer for $pointer {
            fn access(&self, resource: Resource<'_>) -> Access {
                A::access(self, resource)
            }

            fn require(&self, resource: Resource<'_>, needed: Access) -> Result<(), AclError> {
                A::require(self, resource, needed)
            }

            fn authorize(&self, view: CatalogView<'_, '_>, command: &Command) -> Result<(), AclError> {
                A::authorize(self, view, command)
            }
        }
    )*};
}

forward_authorizer!(&A, Box<A>, Arc<A>);

/// Why a caller is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AclError {
    /// No token has the secret that was presented.
    #[error("ACL not found: no token has this secret")]
    UnknownToken,
    /// The caller lacks some access.
    #[error("Permission denied: this needs {needed} access to {resource}")]
    #[non_exhaustive]
    Denied {
        /// The access.
        needed: Access,
        /// What it is needed for, in words. It gives no name that the caller did not.
        resource: String,
    },
}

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
    pub(crate) fn is_unrestricted(&self) -> bool {
        self.0 == Grant::Everything
    }

    /// Whether the catalog has tokens, and the caller has none: no secret, and no anonymous token.
    pub fn lacks_token(&self) -> bool {
        self.0 == Grant::Nothing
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
            Permissions::resolve(view, secret)?.value.authorize(view, command)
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
}
