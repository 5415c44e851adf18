//! What peering needs to know of its host, and of each new peer.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::Transport;
use crate::catalog::Apply;
use crate::certificates::Certificates;
use crate::model::setters;
use crate::ready_servers::ReadyServers;

/// The settings of [`Peerings`](super::Peerings).
#[derive(Clone)]
pub struct PeeringOptions {
    pub(super) datacenter: String,
    pub(super) transport: Arc<dyn Transport>,
    pub(super) certificates: Arc<dyn Certificates>,
    pub(super) apply: Option<Arc<dyn Apply>>,
    pub(super) ready_servers: Option<Arc<ReadyServers>>,
    pub(super) ca_pems: Vec<String>,
    pub(super) server_name: String,
    pub(super) leads: bool,
    pub(super) owns_snapshots: bool,
    pub(super) import_quota: usize,
}

impl PeeringOptions {
    /// For a cluster that dials through `transport`, and whose peers get the roots of `certificates`.
    pub fn new(
        datacenter: impl Into<String>,
        transport: Arc<dyn Transport>,
        certificates: Arc<dyn Certificates>,
    ) -> Self {
        Self {
            datacenter: datacenter.into(),
            transport,
            certificates,
            apply: None,
            ready_servers: None,
            ca_pems: Vec::new(),
            server_name: String::new(),
            leads: true,
            owns_snapshots: false,
            import_quota: 256 << 20,
        }
    }

    /// Writes through `apply`, rather than straight to the catalog.
    #[must_use]
    pub fn with_apply(self, apply: Arc<dyn Apply>) -> Self {
        Self { apply: Some(apply), ..self }
    }

    /// Puts the addresses of the ready servers in tokens, and keeps the peers that dial told of
    /// them. Without this, every [`Invitation`] needs an address.
    #[must_use]
    pub fn with_ready_servers(self, ready_servers: Arc<ReadyServers>) -> Self {
        Self { ready_servers: Some(ready_servers), ..self }
    }

    /// Says in tokens that our servers use TLS, with certificates that lead to these roots and have
    /// this name. An empty name stands for the host that is dialled.
    #[must_use]
    pub fn with_tls(self, ca_pems: Vec<String>, server_name: impl Into<String>) -> Self {
        Self { ca_pems, server_name: server_name.into(), ..self }
    }

    /// Says that the snapshots which the catalog is opened or restored from are this cluster's own,
    /// such as its last state on disk, so that their peerings run without being resumed. Put any
    /// other through [`suspend_foreign`](super::suspend_foreign) first.
    #[must_use]
    pub fn with_own_snapshots(self) -> Self {
        Self { owns_snapshots: true, ..self }
    }

    /// Sets how many bytes of imports one peer may have here, counted as JSON. The default is 256 MiB.
    #[must_use]
    pub fn with_import_quota(self, bytes: usize) -> Self {
        Self { import_quota: bytes, ..self }
    }

    /// Starts with no stream, until [`lead`](super::Peerings::lead) is called.
    #[must_use]
    pub fn start_as_follower(self) -> Self {
        Self { leads: false, ..self }
    }
}

impl fmt::Debug for PeeringOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PeeringOptions")
            .field("datacenter", &self.datacenter)
            .finish_non_exhaustive()
    }
}

/// Whom a token is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invitation {
    pub(super) name: String,
    pub(super) meta: BTreeMap<String, String>,
    pub(super) addresses: Vec<String>,
}

impl Invitation {
    /// For the peer that we will know by `name`, which is a DNS label.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), meta: BTreeMap::new(), addresses: Vec::new() }
    }

    /// Adds a `host:port` for the peer to dial, in place of our servers' own addresses.
    #[must_use]
    pub fn with_address(mut self, address: impl Into<String>) -> Self {
        self.addresses.push(address.into());
        self
    }

    setters! {
        with_meta => entry meta: String;
    }
}
