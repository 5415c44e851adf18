//! How a sidecar's application reaches its upstreams: at a port each, or transparently.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use envoy_types::pb::envoy::config::listener::v3::{Filter, FilterChain, FilterChainMatch};
use watchpost::mesh::{ProxyMode, Upstream, VirtualIp};
use watchpost::proxy::UpstreamState;
use watchpost::unstable::folded;

use super::chain::Caller;
use super::clusters::{self, Tuning};
use super::endpoints::ip_address;
use super::envoy::{self, core};
use super::part::{Bind, Context, Offer, Part, settle};
use super::settings::Settings;
use super::{filters, tls};
use crate::resource::Uses;

const OUTBOUND_PORT: u16 = 15001;
const ANYWHERE_ELSE: &str = "original-destination";

/// Whose word it is that an address leads to an upstream, the best first.
enum Rank {
    Catalog,
    CatalogsTag,
    Registration,
    Instance,
}

pub(super) fn upstream(context: Context<'_>, upstream: &UpstreamState, out: &mut Part) {
    let settings = Settings(Some(&upstream.config.config));
    let caller =
        Caller { context, upstream, tuning: Tuning::of(settings, out), is_for_peer: false };
    let Some(destination) = caller.destination(out) else { return };
    let (name, mut uses) = (folded(&upstream.id.to_string()), Uses::new());
    let stat_prefix = format!("upstream.{name}");
    let Some(filter) = filters::towards(destination, &name, &stat_prefix, &mut uses, out) else {
        return;
    };
    if !upstream.explicit {
        offer(virtual_ips(upstream), filter, uses, out);
    } else if let Some(bind) = bind(&upstream.config, out) {
        let mut listener = filters::listening(
            core::TrafficDirection::Outbound,
            vec![filters::chain(vec![filter])],
        );
        listener.connection_balance_config =
            filters::balance(settings.text("balance_outbound_connections"));
        out.add_listener(bind.clone(), filters::listener(&name, &bind, listener, uses));
    }
    passthroughs(&caller, out);
}

fn bind(upstream: &Upstream, out: &mut Part) -> Option<Bind> {
    if upstream.local_bind_port == 0 {
        let mode = match upstream.local_bind_socket_mode.trim_start_matches("0o") {
            "" => Some(0),
            digits => u32::from_str_radix(digits, 8).ok().filter(|it| *it <= 0o777),
        };
        let path = &upstream.local_bind_socket_path;
        if mode.is_none() {
            out.invalid(format!("nothing listens at {path:?}, whose mode is not 0 to 0777"));
        }
        return Some(Bind::Pipe(path.clone(), mode?));
    }
    let address = match &*upstream.local_bind_address {
        "" => Ipv4Addr::LOCALHOST.into(),
        given => filters::bind_address(given, out)?,
    };
    Some(Bind::Socket(SocketAddr::new(address, upstream.local_bind_port)))
}

fn virtual_ips(upstream: &UpstreamState) -> Vec<(Rank, String)> {
    let own = upstream.chain.iter().flat_map(|chain| &chain.virtual_ips);
    let dialled = match &upstream.chain {
        Some(chain) => upstream.target(&chain.id()),
        None => upstream.targets.first(),
    };
    let rows = dialled.and_then(|it| it.endpoints.as_deref()).unwrap_or_default();
    let tagged = rows.iter().flat_map(|row| {
        let tags = [(Rank::CatalogsTag, VirtualIp::TAG), (Rank::Registration, "virtual")];
        tags.into_iter().filter_map(|(rank, tag)| {
            Some((rank, row.service.tagged_addresses.get(tag)?.address.clone()))
        })
    });
    own.map(|ip| (Rank::Catalog, ip.to_string())).chain(tagged).collect()
}

/// Instances that the application may dial by their own addresses.
fn passthroughs(caller: &Caller<'_>, out: &mut Part) {
    for target in caller.upstream.targets.iter().filter(|it| !it.passthroughs.is_empty()) {
        let Some(callee) = caller.callee(target, out) else { continue };
        let name = format!("passthrough~{}", caller.name_of(&target.id));
        let settings = caller.upstream.chain.as_ref().and_then(|it| it.targets.get(&target.id));
        let mut cluster =
            clusters::plain(&name, settings.map_or(Duration::ZERO, |it| it.connect_timeout), "");
        cluster.transport_socket = Some(tls::calling(caller.context, &callee, out));
        caller.tuning.limit(&mut cluster);
        out.add(clusters::original_destination(cluster));
        let mut uses = Uses::new();
        let filter = filters::tcp(&format!("upstream.{name}"), &name, &mut uses);
        let addresses = target.passthroughs.keys().map(|it| (Rank::Instance, it.clone()));
        offer(addresses.collect(), filter, uses, out);
    }
}

fn offer(addresses: Vec<(Rank, String)>, filter: Filter, uses: Uses, out: &mut Part) {
    let claims = addresses
        .into_iter()
        .filter_map(|(rank, it)| Some((rank as u8, ip_address(&it)?.to_string())));
    let mut claims = Vec::from_iter(claims);
    claims.sort_unstable();
    claims.dedup();
    out.offers.push(Offer { claims, chain: filters::chain(vec![filter]), uses });
}

pub(super) fn transparent_listener<'a>(
    context: Context<'_>,
    upstreams: impl Iterator<Item = &'a Part>,
    out: &mut Part,
) {
    let snapshot = context.snapshot;
    let Some(proxy) =
        snapshot.service.proxy.as_deref().filter(|it| it.mode == ProxyMode::Transparent)
    else {
        return;
    };
    let (offers, mut uses) = (Vec::from_iter(upstreams.flat_map(|it| &it.offers)), Uses::new());
    let chains = settle(&offers).into_iter().map(|(offer, addresses)| {
        uses.extend_from_slice(&offer.uses);
        let ranges = addresses.into_iter().map(|address| core::CidrRange {
            address_prefix: address.to_owned(),
            prefix_len: Some(envoy::count(if address.contains(':') { 128 } else { 32 })),
        });
        let test = FilterChainMatch { prefix_ranges: ranges.collect(), ..Default::default() };
        FilterChain { filter_chain_match: Some(test), ..offer.chain.clone() }
    });
    let mut listener = filters::listening(core::TrafficDirection::Outbound, chains.collect());
    listener.listener_filters = vec![filters::listener_filter("original_dst", "OriginalDst")];
    if !snapshot.mesh.as_ref().is_some_and(|it| it.transparent_proxy.mesh_destinations_only) {
        out.add(clusters::original_destination(clusters::plain(ANYWHERE_ELSE, Duration::ZERO, "")));
        let filter = filters::tcp(&format!("upstream.{ANYWHERE_ELSE}"), ANYWHERE_ELSE, &mut uses);
        listener.default_filter_chain = Some(filters::chain(vec![filter]));
    } else if listener.filter_chains.is_empty() {
        return;
    }
    let port = Some(proxy.transparent_proxy.outbound_listener_port).filter(|it| *it != 0);
    let bind = Bind::Socket((Ipv4Addr::LOCALHOST, port.unwrap_or(OUTBOUND_PORT)).into());
    out.add_listener(bind.clone(), filters::listener("outbound_listener", &bind, listener, uses));
}
