//! A compiled chain and its parts.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde::Serialize;

use super::{NodeKey, TargetId};
use crate::model::config::{LoadBalancer, Route, Split, Subset, Weight};
use crate::model::{CheckStatus, EnvoyExtension, MeshGateway, ServiceHealth, TransparentProxy};

/// Where calls to a service go. It serialises as Consul's compiled discovery chain.
///
/// Every node and target is reachable from the start, and every key and ID within is in the maps.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chain {
    /// The service that is called, as the request spelled it.
    pub service_name: String,
    /// The datacenter that the chain was compiled for.
    pub datacenter: String,
    /// Eight hex digits that stand for the overrides that made a difference; empty if none did.
    pub customization_hash: String,
    /// Whether calls go straight to the service, with no router, splitter or resolver settings.
    pub default: bool,
    /// The protocol, in lower case.
    pub protocol: String,
    /// The metadata of the service's `service-defaults`.
    pub service_meta: BTreeMap<String, String>,
    /// The extensions of `proxy-defaults`, then those of the service's `service-defaults`.
    pub envoy_extensions: Vec<EnvoyExtension>,
    /// The service's virtual IPs. A catalog fills them in; [`compile`](super::compile) does not.
    pub virtual_ips: Vec<Ipv4Addr>,
    /// The node at which calls enter.
    pub start_node: NodeKey,
    /// The nodes.
    pub nodes: BTreeMap<NodeKey, ChainNode>,
    /// The resolvers' targets, failovers included.
    pub targets: BTreeMap<TargetId, Target>,
}

impl Chain {
    /// The whole service in the chain's datacenter. It need not be among the targets.
    pub fn id(&self) -> TargetId {
        TargetId::new(&self.service_name, &self.datacenter)
    }

    /// The resolver nodes, in the order of their targets' IDs. There is at least one.
    pub fn resolvers(&self) -> impl Iterator<Item = &ResolverNode> {
        self.nodes.values().filter_map(|node| match node {
            ChainNode::Resolver(resolver) => Some(resolver),
            _ => None,
        })
    }
}

/// One step of a chain.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChainNode {
    /// Chooses by the request. Only the start node can be one.
    Router(RouterNode),
    /// Chooses by weight.
    Splitter(SplitterNode),
    /// Names the instances.
    Resolver(ResolverNode),
}

/// Sends each request along the first route that matches it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RouterNode {
    /// The entry's routes, then one that takes all other requests to the service itself.
    pub routes: Vec<ChainRoute>,
}

/// One route of a router.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct ChainRoute {
    /// The route as the entry has it.
    pub definition: Route,
    /// The splitter or resolver that it leads to.
    pub next_node: NodeKey,
}

/// Shares requests among resolvers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SplitterNode {
    /// The legs. One that led to another splitter has been replaced by that splitter's legs.
    pub splits: Vec<ChainSplit>,
    /// The first hash-based policy among the resolvers that the entry leads to directly.
    pub load_balancer: Option<LoadBalancer>,
}

/// One leg of a splitter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct ChainSplit {
    /// The innermost split, with the header modifiers of those around it merged in.
    pub definition: Split,
    /// The leg's share of the node's requests. Rounding may leave the total a little off 100%.
    pub weight: Weight,
    /// The resolver that it leads to.
    pub next_node: NodeKey,
}

/// Sends calls to a target, or to its failovers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResolverNode {
    /// Whether the service's resolver entry is absent or sets nothing.
    pub default: bool,
    /// How long connecting may take.
    pub connect_timeout: Duration,
    /// How long a request may take; zero for the proxy's default.
    pub request_timeout: Duration,
    /// The target to try first.
    pub target: TargetId,
    /// The targets to try next, in order. Redirects may make one appear twice.
    pub failover: Vec<TargetId>,
    /// How to choose among a target's instances.
    pub load_balancer: Option<LoadBalancer>,
}

/// A set of instances, and how to reach them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// Whose instances they are.
    pub id: TargetId,
    /// Which of them count.
    pub subset: Subset,
    /// Which gateway calls go through if they leave the datacenter.
    pub mesh_gateway: MeshGateway,
    /// Whether instances may be dialled directly.
    pub transparent_proxy: TransparentProxy,
    /// How long connecting may take.
    pub connect_timeout: Duration,
    /// Whether the service is outside the mesh, with a TLS server name of its own.
    pub external: bool,
    /// The TLS server name to send; empty for a peer's service.
    pub sni: String,
    /// The target's name within the mesh; empty for a peer's service.
    pub name: String,
}

impl Target {
    /// Whether an instance is well enough to take calls: passing, or warning unless the subset
    /// takes only passing ones. The subset's filter is not applied.
    pub fn counts_as_healthy(&self, instance: &ServiceHealth) -> bool {
        match instance.status() {
            CheckStatus::Passing => true,
            CheckStatus::Warning => !self.subset.only_passing,
            CheckStatus::Critical | CheckStatus::Maintenance => false,
        }
    }
}
