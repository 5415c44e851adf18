//! Follows one upstream: to its chain, its targets' endpoints, and the gateways on the way.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::overrides;
use super::pass::Pass;
use crate::acl::{Authorizer, may_read};
use crate::chain::{Chain, ChainRequest, Target, TargetId};
use crate::model::{
    Access, MeshGatewayMode, Resource, ServiceHealth, Upstream, folded, parse_ip, same_name,
};
use crate::proxy::inputs::Inputs;
use crate::proxy::inputs::queries::{BundleOf, ChainFor, Gateways, Instances, Origin, Query};
use crate::proxy::{Endpoints, Fault, TargetState, UpstreamId, UpstreamState};

/// A large entry is compiled again for each upstream that leads to it, as in another datacenter.
const MOST_CHAINS_MIB: usize = 16;

pub(super) struct Wanted {
    pub(super) config: Upstream,
    pub(super) explicit: bool,
    pub(super) implicit: bool,
}

impl<I: Inputs> Pass<'_, I> {
    pub(super) fn upstreams(
        &mut self,
        wanted: impl IntoIterator<Item = Wanted>,
        transparent: bool,
    ) -> Vec<Arc<UpstreamState>> {
        wanted
            .into_iter()
            .enumerate()
            .map(|(position, it)| self.upstream(position, it, transparent))
            .collect()
    }

    pub(super) fn upstream(
        &mut self,
        position: usize,
        wanted: Wanted,
        transparent: bool,
    ) -> Arc<UpstreamState> {
        self.inputs.read_for(Some(position));
        let Wanted { config, explicit, implicit } = wanted;
        let mut upstream = UpstreamState {
            id: UpstreamId::of(&config),
            config,
            explicit,
            implicit,
            chain: None,
            targets: Vec::new(),
            gateways: BTreeMap::new(),
            faults: Vec::new(),
        };
        let of_others = std::mem::take(&mut self.faults);
        if let Some(feature) = upstream.id.unsupported() {
            self.note(Fault::Unsupported(feature.to_owned()));
        } else if !upstream.id.peer.is_empty() {
            let UpstreamId { name, peer, .. } = upstream.id.clone();
            let id = TargetId { service: name, peer, ..TargetId::default() };
            upstream.targets = vec![self.target(id, "")];
            self.wants_local_gateways = true;
        } else if self.chain_bytes > MOST_CHAINS_MIB << 20 {
            self.note(Fault::Invalid(format!(
                "the chains of the upstreams before this one pass the limit of {MOST_CHAINS_MIB} MiB"
            )));
        } else if self.require_read(&upstream.id.name) {
            let request = self.chain_request(&upstream.config);
            if let Some((chain, bytes)) = self.read(ChainFor(request)) {
                self.chain_bytes += bytes;
                self.follow(&chain, transparent, &mut upstream);
                upstream.chain = Some(chain);
            }
        }
        upstream.faults = std::mem::replace(&mut self.faults, of_others);
        self.inputs.read_for(None);
        Arc::new(upstream)
    }

    fn chain_request(&mut self, config: &Upstream) -> ChainRequest {
        let datacenter = match &*config.datacenter {
            "" => &self.options.datacenter,
            named => named,
        };
        let request = ChainRequest::new(&config.destination_name, datacenter, self.trust_domain);
        let mut ignore = |fault| self.note(fault);
        request
            .with_mesh_gateway(config.mesh_gateway.mode)
            .with_protocol(overrides::protocol(config).map_err(&mut ignore).unwrap_or_default())
            .with_connect_timeout(overrides::timeout(config).map_err(ignore).unwrap_or_default())
    }

    fn follow(&mut self, chain: &Chain, transparent: bool, upstream: &mut UpstreamState) {
        upstream.targets.reserve_exact(chain.targets.len());
        for target in chain.targets.values() {
            upstream.targets.push(self.target(target.id.clone(), &target.subset.filter));
            if let Some(datacenter) = self.gateway_for(target) {
                let remote = Some(datacenter.clone()).filter(|it| !self.is_local(it));
                upstream
                    .gateways
                    .extend(self.endpoints(Gateways(remote)).map(|it| (datacenter, it)));
            }
        }
        // A transparent proxy tells calls apart by the addresses of the name that was dialled.
        if transparent && !chain.targets.contains_key(&chain.id()) {
            upstream.targets.push(self.target(chain.id(), ""));
        }
    }

    /// The datacenter whose gateways carry calls to a target in another datacenter.
    fn gateway_for(&mut self, target: &Target) -> Option<String> {
        let (id, mode) = (&target.id, target.mesh_gateway.mode);
        if !id.peer.is_empty() {
            self.wants_local_gateways |= mode == MeshGatewayMode::Local;
            return None;
        }
        let datacenter = match mode {
            _ if self.is_local(&id.datacenter) => return None,
            MeshGatewayMode::Remote => &id.datacenter,
            MeshGatewayMode::Local => &self.options.datacenter,
            MeshGatewayMode::None | MeshGatewayMode::Unset => return None,
        };
        Some(folded(datacenter))
    }

    pub(super) fn target(&mut self, id: TargetId, filter: &str) -> TargetState {
        let origin = match (&*id.peer, &*id.datacenter) {
            ("", datacenter) if self.is_local(datacenter) => Origin::Local,
            ("", datacenter) => Origin::Datacenter(folded(datacenter)),
            (peer, _) => Origin::Peer(folded(peer)),
        };
        let instances = Instances(origin, folded(&id.service), filter.to_owned());
        let mut target = TargetState {
            endpoints: match self.require_read(&id.service) {
                true => self.endpoints(instances),
                false => Some(Endpoints::default()),
            },
            id,
            use_hostnames: false,
            trust_bundle: None,
            passthroughs: BTreeMap::new(),
        };
        if !target.id.peer.is_empty() {
            target.trust_bundle = self.read(BundleOf(folded(&target.id.peer))).flatten();
            prefer_hostnames(&mut target);
        }
        target
    }

    pub(super) fn endpoints(&mut self, query: impl Query<Value = Endpoints>) -> Option<Endpoints> {
        let all = self.read(query)?;
        let may_read = |row: &ServiceHealth| {
            may_read(&self.caller, Some(&row.node.name), Some(&row.service.name))
        };
        if self.caller.is_unrestricted() || all.iter().all(may_read) {
            return Some(all);
        }
        Some(self.caller.readable(all.iter().cloned()).into())
    }

    fn require_read(&mut self, service: &str) -> bool {
        let verdict = self.caller.require(Resource::Service(service), Access::Read);
        verdict.map_err(|denial| self.note(Fault::Denied(denial.to_string()))).is_ok()
    }

    fn is_local(&self, datacenter: &str) -> bool {
        same_name(datacenter, &self.options.datacenter)
    }
}

/// A proxy cannot mix names that it must resolve with plain addresses in one cluster.
fn prefer_hostnames(target: &mut TargetState) {
    let has_hostname = |row: &&ServiceHealth| {
        let address = row.best_address(true).address;
        !address.is_empty() && parse_ip(&address).is_none()
    };
    let rows = target.endpoints.as_deref().unwrap_or_default();
    let named: Endpoints = rows.iter().filter(has_hostname).cloned().collect();
    if !named.is_empty() {
        (target.endpoints, target.use_hostnames) = (Some(named), true);
    }
}
