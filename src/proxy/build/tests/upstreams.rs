//! Which upstreams a sidecar has, and which settings each gets.

use std::time::Duration;

use super::*;

fn centrally_configured(name: &str) -> Upstream {
    Upstream { centrally_configured: true, ..Upstream::new(name) }
}

#[test]
fn an_upstream_is_explicit_if_it_has_a_port_or_a_socket() {
    let mut world = World::new();
    world.add("a", sidecar("allowed"));
    let snapshot = world.snapshot(&direct([
        bound("Port"),
        Upstream::new("a-socket").with_local_bind_socket_path("/run/a.sock"),
        Upstream::new("unbound"),
        centrally_configured("central").with_local_bind_port(1),
        bound("*"),
    ]));
    assert_eq!(names(&snapshot), ["a-socket", "Port"]);
    assert!(snapshot.upstreams.iter().all(|it| it.explicit && !it.implicit));
    assert_eq!(world.watched("Instances"), ["Local, 'a-socket', ''", "Local, 'port', ''"]);
    assert_eq!((world.watched("AllowedFor"), world.watched("Imported")), (vec![], vec![]));
}

#[test]
fn a_datacenter_or_a_peer_makes_another_upstream_of_the_same_name() {
    let mut world = World::new();
    let db = || bound("db");
    let all = [db(), db().with_datacenter("dc1"), db().with_destination_peer("east")];
    assert_eq!(names(&world.snapshot(&direct(all))), ["db", "db?peer=east", "db?dc=dc1"]);
    assert_eq!(world.watched("Instances"), ["Local, 'db', ''", "Peer('east'), 'db', ''"]);
    assert_eq!(world.watched("ChainFor").len(), 1);
}

#[test]
fn a_transparent_proxy_gets_what_intentions_allow_and_loses_all_of_it_again() {
    let mut world = World::new();
    for service in ["api", "db", "web"] {
        world.add("a", sidecar(service));
    }
    world.add("a", Service::new("consul"));
    assert_eq!(names(&world.snapshot(&transparent([]))), ["api", "db"]);

    world.intend("*", "*", IntentionAction::Deny);
    world.intend("web", "db", IntentionAction::Allow);
    let db = world.only_upstream(&transparent([]));
    assert_eq!((db.explicit, db.implicit), (false, true));
    assert_eq!(targets(&db), ["db..dc1: a"]);

    world.intend("web", "db", IntentionAction::Deny);
    assert_eq!(world.snapshot(&transparent([])).upstreams, []);
    assert_eq!((world.watched("ChainFor"), world.watched("Instances")), (vec![], vec![]));
}

#[test]
fn an_upstream_that_is_explicit_and_implicit_is_followed_once_and_outlasts_its_intention() {
    let mut world = World::new();
    world.add("a", sidecar("db"));
    let web = transparent([bound("DB")]);
    let db = world.only_upstream(&web);
    assert_eq!((db.explicit, db.implicit, db.config.local_bind_port), (true, true, 9000));
    assert_eq!(world.watched("ChainFor").len(), 1);

    world.intend("web", "db", IntentionAction::Deny);
    let later = world.only_upstream(&web);
    assert_eq!((later.explicit, later.implicit, later.targets), (true, false, db.targets));
}

#[test]
fn an_implicit_upstream_has_its_own_settings_or_the_wildcards_or_the_proxys_gateway_mode() {
    let mut world = World::new();
    world.add("a", sidecar("api"));
    world.add("a", sidecar("db"));
    let own = centrally_configured("db").with_config("protocol", "grpc");
    let proxy = Proxy::new("web").with_mode(ProxyMode::Transparent).with_upstream(own);
    let proxy = proxy.with_mesh_gateway(MeshGateway::new(MeshGatewayMode::Remote));
    let mut settings = |proxy| {
        let upstreams = world.snapshot(&sidecar("web").with_proxy(proxy)).upstreams;
        Vec::from_iter(upstreams.into_iter().map(|it| {
            let chain = it.chain.clone().unwrap();
            let mode = chain.targets[&chain.id()].mesh_gateway.mode;
            format!("{} {} {mode:?}", it.config.destination_name, chain.protocol)
        }))
    };
    assert_eq!(settings(proxy.clone()), ["api tcp Remote", "db grpc Unset"]);

    let wildcard = centrally_configured("*").with_config("protocol", "http");
    let wildcard = wildcard.with_mesh_gateway(MeshGateway::new(MeshGatewayMode::Local));
    assert_eq!(settings(proxy.with_upstream(wildcard)), ["api http Local", "db grpc Unset"]);
}

