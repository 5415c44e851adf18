//! The parts of a snapshot that the naive model predicts. Names are in lower case.

use std::collections::BTreeMap;
use std::sync::Arc;

use watchpost::ServiceHealth;
use watchpost::certificates::TrustBundle;
use watchpost::chain::TargetId;
use watchpost::proxy::{ProxySnapshot, TargetState, UpstreamState};

/// A name, a datacenter and a peer.
pub type UpstreamKey = [String; 3];

/// It covers every input that comes late, so a snapshot with the right outline is complete.
#[derive(Debug, Default, PartialEq)]
pub struct Outline {
    pub root: String,
    /// The leaf's service, and the root that signed it.
    pub leaf: Option<[String; 2]>,
    pub upstreams: BTreeMap<UpstreamKey, UpstreamOutline>,
    pub local_gateways: Option<Vec<ServiceHealth>>,
    /// For a mesh gateway, those of the other datacenter.
    pub remote_gateways: Option<Vec<ServiceHealth>>,
}

#[derive(Debug, Default, PartialEq)]
pub struct UpstreamOutline {
    pub explicit: bool,
    pub implicit: bool,
    pub targets: Vec<TargetOutline>,
    pub gateways: BTreeMap<String, Vec<ServiceHealth>>,
}

#[derive(Debug, Default, PartialEq)]
pub struct TargetOutline {
    pub id: String,
    pub endpoints: Option<Vec<ServiceHealth>>,
    pub use_hostnames: bool,
    pub trust_bundle: Option<Arc<TrustBundle>>,
    pub passthroughs: BTreeMap<String, u64>,
}

pub fn upstream_key(name: &str, datacenter: &str, peer: &str) -> UpstreamKey {
    [name, datacenter, peer].map(str::to_lowercase)
}

pub fn target_name(id: &TargetId) -> String {
    id.to_string().to_lowercase()
}

impl Outline {
    pub fn of(snapshot: &ProxySnapshot) -> Self {
        let upstreams = BTreeMap::from_iter(snapshot.upstreams.iter().map(|it| {
            (upstream_key(&it.id.name, &it.id.datacenter, &it.id.peer), UpstreamOutline::of(it))
        }));
        assert_eq!(upstreams.len(), snapshot.upstreams.len(), "an upstream is listed twice");
        let leaf = snapshot.leaf.as_ref();
        let remote = snapshot.mesh_gateway.as_ref().and_then(|it| it.datacenters.values().next());
        Self {
            root: snapshot.roots.active_root_id.clone(),
            leaf: leaf.map(|it| [it.service.to_lowercase(), it.serial_number.clone()]),
            upstreams,
            local_gateways: snapshot.local_gateways.as_deref().map(<[_]>::to_vec),
            remote_gateways: remote.map(|rows| rows.to_vec()),
        }
    }
}

impl UpstreamOutline {
    fn of(upstream: &UpstreamState) -> Self {
        let gateways = upstream.gateways.iter().map(|(key, rows)| (key.clone(), rows.to_vec()));
        Self {
            explicit: upstream.explicit,
            implicit: upstream.implicit,
            targets: upstream.targets.iter().map(TargetOutline::of).collect(),
            gateways: gateways.collect(),
        }
    }
}

impl TargetOutline {
    fn of(target: &TargetState) -> Self {
        Self {
            id: target_name(&target.id),
            endpoints: target.endpoints.as_deref().map(<[_]>::to_vec),
            use_hostnames: target.use_hostnames,
            trust_bundle: target.trust_bundle.clone(),
            passthroughs: target.passthroughs.clone(),
        }
    }
}
