//! Records as queries return them: an instance together with its node.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use super::{Check, CheckStatus, Node, Service};
use crate::model::json::{read_object, record};

record! {
    /// An instance with its node and every check that bears on it: Consul's `CheckServiceNode`,
    /// and a row of `/v1/health/service`.
    ///
    /// ```
    /// use watchpost::{Check, CheckStatus, Node, Service, ServiceHealth};
    ///
    /// let web = ServiceHealth::new(
    ///     Node::new("host-1", "10.0.0.1"),
    ///     Service::new("web").with_port(80),
    ///     vec![Check::new("disk", CheckStatus::Warning).into()],
    /// );
    /// assert_eq!(web.status(), CheckStatus::Warning);
    /// assert_eq!(web.best_address(false).to_string(), "10.0.0.1:80");
    /// ```
    pub struct ServiceHealth {
        /// The node.
        "Node" (always) node: Arc<Node>,
        /// The instance.
        "Service" (always) service: Arc<Service>,
        /// The node's checks, then the instance's.
        "Checks" (always) checks: Vec<Arc<Check>>,
    }
}

impl ServiceHealth {
    /// Joins the records.
    pub fn new(
        node: impl Into<Arc<Node>>,
        service: impl Into<Arc<Service>>,
        checks: Vec<Arc<Check>>,
    ) -> Self {
        Self { node: node.into(), service: service.into(), checks }
    }

    /// The worst status among the checks; passing if there are none.
    pub fn status(&self) -> CheckStatus {
        let statuses = self.checks.iter().map(|check| check.status);
        statuses.max().unwrap_or(CheckStatus::Passing)
    }

    /// Whether every check passes.
    pub fn is_passing(&self) -> bool {
        self.status() == CheckStatus::Passing
    }

    /// Where to dial the instance: at its own address if it has one, or else at its node's.
    /// With `wan`, each of the two gives its `wan` tagged address if it has one.
    pub fn best_address(&self, wan: bool) -> BestAddress {
        let (node, service) = (&self.node, &self.service);
        let (address, port) = match service.tagged_addresses.get("wan").filter(|_| wan) {
            Some(tagged) if tagged.port == 0 => (&tagged.address, service.port),
            Some(tagged) => (&tagged.address, tagged.port),
            None => (&service.address, service.port),
        };
        let (index, address) = if address.is_empty() {
            let tagged = node.tagged_addresses.get("wan").filter(|_| wan);
            (node.modify_index, tagged.unwrap_or(&node.address))
        } else {
            (service.modify_index, address)
        };
        BestAddress { index, address: address.clone(), port }
    }
}

/// Where to dial an instance. It displays as `address:port`, with IPv6 in brackets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BestAddress {
    /// The modify index of the record, node or instance, that the address came from.
    pub index: u64,
    /// An IP address or host name.
    pub address: String,
    /// The port, which always comes from the instance.
    pub port: u16,
}

impl fmt::Display for BestAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, port, .. } = self;
        if address.contains(':') && !address.starts_with('[') {
            write!(f, "[{address}]:{port}")
        } else {
            write!(f, "{address}:{port}")
        }
    }
}

/// An instance with its node.
///
/// Its JSON is the flat row of `/v1/catalog/service`. That has the instance's indexes only,
/// so the node's are 0 in a row that was read from JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServiceNode {
    /// The node.
    pub node: Arc<Node>,
    /// The instance.
    pub service: Arc<Service>,
}

impl ServiceNode {
    /// Joins the records.
    pub fn new(node: impl Into<Arc<Node>>, service: impl Into<Arc<Service>>) -> Self {
        Self { node: node.into(), service: service.into() }
    }
}

record! {
    impl ServiceNode (via Arc::make_mut) {
        "ID" (always) node.id,
        "Node" (always) node.name,
        "Address" (always) node.address,
        "Datacenter" (always) node.datacenter,
        "TaggedAddresses" (always) node.tagged_addresses,
        "NodeMeta" (always) node.meta,
        "Locality" node.locality,
        "ServiceKind" (always) service.kind,
        "ServiceID" (always) service.id,
        "ServiceName" (always) service.name,
        "ServiceTags" (always) service.tags,
        "ServiceAddress" (always) service.address,
        "ServiceTaggedAddresses" service.tagged_addresses,
        "ServiceWeights" (always) service.weights,
        "ServiceMeta" (always) service.meta,
        "ServicePort" (always) service.port,
        "ServiceSocketPath" (always) service.socket_path,
        "ServiceEnableTagOverride" (always) service.enable_tag_override,
        "ServiceProxy" (always) service.proxy,
        "ServiceConnect" (always) service.connect,
        "ServiceLocality" service.locality,
        "Partition" service.partition,
        "Namespace" service.namespace,
        "PeerName" service.peer,
        "CreateIndex" (always) service.create_index,
        "ModifyIndex" (always) service.modify_index,
    }
}

impl<'de> Deserialize<'de> for ServiceNode {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut row: Self = read_object(from)?;
        let node = Arc::make_mut(&mut row.node);
        node.partition.clone_from(&row.service.partition);
        node.peer.clone_from(&row.service.peer);
        Ok(row)
    }
}
