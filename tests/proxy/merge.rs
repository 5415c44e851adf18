//! Which layer wins when the central configuration is merged into a registration.

use serde_json::{Value, json};
use watchpost::Command;
use watchpost::config::ConfigKind;

use crate::support::*;

/// Everything that is merged, for the proxy of `web` that calls `db`.
struct Layers(Value);

impl Layers {
    fn new() -> Self {
        Self(json!({
            "global": {"Kind": "proxy-defaults", "Name": "global"},
            "web": {"Kind": "service-defaults", "Name": "web", "UpstreamConfig": {
                "Overrides": [{"Name": "db"}],
            }},
            "db": {"Kind": "service-defaults", "Name": "db"},
            "proxy": {"DestinationServiceName": "web", "Upstreams": [
                {"DestinationName": "db", "LocalBindPort": 9000},
            ]},
        }))
    }

    fn with(mut self, path: &str, value: Value) -> Self {
        *path.split('.').fold(&mut self.0, |parent, key| match key.parse::<usize>() {
            Ok(position) => &mut parent[position],
            Err(_) => &mut parent[key],
        }) = value;
        self
    }

    /// The JSON of the merged `Proxy`.
    fn merged(&self) -> Value {
        let rig = Rig::new();
        ["global", "web", "db"].into_iter().for_each(|entry| rig.configure(self.0[entry].clone()));
        let proxy = serde_json::from_value(self.0["proxy"].clone()).expect("the proxy is valid");
        json!(rig.start(sidecar("web").with_proxy(proxy)).1.service.proxy)
    }
}

/// Checks that each of `paths` counts alone, and that of any two the later wins.
#[track_caller]
fn assert_order(paths: &[&str], pointer: &str, values: [Value; 2]) {
    let [loser, winner] = values;
    for (position, higher) in paths.iter().enumerate() {
        let alone = || Layers::new().with(higher, winner.clone());
        assert_eq!(alone().merged().pointer(pointer), Some(&winner), "{higher}");
        for lower in &paths[..position] {
            let merged = alone().with(lower, loser.clone()).merged();
            assert_eq!(merged.pointer(pointer), Some(&winner), "{higher} over {lower}");
        }
    }
}

#[test]
fn the_proxys_settings_are_proxy_defaults_then_service_defaults_then_its_own() {
    let path =
        |path| json!([{"Path": path, "ListenerPort": 1, "LocalPathPort": 2, "Protocol": "http"}]);
    for (field, values) in [
        ("Mode", [json!("transparent"), json!("direct")]),
        ("MeshGateway.Mode", [json!("local"), json!("none")]),
        ("TransparentProxy.OutboundListenerPort", [json!(1), json!(2)]),
        ("Expose.Paths", [path("/a"), path("/b")]),
    ] {
        let paths = ["global", "web", "proxy"].map(|layer| format!("{layer}.{field}"));
        let pointer = format!("/{}", field.replace('.', "/"));
        assert_order(&paths.each_ref().map(String::as_str), &pointer, values);
    }
}

#[test]
fn false_overrides_nothing() {
    let merged = Layers::new()
        .with("global.TransparentProxy.DialedDirectly", json!(true))
        .with("web.TransparentProxy", json!({"DialedDirectly": false, "OutboundListenerPort": 1}))
        .with("web.Expose.Checks", json!(true))
        .with("proxy.Expose.Checks", json!(false))
        .merged();
    let both = json!({"DialedDirectly": true, "OutboundListenerPort": 1});
    assert_eq!((&merged["TransparentProxy"], &merged["Expose"]["Checks"]), (&both, &json!(true)));
}

#[test]
fn service_defaults_supply_five_config_keys() {
    let numbers = || [json!(1), json!(2)];
    for (key, field, values) in [
        ("protocol", "Protocol", [json!("http"), json!("grpc")]),
        ("max_inbound_connections", "MaxInboundConnections", numbers()),
        ("local_connect_timeout_ms", "LocalConnectTimeoutMs", numbers()),
        ("local_request_timeout_ms", "LocalRequestTimeoutMs", numbers()),
    ] {
        let paths =
            [format!("global.Config.{key}"), format!("web.{field}"), format!("proxy.Config.{key}")];
        assert_order(&paths.each_ref().map(String::as_str), &format!("/Config/{key}"), values);
    }
    let merged =
        Layers::new().with("web.BalanceInboundConnections", json!("exact_balance")).merged();
    assert_eq!(merged["Config"], json!({"balance_inbound_connections": "exact_balance"}));
}

#[test]
fn an_upstreams_protocol_has_five_layers() {
    let paths = [
        "global.Config.protocol",
        "db.Protocol",
        "web.UpstreamConfig.Defaults.Protocol",
        "web.UpstreamConfig.Overrides.0.Protocol",
        "proxy.Upstreams.0.Config.protocol",
    ];
    assert_order(&paths, "/Upstreams/0/Config/protocol", [json!("http"), json!("grpc")]);
    let merged = Layers::new().with("web.Protocol", json!("http")).merged();
    assert_eq!(merged["Upstreams"][0]["Config"], Value::Null, "the caller's own does not count");
}

