//! Who wants a proxy configured, and the live query that says what each registers it as.

use std::sync::Arc;

use watchpost_store::Live;

use super::ProxyError;
use super::build::Claim;
use super::ending::Ending;
use super::merge::CentralConfig;
use crate::acl::{AclError, Authorizer, Permissions};
use crate::catalog::{Catalog, CatalogView};
use crate::model::{Access, Resource, SecretHash, Service};
use crate::runtime::{Timer, catch_panic_in};

/// Who registered a proxy. Each owner's registration hides those of the owners after it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    /// A caller of [`Manager::register`](super::Manager::register).
    Host,
    LocalProxies,
    /// The [`ConfigSource`](super::ConfigSource) with this number.
    Source(u64),
}

/// Gives `None` while the proxy is not in the catalog. An error ends the registration.
pub(super) type ClaimQuery = Live<Result<Option<Claim>, ProxyError>>;

pub(super) struct Registration {
    pub(super) owner: Owner,
    pub(super) query: ClaimQuery,
    /// Ends the watches that joined it, if its query fails.
    pub(super) failure: Ending,
    /// How many watches have joined it, and not left.
    pub(super) watchers: usize,
    /// Runs from when the last watch left. The registration goes when it fires.
    pub(super) grace: Option<Timer>,
}

impl Registration {
    pub(super) fn new(owner: Owner, query: ClaimQuery) -> Self {
        Self { owner, query, failure: Ending::default(), watchers: 0, grace: None }
    }

    pub(super) fn has_expired(&self) -> bool {
        self.grace.as_ref().is_some_and(|grace| grace.signal().is_fired())
    }
}

/// The query's result as of now.
pub(super) fn read(query: &mut ClaimQuery) -> Result<Option<Claim>, ProxyError> {
    query.get().map_or(Err(ProxyError::Shutdown), |result| Result::clone(&result))
}

/// `claim` itself, for as long as its token allows it.
pub(super) fn as_given(catalog: &Catalog, claim: Claim) -> ClaimQuery {
    catalog.live(move |view| claim.check(view).map(|()| Some(claim.clone())))
}

/// The service that `find` gives, with the central configuration merged in.
pub(super) fn merged(
    catalog: &Catalog,
    token: Option<SecretHash>,
    find: impl Fn(CatalogView<'_, '_>) -> Option<Arc<Service>> + Send + Sync + 'static,
) -> ClaimQuery {
    catalog.live(move |view| {
        catch_panic_in(|| merge(view, find(view), token))
            .unwrap_or_else(|panic| Err(ProxyError::Panicked(panic.to_string())))
    })
}

/// The token and the record are judged in one view, so a refusal is one that really held.
fn merge(
    view: CatalogView<'_, '_>,
    found: Option<Arc<Service>>,
    token: Option<SecretHash>,
) -> Result<Option<Claim>, ProxyError> {
    let Some(service) = found else {
        may_wait(view, token)?;
        return Ok(None);
    };
    let registered = Claim { service, token };
    registered.check(view)?;
    let merged = CentralConfig::new(view).merge(registered.service);
    let service = merged.map_err(|cause| ProxyError::TooLarge(cause.to_string()))?;
    Ok(Some(Claim { service, token }))
}

/// Who may watch an absent proxy. Otherwise anyone could hold a place, or learn what is absent.
pub(super) fn may_wait(
    view: CatalogView<'_, '_>,
    token: Option<SecretHash>,
) -> Result<(), AclError> {
    Permissions::resolve(view, token)?.value.require(Resource::AnyService, Access::Write)
}
