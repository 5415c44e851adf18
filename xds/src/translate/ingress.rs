//! An ingress gateway, which lets callers from outside into the mesh.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;

use envoy_types::pb::envoy::config::listener::v3::{FilterChain, FilterChainMatch};
use envoy_types::pb::envoy::config::route::v3::VirtualHost;
use watchpost::config::{
    IngressBinding, IngressGateway, IngressListener, IngressService, SecretSource, TlsParameters,
    TlsVersion,
};
use watchpost::proxy::UpstreamState;
use watchpost::unstable::folded;

use super::chain::Caller;
use super::clusters::Tuning;
use super::envoy::{self, core};
use super::part::{Bind, Context, Destination, Part};
use super::{filters, names, routes, tls};
use crate::resource::{Kind, Resource, Uses};

/// A service on one listener.
struct Served<'a> {
    binding: &'a IngressBinding,
    settings: Option<&'a IngressService>,
    destination: &'a Destination,
}

pub(super) fn upstream(context: Context<'_>, upstream: &UpstreamState, out: &mut Part) {
    let entry = context.snapshot.ingress.as_ref().and_then(|it| it.entry.as_deref());
    let tuning = entry.map(|entry| tuning(entry, &upstream.id.name)).unwrap_or_default();
    let caller = Caller { context, upstream, tuning, is_for_peer: false };
    out.destination = caller.destination(out).map(Box::new);
}

/// A service has one cluster, so the first listener that names it sets its limits.
fn tuning(entry: &IngressGateway, service: &str) -> Tuning {
    let named = |name: &str| entry.listeners.iter().find_map(|it| settings_of(it, name));
    let own = named(service).or_else(|| named("*")).cloned().unwrap_or_default();
    let defaults = entry.defaults.clone().unwrap_or_default();
    let either = |own: u32, default| Some(if own > 0 { own } else { default });
    let mut tuning = Tuning::default();
    let limits = &mut tuning.limits;
    limits.max_connections = either(own.max_connections, defaults.max_connections);
    limits.max_pending_requests = either(own.max_pending_requests, defaults.max_pending_requests);
    limits.max_concurrent_requests =
        either(own.max_concurrent_requests, defaults.max_concurrent_requests);
    tuning.outliers =
        own.passive_health_check.or(defaults.passive_health_check).unwrap_or_default();
    tuning
}

fn settings_of<'a>(listener: &'a IngressListener, service: &str) -> Option<&'a IngressService> {
    let service = folded(service);
    listener.services.iter().find(|it| folded(&it.name) == service)
}

pub(super) fn listeners<'a>(
    context: Context<'_>,
    upstreams: impl Iterator<Item = &'a Part>,
    out: &mut Part,
) {
    let Some(ingress) = &context.snapshot.ingress else { return };
    let (Some(entry), Some(own)) = (&ingress.entry, filters::own_address(context, out)) else {
        return;
    };
    let names = context.snapshot.upstreams.iter().map(|it| folded(&it.id.name));
    let by_name: HashMap<_, _> = names.zip(upstreams).collect();
    for listener in &entry.listeners {
        let served =
            ingress.bindings.iter().filter(|it| it.port == listener.port).filter_map(|binding| {
                let settings = settings_of(
                    listener,
                    if binding.from_wildcard { "*" } else { &binding.service },
                );
                let destination = by_name.get(&folded(&binding.service))?.destination.as_deref()?;
                Some(Served { binding, settings, destination })
            });
        let (served, mut uses) = (Vec::from_iter(served), Uses::new());
        let port = Port { entry, listener };
        let chains = match envoy::is_http(&listener.protocol) {
            true => port.http_chains(&served, &mut uses, out),
            false => Vec::from_iter(port.tcp_chain(&served, &mut uses, out)),
        };
        if chains.is_empty() {
            continue;
        }
        let mut made = filters::listening(core::TrafficDirection::Outbound, chains);
        if made.filter_chains.iter().any(|it| it.filter_chain_match.is_some()) {
            made.listener_filters = vec![filters::listener_filter("tls_inspector", "TlsInspector")];
        }
        let bind = Bind::Socket(SocketAddr::new(own.ip(), listener.port));
        out.add_listener(bind.clone(), filters::listener(&listener.protocol, &bind, made, uses));
    }
}

struct Port<'a> {
    entry: &'a IngressGateway,
    listener: &'a IngressListener,
}

