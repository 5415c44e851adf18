//! An upstream's chain as clusters: whom each target's calls go to, and by what way.

use std::collections::BTreeMap;
use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use watchpost::certificates::service_spiffe_id;
use watchpost::chain::{Chain, ChainNode, ResolverNode, TargetId};
use watchpost::mesh::{MeshGatewayMode, PeerMeta};
use watchpost::proxy::{Endpoints, Fault, TargetState, UpstreamState};
use watchpost::unstable::folded;

use super::clusters::{self, Tuning};
use super::endpoints::Reading;
use super::part::{Context, Destination, Part};
use super::settings::Settings;
use super::tls::{self, Callee};
use super::{envoy, names, routes};
use crate::resource::Kind;

/// One upstream, as one proxy calls it.
pub(super) struct Caller<'a> {
    pub(super) context: Context<'a>,
    pub(super) upstream: &'a UpstreamState,
    pub(super) tuning: Tuning,
    /// The proxy is a mesh gateway that calls for a peer, and so stays in this datacenter.
    pub(super) is_for_peer: bool,
}

impl Caller<'_> {
    /// Adds the clusters. `None` if the upstream cannot be followed, as its own faults explain.
    pub(super) fn destination(&self, out: &mut Part) -> Option<Destination> {
        let Some(chain) = self.upstream.chain.as_deref() else { return self.of_peer(out) };
        let mut by_target = BTreeMap::new();
        for resolver in chain.resolvers() {
            by_target.insert(&resolver.target, self.add_resolver(chain, resolver, out));
        }
        let cluster = match chain.nodes.get(&chain.start_node)? {
            ChainNode::Resolver(resolver) => by_target.get(&resolver.target).cloned(),
            _ => None,
        };
        let routes = match envoy::is_http(&chain.protocol) {
            true => routes::of_chain(chain, &by_target, out),
            false => Vec::new(),
        };
        let uses = by_target.into_values().map(|name| (Kind::Cluster, name.into())).collect();
        Some(Destination { protocol: chain.protocol.clone(), cluster, routes, uses })
    }

    fn of_peer(&self, out: &mut Part) -> Option<Destination> {
        let (target, settings) =
            (self.upstream.targets.first()?, Settings(Some(&self.upstream.config.config)));
        let protocol =
            peer_meta(target).map_or_else(|| settings.protocol(), |it| it.protocol.clone());
        let timeout = settings.millis("connect_timeout_ms", out).unwrap_or_default();
        let name = self.name_of(&target.id);
        self.add_target(clusters::plain(&name, timeout, &protocol), &target.id, out);
        let routes = vec![routes::everything_to(routes::to_cluster(&name))];
        let uses = vec![(Kind::Cluster, name.as_str().into())];
        Some(Destination { protocol, cluster: Some(name), routes, uses })
    }

    /// Gives the name of the cluster that routes lead to.
    fn add_resolver(&self, chain: &Chain, resolver: &ResolverNode, out: &mut Part) -> String {
        let name = match (self.is_for_peer, &*chain.customization_hash) {
            // It ends unlike any server name, so that no caller can ask a gateway for it.
            (true, _) => format!("exported~{}~mtls", self.name_of(&resolver.target)),
            (false, "") => self.name_of(&resolver.target),
            (false, hash) => format!("{hash}~{}", self.name_of(&resolver.target)),
        };
        let mut add = |name: &str, id: &TargetId| {
            let timeout = chain.targets.get(id).map_or(Duration::ZERO, |it| it.connect_timeout);
            let mut cluster = clusters::plain(name, timeout, &chain.protocol);
            clusters::balance(&mut cluster, resolver.load_balancer.as_ref(), out);
            self.add_target(cluster, id, out);
        };
        if resolver.failover.is_empty() || self.is_for_peer {
            add(&name, &resolver.target);
            return name;
        }
        let in_order = [&resolver.target].into_iter().chain(&resolver.failover).enumerate();
        let members = in_order.map(|(position, id)| {
            let member = format!("failover-target~{position}~{name}");
            add(&member, id);
            member
        });
        let aggregate = clusters::plain(&name, resolver.connect_timeout, "");
        let aggregate = clusters::aggregate(aggregate, members.collect());
        out.add(aggregate);
        name
    }

    pub(super) fn name_of(&self, id: &TargetId) -> String {
        if !id.is_imported() {
            return names::internal(id, &self.context.trust.own.name);
        }
        let bundle = self.upstream.target(id).and_then(|it| it.trust_bundle.as_ref());
        names::imported(id, bundle.map_or("unknown", |it| &it.trust_domain))
    }

    /// A target that cannot be called yet gets an empty cluster: without its route, its calls
    /// would go to another.
    fn add_target(&self, mut cluster: Cluster, id: &TargetId, out: &mut Part) {
        let target = self.upstream.target(id);
        let Some((target, callee)) = target.and_then(|it| Some((it, self.callee(it, out)?))) else {
            let is_awaited = !id.is_imported() && self.context.trust.is_partial;
            return out.add(clusters::resource(&cluster).provisional_if(is_awaited));
        };
        cluster.transport_socket = Some(tls::calling(self.context, &callee, out));
        cluster.outlier_detection = Some(self.tuning.outlier_detection(id.is_imported()));
        self.tuning.limit(&mut cluster);
        let (rows, reading) = self.way_to(target);
        clusters::add_discovered(self.context, cluster, rows, reading, out);
    }

    /// Adds the secret that it names.
    pub(super) fn callee(&self, target: &TargetState, out: &mut Part) -> Option<Callee> {
        let (id, trust) = (&target.id, self.context.trust);
        if self.is_for_peer && !self.is_local(id) {
            let name = &self.upstream.id.name;
            out.invalid(format!("the export {name:?} leads outside this datacenter"));
            return None;
        }
        let mut callee = if id.is_imported() {
            let domain = trust.peer(target.trust_bundle.as_ref()?, out)?;
            let meta = peer_meta(target).filter(|it| !it.spiffe_id.is_empty())?;
            let roots = format!("roots:{}", folded(&id.peer));
            out.add(tls::roots(&roots, &domain));
            let server_name = folded(meta.sni.first()?);
            Callee { server_name, identities: meta.spiffe_id.clone(), roots }
        } else {
            let (domain, roots) = if self.is_local(id) {
                (&trust.own, tls::ROOTS.to_owned())
            } else {
                let datacenter = folded(&id.datacenter);
                let Some(domain) = trust.datacenters.get(&datacenter) else {
                    let cause = format!("datacenter {datacenter:?} has not given its roots");
                    out.faults.push(Fault::Unavailable(cause));
                    return None;
                };
                let roots = format!("dc-roots:{datacenter}");
                out.add(tls::roots(&roots, domain));
                (domain, roots)
            };
            let settings = self.upstream.chain.as_ref().and_then(|it| it.targets.get(id));
            let external = settings.filter(|it| it.external).map(|it| it.sni.clone());
            let server_name = external.unwrap_or_else(|| names::internal(id, &domain.name));
            let identities = vec![service_spiffe_id(&domain.name, &id.datacenter, &id.service)];
            Callee { server_name, identities, roots }
        };
        if !names::is_server_name(&callee.server_name) {
            out.invalid(format!(
                "{:?} is no server name, so no gateway can route it",
                callee.server_name
            ));
            callee.server_name.clear();
        }
        Some(callee)
    }

    /// The target's own instances, or the mesh gateways before them.
    fn way_to<'t>(&'t self, target: &'t TargetState) -> (Option<&'t Endpoints>, Reading) {
        let (id, snapshot) = (&target.id, self.context.snapshot);
        let settings = self.upstream.chain.as_ref().and_then(|it| it.targets.get(id));
        let mode =
            settings.map_or(self.upstream.config.mesh_gateway.mode, |it| it.mesh_gateway.mode);
        let gateways_of = |datacenter| self.upstream.gateways.get(&folded(datacenter));
        let (gateways, by_wan) = match mode {
            MeshGatewayMode::Local if id.is_imported() => (snapshot.local_gateways.as_ref(), false),
            MeshGatewayMode::Local if !self.is_local(id) => {
                (gateways_of(&snapshot.datacenter), false)
            }
            MeshGatewayMode::Remote if !self.is_local(id) && !id.is_imported() => {
                (gateways_of(&id.datacenter), true)
            }
            _ => {
                let only_passing = settings.is_some_and(|it| it.subset.only_passing);
                let reading =
                    Reading { by_wan: !self.is_local(id), only_passing, leads_nowhere: false };
                return (target.endpoints.as_ref(), reading);
            }
        };
        let leads_nowhere = self.upstream.healthy(target).is_empty();
        let gateways = gateways.filter(|_| target.endpoints.is_some());
        (gateways, Reading { by_wan, only_passing: false, leads_nowhere })
    }

    pub(super) fn is_local(&self, id: &TargetId) -> bool {
        !id.is_imported() && folded(&id.datacenter) == folded(&self.context.snapshot.datacenter)
    }
}

pub(super) fn peer_meta(target: &TargetState) -> Option<&PeerMeta> {
    target.endpoints.as_ref()?.iter().find_map(|row| row.service.connect.peer_meta.as_deref())
}
