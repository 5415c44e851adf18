//! The part of a snapshot that is a mesh gateway's own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pass::Pass;
use super::upstream::Wanted;
use crate::acl::Authorizer;
use crate::certificates::LeafRequest;
use crate::chain::TargetId;
use crate::model::{Access, Resource, Upstream};
use crate::proxy::inputs::Inputs;
use crate::proxy::inputs::queries::{
    BundleOf, Exports, Gateways, LeafFor, MeshServices, ResolverOf,
};
use crate::proxy::{Fault, GatewayRoutes, GatewayService, ProxySnapshot};

impl<I: Inputs> Pass<'_, I> {
    pub(super) fn fill_mesh_gateway(&mut self, snapshot: &mut ProxySnapshot) {
        // Sidecars believe whoever holds this leaf about which peer's service is calling.
        match self.caller.require(Resource::Mesh, Access::Write) {
            Ok(()) => {
                let own = LeafRequest::new(&snapshot.service.name, &self.options.datacenter);
                snapshot.leaf = self.read(LeafFor(LeafRequest { is_mesh_gateway: true, ..own }));
            }
            Err(denial) => self.note(Fault::Denied(denial.to_string())),
        }
        let mut exports = BTreeMap::clone(&self.read(Exports()).unwrap_or_default());
        exports.retain(|service, _| self.may_read(service));
        let peers = BTreeSet::from_iter(exports.values().flatten());
        let bundles = peers.into_iter().filter_map(|peer| self.read(BundleOf(peer.clone()))?);
        snapshot.inbound_trust_bundles = bundles.collect();

        let mut known = self.read(MeshServices()).unwrap_or_default().to_vec();
        known.retain(|id| self.may_read(&id.name));
        let (local, imported): (Vec<_>, Vec<_>) = known.iter().partition(|id| id.peer.is_empty());
        let imported =
            imported.iter().map(|id| Upstream::new(&id.name).with_destination_peer(&id.peer));
        let wanted = exports.keys().map(Upstream::new).chain(imported);
        let wanted = wanted.map(|config| Wanted { config, explicit: false, implicit: false });
        snapshot.upstreams = self.upstreams(wanted, false);

        let services = local.iter().map(|id| self.gateway_service(&id.name)).collect();
        let datacenters = snapshot
            .datacenter_roots
            .keys()
            .filter_map(|name| Some((name.clone(), self.endpoints(Gateways(Some(name.clone())))?)));
        let datacenters = datacenters.collect();
        snapshot.mesh_gateway = Some(Arc::new(GatewayRoutes { services, datacenters, exports }));
    }

    /// Not by its chain: the caller has followed that already, and names a target.
    fn gateway_service(&mut self, name: &str) -> GatewayService {
        let resolver = self.read(ResolverOf(name.to_owned())).flatten();
        let whole = TargetId::new(name, &self.options.datacenter);
        let mut targets = vec![self.target(whole.clone(), "")];
        for (subset, settings) in resolver.iter().flat_map(|it| &it.subsets) {
            targets.push(self.target(whole.clone().with_subset(subset), &settings.filter));
        }
        GatewayService { resolver, targets }
    }
}