impl Port<'_> {
    fn tcp_chain(
        &self,
        served: &[Served<'_>],
        uses: &mut Uses,
        out: &mut Part,
    ) -> Option<FilterChain> {
        let cluster = served.first()?.destination.cluster.as_ref()?;
        let filter =
            filters::tcp(&format!("ingress_upstream_{}", self.listener.port), cluster, uses);
        let transport_socket = self.tls(None, uses, out);
        Some(FilterChain { transport_socket, ..filters::chain(vec![filter]) })
    }

    /// One for each service that has a certificate of its own, and one for the rest.
    fn http_chains(
        &self,
        served: &[Served<'_>],
        uses: &mut Uses,
        out: &mut Part,
    ) -> Vec<FilterChain> {
        let port = self.listener.port;
        let (mut domains, mut server_names) = (HashSet::new(), HashSet::new());
        let (mut chains, mut common, mut common_uses) = (Vec::new(), Vec::new(), Uses::new());
        for service in served {
            let Some(host) = virtual_host(service, &mut domains, out) else { continue };
            let own = service.settings.and_then(|it| it.tls.as_ref()?.sds.as_ref());
            let Some(own) = own.filter(|it| !it.cert_resource.is_empty()) else {
                common.push(host);
                common_uses.extend_from_slice(&service.destination.uses);
                continue;
            };
            let names = host.domains.iter().filter_map(|it| it.split(':').next());
            let names = names.filter(|it| names::is_server_name(it.trim_start_matches("*.")));
            let names = Vec::from_iter(
                names.map(str::to_owned).filter(|it| server_names.insert(it.clone())),
            );
            if names.is_empty() {
                out.invalid(format!("{:?} has no host to choose its certificate by", host.name));
                continue;
            }
            let (name, clusters) =
                (format!("{port}_{}", host.name), service.destination.uses.clone());
            out.add(Resource::new(Kind::Route, &name, &routes::table(&name, vec![host]), clusters));
            let test = FilterChainMatch { server_names: names, ..Default::default() };
            chains.push(FilterChain {
                filter_chain_match: Some(test),
                ..self.http_chain(&name, Some(own), uses, out)
            });
        }
        if !common.is_empty() {
            let name = port.to_string();
            out.add(Resource::new(Kind::Route, &name, &routes::table(&name, common), common_uses));
            chains.push(self.http_chain(&name, None, uses, out));
        }
        chains
    }

    fn http_chain(
        &self,
        routes: &str,
        own: Option<&SecretSource>,
        uses: &mut Uses,
        out: &mut Part,
    ) -> FilterChain {
        let manager =
            filters::manager(&format!("ingress_upstream_{routes}"), filters::by_rds(routes, uses));
        let transport_socket = self.tls(own, uses, out);
        FilterChain { transport_socket, ..filters::chain(vec![filters::http(&manager)]) }
    }

    /// Each setting is the service's, or else the listener's, or else the gateway's.
    fn tls(
        &self,
        own: Option<&SecretSource>,
        uses: &mut Uses,
        out: &mut Part,
    ) -> Option<core::TransportSocket> {
        let levels = || self.listener.tls.iter().chain([&self.entry.tls]);
        let sources = || own.into_iter().chain(levels().filter_map(|it| it.sds.as_ref()));
        let cluster = sources().map(|it| &it.cluster_name).find(|it| !it.is_empty());
        let certificate = sources().map(|it| &it.cert_resource).find(|it| !it.is_empty());
        let source = cluster.zip(certificate).map(|(cluster, it)| SecretSource::new(cluster, it));
        if source.is_none() && !levels().any(|it| it.enabled) {
            return None;
        }
        let is_set = |version: &TlsVersion| *version != TlsVersion::Unset;
        let suites = levels().map(|it| &it.cipher_suites).find(|it| !it.is_empty());
        let parameters = TlsParameters::new()
            .with_tls_min_version(
                levels().map(|it| it.tls_min_version).find(is_set).unwrap_or_default(),
            )
            .with_tls_max_version(
                levels().map(|it| it.tls_max_version).find(is_set).unwrap_or_default(),
            )
            .with_cipher_suites(suites.into_iter().flatten());
        Some(tls::public(source.as_ref(), &parameters, &self.listener.protocol, uses, out))
    }
}

/// `taken` has the domains of the listener's earlier services.
fn virtual_host(
    service: &Served<'_>,
    taken: &mut HashSet<String>,
    out: &mut Part,
) -> Option<VirtualHost> {
    let IngressBinding { port, service: name, hosts, .. } = service.binding;
    let with_port =
        hosts.iter().filter(|it| !it.contains(':') && *it != "*").map(|it| format!("{it}:{port}"));
    let by_name =
        (hosts.is_empty() && names::is_server_name(name)).then(|| format!("{name}.ingress.*"));
    let mut domains =
        Vec::from_iter(hosts.iter().cloned().chain(with_port).chain(by_name).map(|it| folded(&it)));
    domains.sort_unstable();
    domains.dedup();
    let wanted = domains.len();
    domains.retain(|it| taken.insert(it.clone()));
    if domains.len() < wanted || domains.is_empty() {
        out.invalid(format!(
            "a host of {name:?} on port {port} is another service's, or is no host"
        ));
    }
    let routes = service.destination.routes.clone();
    let mut host = VirtualHost { name: folded(name), domains, routes, ..Default::default() };
    (host.request_headers_to_add, host.request_headers_to_remove) =
        routes::edits(service.settings.and_then(|it| it.request_headers.as_ref()), out);
    (host.response_headers_to_add, host.response_headers_to_remove) =
        routes::edits(service.settings.and_then(|it| it.response_headers.as_ref()), out);
    (!host.domains.is_empty()).then_some(host)
}
