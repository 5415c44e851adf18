//! The crate-private rules. What is public is tested from outside.

use std::time::Duration;

use serde_json::{Value, json};

use crate::model::InvalidRecord::*;
use crate::model::*;

fn node() -> Node {
    Node::new("n1", "10.0.0.1")
}

fn web() -> Service {
    Service::new("web").with_port(80)
}

fn alive() -> Check {
    Check::new("alive", CheckStatus::Passing)
}

fn normalized(mut registration: Registration) -> Registration {
    registration.normalize();
    let mut again = registration.clone();
    again.normalize();
    assert_eq!(again, registration, "normalising is not idempotent");
    registration
}

fn admit(registration: Registration) -> Result<(), InvalidRecord> {
    let registration = normalized(registration);
    registration.validate_request()?;
    registration.validate_stored()
}

fn import(registration: Registration) -> Result<(), InvalidRecord> {
    normalized(registration).validate_stored()
}

fn on_node(service: Service) -> Registration {
    Registration::new(node()).with_service(service)
}

fn admit_service(service: Service) -> Result<(), InvalidRecord> {
    admit(on_node(service))
}

fn admit_upstreams<const N: usize>(upstreams: [Upstream; N]) -> Result<(), InvalidRecord> {
    let proxy = upstreams.into_iter().fold(Proxy::new("web"), Proxy::with_upstream);
    admit_service(web().with_kind(ServiceKind::ConnectProxy).with_proxy(proxy))
}

fn upstream(name: &str, port: u16) -> Upstream {
    Upstream::new(name).with_local_bind_port(port)
}

#[test]
fn names_match_in_any_case_a_character_at_a_time() {
    assert!(same_name("Größe-1", "GRÖßE-1"));
    assert!(same_name("ΟΔΟΣ", "οδοσ"));
    assert!(!same_name("web", "web1"));
}

#[test]
fn ids_the_node_and_the_check_type_are_filled_in() {
    let definition = CheckDefinition::new().with_ttl(Duration::from_secs(5));
    let check = Check::default().with_name("alive").with_definition(definition);
    let filled = normalized(on_node(web()).with_check(check));
    assert_eq!(filled.service.unwrap().id, "web");
    let check = &filled.checks[0];
    assert_eq!([&check.id, &check.node, &check.check_type], ["alive", "n1", "ttl"]);
}

#[test]
fn the_check_type_follows_the_definition_unless_it_is_given() {
    for (mut check, expected) in [
        (json!({"Definition": {"HTTP": "http://a"}}), "http"),
        (json!({"Definition": {"TCP": "a:1"}}), "tcp"),
        (json!({"Definition": {"ScriptArgs": ["true"]}}), "script"),
        (json!({"Definition": {"ScriptArgs": ["true"], "DockerContainerID": "c"}}), "docker"),
        (json!({"Definition": {"Interval": "1s"}}), ""),
        (json!({"Definition": {"TCP": "a:1"}, "Type": "mine"}), "mine"),
    ]
    .map(|(json, expected)| (serde_json::from_value::<Check>(json).unwrap(), expected))
    {
        check.normalize();
        assert_eq!(check.check_type, expected);
    }
}

#[test]
fn records_that_mean_the_same_become_equal() {
    let mut verbose = web().with_id("web").with_partition("Default").with_namespace("DEFAULT");
    verbose.proxy = Some(Box::default());
    verbose.locality = Some(Box::default());
    verbose.connect.peer_meta = Some(Box::default());
    verbose.weights.passing = 0;
    verbose.weights.warning = 3;
    assert_eq!(normalized(on_node(verbose.clone())), normalized(on_node(web())));
    verbose.normalize();
    assert_eq!(verbose, web().with_id("web"));
}