#[test]
fn an_upstreams_gateway_mode_has_six_layers() {
    let paths = [
        "global.MeshGateway.Mode",
        "web.MeshGateway.Mode",
        "web.UpstreamConfig.Defaults.MeshGateway.Mode",
        "proxy.MeshGateway.Mode",
        "web.UpstreamConfig.Overrides.0.MeshGateway.Mode",
        "proxy.Upstreams.0.MeshGateway.Mode",
    ];
    assert_order(&paths, "/Upstreams/0/MeshGateway/Mode", [json!("remote"), json!("none")]);
}

#[test]
fn a_peer_upstream_takes_its_own_override_but_no_central_protocol() {
    let overrides = json!([
        {"Name": "db", "ConnectTimeoutMs": 1},
        {"Name": "db", "Peer": "east", "ConnectTimeoutMs": 2, "Protocol": "grpc"},
    ]);
    let merged = Layers::new()
        .with("global.Config.protocol", json!("http"))
        .with(
            "web.UpstreamConfig",
            json!({"Defaults": {"Protocol": "http2"}, "Overrides": overrides}),
        )
        .with("proxy.Upstreams.0.DestinationPeer", json!("east"))
        .merged();
    assert_eq!(merged["Upstreams"][0]["Config"], json!({"connect_timeout_ms": 2}));
}

#[test]
fn transparent_mode_appends_the_unlisted_overrides_and_a_wildcard_in_order() {
    let summary = |layers: Layers| {
        let merged = layers.merged();
        let upstreams = merged["Upstreams"].as_array().unwrap().iter();
        json!(Vec::from_iter(upstreams.map(|it| {
            [&it["DestinationName"], &it["CentrallyConfigured"], &it["Config"]["protocol"]]
        })))
    };
    let direct = || {
        let overrides =
            json!([{"Name": "mail"}, {"Name": "DB"}, {"Name": "api", "Protocol": "grpc"}]);
        let layers = Layers::new().with("web.UpstreamConfig.Overrides", overrides);
        layers.with("global.Config.protocol", json!("http"))
    };
    let transparent = || direct().with("global.Mode", json!("transparent"));
    let (db, any) = (json!(["db", null, "http"]), json!(["*", true, null]));
    let (api, mail) = (json!(["api", true, "grpc"]), json!(["mail", true, "http"]));
    assert_eq!(summary(direct()), json!([db]));
    assert_eq!(summary(transparent()), json!([db, api, mail]));
    for (path, value) in [
        ("web.UpstreamConfig.Defaults.ConnectTimeoutMs", json!(1)),
        ("global.MeshGateway.Mode", json!("local")),
    ] {
        assert_eq!(summary(transparent().with(path, value)), json!([db, any, api, mail]));
    }
}

#[test]
fn editing_or_deleting_an_entry_reaches_a_running_proxy() {
    let rig = Rig::new();
    let proxy = watchpost::mesh::Proxy::new("web").with_config("a", "own");
    let (mut watch, first) = rig.start(sidecar("web").with_proxy(proxy));
    rig.configure(json!({"Kind": "proxy-defaults", "Config": {"a": 2, "b": 3}}));
    assert_eq!(json!(next(&mut watch).service.proxy)["Config"], json!({"a": "own", "b": 3}));
    let (kind, name) = (ConfigKind::ProxyDefaults, "global".to_owned());
    rig.apply(Command::delete_config(kind, name, None));
    assert_eq!(next(&mut watch), first);
}

#[test]
fn a_sidecar_takes_its_destinations_entry_and_a_gateway_its_own() {
    let rig = Rig::new();
    for (name, limit) in [("web", 1), ("web-proxy", 2), ("edge", 3)] {
        rig.configure(
            json!({"Kind": "service-defaults", "Name": name, "MaxInboundConnections": limit}),
        );
    }
    let edge = watchpost::Service::new("edge").with_kind(watchpost::ServiceKind::IngressGateway);
    let limits = [sidecar("web"), edge].map(|service| {
        json!(rig.start(service).1.service.proxy)["Config"]["max_inbound_connections"].clone()
    });
    assert_eq!(limits, [1, 3]);
}

/// Searching the list for each upstream would take far longer than the guard allows.
#[test]
fn each_of_very_many_overrides_finds_its_upstream() {
    const COUNT: usize = 10_000;
    let overrides = (1..=COUNT).map(|it| json!({"Name": format!("U{it}"), "ConnectTimeoutMs": it}));
    let layers = Layers::new()
        .with("proxy.Mode", json!("transparent"))
        .with("proxy.Upstreams.0.DestinationName", json!(format!("u{COUNT}")))
        .with("web.UpstreamConfig.Overrides", overrides.collect());
    let start = std::time::Instant::now();
    let upstreams = &layers.merged()["Upstreams"];
    assert!(start.elapsed() < GUARD);
    assert_eq!(upstreams.as_array().unwrap().len(), COUNT);
    assert_eq!(upstreams[0]["Config"], json!({"connect_timeout_ms": COUNT}));
    assert_eq!(upstreams[1]["Config"], json!({"connect_timeout_ms": 1}));
}

#[test]
fn a_config_key_replaces_its_other_spellings() {
    let global = || Layers::new().with("global.Config.Protocol", json!("HTTP"));
    assert_eq!(global().merged()["Upstreams"][0]["Config"], json!({"protocol": "http"}));
    let own = || global().with("web.Protocol", json!("grpc"));
    assert_eq!(own().merged()["Config"], json!({"protocol": "grpc"}));
    let registered = own().with("proxy.Config.PROTOCOL", json!("http2"));
    assert_eq!(registered.merged()["Config"], json!({"PROTOCOL": "http2"}));
}
