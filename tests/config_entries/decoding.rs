use serde_json::{Value, json};
use watchpost::config::ConfigEntry;

use crate::{decode, samples};

/// The fields whose keys are the user's own.
const OPAQUE: [&str; 6] = ["Config", "Arguments", "Meta", "LegacyMeta", "Add", "Set"];
/// The fields whose keys are the user's own, but whose values are blocks.
const NAMED_BLOCKS: [&str; 2] = ["Subsets", "Failover"];

#[track_caller]
fn error(json: Value) -> String {
    serde_json::from_value::<ConfigEntry>(json).expect_err("it is refused").to_string()
}

/// Rewrites the key and the value of every field of every block.
fn rewrite(value: &Value, key: fn(&str) -> String, field: fn(Value) -> Value) -> Value {
    let inner = |value| rewrite(value, key, field);
    let pair = |(name, value): (&'_ String, _)| {
        let value: &Value = value;
        let value = match value {
            _ if OPAQUE.contains(&name.as_str()) => value.clone(),
            Value::Object(named) if NAMED_BLOCKS.contains(&name.as_str()) => {
                named.iter().map(|(name, block)| (name, field(inner(block)))).collect()
            }
            _ => inner(value),
        };
        (key(name), field(value))
    };
    match value {
        Value::Object(fields) => fields.iter().map(pair).collect(),
        Value::Array(items) => items.iter().map(inner).collect(),
        scalar => scalar.clone(),
    }
}

/// The JSON pointer and the path of every block inside `value`.
fn blocks(value: &Value, pointer: &str, path: &str, found: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) => {
            if !NAMED_BLOCKS.iter().any(|name| path.ends_with(name)) {
                found.push((pointer.to_owned(), path.to_owned()));
            }
            for (key, value) in fields.iter().filter(|(key, _)| !OPAQUE.contains(&key.as_str())) {
                blocks(value, &format!("{pointer}/{key}"), &format!("{path}.{key}"), found);
            }
        }
        Value::Array(items) => items.iter().enumerate().for_each(|(n, item)| {
            blocks(item, &format!("{pointer}/{n}"), &format!("{path}[{n}]"), found);
        }),
        _ => {}
    }
}

#[test]
fn keys_match_in_any_case_and_in_snake_case() {
    let snake = |key: &str| {
        let mut snake = String::new();
        for (before, letter) in " ".chars().chain(key.chars()).zip(key.chars()) {
            if before.is_lowercase() && letter.is_uppercase() {
                snake.push('_');
            }
            snake.push(letter.to_ascii_lowercase());
        }
        snake
    };
    for sample in samples() {
        assert_eq!(decode(&rewrite(&sample, snake, |value| value)), decode(&sample));
        assert_eq!(decode(&rewrite(&sample, str::to_uppercase, |value| value)), decode(&sample));
    }
}

#[test]
fn a_block_may_be_a_list_of_one() {
    let wrap = |value: Value| if value.is_object() { json!([value]) } else { value };
    for sample in samples() {
        assert_eq!(decode(&rewrite(&sample, str::to_owned, wrap)), decode(&sample));
    }
    let twice = error(json!({"Kind": "mesh", "TLS": [{}, {}]}));
    assert_eq!(twice, "TLS: invalid type: sequence, expected an object");
}

#[test]
fn scalars_are_loosely_typed_and_a_lone_value_is_a_list() {
    let loose = json!({
        "Kind": "INGRESS-GATEWAY", "Name": 1, "Meta": {"n": 2.5, "b": true},
        "TLS": {"Enabled": "True"}, "Defaults": {"MaxConnections": ""},
        "Listeners": {"Port": "80", "TLS": {"Enabled": 1}, "Services": {"Name": "a", "Hosts": "h"}},
    });
    let exact = json!({
        "Kind": "ingress-gateway", "Name": "1", "Meta": {"n": "2.5", "b": "true"},
        "TLS": {"Enabled": true}, "Defaults": {},
        "Listeners": [{"Port": 80, "TLS": {"Enabled": true}, "Services": [{"Name": "a", "Hosts": ["h"]}]}],
    });
    assert_eq!(decode(&loose), decode(&exact));

    let split =
        |weight| decode(&json!({"Kind": "service-splitter", "Splits": [{"Weight": weight}]}));
    assert_eq!(split(json!("12.5")), split(json!(12.5)));
    let wait = |time| decode(&json!({"Kind": "service-resolver", "ConnectTimeout": time}));
    assert_eq!(wait(json!("1.5s")), wait(json!(1_500_000_000)));
}

#[test]
fn null_is_the_default() {
    for mut sample in samples() {
        let kind = sample["Kind"].clone();
        sample = rewrite(&sample, str::to_owned, |_| Value::Null);
        sample["Kind"] = kind.clone();
        assert_eq!(decode(&sample), decode(&json!({"Kind": kind})));
    }
}

