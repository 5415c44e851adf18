//! What a watcher should have, from direct queries and without any of the proxy module's code.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use watchpost::acl::{Access, AclError, Authorizer, Permissions, Resource};
use watchpost::chain::{ChainRequest, TargetId};
use watchpost::config::ConfigKind::{ServiceResolver, ServiceRouter, ServiceSplitter};
use watchpost::config::{ExportedServices, IntentionCheck, ProxyDefaults, ServiceDefaults};
use watchpost::mesh::{MeshGatewayMode, Proxy, ProxyMode, Upstream};
use watchpost::proxy::ProxyError;
use watchpost::{CatalogView, Scope, Service, ServiceHealth, ServiceKind};
use watchpost_fuzz::Reached;

use crate::certificates::TRUST_DOMAIN;
use crate::outline::{
    Outline, TargetOutline, UpstreamKey, UpstreamOutline, target_name, upstream_key,
};
use crate::steps::{AWAY, HOME, Key, PEER};

type View<'a> = CatalogView<'a, 'static>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    UnknownToken,
    Denied,
    NotAProxy,
}

impl Refusal {
    pub fn of(error: &ProxyError) -> Self {
        match error {
            ProxyError::Acl(AclError::UnknownToken) => Self::UnknownToken,
            ProxyError::Acl(AclError::Denied { .. }) => Self::Denied,
            ProxyError::NotAProxy(_) => Self::NotAProxy,
            other => panic!("nothing in a run causes {other:?}"),
        }
    }
}

/// The caller's permissions, if they may have `service` as their proxy.
pub fn admit(view: View<'_>, key: Key, service: Option<&Service>) -> Result<Permissions, Refusal> {
    let caller = Permissions::resolve(view, key.token()).map_err(|_| Refusal::UnknownToken)?.value;
    match service {
        Some(it) if caller.access(Resource::Service(identity(it))) < Access::Write => {
            Err(Refusal::Denied)
        }
        Some(it) if it.kind == ServiceKind::Typical => Err(Refusal::NotAProxy),
        _ => Ok(caller),
    }
}

fn identity(service: &Service) -> &str {
    match service.kind {
        ServiceKind::ConnectProxy => service.connect_name().expect("a sidecar has a destination"),
        _ => &service.name,
    }
}

pub struct Model<'a> {
    pub home: View<'a>,
    pub away: View<'a>,
    pub root: String,
    pub caller: Permissions,
    pub reached: &'a Reached,
}

#[derive(Default)]
struct Wanted {
    /// As it is spelled, which the order of the chain's targets depends on.
    name: String,
    explicit: bool,
    implicit: bool,
    gateway: MeshGatewayMode,
    protocol: String,
}

/// A bid for an address: its record's index, then the upstream and the place among its targets.
type Bid = (Reverse<u64>, UpstreamKey, usize);

