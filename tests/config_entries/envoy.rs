//! A new entry that Envoy would reject is refused, and one from an older log is not.

use serde_json::{Value, json};
use watchpost::config::ConfigEntry;
use watchpost::{Catalog, Command, Edition};

fn routed(route: &Value) -> Value {
    json!({"Kind": "service-router", "Name": "db", "Routes": [route]})
}

fn editing(edits: &Value) -> Value {
    routed(&json!({"Destination": {"RequestHeaders": edits}}))
}

fn balanced(balancer: &Value) -> Value {
    json!({"Kind": "service-resolver", "Name": "db", "LoadBalancer": balancer})
}

#[test]
fn each_is_refused_with_its_field_and_still_replays() {
    let permission =
        json!({"Action": "deny", "HTTP": {"Header": [{"Name": "a", "Regex": "(?=x)"}]}});
    let services =
        json!([{"Name": "a", "Hosts": ["x.test"]}, {"Name": "b", "Hosts": ["X.test:80"]}]);
    for (entry, field) in [
        (routed(&json!({"Match": {"HTTP": {"PathRegex": "/a{1001}"}}})), "PathRegex"),
        (editing(&json!({"Set": {"Host": "a"}})), "Set[\"Host\"]"),
        (editing(&json!({"Remove": [":path"]})), "Remove[0]"),
        (editing(&json!({"Add": {"a": "100%"}})), "doubled"),
        (
            json!({"Kind": "service-intentions", "Name": "web", "Sources": [{"Name": "api",
                "Permissions": [{"Action": "deny", "HTTP": {"PathExact": "/q?x=1"}}]}]}),
            "PathExact",
        ),
        (
            json!({"Kind": "mesh", "TLS": {"Outgoing": {"TLSMaxVersion": "TLSv1_1"}}}),
            "TLSMinVersion",
        ),
        (editing(&json!({"Add": {"a": "%ENVIRONMENT(HOME)%"}})), "variables"),
        (
            balanced(&json!({"Policy": "least_request", "LeastRequestConfig": {"ChoiceCount": 1}})),
            "ChoiceCount",
        ),
        (
            balanced(&json!({"Policy": "ring_hash", "RingHashConfig": {"MaximumRingSize": 8}})),
            "MaximumRingSize",
        ),
        (
            json!({"Kind": "service-defaults", "Name": "x", "ExternalSNI": "a".repeat(256)}),
            "ExternalSNI",
        ),
        (
            json!({"Kind": "mesh", "TLS": {"Incoming": {"CipherSuites": ["ROT13"]}}}),
            "CipherSuites[0]",
        ),
        (
            json!({"Kind": "service-intentions", "Name": "db", "Sources": [{"Name": "a", "Permissions": [permission]}]}),
            "Regex",
        ),
        (
            json!({"Kind": "ingress-gateway", "Name": "in", "Listeners": [{"Port": 80, "Protocol": "http", "Services": services}]}),
            "Hosts[0]",
        ),
    ] {
        let command = |json| Command::from(serde_json::from_value::<ConfigEntry>(json).unwrap());
        let catalog = Catalog::new();
        let http =
            json!({"Kind": "proxy-defaults", "Name": "global", "Config": {"protocol": "http"}});
        catalog.apply(command(http)).unwrap();
        let refusal = catalog.apply(command(entry.clone())).unwrap_err().to_string();
        assert!(refusal.contains(field), "{refusal}");
        catalog.replay(Edition::V1, command(entry)).unwrap();
    }
}