#[test]
fn the_kind_may_come_last_but_must_be_known() {
    let entry: ConfigEntry =
        serde_json::from_str(r#"{"name":"a","kind":"service-router"}"#).unwrap();
    assert_eq!(entry.name(), "a");
    for json in [json!({}), json!({"Kind": 7}), json!({"Kind": "x"}), json!([]), json!(null)] {
        assert!(error(json).contains("kind"));
    }
}

#[test]
fn an_unknown_key_is_refused_in_every_block_with_its_path() {
    let mut tried = 0;
    for sample in samples() {
        let mut found = Vec::new();
        blocks(&sample, "", "", &mut found);
        for (pointer, path) in found {
            let mut sample = sample.clone();
            sample.pointer_mut(&pointer).unwrap()["Typo"] = json!(1);
            let path = format!("{path}.Typo");
            assert_eq!(error(sample), format!("invalid config key {:?}", &path[1..]));
            tried += 1;
        }
    }
    assert!(tried > 90, "only {tried} blocks");
    assert_eq!(error(json!({"Kind": "mesh", "Name": "mesh"})), r#"invalid config key "Name""#);
}

#[test]
fn a_bad_value_is_refused_with_its_path() {
    let limits = json!({"Defaults": {"Limits": {"MaxConnections": -1}}});
    for (kind, key, value, expected) in [
        ("ingress-gateway", "Listeners", json!([{}, {"Port": "70000"}]), "[1].Port: invalid value"),
        ("ingress-gateway", "TLS", json!({"Enabled": "yes"}), ".Enabled: invalid type"),
        ("service-splitter", "Splits", json!([{"Weight": -1}]), "[0].Weight: invalid value"),
        ("service-splitter", "Splits", json!([{"Weight": "NaN"}]), "[0].Weight: invalid value"),
        ("service-resolver", "ConnectTimeout", json!("-1s"), ": invalid value"),
        ("service-resolver", "LoadBalancer", json!({"Policy": "x"}), ".Policy: unknown load"),
        ("service-defaults", "MeshGateway", json!({"Mode": "x"}), ".Mode: unknown mesh gateway"),
        ("service-defaults", "BalanceInboundConnections", json!("x"), ": unknown connection"),
        ("service-defaults", "UpstreamConfig", limits, ".Defaults.Limits.MaxConnections: invalid"),
        ("service-intentions", "Sources", json!([{"Type": "x"}]), "[0].Type: the source type"),
    ] {
        let message = error(json!({"Kind": kind, key: value}));
        assert!(message.starts_with(&format!("{key}{expected}")), "{message}");
    }
}

#[test]
fn errors_stay_short_and_deep_input_is_refused() {
    let long = "x".repeat(100_000);
    for key in [&long, "MaxInboundConnections", "Expose", "Mode", "Namespace"] {
        assert!(error(json!({"Kind": "service-defaults", key: long})).len() < 200);
    }
    let deep = format!(r#"{{"Kind": "proxy-defaults", "Config": {}"#, "[".repeat(100_000));
    let error = serde_json::from_str::<ConfigEntry>(&deep).unwrap_err();
    assert!(error.to_string().contains("recursion limit"));
}

#[test]
fn what_consuls_clients_add_says_nothing() {
    let sent = json!({
        "Kind": "service-defaults", "Name": "web", "MeshGateway": {}, "Expose": {},
        "TransparentProxy": {}, "CreateIndex": 0, "ModifyIndex": 0, "Hash": 1234,
        "UpstreamConfig": {"Defaults": {"ConnectTimeoutMs": -5, "MeshGateway": {}}},
    });
    let plain =
        json!({"Kind": "service-defaults", "Name": "web", "UpstreamConfig": {"Defaults": {}}});
    assert_eq!(decode(&sent), decode(&plain));

    let export =
        |to| decode(&json!({"Kind": "exported-services", "Services": [{"Consumers": [to]}]}));
    assert_eq!(export(json!({"PeerName": "east"})), export(json!({"Peer": "east"})));
    assert_eq!(export(json!({"PeerName": "", "Peer": "east"})), export(json!({"Peer": "east"})));
}

#[test]
fn other_scopes_and_missing_features_are_unsupported_unless_empty() {
    let scope = (json!("Default"), json!("team"));
    let group = (json!(""), json!("group"));
    let mode = (json!({"Mode": "", "Regions": null}), json!({"Mode": "failover"}));
    let scoped = [
        "",
        "/UpstreamConfig/Overrides/0",
        "/Routes/0/Destination",
        "/Splits/0",
        "/Redirect",
        "/Failover/*",
        "/Failover/v1/Targets/0",
        "/Listeners/0/Services/0",
        "/Services/0",
        "/Sources/0",
    ];
    let cases =
        scoped.iter().flat_map(|at| [(*at, "Namespace", &scope), (*at, "Partition", &scope)]);
    for (pointer, key, (empty, set)) in cases.chain([
        ("/Services/0/Consumers/0", "Partition", &scope),
        ("/Services/0/Consumers/0", "SamenessGroup", &group),
        ("/Redirect", "SamenessGroup", &group),
        ("/Failover/*", "SamenessGroup", &group),
        ("/Failover/*", "Policy", &mode),
        ("/Sources/0", "SamenessGroup", &group),
        ("/Sources/0/Permissions/0", "JWT", &mode),
    ]) {
        let mut sample = samples().into_iter().find(|it| it.pointer(pointer).is_some()).unwrap();
        let expected = decode(&sample);
        sample.pointer_mut(pointer).unwrap()[key] = empty.clone();
        assert_eq!(decode(&sample), expected);
        sample.pointer_mut(pointer).unwrap()[key] = set.clone();
        let message = error(sample);
        assert!(message.contains(key) && message.contains("unsupported"), "{message}");
    }
}
