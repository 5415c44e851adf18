//! `/v1/agent/self`.

use std::net::SocketAddr;

use axum::extract::{Request, State};
use serde_json::json;

use crate::host::Local;
use crate::http::answer::Answer;
use crate::http::params::{Asked, require_own_datacenter};

/// The release of Consul whose API is followed. Clients choose what to ask by it.
pub const API_VERSION: &str = "1.16.0";

/// Clients ask this before anything else, so it takes no rule. A server still refuses a wrong secret.
pub async fn describe(State(local): State<Local>, request: Request) -> Answer {
    let (parts, _) = request.into_parts();
    let (asked, node, (http, ports)) =
        (Asked::of(&parts)?, local.agent().node(), local.listeners());
    let (id, primary) = match &local {
        Local::Server(server) => {
            require_own_datacenter(server, &parts)?;
            server.permissions(asked.reading.secret)?;
            (server.own.node_id(server.catalog.read().view()), Some(server.primary_datacenter()))
        }
        Local::Host(_) => (node.id, None),
    };
    let is_server = primary.is_some();
    let port = |address: Option<SocketAddr>| address.map_or(-1, |it| i32::from(it.port()));
    let dns = ports.dns.iter().flat_map(|it| [format!("tcp://{it}"), format!("udp://{it}")]);
    asked.json(&json!({
        "Config": {
            "Datacenter": node.datacenter,
            "PrimaryDatacenter": primary.unwrap_or_default(),
            "NodeName": node.name,
            "NodeID": id,
            "Server": is_server,
            "Version": API_VERSION,
            "WatchpostVersion": env!("CARGO_PKG_VERSION"),
            "Revision": "",
        },
        "DebugConfig": {
            "ConnectEnabled": true,
            "GRPCPort": port(ports.grpc.filter(|_| !ports.has_tls)),
            "GRPCTLSPort": port(ports.grpc.filter(|_| ports.has_tls)),
            "DNSPort": port(ports.dns),
            "DNSAddrs": Vec::from_iter(dns),
            "DNSDomain": "consul.",
        },
        "Member": {
            "Name": node.name,
            "Addr": node.address,
            "Port": http.port(),
            "Status": 1,
            "Tags": {"dc": node.datacenter, "role": if is_server { "consul" } else { "node" }, "segment": ""},
        },
        "Meta": node.meta,
    }))
}