#[test]
fn the_service_and_checks_inherit_their_scope() {
    let registration = Registration::new(node().with_peer("east").with_partition("eu"))
        .with_service(web().with_namespace("shop"))
        .with_check(alive().for_service("WEB"))
        .with_check(Check::new("disk", CheckStatus::Passing));
    let filled = normalized(registration);
    assert_eq!(filled.validate_stored(), Ok(()));
    let service = filled.service.unwrap();
    assert_eq!([service.peer, service.partition], ["east", "eu"]);
    let scopes = filled.checks.iter().map(|c| [&c.peer, &c.partition, &c.namespace]);
    assert_eq!(Vec::from_iter(scopes), [["east", "eu", "shop"], ["east", "eu", ""]]);
}

#[test]
fn one_registration_cannot_mix_scopes() {
    let in_eu = Registration::new(node().with_partition("eu"));
    let check = alive().for_service("web").with_namespace("default");
    for (registration, name) in [
        (on_node(web().with_peer("east")), "PeerName"),
        (on_node(web()).with_check(alive().with_peer("east")), "PeerName"),
        (on_node(web().with_partition("eu")), "Partition"),
        (in_eu.clone().with_service(web().with_partition("default")), "Partition"),
        (in_eu.with_check(alive().with_partition("us")), "Partition"),
        (on_node(web().with_namespace("shop")).with_check(check), "Namespace"),
    ] {
        assert!(matches!(import(registration), Err(MixedScope { field, .. }) if field == name));
    }
}

#[test]
fn nothing_is_written_to_a_wildcard_scope() {
    let everywhere = Registration::new(node().with_partition("*"));
    assert_eq!(import(everywhere), Err(Wildcard("Partition")));
    assert_eq!(import(on_node(web().with_namespace("*"))), Err(Wildcard("Namespace")));
    let request = Deregistration::node("n1").in_scope(&Scope::local().with_namespace("*"));
    assert_eq!(request.validate(), Err(Wildcard("Namespace")));
}

#[test]
fn only_imports_may_name_a_peer() {
    let imported = Registration::new(node().with_peer("east"));
    assert_eq!(import(imported.clone()), Ok(()));
    let refused = Err(PeerNotAllowed("east".into()));
    assert_eq!(admit(imported), refused);
    assert_eq!(admit_service(web().with_peer("east")), refused);
    assert_eq!(admit(on_node(web()).with_check(alive().with_peer("east"))), refused);
}

#[test]
fn a_node_needs_an_address_unless_its_update_is_skipped() {
    let bare = Registration::new(Node::new("n1", ""));
    assert_eq!(admit(bare.clone()), Err(MissingNodeAddress));
    assert_eq!(admit(bare.with_skip_node_update(true)), Ok(()));
    assert_eq!(admit(Registration::default().with_skip_node_update(true)), Err(MissingNodeName));
}

#[test]
fn a_check_needs_an_id_and_the_registrations_node() {
    let with = |check| admit(Registration::new(node()).with_check(check));
    assert_eq!(with(Check::default()), Err(MissingCheckId));
    assert_eq!(with(alive().with_node("N1")), Ok(()));
    assert!(matches!(with(alive().with_node("n2")), Err(CheckOnOtherNode { .. })));
}

#[test]
fn a_deregistration_needs_a_node_and_prefers_the_service() {
    assert_eq!(Deregistration::service("", "web").validate(), Err(MissingNodeName));
    let mut request = Deregistration::service("n1", "web");
    request.check_id = "alive".into();
    request.namespace = "default".into();
    request.normalize();
    assert_eq!(request, Deregistration::service("n1", "web"));
    assert_eq!(request.validate(), Ok(()));
}

#[test]
fn a_service_cannot_listen_on_the_any_address() {
    for address in ["0.0.0.0", "::", "[::]", "::ffff:0.0.0.0"] {
        assert_eq!(admit_service(web().with_address(address)), Err(AnyAddress(address.into())));
    }
    assert_eq!(admit_service(web().with_address("web.example")), Ok(()));
}

