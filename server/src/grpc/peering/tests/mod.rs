//! The codec, the framing, and the rule that peers off loopback use TLS.

mod hostile;
mod safety;
mod wire;

use prost::Message as _;
use prost_types::Any;
use serde_json::json;
use watchpost::ServiceHealth;
use watchpost::peering::{Content, Message, Operation, ResourceType, Response};

use super::MOST_STREAM_BYTES;
use super::codec::{decode, encode};
use crate::grpc::proto::peerstream::replication_message::Payload;

fn bytes(message: &Message) -> Vec<u8> {
    encode(message, MOST_STREAM_BYTES).encode_to_vec()
}

fn upsert(resource_type: ResourceType, content: Content) -> Message {
    Message::Response(
        Response::new("01", resource_type, "web", Operation::Upsert).with_content(content),
    )
}

fn service(rows: Vec<ServiceHealth>) -> Message {
    upsert(ResourceType::Service, Content::Service(rows))
}

/// An upsert of `web` whose content is `value`.
fn carrying(claimed: &ResourceType, value: Vec<u8>) -> Vec<u8> {
    let mut envelope = encode(&service(Vec::new()), MOST_STREAM_BYTES);
    if let Some(Payload::Response(response)) = &mut envelope.payload {
        response.resource = Some(Any { type_url: claimed.url().to_owned(), value });
    }
    envelope.encode_to_vec()
}

fn content(bytes: &[u8]) -> Content {
    match decode(bytes) {
        Ok(Some(Message::Response(Response { content: Some(content), .. }))) => content,
        other => panic!("no content: {other:?}"),
    }
}

/// A field of a string or a message, encoded without the schema.
fn part(number: usize, content: impl AsRef<[u8]>) -> Vec<u8> {
    let (mut bytes, content) = (Vec::new(), content.as_ref());
    for varint in [number << 3 | 2, content.len()] {
        prost::encode_length_delimiter(varint, &mut bytes).expect("a vector grows");
    }
    [&bytes, content].concat()
}

/// Every field of every record is set.
fn full_row() -> ServiceHealth {
    let config = json!({"a": [1, -2.5, null, true], "b": {"c": "d"}});
    let proxy = json!({
        "DestinationServiceName": "api", "DestinationServiceID": "api-1", "Mode": "transparent",
        "LocalServiceAddress": "::1", "LocalServicePort": 81, "LocalServiceSocketPath": "/l",
        "Config": config, "MeshGateway": {"Mode": "local"},
        "Upstreams": [{
            "DestinationType": "prepared_query", "DestinationPartition": "up", "Datacenter": "dc3",
            "DestinationNamespace": "un", "DestinationPeer": "north", "DestinationName": "db",
            "LocalBindAddress": "::2", "LocalBindPort": 82, "LocalBindSocketPath": "/u",
            "LocalBindSocketMode": "0600", "Config": config, "MeshGateway": {"Mode": "remote"},
            "CentrallyConfigured": true,
        }],
        "Expose": {"Checks": true, "Paths": [{
            "ListenerPort": 83, "Path": "/p", "LocalPathPort": 84, "Protocol": "http2", "ParsedFromCheck": true,
        }]},
        "TransparentProxy": {"OutboundListenerPort": 85, "DialedDirectly": true},
        "EnvoyExtensions": [{
            "Name": "lua", "Required": true, "Arguments": config, "ConsulVersion": "1", "EnvoyVersion": "2",
        }],
        "AccessLogs": {
            "Enabled": true, "DisableListenerLogs": true, "Type": "file", "Path": "/log",
            "JSONFormat": "{}", "TextFormat": "t",
        },
    });
    let definition = json!({
        "HTTP": "h", "Header": {"k": ["1", "2"]}, "Method": "PUT", "Body": "b", "DisableRedirects": true,
        "TLSServerName": "n", "TLSSkipVerify": true, "TCP": "t", "TCPUseTLS": true, "UDP": "u",
        "H2PING": "p", "H2PingUseTLS": true, "GRPC": "g", "GRPCUseTLS": true, "OSService": "o",
        "ScriptArgs": ["s"], "DockerContainerID": "d", "Shell": "sh", "AliasNode": "an",
        "AliasService": "as", "TTL": "1s", "Interval": "2.5s", "Timeout": "3ms",
        "DeregisterCriticalServiceAfter": "4h", "OutputMaxSize": 5,
    });
    let node = json!({
        "ID": "00000000-0000-0000-0000-000000000007", "Node": "a", "Address": "10.0.0.1",
        "Datacenter": "dc2", "Partition": "np", "PeerName": "far", "TaggedAddresses": {"wan": "w"},
        "Meta": {"rack": "1"}, "Locality": {"Region": "r", "Zone": "z"}, "CreateIndex": 1, "ModifyIndex": 2,
    });
    let service = json!({
        "Kind": "connect-proxy", "ID": "web-1", "Service": "web", "Tags": ["x", "y"], "Address": "10.0.0.2",
        "TaggedAddresses": {"lan": {"Address": "l", "Port": 86}}, "Meta": {"v": "2"}, "Port": 80,
        "SocketPath": "/s", "Weights": {"Passing": 3, "Warning": 0}, "EnableTagOverride": true,
        "Locality": {"Region": "r2", "Zone": "z2"}, "Proxy": proxy,
        "Connect": {
            "Native": true,
            "PeerMeta": {"SNI": ["sni"], "SpiffeID": ["id"], "Protocol": "tcp"},
        },
        "Partition": "sp", "Namespace": "sn", "PeerName": "far", "CreateIndex": 3, "ModifyIndex": 4,
    });
    let check = json!({
        "Node": "a", "CheckID": "c", "Name": "see", "Status": "maintenance", "Notes": "n", "Output": "o",
        "ServiceID": "web-1", "ServiceName": "web", "ServiceTags": ["x"], "Type": "http",
        "Interval": "1m30s", "Timeout": "1.5us", "ExposedPort": 87, "Definition": definition,
        "Partition": "cp", "Namespace": "cn", "PeerName": "far", "CreateIndex": 5, "ModifyIndex": 6,
    });
    serde_json::from_value(json!({"Node": node, "Service": service, "Checks": [check]}))
        .expect("it is a row")
}

fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(6),
        failure_persistence: None,
        ..Default::default()
    }
}
