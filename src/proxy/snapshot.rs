//! All that a proxy needs, at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::{Fault, ProxyId, UpstreamId};
use crate::catalog::IngressBinding;
use crate::certificates::Leaf;
use crate::chain::{Chain, TargetId};
use crate::model::config::{IngressGateway, Intention, Mesh, ServiceResolver};
use crate::model::{CaRoots, Service, ServiceHealth, TrustBundle, Upstream};

/// Instances with their nodes and checks, healthy or not. Proxies that see the same share them.
pub type Endpoints = Arc<[ServiceHealth]>;

/// All that one proxy needs, less what its token may not read. It never changes.
///
/// Its JSON holds the leaf's private key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct ProxySnapshot {
    /// The proxy.
    #[serde(rename = "ProxyID")]
    pub id: ProxyId,
    /// Its registration, with the central configuration merged in.
    pub service: Arc<Service>,
    /// Its datacenter.
    pub datacenter: String,
    /// The roots that the mesh trusts.
    pub roots: Arc<CaRoots>,
    /// By lower-cased name, the roots of each other datacenter; `None` until it has given them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub datacenter_roots: BTreeMap<String, Option<Arc<CaRoots>>>,
    /// Its certificate. A connect proxy always has one, and so has an ingress gateway with upstreams.
    pub leaf: Option<Arc<Leaf>>,
    /// The `mesh` entry.
    pub mesh: Option<Arc<Mesh>>,
    /// Whether a call that no intention covers is allowed.
    pub intention_default_allow: bool,
    /// For a connect proxy, the intentions whose destination covers its service, by precedence.
    pub intentions: Arc<[Intention]>,
    /// The roots of the peers whose calls may reach it, through an export of its service or of one
    /// whose chain leads there. A mesh gateway has those of every peer that is exported to.
    pub inbound_trust_bundles: Vec<Arc<TrustBundle>>,
    /// For a connect proxy with `Expose.Checks`, the checks to let through.
    pub exposed_checks: Vec<ExposedCheck>,
    /// What it calls, by lower-cased name. Successive snapshots share those that have not changed.
    pub upstreams: Vec<Arc<UpstreamState>>,
    /// This datacenter's mesh gateways, if calls to a peer may need them.
    pub local_gateways: Option<Endpoints>,
    /// For an ingress gateway, its listeners.
    pub ingress: Option<Ingress>,
    /// For a mesh gateway, where it passes calls. Its upstreams are the exports and the imports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh_gateway: Option<Arc<GatewayRoutes>>,
    /// What is amiss, apart from the faults of each upstream.
    pub faults: Vec<Fault>,
}

/// Something that a proxy calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct UpstreamState {
    /// What it is.
    #[serde(rename = "ID")]
    pub id: UpstreamId,
    /// Its settings: its own, or else those of the `*` upstream.
    pub config: Upstream,
    /// Whether the registration gives it a port or a socket.
    pub explicit: bool,
    /// Whether a transparent proxy has it from intentions, or from a peer's exports.
    pub implicit: bool,
    /// Where its calls go. An upstream that names a peer has no chain, and one target.
    pub chain: Option<Arc<Chain>>,
    /// The chain's targets. A transparent proxy also gets the chain's own name.
    pub targets: Vec<TargetState>,
    /// By datacenter, the mesh gateways that calls to other datacenters pass through.
    pub gateways: BTreeMap<String, Endpoints>,
    /// What is amiss.
    pub faults: Vec<Fault>,
}

/// The instances behind one target of an upstream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct TargetState {
    /// The target.
    #[serde(rename = "ID")]
    pub id: TargetId,
    /// Those of its subset that the mesh can reach; `None` until their datacenter has answered.
    pub endpoints: Option<Endpoints>,
    /// Whether the endpoints are a peer's that have host names, in which case those with IP
    /// addresses are left out.
    pub use_hostnames: bool,
    /// For a peer's target, that peer's roots once they have come.
    pub trust_bundle: Option<Arc<TrustBundle>>,
    /// The addresses that a transparent proxy lets its service dial directly, each with the index
    /// of the record that it comes from. No address belongs to two targets of one proxy.
    pub passthroughs: BTreeMap<String, u64>,
}