#[test]
fn a_connect_proxy_needs_one_destination_and_somewhere_to_listen() {
    let proxy = |destination| Service::connect_proxy("proxy", destination);
    assert_eq!(admit_service(proxy("web").with_port(1)), Ok(()));
    assert_eq!(admit_service(proxy("web").with_socket_path("/s")), Ok(()));
    assert_eq!(admit_service(proxy("web")), Err(MissingPortOrSocket));
    assert_eq!(admit_service(proxy("").with_port(1)), Err(MissingDestination));
    assert!(matches!(admit_service(proxy("*").with_port(1)), Err(Wildcard(_))));
    let native = proxy("web").with_port(1).with_connect(Connect::new().with_native(true));
    assert!(matches!(admit_service(native), Err(NotForKind { field: "Connect.Native", .. })));
}

#[test]
fn a_native_service_needs_somewhere_to_listen() {
    let native = Service::new("web").with_connect(Connect::new().with_native(true));
    assert_eq!(admit_service(native.clone()), Err(MissingPortOrSocket));
    assert_eq!(admit_service(native.with_port(80)), Ok(()));
    assert_eq!(admit_service(Service::new("web")), Ok(()));
}

#[test]
fn gateways_take_no_sidecar_settings_and_some_need_a_port() {
    use ServiceKind::*;
    for kind in [MeshGateway, TerminatingGateway, IngressGateway, ApiGateway] {
        let gateway = || web().with_kind(kind);
        let needs_port = matches!(kind, MeshGateway | TerminatingGateway);
        assert_eq!(admit_service(gateway()), Ok(()));
        assert_eq!(
            admit_service(gateway().with_port(0)).err(),
            needs_port.then_some(MissingPort(kind))
        );
        let unset = Proxy::default;
        for (field, proxy) in [
            ("Proxy.DestinationServiceName", Proxy::new("web")),
            ("Proxy.DestinationServiceID", unset().with_destination_service_id("a")),
            ("Proxy.LocalServiceAddress", unset().with_local_service_address("a")),
            ("Proxy.LocalServicePort", unset().with_local_service_port(1)),
            ("Proxy.LocalServiceSocketPath", unset().with_local_service_socket_path("/s")),
            ("Proxy.Upstreams", unset().with_upstream(upstream("db", 1))),
        ] {
            assert_eq!(admit_service(gateway().with_proxy(proxy)), Err(NotForKind { field, kind }));
        }
        let sidecar = gateway().with_connect(Connect::new().with_sidecar_service(web()));
        let field = "Connect.SidecarService";
        assert_eq!(admit_service(sidecar), Err(NotForKind { field, kind }));
    }
}

#[test]
fn an_upstream_needs_one_name_and_one_way_to_get_there() {
    assert_eq!(admit_upstreams([upstream("db", 1), upstream("", 2)]), Err(MissingUpstreamName(1)));
    assert!(matches!(admit_upstreams([upstream("*", 1)]), Err(Wildcard(_))));
    let both = upstream("db", 1).with_destination_peer("east").with_datacenter("dc2");
    assert_eq!(admit_upstreams([both]), Err(UpstreamPeerAndDatacenter("db".into())));
}

#[test]
fn upstreams_must_differ_in_destination() {
    let second = || upstream("db", 2);
    for same in [second(), upstream("DB", 2), second().with_destination_namespace("default")] {
        assert!(matches!(admit_upstreams([upstream("db", 1), same]), Err(DuplicateUpstream(_))));
    }
    for other in [
        second().with_destination_type(UpstreamType::PreparedQuery),
        second().with_destination_partition("eu"),
        second().with_destination_namespace("shop"),
        second().with_destination_peer("east"),
        second().with_datacenter("dc2"),
    ] {
        assert_eq!(admit_upstreams([upstream("db", 1), other]), Ok(()));
    }
}

#[test]
fn each_upstream_binds_one_port_or_socket_of_its_own() {
    let socket = |name, port| upstream(name, port).with_local_bind_socket_path("/s");
    let at = |address| upstream("b", 1).with_local_bind_address(address);
    assert_eq!(admit_upstreams([upstream("a", 0)]), Err(UpstreamBinding("a".into())));
    assert_eq!(admit_upstreams([socket("a", 1)]), Err(UpstreamBinding("a".into())));
    let taken = Err(DuplicateUpstreamBinding("b".into()));
    assert_eq!(admit_upstreams([upstream("a", 1), at("127.0.0.1")]), taken);
    assert_eq!(admit_upstreams([socket("a", 0), socket("b", 0)]), taken);
    assert_eq!(admit_upstreams([upstream("a", 1), at("127.0.0.2"), socket("c", 0)]), Ok(()));
}