impl Model<'_> {
    pub fn outline(&self, service: &Service) -> Outline {
        let mut outline = Outline { root: self.root.clone(), ..Outline::default() };
        let (wanted, transparent) = match (service.kind, &service.proxy) {
            (ServiceKind::ConnectProxy, Some(proxy)) => self.wanted_by_sidecar(proxy),
            (ServiceKind::IngressGateway, _) => (self.wanted_by_ingress(&service.name), false),
            (ServiceKind::MeshGateway, _) => {
                outline.remote_gateways = Some(self.gateways(AWAY));
                (self.wanted_by_mesh_gateway(), false)
            }
            _ => return outline,
        };
        if service.kind != ServiceKind::MeshGateway
            || self.caller.access(Resource::Mesh) == Access::Write
        {
            outline.leaf = Some([identity(service).to_lowercase(), self.root.clone()]);
        }
        let mut bids = BTreeMap::new();
        for (key, wanted) in wanted {
            self.follow(key, &wanted, transparent, &mut outline, &mut bids);
        }
        for (address, mut bids) in bids {
            bids.sort();
            bids.dedup();
            if let [first, second, ..] = &bids[..] {
                let is_tie = first.0 == second.0;
                self.reached.note(if is_tie { "passthrough tied" } else { "passthrough outbid" });
            }
            let (Reverse(index), key, place) = &bids[0];
            let owner = outline.upstreams.get_mut(key).expect("it made the bid");
            owner.targets[*place].passthroughs.insert(address, *index);
        }
        outline
    }

    /// The exports, and the imports that the mesh reaches.
    fn wanted_by_mesh_gateway(&self) -> BTreeMap<UpstreamKey, Wanted> {
        let entry = self.home.config::<ExportedServices>(ExportedServices::NAME).value;
        let mut exported =
            Vec::from_iter(entry.iter().flat_map(|it| &it.services).map(|it| it.name.clone()));
        if exported.iter().any(|name| name == "*") {
            let routed = [ServiceRouter, ServiceSplitter, ServiceResolver]
                .map(|kind| self.home.config_entries(kind).value);
            exported = self.home.typical_service_names().value;
            exported.extend(routed.iter().flatten().map(|entry| entry.name().to_owned()));
        }
        let mut imported = self.home.in_scope(&Scope::peer(PEER)).service_dump().value;
        imported.retain(|_| self.home.trust_bundle(PEER).value.is_some());
        let imported = imported.iter().filter_map(|it| Some((it.service.connect_name()?, PEER)));
        let all = exported.iter().map(|name| (&**name, "")).chain(imported);
        let wanted = all.filter(|(name, _)| self.reads(name)).map(|(name, peer)| {
            self.reached.note("passed by a mesh gateway");
            let wanted = Wanted { name: name.to_lowercase(), ..Wanted::default() };
            (upstream_key(name, "", peer), wanted)
        });
        wanted.collect()
    }

    fn wanted_by_ingress(&self, gateway: &str) -> BTreeMap<UpstreamKey, Wanted> {
        let bindings = self.home.ingress_services(gateway).value;
        let readable = bindings.iter().filter(|it| self.reads(&it.service));
        let wanted = readable.map(|it| {
            self.reached.note(if it.from_wildcard { "ingress by wildcard" } else { "ingress" });
            let wanted = Wanted { name: it.service.clone(), explicit: true, ..Wanted::default() };
            (upstream_key(&it.service, "", ""), wanted)
        });
        wanted.collect()
    }

    /// With whether the proxy is transparent.
    fn wanted_by_sidecar(&self, proxy: &Proxy) -> (BTreeMap<UpstreamKey, Wanted>, bool) {
        let global: Arc<ProxyDefaults> = self.home.config("global").value.unwrap_or_default();
        let name = &proxy.destination_service_name;
        let own: Arc<ServiceDefaults> = self.home.config(name).value.unwrap_or_default();
        let transparent = first_set([proxy.mode, own.mode, global.mode]) == ProxyMode::Transparent;
        self.reached
            .note_if("centrally transparent", transparent && proxy.mode == Default::default());
        let listed = BTreeMap::from_iter(proxy.upstreams.iter().map(|it| {
            (upstream_key(&it.destination_name, &it.datacenter, &it.destination_peer), it.clone())
        }));
        let implied = if transparent { self.implied(name) } else { BTreeMap::new() };
        let central = own.upstream_config.clone().unwrap_or_default();
        let defaults = central.defaults.unwrap_or_default();
        let wanted = listed.keys().chain(implied.keys()).map(|key| {
            let upstream = listed.get(key).cloned().unwrap_or_else(|| Upstream::new(&implied[key]));
            let overridden = central.overrides.iter().find(|it| {
                it.name.eq_ignore_ascii_case(&key[0]) && it.peer.eq_ignore_ascii_case(&key[2])
            });
            let overridden = overridden.cloned().unwrap_or_default();
            let gateways = [
                &upstream.mesh_gateway,
                &overridden.mesh_gateway,
                &proxy.mesh_gateway,
                &defaults.mesh_gateway,
                &own.mesh_gateway,
                &global.mesh_gateway,
            ];
            // The other layers give the chain's own protocol, which overrides nothing.
            let protocol = upstream.config.get("protocol").and_then(|it| it.as_str());
            let wanted = Wanted {
                name: upstream.destination_name.clone(),
                explicit: listed.contains_key(key),
                implicit: implied.contains_key(key),
                gateway: first_set(gateways.map(|it| it.mode)),
                protocol: protocol.unwrap_or(&overridden.protocol).to_owned(),
            };
            self.reached.note_if("explicit and implicit", wanted.explicit && wanted.implicit);
            (key.clone(), wanted)
        });
        (wanted.collect(), transparent)
    }

    /// Each with its first spelling.
    fn implied(&self, source: &str) -> BTreeMap<UpstreamKey, String> {
        let mut names = self.home.typical_service_names().value;
        names.extend(self.home.virtual_ips().value.into_iter().map(|it| it.service));
        names.retain(|name| !name.eq_ignore_ascii_case(source));
        names.retain(|name| {
            let decision = self.home.decide(&IntentionCheck::new(source, name)).value;
            self.reached.note_if("intention allows", decision.allowed && !decision.default_allow);
            self.reached.note_if("intention denies", !decision.allowed && decision.default_allow);
            decision.allowed
        });
        let imported = self.home.in_scope(&Scope::peer(PEER)).virtual_ips().value;
        self.reached.note_if("implied import", !imported.is_empty());
        let imported = imported.into_iter().map(|it| (it.service, PEER));
        let all = names.into_iter().map(|name| (name, "")).chain(imported);
        let readable = all.rev().filter(|(name, _)| self.reads(name));
        readable.map(|(name, peer)| (upstream_key(&name, "", peer), name)).collect()
    }

    fn follow(
        &self,
        key: UpstreamKey,
        wanted: &Wanted,
        transparent: bool,
        outline: &mut Outline,
        bids: &mut BTreeMap<String, Vec<Bid>>,
    ) {
        let (name, [_, datacenter, peer]) = (&wanted.name, &key);
        let Wanted { explicit, implicit, .. } = *wanted;
        let upstream = UpstreamOutline { explicit, implicit, ..UpstreamOutline::default() };
        let upstream = outline.upstreams.entry(key.clone()).or_insert(upstream);
        if !peer.is_empty() {
            upstream.targets.push(self.target(&TargetId::imported(name, peer)));
            outline.local_gateways = Some(self.gateways(HOME));
            return;
        }
        if !self.reads(name) {
            return self.reached.note("upstream denied");
        }
        let request = ChainRequest::new(name, first_set([&**datacenter, HOME]), TRUST_DOMAIN);
        let request = request.with_mesh_gateway(wanted.gateway).with_protocol(&wanted.protocol);
        let Ok(chain) = self.home.discovery_chain(&request).map(|it| it.value) else { return };
        let mut ids = Vec::from_iter(chain.targets.keys().cloned());
        self.reached.note_if("several targets", ids.len() > 1);
        if transparent && !ids.contains(&chain.id()) {
            self.reached.note("dialled name added");
            ids.push(chain.id());
        }
        for (place, id) in ids.iter().enumerate() {
            let (target, settings) = (self.target(id), chain.targets.get(id));
            let for_all = settings.is_some_and(|it| it.transparent_proxy.dialed_directly);
            for row in target.endpoints.iter().flatten() {
                let proxy = row.service.proxy.as_ref();
                let is_direct = proxy.is_some_and(|it| it.transparent_proxy.dialed_directly);
                if transparent && id.peer.is_empty() && (for_all || is_direct) {
                    let best = row.best_address(id.datacenter == AWAY);
                    let bid = (Reverse(best.index), key.clone(), place);
                    bids.entry(best.address).or_default().push(bid);
                }
            }
            upstream.targets.push(target);
            let through = match (settings.map(|it| it.mesh_gateway.mode), &*id.datacenter) {
                (Some(MeshGatewayMode::Local), _) if !id.peer.is_empty() => {
                    outline.local_gateways = Some(self.gateways(HOME));
                    continue;
                }
                (Some(MeshGatewayMode::Local), AWAY) => HOME,
                (Some(MeshGatewayMode::Remote), AWAY) => AWAY,
                _ => continue,
            };
            let gateways = self.gateways(through);
            self.reached.note_if(&format!("gateways of {through}"), !gateways.is_empty());
            upstream.gateways.insert(through.to_owned(), gateways);
        }
    }

    fn target(&self, id: &TargetId) -> TargetOutline {
        let scope = Scope::peer(&id.peer);
        let all = self.datacenter(&id.datacenter).in_scope(&scope).connect_health(&id.service);
        let mut rows = self.visible(all.value);
        rows.retain(|_| self.reads(&id.service));
        // Each subset is named for the version that its filter picks.
        if let Some(version) = id.subset.strip_prefix('v') {
            let before = rows.len();
            rows.retain(|row| row.service.meta["version"] == version);
            self.reached.note_if("subset", (1..before).contains(&rows.len()));
        }
        self.reached.note_if("remote endpoints", id.datacenter == AWAY && !rows.is_empty());
        let mut target = TargetOutline { id: target_name(id), ..TargetOutline::default() };
        if !id.peer.is_empty() {
            let is_named =
                |row: &ServiceHealth| row.best_address(true).address.parse::<IpAddr>().is_err();
            target.use_hostnames = rows.iter().any(is_named);
            rows.retain(|row| is_named(row) == target.use_hostnames);
            target.trust_bundle = self.home.trust_bundle(&id.peer).value;
            self.reached.note_if("peer by hostname", target.use_hostnames);
            self.reached.note_if("trusted peer", !rows.is_empty() && target.trust_bundle.is_some());
        }
        TargetOutline { endpoints: Some(rows), ..target }
    }

    fn gateways(&self, datacenter: &str) -> Vec<ServiceHealth> {
        self.visible(self.datacenter(datacenter).health_of_kind(ServiceKind::MeshGateway).value)
    }

    fn datacenter(&self, name: &str) -> View<'_> {
        if name == AWAY { self.away } else { self.home }
    }

    fn visible(&self, mut rows: Vec<ServiceHealth>) -> Vec<ServiceHealth> {
        let before = rows.len();
        rows.retain(|row| self.caller.access(Resource::Node(&row.node.name)) >= Access::Read);
        rows.retain(|row| self.reads(&row.service.name));
        self.reached.note_if("endpoint hidden", rows.len() < before);
        rows
    }

    fn reads(&self, service: &str) -> bool {
        self.caller.access(Resource::Service(service)) >= Access::Read
    }
}

fn first_set<T: Default + PartialEq>(layers: impl IntoIterator<Item = T>) -> T {
    layers.into_iter().find(|layer| *layer != T::default()).unwrap_or_default()
}