/// What an ingress gateway listens for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Ingress {
    /// The gateway's entry, which has its listeners, TLS and limits.
    pub entry: Option<Arc<IngressGateway>>,
    /// The services on each listener, with `*` expanded.
    pub bindings: Vec<IngressBinding>,
}

/// Where a mesh gateway passes calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct GatewayRoutes {
    /// This datacenter's mesh services, by lower-cased name.
    pub services: Vec<GatewayService>,
    /// By datacenter, the gateways of each other one that has answered.
    pub datacenters: BTreeMap<String, Endpoints>,
    /// By lower-cased name of an exported service, the peers that may call it.
    pub exports: BTreeMap<String, Vec<String>>,
}

/// A service that other datacenters reach through a mesh gateway.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct GatewayService {
    /// Its resolver, which has its subsets, timeout and balancer.
    pub resolver: Option<Arc<ServiceResolver>>,
    /// The whole service, and then each subset.
    pub targets: Vec<TargetState>,
}

/// An HTTP or gRPC check of the instance that a proxy runs beside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExposedCheck {
    /// The check's ID.
    #[serde(rename = "CheckID")]
    pub id: String,
    /// The URL that it requests; empty for a gRPC check.
    #[serde(rename = "HTTP")]
    pub http: String,
    /// The address that it calls; empty for an HTTP check.
    #[serde(rename = "GRPC")]
    pub grpc: String,
    /// The proxy's port for it; 0 if none is set.
    #[serde(rename = "ExposedPort")]
    pub exposed_port: u16,
}

impl ProxySnapshot {
    /// The upstream whose ID has this text, in any case.
    pub fn upstream(&self, id: &str) -> Option<&UpstreamState> {
        self.upstreams
            .iter()
            .find(|it| crate::model::same_name(&it.id.to_string(), id))
            .map(Arc::as_ref)
    }
}

impl UpstreamState {
    /// One of the targets.
    pub fn target(&self, id: &TargetId) -> Option<&TargetState> {
        self.targets.iter().find(|target| target.id == *id)
    }

    /// The endpoints of `target` that can take calls: those that are not critical, or for a subset
    /// with `OnlyPassing` those that pass. A peer's count only once its roots have come.
    pub fn healthy<'a>(&self, target: &'a TargetState) -> Vec<&'a ServiceHealth> {
        let settings = self.chain.as_ref().and_then(|chain| chain.targets.get(&target.id));
        let is_healthy = |row: &&ServiceHealth| match settings {
            Some(settings) => settings.counts_as_healthy(row),
            None => row.status() <= crate::model::CheckStatus::Warning,
        };
        let is_trusted = target.id.peer.is_empty() || target.trust_bundle.is_some();
        let rows = target.endpoints.as_deref().filter(|_| is_trusted).unwrap_or_default();
        rows.iter().filter(is_healthy).collect()
    }

    /// The targets that calls go to now: for each resolver of the chain, the first of its target
    /// and its failovers that has a [healthy](Self::healthy) endpoint.
    pub fn serving(&self) -> Vec<&TargetState> {
        let can_serve = |target: &&TargetState| !self.healthy(target).is_empty();
        let Some(chain) = &self.chain else {
            return self.targets.iter().filter(can_serve).collect();
        };
        let first_up = chain.resolvers().filter_map(|resolver| {
            let in_order = [&resolver.target].into_iter().chain(&resolver.failover);
            in_order.filter_map(|id| self.target(id)).find(can_serve)
        });
        let mut by_id = BTreeMap::new();
        by_id.extend(first_up.map(|target| (&target.id, target)));
        by_id.into_values().collect()
    }
}
