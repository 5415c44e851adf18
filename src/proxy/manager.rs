//! The manager: proxies are registered with it, and it keeps their snapshots current.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::build::Claim;
use super::inputs::SharedInputs;
use super::managed::{Common, ManagedProxy, ProxyState};
use super::registration::{self, Owner};
use super::{ManagerOptions, ProxyError, ProxyId, ProxyWatch};
use crate::catalog::Catalog;
use crate::model::{SecretHash, Service};
use crate::runtime::{Pool, Wakes};

/// What a [`Manager`] is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ManagerStats {
    /// The proxies that are registered or watched.
    pub proxies: usize,
    /// The different queries that run for them.
    pub queries: usize,
    /// How often a proxy has been woken to make its snapshot again.
    pub passes: u64,
    /// How many snapshots have been published.
    pub published: u64,
}

/// Keeps a snapshot current for each proxy that is registered with it. Clones are the same
/// manager, and dropping the last shuts it down.
///
/// Most users only hand it to a [`ConfigSource`](super::ConfigSource), which registers proxies
/// from the catalog as they are asked for.
#[derive(Clone)]
#[must_use = "dropping the last clone shuts it down"]
pub struct Manager(Arc<Core>);

struct Core {
    common: Arc<Common>,
    proxies: Pool<ProxyId, ProxyState>,
}

impl Manager {
    /// A manager that reads `catalog`, and tells time by its clock.
    pub fn new(catalog: &Catalog, options: ManagerOptions) -> Self {
        let inputs = SharedInputs { catalog: catalog.clone(), options, running: Pool::default() };
        let common = Common { inputs, counters: Default::default(), closed: Default::default() };
        Self(Arc::new(Core { common: Arc::new(common), proxies: Pool::default() }))
    }

    /// Registers a proxy as it is given, or replaces your registration of it. While that stands, it
    /// hides the one that a [`ConfigSource`](super::ConfigSource) makes from the catalog. Its
    /// snapshot holds what `token` may read.
    ///
    /// # Errors
    ///
    /// If the service is no proxy, `token` may not write the service that it stands for, or the
    /// manager has shut down. An earlier registration then stays as it was.
    pub fn register(
        &self,
        id: &ProxyId,
        service: impl Into<Arc<Service>>,
        token: Option<SecretHash>,
    ) -> Result<(), ProxyError> {
        let query =
            registration::as_given(self.catalog(), Claim { service: service.into(), token });
        Wakes::after(|wakes| self.proxy(id).register(Owner::Host, query, wakes))
    }

    /// Withdraws your registration, if there is one. Watchers go on with the catalog's, or else
    /// hear nothing until the proxy is registered again.
    pub fn deregister(&self, id: &ProxyId) {
        Wakes::after(|wakes| self.withdraw(id, Owner::Host, wakes));
    }

    /// Watches a proxy, which need not be registered yet. This checks no permission.
    pub fn watch(&self, id: &ProxyId) -> ProxyWatch {
        ProxyWatch::new(self.proxy(id))
    }

    /// Ends every registration and every watch, now and later.
    pub fn shutdown(&self) {
        self.0.shutdown();
    }

    /// What the manager holds now, and has done so far.
    pub fn stats(&self) -> ManagerStats {
        let Common { inputs, counters, .. } = &*self.0.common;
        ManagerStats {
            proxies: self.0.proxies.count(),
            queries: inputs.running.count(),
            passes: counters.passes.load(Ordering::Relaxed),
            published: counters.published.load(Ordering::Relaxed),
        }
    }

    pub(super) fn catalog(&self) -> &Catalog {
        &self.0.common.inputs.catalog
    }

    pub(super) fn proxy(&self, id: &ProxyId) -> Arc<ManagedProxy> {
        self.0.proxies.join(id, || ProxyState::new(Arc::clone(&self.0.common)))
    }

    pub(super) fn withdraw(&self, id: &ProxyId, owner: Owner, wakes: &mut Wakes) {
        if let Some(proxy) = self.0.proxies.get(id) {
            proxy.withdraw(&|it| it == owner, wakes);
        }
    }

    pub(super) fn withdraw_all(&self, owner: Owner, wakes: &mut Wakes) {
        self.0.proxies.members().iter().for_each(|proxy| proxy.withdraw(&|it| it == owner, wakes));
    }
}

impl Core {
    fn shutdown(&self) {
        Wakes::after(|wakes| {
            self.common.closed.end(ProxyError::Shutdown, wakes);
            self.proxies.members().iter().for_each(|proxy| proxy.withdraw(&|_| true, wakes));
        });
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Manager").field(&self.stats()).finish()
    }
}
