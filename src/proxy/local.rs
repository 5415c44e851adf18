//! Proxies that the host knows of itself, and that need not be in the catalog.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::build::Claim;
use super::sync::ProxySync;
use super::{Manager, Owner, ProxyError, ProxyId, ProxyWatch};
use crate::catalog::CatalogView;
use crate::model::{SecretHash, Service, same_name};
use crate::runtime::Wakes;

/// Answers for a [`ConfigSource`](super::ConfigSource) where the host knows a proxy itself.
pub trait LocalSource: Send + Sync {
    /// A watch from [`Manager::watch`], or `None` to leave this proxy to the catalog.
    fn watch(&self, node: &str, service_id: &str) -> Option<ProxyWatch>;
}

/// The proxies of one node, as its agent would hold them. Each gets the central configuration, as
/// one from the catalog does. Dropping this deregisters them.
#[must_use = "dropping it deregisters its proxies"]
pub struct LocalProxies {
    manager: Manager,
    node: String,
    proxies: Mutex<HashMap<ProxyId, (Claim, ProxySync)>>,
}

impl LocalProxies {
    /// None yet.
    pub fn new(manager: &Manager, node: impl Into<String>) -> Self {
        Self { manager: manager.clone(), node: node.into(), proxies: Mutex::default() }
    }

    /// Adds a proxy, or replaces the one with its ID. Its snapshot holds what `token` may read.
    ///
    /// # Errors
    ///
    /// As [`Manager::register`], and if the catalog would refuse the service as invalid.
    pub fn add(&self, mut service: Service, token: Option<SecretHash>) -> Result<(), ProxyError> {
        service.normalize();
        service.validate_request()?;
        service.validate_stored()?;
        let id = ProxyId::new(&self.node, &service.id, None);
        let claim = Claim { service: Arc::new(service), token };
        claim.check(self.manager.catalog().read().view())?;
        let mut wakes = Wakes::default();
        let mut proxies = self.proxies.lock();
        proxies.remove(&id).into_iter().for_each(|(_, sync)| sync.hand_over());
        let sync = self.start_sync(&id, claim.clone());
        sync.catch_up(&mut wakes)?;
        proxies.insert(id, (claim, sync));
        Ok(())
    }

    /// Removes a proxy, if it is there.
    pub fn remove(&self, service_id: &str) {
        let mut wakes = Wakes::default();
        let mut proxies = self.proxies.lock();
        let removed = proxies.remove(&ProxyId::new(&self.node, service_id, None));
        removed.into_iter().for_each(|(_, sync)| sync.stop(&mut wakes));
    }

    fn start_sync(&self, id: &ProxyId, Claim { service, token }: Claim) -> ProxySync {
        let find = move |_: CatalogView<'_, '_>| Some(Arc::clone(&service));
        ProxySync::start(&self.manager, id, (Owner::Local, token), find)
    }
}

impl LocalSource for LocalProxies {
    fn watch(&self, node: &str, service_id: &str) -> Option<ProxyWatch> {
        let id = ProxyId::new(&self.node, service_id, None);
        let mut wakes = Wakes::default();
        let mut proxies = self.proxies.lock();
        let (claim, sync) = proxies.get_mut(&id).filter(|_| same_name(node, &self.node))?;
        // The token that it failed on may be good again.
        if sync.ending().check().is_err() {
            *sync = self.start_sync(&id, claim.clone());
        }
        let mut watch = self.manager.watch(&id);
        if sync.catch_up(&mut wakes).is_err() {
            watch.end_with(sync.ending().clone());
        }
        Some(watch)
    }
}

impl Drop for LocalProxies {
    fn drop(&mut self) {
        let mut wakes = Wakes::default();
        self.proxies.get_mut().drain().for_each(|(_, (_, sync))| sync.stop(&mut wakes));
    }
}

impl fmt::Debug for LocalProxies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalProxies").field("node", &self.node).finish_non_exhaustive()
    }
}
