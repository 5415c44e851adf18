//! The caller of a read, and the headers that say what tokens did to an answer.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::extract::State;
use axum::http::HeaderValue;
use axum::response::Response;
use watchpost::acl::{Access, AclError, Authorizer, Permissions, Readable, Resource, SecretHash};
use watchpost::{CatalogView, Indexed};

use crate::agent::Agent;
use crate::http::header;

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
        if kept.len() < given {
            self.has_hidden.store(true, Relaxed);
        }
        kept
    }
}

/// Says, on every answer, what a call that no intention covers is given.
pub async fn add_default_policy(
    State(agent): State<Arc<Agent>>,
    mut response: Response,
) -> Response {
    let allows = agent.catalog.read().view().allows_by_default().value;
    let policy = HeaderValue::from_static(if allows { "allow" } else { "deny" });
    // An answer from another datacenter has that one's.
    response.headers_mut().entry(header::DEFAULT_POLICY).or_insert(policy);
    response
}
