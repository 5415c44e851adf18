//! A sidecar's public listener, which lets the mesh call its application.

use envoy_types::pb::envoy::config::listener::v3::Filter;
use envoy_types::pb::envoy::config::rbac::v3::Rbac;
use envoy_types::pb::envoy::extensions::filters::network::connection_limit::v3::ConnectionLimit;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::{
    ForwardClientCertDetails, PathWithEscapedSlashesAction, SetCurrentClientCertDetails,
};
use envoy_types::pb::envoy::extensions::filters::{http, network};
use envoy_types::pb::google::protobuf::{BoolValue, UInt64Value};
use watchpost::proxy::Fault;

use super::envoy::{self, core};
use super::part::{Bind, Context, Part};
use super::settings::Settings;
use super::{clusters, filters, paths, rbac, routes, tls};
use crate::resource::{INBOUND_ROUTES, Kind, Resource, Uses};

const NAME: &str = "public_listener";
const LOCAL_APP: &str = "local_app";
const CALLERS_ROOTS: &str = "inbound-roots";

pub(super) fn public_listener(context: Context<'_>, out: &mut Part) {
    let (settings, trust) = (Settings::of(&context.snapshot.service), context.trust);
    let Some(address) = filters::own_address(context, out) else { return };
    let (protocol, mut uses) = (settings.protocol(), Uses::new());
    note_unsupported(context, &protocol, out);
    local_app(context, &protocol, out);
    let callers = tls::callers_roots(CALLERS_ROOTS, trust.federated().chain(trust.peers.values()));
    out.add(callers.provisional_if(trust.is_partial));

    let mut chain = filters::chain(Vec::new());
    if let Some(value) = settings.number("max_inbound_connections", out).filter(|it| *it > 0) {
        let (stat_prefix, max_connections) = (NAME.to_owned(), Some(UInt64Value { value }));
        let limit = ConnectionLimit { stat_prefix, max_connections, ..Default::default() };
        chain.filters.push(filters::network("connection_limit", "ConnectionLimit", &limit));
    }
    if envoy::is_http(&protocol) {
        let routes = guarded_routes(context, out);
        // A changed chain is drained, which is all that ends a websocket or a stream that has begun.
        chain.name = routes.version();
        out.add(routes.provisional_if(trust.is_partial));
        chain.filters.push(for_http(context, &mut uses));
    } else {
        // Envoy asks for them only while it has connections from when the protocol was HTTP.
        out.add(guarded_routes(context, &mut Part::default()).provisional_if(trust.is_partial));
        let rules = rbac::rules(context, false, out);
        if rules.is_some() {
            let stat_prefix = "connect_authz".to_owned();
            let check = network::rbac::v3::Rbac { rules, stat_prefix, ..Default::default() };
            chain.filters.push(filters::network("rbac", "RBAC", &check));
        }
        chain.filters.push(filters::tcp(NAME, LOCAL_APP, &mut uses));
    }
    chain.transport_socket = Some(tls::mutual(context, CALLERS_ROOTS, &protocol, &mut uses, out));

    let mut listener = filters::listening(core::TrafficDirection::Inbound, vec![chain]);
    listener.connection_balance_config =
        filters::balance(settings.text("balance_inbound_connections"));
    let bind = Bind::Socket(address);
    let listener = filters::listener(NAME, &bind, listener, uses);
    out.add_listener(bind, listener.provisional_if(trust.is_partial));
}

/// Any of these may have been meant to keep callers out.
fn note_unsupported(context: Context<'_>, protocol: &str, out: &mut Part) {
    let Some(proxy) = context.snapshot.service.proxy.as_deref() else { return };
    if !envoy::is_http(protocol) && !matches!(protocol, "" | "tcp") {
        out.invalid(format!("the protocol {protocol:?} is unknown, and counts as tcp"));
    }
    let keys = proxy.config.keys().map(|key| key.to_ascii_lowercase());
    let raw = keys.filter(|key| key.starts_with("envoy_") && key.ends_with("_json"));
    let extensions = proxy.envoy_extensions.iter().map(|it| format!("the extension {:?}", it.name));
    out.faults.extend(raw.chain(extensions).map(Fault::Unsupported));
}

fn local_app(context: Context<'_>, protocol: &str, out: &mut Part) {
    let service = &context.snapshot.service;
    let timeout = Settings::of(service).millis("local_connect_timeout_ms", out);
    let cluster = clusters::plain(LOCAL_APP, timeout.unwrap_or_default(), protocol);
    out.add(match service.proxy.as_deref() {
        Some(it) if !it.local_service_socket_path.is_empty() => {
            clusters::at(cluster, envoy::pipe(&it.local_service_socket_path, 0))
        }
        Some(it) if it.local_service_port != 0 => {
            clusters::local(cluster, &it.local_service_address, it.local_service_port)
        }
        // The application only calls others.
        _ => clusters::resource(&cluster),
    });
}

/// New routes apply to the next request of every connection. Rules in the listener would leave the
/// callers' pooled connections under the old ones until they had drained.
fn guarded_routes(context: Context<'_>, out: &mut Part) -> Resource {
    let (snapshot, settings) = (context.snapshot, Settings::of(&context.snapshot.service));
    let mut action = routes::to_cluster(LOCAL_APP);
    action.timeout = settings.millis("local_request_timeout_ms", out).map(envoy::duration);
    action.idle_timeout = settings.millis("local_idle_timeout_ms", out).map(envoy::duration);
    let mut route = routes::everything_to(action);
    let mesh = snapshot.mesh.as_ref().and_then(|it| it.http.as_ref());
    if mesh.is_some_and(|it| it.sanitize_x_forwarded_client_cert) {
        route.request_headers_to_remove.push(rbac::FORWARDED_CERTIFICATE.to_owned());
    }
    let rules = rbac::rules(context, true, out);
    let rbac = rules.map(|rules| http::rbac::v3::Rbac { rules: Some(rules), ..Default::default() });
    let check =
        filters::typed("http", "rbac", "RBACPerRoute", &http::rbac::v3::RbacPerRoute { rbac });
    route.typed_per_filter_config.extend([check]);
    let table = routes::for_any_host(INBOUND_ROUTES, vec![route]);
    Resource::new(Kind::Route, INBOUND_ROUTES, &table, vec![(Kind::Cluster, LOCAL_APP.into())])
}

fn for_http(context: Context<'_>, uses: &mut Uses) -> Filter {
    let mut manager = filters::manager(NAME, filters::by_rds(INBOUND_ROUTES, uses));
    // With no policy, it denies whatever the route does not speak for.
    let check = http::rbac::v3::Rbac { rules: Some(Rbac::default()), ..Default::default() };
    manager.http_filters.insert(0, filters::http_filter("rbac", "RBAC", &check));
    manager.forward_client_cert_details = ForwardClientCertDetails::AppendForward.into();
    manager.set_current_client_cert_details =
        Some(SetCurrentClientCertDetails { uri: true, ..Default::default() });
    // The application must get the path that the intentions judged.
    (manager.normalize_path, manager.merge_slashes) = (Some(BoolValue { value: true }), true);
    if context.snapshot.intentions.iter().any(paths::are_tested_by) {
        manager.path_with_escaped_slashes_action =
            PathWithEscapedSlashesAction::UnescapeAndForward.into();
    }
    filters::http(&manager)
}
