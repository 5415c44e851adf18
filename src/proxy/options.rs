//! A manager's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::certificates::Certificates;
use crate::datacenters::{Datacenters, LinkedCatalogs};

/// What a [`Manager`](super::Manager) needs to know of its host.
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
