//! The manager: proxies are registered with it, and it keeps their snapshots current.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::build::Claim;
use super::inputs::Host;
use super::slot::{Common, SharedSlot, Slot, Standing, Timing};
use super::{ProxyError, ProxyId, ProxyWatch};
use crate::catalog::Catalog;
use crate::certificates::Certificates;
use crate::datacenters::{Datacenters, LinkedCatalogs};
use crate::model::{SecretHash, Service};
use crate::runtime::{Pool, Wakes};

/// What a [`Manager`] needs to know of its host.
#[derive(Clone)]
pub struct ManagerOptions {
    pub(super) datacenter: String,
    pub(super) certificates: Arc<dyn Certificates>,
    pub(super) datacenters: Arc<dyn Datacenters>,
    pub(super) domain: String,
    pub(super) alt_domain: String,
    pub(super) burst_window: Duration,
}

impl ManagerOptions {
    /// For the proxies of `datacenter`, with no path to any other.
    pub fn new(datacenter: impl Into<String>, certificates: Arc<dyn Certificates>) -> Self {
        Self {
            datacenter: datacenter.into(),
            certificates,
            datacenters: Arc::new(LinkedCatalogs::new()),
            domain: "consul".to_owned(),
            alt_domain: String::new(),
            burst_window: Duration::from_millis(25),
        }
    }

    /// Sets how other datacenters are reached.
    #[must_use]
    pub fn with_datacenters(self, datacenters: Arc<dyn Datacenters>) -> Self {
        Self { datacenters, ..self }
    }

    /// Sets the DNS domain in ingress gateways' certificates, which is `consul` by default.
    #[must_use]
    pub fn with_domain(self, domain: impl Into<String>) -> Self {
        Self { domain: domain.into(), ..self }
    }

    /// Sets a second such domain. There is none by default.
    #[must_use]
    pub fn with_alt_domain(self, alt_domain: impl Into<String>) -> Self {
        Self { alt_domain: alt_domain.into(), ..self }
    }

    /// Sets the least time between two changed snapshots of a proxy, which is 25 ms by default.
    /// A change that comes later than that after the last is published at once.
    #[must_use]
    pub fn with_burst_window(self, burst_window: Duration) -> Self {
        Self { burst_window, ..self }
    }
}

impl fmt::Debug for ManagerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManagerOptions")
            .field("datacenter", &self.datacenter)
            .finish_non_exhaustive()
    }
}

/// Who registered a proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Owner {
    /// The host itself. While this registration stands, it hides the catalog's.
    Local,
    /// A [`ConfigSource`](super::ConfigSource).
    Catalog,
}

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
    slots: Pool<ProxyId, Slot>,
}

impl Manager {
    /// A manager that reads `catalog`, and tells time by its clock.
    pub fn new(catalog: &Catalog, options: ManagerOptions) -> Self {
        let host = Host { catalog: catalog.clone(), options, pools: Default::default() };
        Self(Arc::new(Core { common: Arc::new(Common::new(host)), slots: Pool::default() }))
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
        let claim = Claim { service: service.into(), token };
        claim.check(self.catalog().read().view())?;
        let standing = Standing { claim, is_judged_by_owner: false };
        self.claim(id, Owner::Local, standing, Timing::Now, &mut Wakes::default())
    }

    /// Withdraws your registration, if there is one. Watchers go on with the catalog's, or else
    /// hear nothing until the proxy is registered again.
    pub fn deregister(&self, id: &ProxyId) {
        self.withdraw(id, Owner::Local, None, &mut Wakes::default());
    }

    /// Watches a proxy, which need not be registered yet. This checks no permission.
    pub fn watch(&self, id: &ProxyId) -> ProxyWatch {
        ProxyWatch::new(self.slot(id))
    }

    /// Ends every registration and every watch, now and later.
    pub fn shutdown(&self) {
        self.0.shutdown();
    }

    /// What the manager holds now, and has done so far.
    pub fn stats(&self) -> ManagerStats {
        let (passes, published) = self.0.common.counts();
        let queries = self.0.common.host.pools.running();
        ManagerStats { proxies: self.0.slots.count(), queries, passes, published }
    }

    pub(super) fn claim(
        &self,
        id: &ProxyId,
        owner: Owner,
        standing: Standing,
        timing: Timing,
        wakes: &mut Wakes,
    ) -> Result<(), ProxyError> {
        self.slot(id).claim(owner, standing, timing, wakes)
    }

    pub(super) fn withdraw(
        &self,
        id: &ProxyId,
        owner: Owner,
        cause: Option<ProxyError>,
        wakes: &mut Wakes,
    ) {
        if let Some(slot) = self.0.slots.get(id) {
            slot.withdraw(owner, cause, wakes);
        }
    }

    pub(super) fn catalog(&self) -> &Catalog {
        &self.0.common.host.catalog
    }

    pub(super) fn require_open(&self) -> Result<(), ProxyError> {
        self.0.common.closed.check()
    }

    fn slot(&self, id: &ProxyId) -> Arc<SharedSlot> {
        self.0.slots.join(id, || Slot::new(Arc::clone(&self.0.common)))
    }
}

impl Core {
    fn shutdown(&self) {
        let mut wakes = Wakes::default();
        self.common.closed.end(ProxyError::Shutdown, &mut wakes);
        self.slots.members().iter().for_each(|slot| slot.stop(ProxyError::Shutdown, &mut wakes));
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
