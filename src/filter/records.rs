//! The selectors of each record.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

use super::select::{Binding, Bound, Select};
use crate::model::config::{Intention, SOURCE_TYPE};
use crate::model::{
    AccessLogs, Check, Connect, EnvoyExtension, Expose, ExposePath, GoDuration, Keyword,
    MeshGateway, Node, NodeId, PeerMeta, Proxy, Service, ServiceAddress, ServiceHealth,
    ServiceNode, TransparentProxy, Upstream, Weights,
};

macro_rules! selectors {
    ($($type:ty { $($name:ident: $($field:ident).+ $(via $via:ident)?),* $(,)? })*) => {$(
        impl Select for $type {
            fn bind(mut binding: Binding<'_>) -> Bound<Self> {
                let fields: &[fn(Binding<'_>) -> Bound<Self>] =
                    &[$(|rest| rest.through(|it: &Self| $($via)?(&it.$($field).+))),*];
                fields[binding.field(&[$(stringify!($name)),*])?](binding)
            }
        }
    )*};
}

selectors! {
    Node {
        ID: id, Node: name, Address: address, Datacenter: datacenter, Partition: partition,
        PeerName: peer, TaggedAddresses: tagged_addresses, Meta: meta,
    }
    Service {
        Kind: kind, ID: id, Service: name, Tags: tags, Address: address,
        TaggedAddresses: tagged_addresses, Meta: meta, Port: port, SocketPath: socket_path,
        Weights: weights, EnableTagOverride: enable_tag_override, Proxy: proxy via or_blank,
        Connect: connect, Partition: partition, Namespace: namespace, PeerName: peer,
    }
    Check {
        Node: node, CheckID: id, Name: name, Status: status, Notes: notes, Output: output,
        ServiceID: service_id, ServiceName: service_name, ServiceTags: service_tags via as_list,
        Type: check_type, Interval: interval, Timeout: timeout, ExposedPort: exposed_port,
        Partition: partition, Namespace: namespace, PeerName: peer,
    }
    ServiceHealth { Node: node, Service: service, Checks: checks }
    ServiceNode {
        ID: node.id, Node: node.name, Address: node.address, Datacenter: node.datacenter,
        TaggedAddresses: node.tagged_addresses, NodeMeta: node.meta, ServiceKind: service.kind,
        ServiceID: service.id, ServiceName: service.name, ServiceTags: service.tags,
        ServiceAddress: service.address, ServiceTaggedAddresses: service.tagged_addresses,
        ServiceWeights: service.weights, ServiceMeta: service.meta, ServicePort: service.port,
        ServiceSocketPath: service.socket_path,
        ServiceEnableTagOverride: service.enable_tag_override,
        ServiceProxy: service.proxy via or_blank, ServiceConnect: service.connect,
        Partition: service.partition, Namespace: service.namespace, PeerName: service.peer,
    }
    Intention {
        ID: id, Description: description, SourceNS: source_namespace, SourceName: source_name,
        SourcePeer: source_peer, SourceType: id via source_type, SourcePartition: id via unset,
        SourceSamenessGroup: id via unset, DestinationNS: destination_namespace,
        DestinationName: destination_name, DestinationPartition: id via unset, Action: action,
        Meta: meta, Precedence: precedence,
    }
    ServiceAddress { Address: address, Port: port }
    Weights { Passing: passing, Warning: warning }
    Connect { Native: native, PeerMeta: peer_meta }
    PeerMeta { SNI: sni, SpiffeID: spiffe_id, Protocol: protocol }
    Proxy {
        DestinationServiceName: destination_service_name,
        DestinationServiceID: destination_service_id, LocalServiceAddress: local_service_address,
        LocalServicePort: local_service_port, LocalServiceSocketPath: local_service_socket_path,
        Mode: mode, Upstreams: upstreams, MeshGateway: mesh_gateway, Expose: expose,
        TransparentProxy: transparent_proxy, EnvoyExtensions: envoy_extensions,
        AccessLogs: access_logs,
    }
    Upstream {
        DestinationType: destination_type, DestinationPartition: destination_partition,
        DestinationNamespace: destination_namespace, DestinationPeer: destination_peer,
        DestinationName: destination_name, Datacenter: datacenter,
        LocalBindAddress: local_bind_address, LocalBindPort: local_bind_port,
        LocalBindSocketPath: local_bind_socket_path, LocalBindSocketMode: local_bind_socket_mode,
        MeshGateway: mesh_gateway, CentrallyConfigured: centrally_configured,
    }
    MeshGateway { Mode: mode }
    Expose { Checks: checks, Paths: paths }
    ExposePath {
        ListenerPort: listener_port, Path: path, LocalPathPort: local_path_port,
        Protocol: protocol, ParsedFromCheck: parsed_from_check,
    }
    TransparentProxy {
        OutboundListenerPort: outbound_listener_port, DialedDirectly: dialed_directly,
    }
    EnvoyExtension {
        Name: name, Required: required, ConsulVersion: consul_version, EnvoyVersion: envoy_version,
    }
    AccessLogs {
        Enabled: enabled, DisableListenerLogs: disable_listener_logs, Type: sink, Path: path,
        JSONFormat: json_format, TextFormat: text_format,
    }
}

/// In Consul every service has a `Proxy`, so `Proxy.Mode == ""` holds for a plain service.
fn or_blank(proxy: &Option<Box<Proxy>>) -> &Proxy {
    static BLANK: LazyLock<Proxy> = LazyLock::new(Proxy::default);
    proxy.as_deref().unwrap_or(&BLANK)
}

fn as_list(tags: &Vec<String>) -> &Vec<String> {
    tags
}

/// For a field that Consul has, and that is the same in all our records.
fn unset(_: &str) -> &str {
    ""
}

fn source_type(_: &str) -> &str {
    SOURCE_TYPE
}

impl<K: Keyword> Select for K {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        binding.through(|keyword: &Self| keyword.spelling())
    }
}

impl Select for Option<NodeId> {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        as_text(binding, |id: &Self, out| id.map_or(Ok(()), |id| write!(out, "{id}")))
    }
}

impl Select for Duration {
    fn bind(binding: Binding<'_>) -> Bound<Self> {
        // Zero is empty, since JSON omits it.
        as_text(binding, |duration: &Self, out| match duration.is_zero() {
            true => Ok(()),
            false => write!(out, "{}", GoDuration(*duration)),
        })
    }
}

/// Binds a field that is a string in JSON only. Its text goes on the stack, to save allocating.
fn as_text<T: 'static>(
    binding: Binding<'_>,
    write: fn(&T, &mut dyn Write) -> io::Result<()>,
) -> Bound<T> {
    let holds = str::bind(binding)?;
    Ok(Box::new(move |field| {
        // Room for a UUID, and for the longest duration.
        let mut out = io::Cursor::new([0; 40]);
        write(field, &mut out).is_ok()
            && str::from_utf8(&out.get_ref()[..out.position() as usize]).is_ok_and(&holds)
    }))
}