#[test]
fn a_centrally_configured_upstream_may_be_a_wildcard_with_no_listener() {
    let mut central = Upstream::new("*");
    central.centrally_configured = true;
    assert_eq!(admit_upstreams([central]), Ok(()));
}

#[test]
fn service_meta_is_limited_even_in_imports() {
    let with = |key: &str, value: &str| import(on_node(web().with_meta(key, value)));
    assert_eq!(with(&"k".repeat(128), &"v".repeat(512)), Ok(()));
    assert_eq!(with("k", &"v".repeat(513)), Err(MetaValueTooLong("k".into())));
    assert_eq!(with(&"k".repeat(129), ""), Err(MetaKeyTooLong("k".repeat(64) + "...")));
    assert_eq!(with("a.b", ""), Err(InvalidMetaKey("a.b".into())));
    assert_eq!(with("", ""), Err(InvalidMetaKey(String::new())));
    assert_eq!(with("consul-x", ""), Err(ReservedMetaKey("consul-x".into())));

    let pairs = |n| import(on_node((0..n).fold(web(), |s, i| s.with_meta(format!("k{i}"), ""))));
    assert_eq!(pairs(64), Ok(()));
    assert_eq!(pairs(65), Err(TooManyMetaPairs(65)));
}

#[test]
fn the_reserved_prefix_is_open_to_nodes_and_to_federating_mesh_gateways() {
    assert_eq!(admit(Registration::new(node().with_meta("consul-a.b", ""))), Ok(()));
    let federating = web().with_meta("consul-wan-federation", "1");
    assert!(matches!(admit_service(federating.clone()), Err(ReservedMetaKey(_))));
    assert_eq!(admit_service(federating.with_kind(ServiceKind::MeshGateway)), Ok(()));
}

#[test]
fn the_deepest_accepted_record_survives_json() {
    let nested = |sidecars, config_levels| {
        let value = (1..config_levels).fold(ConfigValue::Null, |inner, _| vec![inner].into());
        let proxy = Proxy::default().with_upstream(upstream("db", 1).with_config("k", value));
        (0..sidecars).fold(web().with_proxy(proxy), |inner, _| {
            web().with_connect(Connect::new().with_sidecar_service(inner))
        })
    };
    assert_eq!(admit_service(nested(33, 1)), Err(TooDeep("Connect.SidecarService")));
    assert_eq!(admit_service(nested(1, 33)), Err(TooDeep("an upstream's Config")));
    assert_eq!(admit_service(nested(32, 32)), Ok(()));

    let ops = vec![TxnOp::Service { verb: Verb::Set, node: "n1".into(), service: nested(32, 32) }];
    let json = serde_json::to_string(&ops).unwrap();
    assert_eq!(serde_json::from_str::<Vec<TxnOp>>(&json).unwrap(), ops);
}

#[test]
fn messages_have_the_words_that_consuls_have() {
    let body = |service: Value| json!({"Node": "n1", "Address": "10.0.0.1", "Service": service});
    let meta = |key: &str, value: &str| body(json!({"Service": "web", "Meta": {key: value}}));
    for (body, words) in [
        (json!({"Address": "10.0.0.1"}), "node"),
        (json!({"Node": "n1"}), "address"),
        (body(json!({"ID": "x"})), "service name"),
        (body(json!({"Kind": "connect-proxy", "Service": "p"})), "DestinationServiceName"),
        (meta("k", &"v".repeat(513)), "too long"),
        (meta(&"k".repeat(129), "v"), "too long"),
        (meta("a.b", "v"), "invalid"),
    ] {
        let message = admit(serde_json::from_value(body).unwrap()).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
