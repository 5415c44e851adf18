//! Paths and checks that a sidecar lets through without TLS or intentions.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::RouteSpecifier;
use tonic::codegen::http::Uri;
use watchpost::config::HttpMatch;
use watchpost::mesh::ExposePath;
use watchpost::proxy::ExposedCheck;

use super::envoy::{self, core};
use super::part::{Bind, Context, Part};
use super::{clusters, filters, routes};
use crate::resource::{Kind, Uses};

pub(super) fn listeners(context: Context<'_>, out: &mut Part) {
    let Some(proxy) = context.snapshot.service.proxy.as_deref() else { return };
    let mut paths = proxy.expose.paths.clone();
    for check in context.snapshot.exposed_checks.iter().filter(|it| it.exposed_port != 0) {
        match path_of(check) {
            Some(path) => paths.push(path),
            None => {
                out.invalid(format!("check {:?} is not plain HTTP or gRPC to a port", check.id));
            }
        }
    }
    let mut by_port = BTreeMap::<u16, (Vec<_>, Uses)>::new();
    for path in paths.iter().filter(|it| !it.path.is_empty()) {
        let protocol =
            if envoy::is_http2(&path.protocol.to_ascii_lowercase()) { "http2" } else { "http" };
        let name = format!("exposed_cluster_{}_{protocol}", path.local_path_port);
        let cluster = clusters::plain(&name, Duration::ZERO, protocol);
        out.add(clusters::local(cluster, &proxy.local_service_address, path.local_path_port));
        let (routes, uses) = by_port.entry(path.listener_port).or_default();
        routes.push(routes::matching(
            &HttpMatch::new().with_path_exact(&path.path),
            routes::to_cluster(&name),
        ));
        uses.push((Kind::Cluster, name.into()));
    }
    // The public listener has reported what is wrong with it.
    let Some(own) = filters::own_address(context, &mut Part::default()) else { return };
    for (port, (routes, uses)) in by_port {
        let name = format!("exposed_path_{port}");
        let manager = filters::manager(
            &name,
            RouteSpecifier::RouteConfig(routes::for_any_host(&name, routes)),
        );
        let chain = filters::chain(vec![filters::http(&manager)]);
        let listener = filters::listening(core::TrafficDirection::Inbound, vec![chain]);
        let bind = Bind::Socket(SocketAddr::new(own.ip(), port));
        out.add_listener(bind.clone(), filters::listener("exposed_path", &bind, listener, uses));
    }
}

fn path_of(check: &ExposedCheck) -> Option<ExposePath> {
    if check.http.is_empty() {
        let port = format!("http://{}", check.grpc).parse::<Uri>().ok()?.port_u16()?;
        let path = ExposePath::new(check.exposed_port, "/grpc.health.v1.Health/Check", port);
        return Some(path.with_protocol("http2"));
    }
    let url = check.http.parse::<Uri>().ok().filter(|it| it.scheme_str() == Some("http"))?;
    Some(ExposePath::new(check.exposed_port, url.path(), url.port_u16().unwrap_or(80)))
}
