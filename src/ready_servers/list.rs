//! The list of ready servers, as a function of the cluster's state and the catalog.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use super::ServerState;
use crate::acl::Authorizer;
use crate::catalog::{CatalogView, SERVERS};
use crate::model::{Access, NodeId, Resource, Service};
use crate::stream::Payload;

/// Keys of that instance's meta, in order of preference.
const PORT_KEYS: [&str; 2] = ["grpc_tls_port", "grpc_port"];

/// All the servers that can take requests. Reading it takes write access to some service, since
/// any member of the mesh needs to find the servers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadyServerList {
    /// By ID.
    pub servers: Vec<ReadyServer>,
}

/// A server that can take requests. Its addresses are hosts, with no port and no brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadyServer {
    /// The ID of its node.
    pub id: NodeId,
    /// Its address in the cluster.
    pub address: String,
    /// Its node's tagged addresses.
    pub tagged_addresses: BTreeMap<String, String>,
    /// From `grpc_tls_port` or else `grpc_port` in the meta of its `consul` service; 0 if unknown.
    pub grpc_port: u16,
    /// The version of its software.
    pub version: String,
}

impl ReadyServer {
    /// Its address, or with `wan` its `wan` tagged address if it has one.
    pub fn address_for(&self, wan: bool) -> &str {
        self.tagged_addresses.get("wan").filter(|_| wan).unwrap_or(&self.address)
    }

    /// `None` if the server's address is not one.
    fn describe(server: &ServerState, view: CatalogView<'_, '_>) -> Option<Self> {
        let address = host_of(&server.address)?.to_owned();
        let node = match &*server.node_name {
            "" => view.node_by_id(server.id).value,
            name => view.node(name).value,
        };
        let service = node.as_ref().and_then(|node| view.service(&node.name, SERVERS).value);
        let tagged = node.iter().flat_map(|node| &node.tagged_addresses);
        Some(Self {
            id: node.as_ref().and_then(|node| node.id).unwrap_or(server.id),
            address,
            tagged_addresses: tagged
                .filter_map(|(tag, at)| Some((tag.clone(), host_of(at)?.to_owned())))
                .collect(),
            grpc_port: service.as_deref().and_then(grpc_port).unwrap_or(0),
            version: server.version.clone(),
        })
    }
}

impl ReadyServerList {
    pub(super) fn of(cluster: &[ServerState], view: CatalogView<'_, '_>) -> Self {
        let ready = cluster.iter().filter(|server| server.is_ready());
        let mut servers: Vec<_> =
            ready.filter_map(|server| ReadyServer::describe(server, view)).collect();
        servers.sort_by_key(|server| server.id);
        servers.dedup_by_key(|server| server.id);
        Self { servers }
    }
}

impl Payload for ReadyServerList {
    type Subject = ();

    fn subject(&self) {}

    fn is_readable_by(&self, caller: &dyn Authorizer) -> bool {
        caller.access(Resource::AnyService) >= Access::Write
    }
}

fn grpc_port(service: &Service) -> Option<u16> {
    PORT_KEYS.iter().find_map(|key| service.meta.get(key)?.parse().ok().filter(|&port| port != 0))
}

/// The host of `host`, `host:port`, `[host]`, `[host]:port` or a bare IPv6 address.
fn host_of(address: &str) -> Option<&str> {
    let without_zone = address.split_once('%').map_or(address, |(ip, _)| ip);
    let (host, port) = match address.strip_prefix('[') {
        Some(rest) => match rest.split_once(']')? {
            (host, "") => (host, ""),
            (host, rest) => (host, rest.strip_prefix(':')?),
        },
        None if without_zone.parse::<Ipv6Addr>().is_ok() => (address, ""),
        None => address.split_once(':').unwrap_or((address, "")),
    };
    (!host.is_empty() && !host.contains(['[', ']']) && !port.contains([':', '[', ']']))
        .then_some(host)
}
