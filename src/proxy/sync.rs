//! Keeps one proxy registered with the manager as its record and the central configuration change.

use std::sync::Arc;

use futures_lite::future::yield_now;
use parking_lot::Mutex;
use watchpost_store::Live;

use super::build::Claim;
use super::ending::Ending;
use super::merge::CentralConfig;
use super::slot::{Standing, Timing};
use super::{Manager, Owner, ProxyError, ProxyId};
use crate::acl::{AclError, Authorizer, Permissions};
use crate::catalog::CatalogView;
use crate::model::{Access, Resource, SecretHash, Service};
use crate::runtime::{Job, Wakes, catch_panic, spawn};

/// It must be [stopped](Self::stop), which deregisters the proxy before it returns.
pub(super) struct ProxySync {
    state: Arc<State>,
    _job: Job,
}

type Merged = Live<Result<Option<Claim>, ProxyError>>;

struct State {
    manager: Manager,
    id: ProxyId,
    owner: Owner,
    /// `None` once stopped. The lock puts this proxy's passes and its end in one order.
    merged: Mutex<Option<Merged>>,
    ending: Ending,
}

impl ProxySync {
    pub(super) fn start(
        manager: &Manager,
        id: &ProxyId,
        (owner, token): (Owner, Option<SecretHash>),
        find: impl Fn(CatalogView<'_, '_>) -> Option<Arc<Service>> + Send + Sync + 'static,
    ) -> Self {
        // The token and the record are judged in one view, so a refusal is one that really held.
        let merged = manager.catalog().live(move |view| {
            let Some(service) = find(view) else {
                return may_wait(view, token).map(|()| None).map_err(ProxyError::from);
            };
            let registered = Claim { service, token };
            registered.check(view)?;
            let merged = CentralConfig::new(view).merge(registered.service);
            let service = merged.map_err(|cause| ProxyError::TooLarge(cause.to_string()))?;
            Ok(Some(Claim { service, token }))
        });
        let changes = merged.clone();
        let (manager, id, merged) = (manager.clone(), id.clone(), Mutex::new(Some(merged)));
        let state = Arc::new(State { manager, id, owner, merged, ending: Ending::default() });
        Self { _job: spawn(Arc::clone(&state).follow(changes)), state }
    }

    /// Brings the proxy's snapshot up to date. A failure ends the sync.
    pub(super) fn catch_up(&self, wakes: &mut Wakes) -> Result<(), ProxyError> {
        self.state.pass(Timing::Now, wakes)
    }

    pub(super) fn ending(&self) -> &Ending {
        &self.state.ending
    }

    pub(super) fn stop(self, wakes: &mut Wakes) {
        self.state.stop(&mut self.state.merged.lock(), ProxyError::Shutdown, wakes);
    }

    /// Stops, and leaves the registration for a successor to replace.
    pub(super) fn hand_over(self) {
        *self.state.merged.lock() = None;
    }
}

/// Who may watch an absent proxy. Otherwise anyone could hold a place, or learn what is absent.
pub(super) fn may_wait(
    view: CatalogView<'_, '_>,
    token: Option<SecretHash>,
) -> Result<(), AclError> {
    Permissions::resolve(view, token)?.value.require(Resource::AnyService, Access::Write)
}

impl State {
    async fn follow(self: Arc<Self>, mut changes: Merged) {
        loop {
            let mut wakes = Wakes::default();
            let step = async {
                changes.recv_async().await.is_ok()
                    && self.pass(Timing::Coalesced, &mut wakes).is_ok()
            };
            let goes_on = catch_panic(step).await.unwrap_or_else(|panic| {
                let cause = ProxyError::Panicked(panic.to_string());
                self.stop(&mut self.merged.lock(), cause, &mut wakes);
                false
            });
            // Caught apart, as a panic in one watcher's waker is no reason to end the others.
            _ = catch_panic(async { drop(wakes) }).await;
            if !goes_on {
                return;
            }
            yield_now().await;
        }
    }

    fn pass(&self, timing: Timing, wakes: &mut Wakes) -> Result<(), ProxyError> {
        let merged = &mut *self.merged.lock();
        self.ending.check()?;
        let Some(live) = merged else { return Err(ProxyError::Shutdown) };
        let outcome = match live.get().as_deref() {
            Ok(Ok(Some(claim))) => {
                let standing = Standing { claim: claim.clone(), is_judged_by_owner: true };
                self.manager.claim(&self.id, self.owner, standing, timing, wakes)
            }
            Ok(Ok(None)) => {
                self.manager.withdraw(&self.id, self.owner, None, wakes);
                self.manager.require_open()
            }
            Ok(Err(refusal)) => Err(refusal.clone()),
            Err(_) => Err(ProxyError::Shutdown),
        };
        outcome.inspect_err(|cause| self.stop(merged, cause.clone(), wakes))
    }

    fn stop(&self, merged: &mut Option<Merged>, cause: ProxyError, wakes: &mut Wakes) {
        if merged.take().is_some() {
            let refusal = Some(cause.clone())
                .filter(|cause| matches!(cause, ProxyError::Acl(_) | ProxyError::Panicked(_)));
            self.manager.withdraw(&self.id, self.owner, refusal, wakes);
            self.ending.end(cause, wakes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Catalog;
    use crate::certificates::{Certificates, Leaf, LeafRequest};
    use crate::model::{CaRoots, Node, Registration};
    use crate::proxy::ManagerOptions;
    use crate::runtime::Updates;

    struct Unasked;

    impl Certificates for Unasked {
        fn roots(&self) -> Box<dyn Updates<CaRoots>> {
            unreachable!("no proxy is registered")
        }

        fn leaf(&self, _: &LeafRequest) -> Box<dyn Updates<Leaf>> {
            unreachable!("no proxy is registered")
        }
    }

    #[test]
    fn a_panic_in_reading_a_registration_ends_its_watches_with_the_cause() {
        let (catalog, id) = (Catalog::new(), ProxyId::new("a", "web-proxy", None));
        let manager = Manager::new(&catalog, ManagerOptions::new("dc1", Arc::new(Unasked)));
        let sync = ProxySync::start(&manager, &id, (Owner::Catalog, None), |view| {
            assert!(view.node("a").value.is_none(), "the row is broken");
            None
        });
        let mut watch = manager.watch(&id);
        watch.end_with(sync.ending().clone());
        catalog.apply(Registration::new(Node::new("a", "10.0.0.1"))).unwrap();
        let cause = "a background job panicked: the row is broken".to_owned();
        assert_eq!(watch.recv(), Err(ProxyError::Panicked(cause)));
    }
}
