//! A mesh gateway, which passes calls on by the server name that they ask for.
//!
//! It ends TLS only for a peer's HTTP calls, since it must follow the exported service's routes.

use std::time::Duration;

use envoy_types::pb::envoy::config::listener::v3::{FilterChain, FilterChainMatch};
use envoy_types::pb::envoy::config::route::v3::Route;
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_action::ClusterSpecifier;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::{
    ForwardClientCertDetails, SetCurrentClientCertDetails,
};
use watchpost::chain::{Chain, ChainNode};
use watchpost::proxy::UpstreamState;
use watchpost::unstable::folded;

use super::chain::{Caller, peer_meta};
use super::clusters::{self, Tuning};
use super::endpoints::Reading;
use super::envoy::{self, core};
use super::part::{Bind, Context, Offer, Part, settle};
use super::rbac::FORWARDED_CERTIFICATE;
use super::settings::Settings;
use super::{filters, names, tls};
use crate::resource::Uses;

const NAME: &str = "mesh_gateway";

/// Those of this datacenter's services, and of the other datacenters' gateways.
pub(super) fn clusters(context: Context<'_>, out: &mut Part) {
    let (snapshot, trust) = (context.snapshot, context.trust);
    let Some(routes) = &snapshot.mesh_gateway else { return };
    let timeout = connect_timeout(context, out);
    for service in &routes.services {
        let resolver = service.resolver.as_deref();
        let own_timeout = resolver.map(|it| it.connect_timeout).filter(|it| !it.is_zero());
        for target in &service.targets {
            let name = names::internal(&target.id, &trust.own.name);
            let mut cluster = clusters::plain(&name, own_timeout.unwrap_or(timeout), "");
            clusters::balance(&mut cluster, resolver.and_then(|it| it.load_balancer.as_ref()), out);
            cluster.outlier_detection = Some(Default::default());
            let subset = resolver.and_then(|it| it.subsets.get(&target.id.subset));
            let only_passing = subset.is_some_and(|it| it.only_passing);
            let reading = Reading { only_passing, ..Reading::default() };
            clusters::add_discovered(context, cluster, target.endpoints.as_ref(), reading, out);
        }
    }
    for (datacenter, domain) in &trust.datacenters {
        let cluster =
            clusters::plain(&names::datacenter_suffix(datacenter, &domain.name), timeout, "");
        let reading = Reading { by_wan: true, ..Reading::default() };
        clusters::add_discovered(
            context,
            cluster,
            routes.datacenters.get(datacenter),
            reading,
            out,
        );
    }
    for (peer, domain) in &trust.peers {
        out.add(tls::callers_roots(&roots_of(peer), [domain].into_iter()));
    }
}

pub(super) fn upstream(context: Context<'_>, upstream: &UpstreamState, out: &mut Part) {
    let caller = Caller { context, upstream, tuning: Tuning::default(), is_for_peer: true };
    match upstream.chain.as_deref() {
        Some(chain) if envoy::is_http(&chain.protocol) => _ = http_export(&caller, out),
        Some(chain) => _ = tcp_export(&caller, chain, out),
        None => _ = import(context, upstream, out),
    }
}

fn tcp_export(caller: &Caller<'_>, chain: &Chain, out: &mut Part) -> Option<()> {
    let ChainNode::Resolver(resolver) = chain.nodes.get(&chain.start_node)? else { return None };
    // For the fault, if the target is elsewhere.
    let target = caller.upstream.target(&resolver.target)?;
    caller.callee(target, out)?;
    let name = format!("exported~{}~tcp", caller.name_of(&target.id));
    let mut cluster = clusters::plain(&name, resolver.connect_timeout, "");
    clusters::balance(&mut cluster, resolver.load_balancer.as_ref(), out);
    let only_passing = chain.targets.get(&target.id)?.subset.only_passing;
    let reading = Reading { only_passing, ..Reading::default() };
    clusters::add_discovered(caller.context, cluster, target.endpoints.as_ref(), reading, out);
    for (peer, server_name) in consumers(caller, out) {
        let mut uses = Uses::new();
        let filter = filters::tcp(&stat_prefix(caller, peer), &name, &mut uses);
        out.offers.push(Offer {
            claims: vec![(0, server_name)],
            chain: filters::chain(vec![filter]),
            uses,
        });
    }
    Some(())
}

fn http_export(caller: &Caller<'_>, out: &mut Part) -> Option<()> {
    caller.context.snapshot.leaf.as_ref()?;
    let mut destination = caller.destination(out)?;
    destination.routes.iter_mut().for_each(keep_callers_name);
    let (name, protocol) =
        (format!("exported~{}", folded(&caller.upstream.id.name)), destination.protocol.clone());
    filters::add_routes(destination, &name, out);
    for (peer, server_name) in consumers(caller, out) {
        let mut uses = Uses::new();
        let mut manager =
            filters::manager(&stat_prefix(caller, peer), filters::by_rds(&name, &mut uses));
        manager.forward_client_cert_details = ForwardClientCertDetails::SanitizeSet.into();
        manager.set_current_client_cert_details =
            Some(SetCurrentClientCertDetails { uri: true, ..Default::default() });
        let mut chain = filters::chain(vec![filters::http(&manager)]);
        chain.transport_socket =
            Some(tls::mutual(caller.context, &roots_of(peer), &protocol, &mut uses, out));
        out.offers.push(Offer { claims: vec![(0, server_name)], chain, uses });
    }
    Some(())
}

