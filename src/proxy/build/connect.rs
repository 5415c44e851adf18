//! The part of a snapshot that is a connect proxy's own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pass::Pass;
use super::passthrough;
use super::upstream::Wanted;
use crate::model::{
    Proxy, ProxyMode, Service, ServiceKind, TrustBundle, Upstream, WILDCARD, folded, same_name,
};
use crate::proxy::inputs::Inputs;
use crate::proxy::inputs::queries::{
    AllowedFor, BundleOf, ChecksOf, Imported, InboundBundles, IntentionsTo, RoutedExport,
};
use crate::proxy::{ProxySnapshot, UpstreamId};

impl<I: Inputs> Pass<'_, I> {
    pub(super) fn fill_connect_proxy(&mut self, snapshot: &mut ProxySnapshot) {
        let unset = Proxy::default();
        let proxy = snapshot.service.proxy.as_deref().unwrap_or(&unset);
        let (name, instance) = (&proxy.destination_service_name, &proxy.destination_service_id);
        snapshot.leaf = self.leaf(&snapshot.service, Vec::new());
        snapshot.intentions = self.read(IntentionsTo(name.clone())).unwrap_or_default();
        snapshot.inbound_trust_bundles = self.inbound_bundles(name);
        let node = snapshot.id.node();
        if proxy.expose.checks
            && !instance.is_empty()
            && crate::acl::may_read(&self.caller, Some(node), None)
        {
            let checks = ChecksOf(node.to_owned(), instance.clone(), name.clone());
            snapshot.exposed_checks = self.read(checks).unwrap_or_default();
        }
        let transparent = is_transparent(&snapshot.service);
        let wanted = self.wanted_by(proxy, transparent);
        snapshot.upstreams = self.upstreams(wanted, transparent);
        if transparent {
            passthrough::assign(&mut snapshot.upstreams, &self.options.datacenter);
        }
    }

    fn inbound_bundles(&mut self, service: &str) -> Vec<Arc<TrustBundle>> {
        let (mut bundles, referrers) =
            self.read(InboundBundles(service.to_owned())).unwrap_or_default();
        let routed = referrers.iter().filter_map(|name| self.read(RoutedExport(name.clone())));
        let own_name = folded(service);
        let leading_here = routed.filter(|it| it.targets.contains(&own_name));
        for peer in BTreeSet::from_iter(leading_here.flat_map(|it| it.peers.clone())) {
            if !bundles.iter().any(|it| same_name(&it.peer, &peer)) {
                bundles.extend(self.read(BundleOf(peer)).flatten());
            }
        }
        bundles
    }

    fn wanted_by(&mut self, proxy: &Proxy, transparent: bool) -> Vec<Wanted> {
        let mut registered = BTreeMap::new();
        registered.extend(proxy.upstreams.iter().map(|it| (UpstreamId::of(it).folded(), it)));
        let mut wanted = BTreeMap::new();
        for (key, &upstream) in registered.iter().filter(|(_, it)| is_explicit(it)) {
            let config = upstream.clone();
            wanted.insert(key.clone(), Wanted { config, explicit: true, implicit: false });
        }
        if transparent {
            let allowed = self.read(AllowedFor(proxy.destination_service_name.clone()));
            let lists = [allowed, self.read(Imported())].map(Option::unwrap_or_default);
            let fallback = registered.get(&UpstreamId::service(WILDCARD, ""));
            for id in lists.iter().flat_map(|list| list.iter()).filter(|id| self.may_read(&id.name))
            {
                let entry = wanted.entry(id.clone().folded()).or_insert_with_key(|key| {
                    let mut config = match registered.get(key).or(fallback) {
                        Some(&settings) => settings.clone(),
                        None => Upstream::default().with_mesh_gateway(proxy.mesh_gateway.clone()),
                    };
                    config.destination_name.clone_from(&id.name);
                    config.destination_peer.clone_from(&id.peer);
                    Wanted { config, explicit: false, implicit: true }
                });
                entry.implicit = true;
            }
        }
        wanted.into_values().collect()
    }
}

/// The others only supply settings.
fn is_explicit(upstream: &Upstream) -> bool {
    let listens = upstream.local_bind_port != 0 || !upstream.local_bind_socket_path.is_empty();
    listens && !upstream.centrally_configured && upstream.destination_name != WILDCARD
}

pub(super) fn is_transparent(service: &Service) -> bool {
    let mode = service.proxy.as_ref().map(|proxy| proxy.mode);
    service.kind == ServiceKind::ConnectProxy && mode == Some(ProxyMode::Transparent)
}
