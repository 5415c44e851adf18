//! The caller of a read, and whether their token left anything out of the answer.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use watchpost::acl::{Access, AclError, Authorizer, Permissions, Readable, Resource, SecretHash};
use watchpost::{CatalogView, Indexed};

/// A caller's permissions for one evaluation, which note whether they left anything out.
pub struct Reader {
    permissions: Permissions,
    is_anonymous: bool,
    has_hidden: AtomicBool,
}

impl Reader {
    pub fn resolve(
        view: CatalogView<'_, '_>,
        secret: Option<SecretHash>,
    ) -> Result<Indexed<Self>, AclError> {
        Ok(Permissions::resolve(view, secret)?.map(|permissions| Self {
            permissions,
            is_anonymous: secret.is_none(),
            has_hidden: AtomicBool::new(false),
        }))
    }

    /// For rows that were judged without [`readable`](Authorizer::readable).
    pub fn note_hidden(&self, has_hidden: bool) {
        if has_hidden {
            self.has_hidden.store(true, Relaxed);
        }
    }

    /// As in Consul, a caller without a secret is not told that there is more.
    pub fn is_told_of_hidden_rows(&self) -> bool {
        !self.is_anonymous && self.has_hidden.load(Relaxed)
    }
}

impl Deref for Reader {
    type Target = Permissions;

    fn deref(&self) -> &Permissions {
        &self.permissions
    }
}

impl Authorizer for Reader {
    fn access(&self, resource: Resource<'_>) -> Access {
        self.permissions.access(resource)
    }

    /// Only whole rows are counted, so pass the parts of a row on their own.
    fn readable<T: Readable>(&self, rows: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut given = 0;
        let kept = self.permissions.readable(rows.into_iter().inspect(|_| given += 1));
        self.note_hidden(kept.len() < given);
        kept
    }
}
