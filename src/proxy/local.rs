//! Proxies that the host knows of itself, and that need not be in the catalog.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::build::Claim;
use super::ending::Ending;
use super::registration::{self, ClaimQuery, Owner};
use super::{Manager, ProxyError, ProxyId, ProxyWatch};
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
    /// As they were added, so that one whose registration has failed can be tried again.
    proxies: Mutex<HashMap<ProxyId, Claim>>,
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
        Wakes::after(|wakes| {
            let mut proxies = self.proxies.lock();
            self.manager.proxy(&id).register(Owner::LocalProxies, self.query(&claim), wakes)?;
            proxies.insert(id, claim);
            Ok(())
        })
    }

    /// Removes a proxy, if it is there.
    pub fn remove(&self, service_id: &str) {
        let id = ProxyId::new(&self.node, service_id, None);
        Wakes::after(|wakes| {
            let mut proxies = self.proxies.lock();
            if proxies.remove(&id).is_some() {
                self.manager.withdraw(&id, Owner::LocalProxies, wakes);
            }
        });
    }

    fn query(&self, claim: &Claim) -> ClaimQuery {
        let service = Arc::clone(&claim.service);
        registration::merged(self.manager.catalog(), claim.token, move |_| Some(service.clone()))
    }
}

impl LocalSource for LocalProxies {
    fn watch(&self, node: &str, service_id: &str) -> Option<ProxyWatch> {
        let id = ProxyId::new(&self.node, service_id, None);
        Wakes::after(|wakes| {
            let proxies = self.proxies.lock();
            let claim = proxies.get(&id).filter(|_| same_name(node, &self.node))?;
            let proxy = self.manager.proxy(&id);
            // The watch never leaves again: the registration lasts until the proxy is removed.
            let failure = proxy.join(Owner::LocalProxies, &|| self.query(claim), wakes);
            let mut watch = ProxyWatch::new(proxy);
            watch.end_with(failure.unwrap_or_else(Ending::past));
            Some(watch)
        })
    }
}

impl Drop for LocalProxies {
    fn drop(&mut self) {
        Wakes::after(|wakes| {
            for id in self.proxies.get_mut().keys() {
                self.manager.withdraw(id, Owner::LocalProxies, wakes);
            }
        });
    }
}

impl fmt::Debug for LocalProxies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalProxies").field("node", &self.node).finish_non_exhaustive()
    }
}
