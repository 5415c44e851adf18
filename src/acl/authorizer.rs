//! The questions that can be asked about one caller.

use std::sync::Arc;

use super::caller::{AclError, Caller};
use super::readable::{Readable, keep_readable};
use super::{command, config};
use crate::catalog::{CatalogView, Command};
use crate::model::config::ConfigKind;
use crate::model::{Access, Resource, Rules, abridge};

/// Decides what one caller may do. Implement [`access`](Self::access) to bring your own policy, or
/// use the catalog's tokens through [`Permissions`](super::Permissions).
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
    /// alone; with concurrent writers, use [`Catalog::apply_as`](crate::Catalog::apply_as) or a lock of your own.
    ///
    /// # Errors
    ///
    /// [`AclError::Denied`].
    fn authorize(&self, view: CatalogView<'_, '_>, command: &Command) -> Result<(), AclError> {
        command::authorize(&self, view, command)
    }

    /// The rows that the caller may read, less any parts of them that it may not.
    fn readable<T: Readable>(&self, rows: impl IntoIterator<Item = T>) -> Vec<T>
    where
        Self: Sized,
    {
        keep_readable(self, rows)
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
        config::may_read_intention(self, source, source_peer, destination)
    }

    /// Whether the caller may read the intentions that name this local service, or `*`.
    fn may_read_intentions_of(&self, service: &str) -> bool
    where
        Self: Sized,
    {
        config::require_side(self, service, Access::Read).is_ok()
    }
}

impl<A: Authorizer> Caller for A {
    fn has(&self, resource: Resource<'_>) -> Access {
        self.access(resource)
    }

    fn needs(&self, resource: Resource<'_>, needed: Access) -> Result<(), AclError> {
        self.require(resource, needed)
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
