use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{accepted, normalized, refused};
use crate::model::ConfigValue;
use crate::model::config::{Entry, ProxyDefaults, ServiceDefaults};

const PROXY: &str = "proxy-defaults";
const SERVICE: &str = "service-defaults";

#[test]
fn proxy_defaults_are_named_global() {
    assert_eq!(accepted(PROXY, json!({"Name": ""}))["Name"], "global");
    accepted(PROXY, json!({"Name": "Global"}));
    refused(PROXY, json!({"Name": "web"}), r#"Name must be "global", not "web""#);
}

#[test]
fn the_default_protocol_is_lower_cased_text() {
    let entry = normalized(PROXY, json!({"Name": "", "Config": {"protocol": "HTTP"}}));
    assert_eq!(ProxyDefaults::of(&entry).unwrap().protocol(), Some("http"));
    assert_eq!(ProxyDefaults::new().with_config("protocol", "").protocol(), None);
    refused(PROXY, json!({"Name": "", "Config": {"protocol": 2}}), "Config.protocol requires text");
}

#[test]
fn opaque_maps_nest_32_levels() {
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!({"a": inner}));
    let extension =
        |levels| json!({"EnvoyExtensions": [{"Name": "x", "Arguments": nested(levels)}]});
    accepted(PROXY, json!({"Name": "", "Config": nested(32)}));
    refused(PROXY, json!({"Name": "", "Config": nested(33)}), "Config exceeds the limit of 32");
    accepted(SERVICE, extension(32));
    refused(SERVICE, extension(33), "EnvoyExtensions[0].Arguments exceeds the limit of 32");
    refused(PROXY, json!({"Name": "", "EnvoyExtensions": [{}]}), "EnvoyExtensions[0].Name is req");
}

#[test]
fn access_logs_have_one_format_and_a_path_only_for_a_file() {
    let logs = |logs: Value| json!({"Name": "", "AccessLogs": logs});
    accepted(PROXY, logs(json!({"Type": "file", "Path": "/log", "JSONFormat": "{}"})));
    for (block, expected) in [
        (json!({"Type": "file"}), "AccessLogs.Path is required"),
        (json!({"Path": "/log"}), "AccessLogs.Path requires"),
        (json!({"JSONFormat": "{}", "TextFormat": "x"}), "AccessLogs.JSONFormat cannot be set"),
        (json!({"JSONFormat": "{"}), "AccessLogs.JSONFormat must be valid JSON"),
    ] {
        refused(PROXY, logs(block), expected);
    }
}

#[test]
fn protocols_are_lower_cased_and_not_checked() {
    let upstreams =
        json!({"Defaults": {"Protocol": "GRPC"}, "Overrides": [{"Name": "DB", "Protocol": "Tcp"}]});
    let stored = accepted(SERVICE, json!({"Protocol": "Gopher", "UpstreamConfig": upstreams}));
    assert_eq!(stored["Protocol"], "gopher");
    assert_eq!(
        stored["UpstreamConfig"],
        json!({"Defaults": {"Protocol": "grpc"}, "Overrides": [{"Name": "DB", "Protocol": "tcp"}]})
    );
}

#[test]
fn overrides_are_named_and_defaults_are_not() {
    refused(SERVICE, json!({"Name": "*"}), "Name cannot be the wildcard");
    let health = |check: Value| json!({"Defaults": {"PassiveHealthCheck": check}});
    for (block, expected) in [
        (json!({"Overrides": [{"Name": "db"}, {}]}), "Overrides[1].Name is required"),
        (json!({"Overrides": [{"Name": "*"}]}), "Overrides[0].Name cannot be the wildcard"),
        (json!({"Defaults": {"Name": "db"}}), "Defaults.Name must be omitted"),
        (json!({"Defaults": {"Peer": "east"}}), "Defaults.Peer must be omitted"),
        (health(json!({"MaxEjectionPercent": 101})), "Defaults.PassiveHealthCheck.MaxEjection"),
        (health(json!({"EnforcingConsecutive5xx": 101})), "Defaults.PassiveHealthCheck.Enforcing"),
        (health(json!({"Interval": "9000000h"})), "Defaults.PassiveHealthCheck.Interval exceeds"),
    ] {
        refused(SERVICE, json!({"UpstreamConfig": block}), &format!("UpstreamConfig.{expected}"));
    }
}

#[test]
fn a_destination_has_addresses_and_a_port() {
    let to =
        |addresses: &[&str], port| json!({"Destination": {"Addresses": addresses, "Port": port}});
    accepted(SERVICE, to(&["10.0.0.1", "::1", "db.example.com"], 443));
    refused(SERVICE, to(&[], 443), "Destination.Addresses is required");
    refused(SERVICE, to(&["db"], 0), "Destination.Port is required");
    refused(SERVICE, to(&["db", "DB"], 443), "Destination.Addresses[1] is a duplicate");
    for address in ["", "*", "*.example.com", "a..b", "10.0.0.0/8"] {
        refused(SERVICE, to(&[address], 443), "Destination.Addresses[0] must be an IP address");
    }
    let mut both = to(&["db"], 443);
    both["UpstreamConfig"] = json!({});
    refused(SERVICE, both, "Destination cannot be set together with UpstreamConfig");
}

#[test]
fn only_the_fields_that_are_set_are_written_into_a_config() {
    let upstream = json!({
        "ConnectTimeoutMs": 250,
        "MeshGateway": {"Mode": "local"},
        "Limits": {"MaxConnections": 0},
        "PassiveHealthCheck": {"Interval": "2s"},
        "BalanceOutboundConnections": "exact_balance",
    });
    let fields = json!({"Protocol": "grpc", "MaxInboundConnections": 9, "UpstreamConfig": {"Defaults": upstream}});
    let entry = normalized(SERVICE, fields);
    let defaults = ServiceDefaults::of(&entry).unwrap();
    let before = BTreeMap::from([("protocol".to_owned(), ConfigValue::from("http"))]);

    let mut config = before.clone();
    defaults.write_into(&mut config);
    assert_eq!(json!(config), json!({"protocol": "grpc", "max_inbound_connections": 9}));

    let mut config = before;
    defaults.upstream_config.as_ref().unwrap().defaults.as_ref().unwrap().write_into(&mut config);
    let expected = json!({
        "protocol": "http",
        "connect_timeout_ms": 250,
        "limits": {"MaxConnections": 0},
        "passive_health_check": {"Interval": 2_000_000_000},
        "balance_outbound_connections": "exact_balance",
    });
    assert_eq!(json!(config), expected);
}