/// Sidecars believe this header from a gateway, and the service whose routes these are is not theirs.
fn keep_callers_name(route: &mut Route) {
    let keep = |added: &mut Vec<core::HeaderValueOption>, removed: &mut Vec<String>| {
        let is_other = |name: &str| !name.eq_ignore_ascii_case(FORWARDED_CERTIFICATE);
        added.retain(|it| it.header.iter().all(|it| is_other(&it.key)));
        removed.retain(|name| is_other(name));
    };
    keep(&mut route.request_headers_to_add, &mut route.request_headers_to_remove);
    if let Some(Action::Route(action)) = &mut route.action
        && let Some(ClusterSpecifier::WeightedClusters(split)) = &mut action.cluster_specifier
    {
        for leg in &mut split.clusters {
            keep(&mut leg.request_headers_to_add, &mut leg.request_headers_to_remove);
        }
    }
}

/// The peers that may call an export and have given their roots, each with the name that it asks for.
fn consumers<'a>(caller: &Caller<'a>, out: &mut Part) -> Vec<(&'a str, String)> {
    let (Context { snapshot, trust, .. }, service) = (caller.context, &caller.upstream.id.name);
    let peers =
        snapshot.mesh_gateway.iter().filter_map(|it| it.exports.get(&folded(service))).flatten();
    let trusted = peers.filter(|peer| trust.peers.contains_key(*peer));
    let named = trusted.map(|peer| (&**peer, names::exported(service, peer, &trust.own.name)));
    let (good, bad): (Vec<_>, Vec<_>) = named.partition(|(_, name)| names::is_server_name(name));
    bad.iter().for_each(|(_, name)| out.invalid(format!("{name:?} is no server name")));
    good
}

/// For our sidecars that reach a peer by way of this gateway.
fn import(context: Context<'_>, upstream: &UpstreamState, out: &mut Part) -> Option<()> {
    let target = upstream.targets.first()?;
    let domain = context.trust.peer(target.trust_bundle.as_ref()?, out)?;
    // The peer chooses these names, and must not take one of ours.
    let suffix = format!(".external.{}", domain.name);
    let is_ours = |name: &str| context.trust.federated().any(|it| name.ends_with(&it.name));
    let name = folded(peer_meta(target)?.sni.first()?);
    if !name.ends_with(&suffix) || is_ours(&name) {
        out.invalid(format!(
            "peer {:?} gave the server name {name:?}, which is not its own",
            target.id.peer
        ));
        return None;
    }
    let cluster = clusters::plain(&name, connect_timeout(context, out), "");
    let reading = Reading { by_wan: true, ..Reading::default() };
    clusters::add_discovered(context, cluster, target.endpoints.as_ref(), reading, out);
    out.offers.push(by_server_name(&suffix[1..]));
    Some(())
}

pub(super) fn listener<'a>(
    context: Context<'_>,
    upstreams: impl Iterator<Item = &'a Part>,
    out: &mut Part,
) {
    let (snapshot, trust) = (context.snapshot, context.trust);
    let Some(address) = filters::own_address(context, out) else { return };
    let mut own =
        vec![by_server_name(&names::datacenter_suffix(&snapshot.datacenter, &trust.own.name))];
    for (datacenter, domain) in &trust.datacenters {
        let (cluster, mut uses) = (names::datacenter_suffix(datacenter, &domain.name), Uses::new());
        let filter = filters::tcp(&format!("{NAME}_remote.{datacenter}"), &cluster, &mut uses);
        own.push(Offer {
            claims: vec![(0, format!("*.{cluster}"))],
            chain: filters::chain(vec![filter]),
            uses,
        });
    }
    let mut offers = Vec::from_iter(&own);
    upstreams.for_each(|part| offers.extend(&part.offers));
    let mut uses = Uses::new();
    let chains = settle(&offers).into_iter().map(|(offer, names)| {
        uses.extend_from_slice(&offer.uses);
        let server_names = names.into_iter().map(str::to_owned).collect();
        let test = FilterChainMatch { server_names, ..Default::default() };
        FilterChain { filter_chain_match: Some(test), ..offer.chain.clone() }
    });
    let mut listener = filters::listening(core::TrafficDirection::Unspecified, chains.collect());
    listener.listener_filters = vec![filters::listener_filter("tls_inspector", "TlsInspector")];
    let bind = Bind::Socket(address);
    let listener = filters::listener(NAME, &bind, listener, uses);
    out.add_listener(bind, listener.provisional_if(trust.is_partial));
}

/// Takes a call to the cluster that it names. Only under `suffix`, or anybody could reach every
/// cluster: those of the bootstrap, and those that present the gateway's own certificate.
fn by_server_name(suffix: &str) -> Offer {
    let mut uses = Uses::new();
    let choice = filters::network("sni_cluster", "SniCluster", &());
    let chain = filters::chain(vec![choice, filters::tcp(&format!("{NAME}_local"), "", &mut uses)]);
    Offer { claims: vec![(0, format!("*.{suffix}"))], chain, uses }
}

fn connect_timeout(context: Context<'_>, out: &mut Part) -> Duration {
    Settings::of(&context.snapshot.service).millis("connect_timeout_ms", out).unwrap_or_default()
}

fn roots_of(peer: &str) -> String {
    format!("inbound-roots:{peer}")
}

fn stat_prefix(caller: &Caller<'_>, peer: &str) -> String {
    format!("{NAME}_local_peering.{}.{peer}", folded(&caller.upstream.id.name))
}
