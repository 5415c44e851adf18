//! Listeners, and the filters that they are made of.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use envoy_types::pb::envoy::config::listener::v3::listener::connection_balance_config::BalanceType;
use envoy_types::pb::envoy::config::listener::v3::{
    Filter, FilterChain, Listener, ListenerFilter, filter, listener, listener_filter,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3 as http;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::{TcpProxy, tcp_proxy};
use envoy_types::pb::google::protobuf::Any;
use http::http_connection_manager::{RouteSpecifier, UpgradeConfig};
use prost::Message;

use super::endpoints::ip_address;
use super::envoy::{self, core};
use super::part::{Bind, Context, Destination, Part};
use super::routes;
use super::settings::Settings;
use crate::resource::{Kind, Resource, Uses};

/// Where callers from other hosts find the proxy. A host name cannot be bound.
pub(super) fn own_address(context: Context<'_>, out: &mut Part) -> Option<SocketAddr> {
    let (service, everywhere) = (&context.snapshot.service, IpAddr::from(Ipv4Addr::UNSPECIFIED));
    let settings = Settings::of(service);
    let address = match settings.text("bind_address") {
        "" => bindable(&service.address).unwrap_or(everywhere),
        given => bind_address(given, out)?,
    };
    let port = settings.number("bind_port", out).filter(|port| *port != 0);
    Some(SocketAddr::new(address, port.unwrap_or(service.port)))
}

pub(super) fn bind_address(text: &str, out: &mut Part) -> Option<IpAddr> {
    bindable(text).or_else(|| {
        out.invalid(format!("nothing listens at {text:?}, which is not an IP address"));
        None
    })
}

fn bindable(text: &str) -> Option<IpAddr> {
    let loopback = text.eq_ignore_ascii_case("localhost").then_some(Ipv4Addr::LOCALHOST.into());
    ip_address(text).or(loopback)
}

/// `listener` has all but its name and address.
pub(super) fn listener(name: &str, bind: &Bind, mut listener: Listener, uses: Uses) -> Resource {
    let (place, address) = match bind {
        Bind::Socket(it) => {
            (format!("{}:{}", it.ip(), it.port()), envoy::socket(&it.ip().to_string(), it.port()))
        }
        Bind::Pipe(path, mode) => (path.clone(), envoy::pipe(path, *mode)),
    };
    (listener.name, listener.address) = (format!("{name}:{place}"), Some(address));
    Resource::new(Kind::Listener, &listener.name, &listener, uses)
}

pub(super) fn listening(
    direction: core::TrafficDirection,
    filter_chains: Vec<FilterChain>,
) -> Listener {
    Listener { traffic_direction: direction.into(), filter_chains, ..Default::default() }
}

pub(super) fn balance(setting: &str) -> Option<listener::ConnectionBalanceConfig> {
    let balance_type = Some(BalanceType::ExactBalance(Default::default()));
    (setting == "exact_balance").then_some(listener::ConnectionBalanceConfig { balance_type })
}

pub(super) fn chain(filters: Vec<Filter>) -> FilterChain {
    FilterChain { filters, ..Default::default() }
}

/// The filter that takes calls to an upstream. Routes go by RDS, so that a change drains nothing.
pub(super) fn towards(
    destination: Destination,
    name: &str,
    stat_prefix: &str,
    uses: &mut Uses,
    out: &mut Part,
) -> Option<Filter> {
    if !envoy::is_http(&destination.protocol) {
        return Some(tcp(stat_prefix, &destination.cluster?, uses));
    }
    add_routes(destination, name, out);
    Some(http(&manager(stat_prefix, by_rds(name, uses))))
}

pub(super) fn add_routes(destination: Destination, name: &str, out: &mut Part) {
    let table = routes::for_any_host(name, destination.routes);
    out.add(Resource::new(Kind::Route, name, &table, destination.uses));
}

pub(super) fn tcp(stat_prefix: &str, cluster: &str, uses: &mut Uses) -> Filter {
    uses.extend((!cluster.is_empty()).then(|| (Kind::Cluster, cluster.into())));
    let proxy = TcpProxy {
        stat_prefix: stat_prefix.to_owned(),
        cluster_specifier: Some(tcp_proxy::ClusterSpecifier::Cluster(cluster.to_owned())),
        ..Default::default()
    };
    network("tcp_proxy", "TcpProxy", &proxy)
}

pub(super) fn by_rds(name: &str, uses: &mut Uses) -> RouteSpecifier {
    uses.push((Kind::Route, name.into()));
    RouteSpecifier::Rds(http::Rds {
        config_source: Some(envoy::from_ads()),
        route_config_name: name.to_owned(),
    })
}

pub(super) fn manager(stat_prefix: &str, routes: RouteSpecifier) -> http::HttpConnectionManager {
    http::HttpConnectionManager {
        stat_prefix: stat_prefix.to_owned(),
        route_specifier: Some(routes),
        http_filters: vec![http_filter("router", "Router", &())],
        upgrade_configs: vec![UpgradeConfig {
            upgrade_type: "websocket".to_owned(),
            ..Default::default()
        }],
        ..Default::default()
    }
}

pub(super) fn http(manager: &http::HttpConnectionManager) -> Filter {
    network("http_connection_manager", "HttpConnectionManager", manager)
}

pub(super) fn network(name: &str, message_name: &str, config: &impl Message) -> Filter {
    let (name, config) = typed("network", name, message_name, config);
    Filter { name, config_type: Some(filter::ConfigType::TypedConfig(config)) }
}

pub(super) fn http_filter(
    name: &str,
    message_name: &str,
    config: &impl Message,
) -> http::HttpFilter {
    let (name, config) = typed("http", name, message_name, config);
    let config_type = Some(http::http_filter::ConfigType::TypedConfig(config));
    http::HttpFilter { name, config_type, ..Default::default() }
}

/// One that takes no settings.
pub(super) fn listener_filter(name: &str, message_name: &str) -> ListenerFilter {
    let (name, config) = typed("listener", name, message_name, &());
    let config_type = Some(listener_filter::ConfigType::TypedConfig(config));
    ListenerFilter { name, config_type, ..Default::default() }
}

pub(super) fn typed(
    family: &str,
    name: &str,
    message_name: &str,
    config: &impl Message,
) -> (String, Any) {
    let config = envoy::extension(&format!("filters.{family}.{name}.v3.{message_name}"), config);
    (format!("envoy.filters.{family}.{name}"), config)
}
