//! Selectors agree with the records' JSON.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use watchpost::filter::Filterable;
use watchpost::{Check, ServiceHealth, ServiceNode};

use crate::keeps;

/// Every leaf of the JSON must be selectable by its path, and equal to its value there.
fn agrees<T: Filterable + Serialize>(record: &T) {
    fn walk<T: Filterable>(record: &T, path: &str, value: &Value) {
        match value {
            Value::Object(fields) => {
                for (name, value) in fields {
                    if !["CreateIndex", "ModifyIndex", "Definition", "Arguments"].contains(&&**name)
                    {
                        walk(record, format!("{path}.{name}").trim_start_matches('.'), value);
                    }
                }
            }
            Value::Array(items) => {
                for item in items {
                    if item.is_object() {
                        walk(record, path, item);
                    } else {
                        assert!(keeps(&format!("{item} in {path}"), record), "{item} in {path}");
                    }
                }
            }
            leaf => assert!(keeps(&format!("{path} == {leaf}"), record), "{path} == {leaf}"),
        }
    }
    walk(record, "", &serde_json::to_value(record).expect("records serialize"));
}

#[test]
fn every_field_is_selected_by_its_json_name() {
    let upstream = json!({
        "DestinationType": "prepared_query", "DestinationPartition": "up",
        "DestinationNamespace": "un", "DestinationPeer": "ue", "DestinationName": "db",
        "Datacenter": "dc2", "LocalBindAddress": "ua", "LocalBindPort": 6,
        "LocalBindSocketPath": "us", "LocalBindSocketMode": "0600",
        "MeshGateway": {"Mode": "remote"}, "CentrallyConfigured": true,
    });
    let proxy = json!({
        "DestinationServiceName": "web", "DestinationServiceID": "web1",
        "LocalServiceAddress": "la", "LocalServicePort": 5, "LocalServiceSocketPath": "ls",
        "Mode": "direct", "Upstreams": [upstream], "MeshGateway": {"Mode": "local"},
        "Expose": {"Checks": true, "Paths": [{
            "ListenerPort": 7, "Path": "/p", "LocalPathPort": 8, "Protocol": "http",
            "ParsedFromCheck": true,
        }]},
        "TransparentProxy": {"OutboundListenerPort": 9, "DialedDirectly": true},
        "EnvoyExtensions": [{"Name": "lua", "ConsulVersion": "1", "EnvoyVersion": "2"}],
        "AccessLogs": {
            "Enabled": true, "DisableListenerLogs": true, "Type": "file", "Path": "/l",
            "JSONFormat": "j", "TextFormat": "t",
        },
    });
    let row: ServiceHealth = serde_json::from_value(json!({
        "Node": {
            "ID": "01234567-89ab-cdef-0123-456789abcdef", "Node": "n", "Address": "na",
            "Datacenter": "dc1", "Partition": "np", "PeerName": "ne",
            "TaggedAddresses": {"wan": "nw"}, "Meta": {"rack": "a"},
        },
        "Service": {
            "Kind": "connect-proxy", "ID": "si", "Service": "s", "Tags": ["v1"], "Address": "sa",
            "TaggedAddresses": {"wan": {"Address": "sw", "Port": 1}}, "Meta": {"env": "prod"},
            "Port": 2, "SocketPath": "ss", "Weights": {"Passing": 3, "Warning": 4},
            "EnableTagOverride": true, "Proxy": proxy, "Partition": "sp", "Namespace": "sn",
            "PeerName": "se",
            "Connect": {
                "Native": true, "PeerMeta": {"SNI": ["a"], "SpiffeID": ["b"], "Protocol": "c"},
            },
        },
        "Checks": [{
            "Node": "n", "CheckID": "ci", "Name": "c", "Status": "warning", "Notes": "no",
            "Output": "out", "ServiceID": "si", "ServiceName": "s", "ServiceTags": ["v1"],
            "Type": "ttl", "Interval": "90s", "Timeout": "1.5s", "ExposedPort": 10,
            "Partition": "cp", "Namespace": "cn", "PeerName": "ce",
        }],
    }))
    .unwrap();
    agrees(&row);
    agrees(&ServiceNode::new(row.node, row.service));
}

#[test]
fn durations_are_spelled_as_in_json() {
    let nanos = [1, 1_050, 20_000_000, 60_000_000_000, 3_600_000_000_001];
    for interval in nanos.map(Duration::from_nanos).into_iter().chain([Duration::MAX]) {
        let mut check = Check::default();
        check.interval = interval;
        agrees(&check);
    }
}

#[test]
fn unset_fields_are_blank_rather_than_missing() {
    let text = "Node.ID == `` and Service.Proxy.LocalServicePort == 0 and Checks.Timeout == ``";
    assert!(keeps(text, &crate::row()));
}