/// The chain's protocol and connect timeout, and the upstream's faults.
fn overridden(config: Value) -> (String, Duration, Vec<Fault>) {
    let upstream = json!({"DestinationName": "db", "LocalBindPort": 1, "Config": config});
    let db = World::new().only_upstream(&direct([serde_json::from_value(upstream).unwrap()]));
    let chain = db.chain.unwrap();
    (chain.protocol.clone(), chain.targets[&chain.id()].connect_timeout, db.faults)
}

#[test]
fn overrides_are_loosely_typed() {
    for (config, protocol, milliseconds) in [
        (json!({}), "tcp", 5000),
        (json!({"protocol": "HTTP", "connect_timeout_ms": 250}), "http", 250),
        (json!({"Protocol": "grpc", "CONNECT_TIMEOUT_MS": "750"}), "grpc", 750),
        (json!({"protocol": 2, "connect_timeout_ms": 99.9}), "2", 99),
        (json!({"protocol": true, "connect_timeout_ms": true}), "1", 1),
        (json!({"protocol": null, "connect_timeout_ms": ""}), "tcp", 5000),
        (json!({"protocol": "", "connect_timeout_ms": -1}), "tcp", 5000),
    ] {
        let expected = (protocol.to_owned(), Duration::from_millis(milliseconds), vec![]);
        assert_eq!(overridden(config.clone()), expected, "{config}");
    }
}

#[test]
fn a_senseless_override_is_reported_and_the_other_still_counts() {
    let ignored = |key, expected| {
        vec![Fault::Invalid(format!("the upstream's {key} is ignored, since it is not {expected}"))]
    };
    for timeout in [json!("soon"), json!("inf"), json!({"ms": 1})] {
        assert_eq!(
            overridden(json!({"protocol": "http", "connect_timeout_ms": timeout})),
            ("http".to_owned(), Duration::from_secs(5), ignored("connect_timeout_ms", "a number"))
        );
    }
    assert_eq!(
        overridden(json!({"protocol": ["http"], "connect_timeout_ms": 1000})),
        ("tcp".to_owned(), Duration::from_secs(1), ignored("protocol", "text"))
    );
}

#[test]
fn names_may_hold_colons_and_dots() {
    let mut world = World::new();
    world.add("a", sidecar("db:5432"));
    world.add("b", sidecar("v1.db"));
    world.import("east", "c", sidecar("v1.db"));
    world.resolve("v1.db", json!({"Failover": {"*": {"Targets": [{"Peer": "east"}]}}}));
    let snapshot = world.snapshot(&direct([bound("db:5432"), bound("v1.db")]));
    assert_eq!(targets(&snapshot.upstreams[0]), ["db:5432..dc1: a"]);
    assert_eq!(targets(&snapshot.upstreams[1]), ["v1.db..external.east: c", "v1.db..dc1: b"]);
}

#[test]
fn an_unsupported_upstream_is_reported_and_spoils_no_other() {
    let mut world = World::new();
    let snapshot = world.snapshot(&direct([
        bound("db"),
        bound("ledger").with_destination_namespace("billing"),
        bound("nearest").with_destination_type(UpstreamType::PreparedQuery),
    ]));
    assert_eq!(names(&snapshot), ["db", "default/billing/ledger", "prepared_query:nearest"]);
    let unsupported = |what: &str| vec![Fault::Unsupported(what.to_owned())];
    let elsewhere = unsupported("upstreams outside the default partition and namespace");
    let faults = Vec::from_iter(snapshot.upstreams.iter().map(|it| it.faults.clone()));
    assert_eq!(faults, [vec![], elsewhere, unsupported("prepared queries")]);
    assert_eq!((snapshot.faults, world.watched("Instances")), (vec![], vec!["Local, 'db', ''"]));
}
