//! What is left out, and what nobody may reach. Real Envoys judge the rest.

use std::sync::Arc;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::HealthStatus;
use envoy_types::pb::envoy::config::endpoint::v3::ClusterLoadAssignment;
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use serde_json::{Value, json};
use watchpost::certificates::TrustBundle;
use watchpost::{Check, CheckStatus, Node, Registration, Service, Weights};

use super::{Shared, Translator};
use crate::resource::INBOUND_ROUTES;
use crate::testing::{Mesh, chains, decoded};
use crate::{Kind, Resources};

fn http_mesh(upstreams: &[&str]) -> Mesh {
    let mesh = Mesh::new();
    mesh.configure(
        json!({"Kind": "proxy-defaults", "Name": "global", "Config": {"protocol": "http"}}),
    );
    let upstreams = upstreams
        .iter()
        .zip(1..)
        .map(|(name, port)| json!({"DestinationName": name, "LocalBindPort": port}));
    mesh.sidecar("web", 21000, json!({"Upstreams": Vec::from_iter(upstreams)}));
    mesh
}

fn faults(resources: &Resources) -> String {
    format!("{:?}", resources.faults())
}

fn names(resources: &Resources, kind: Kind) -> Vec<&str> {
    resources.all(kind).map(|it| it.name()).collect()
}

fn guarded_routes(mesh: &mut Mesh) -> RouteConfiguration {
    decoded(&mesh.resources("web-proxy"), Kind::Route, INBOUND_ROUTES).remove(0)
}

fn intend(sources: Value) -> Value {
    json!({"Kind": "service-intentions", "Name": "web", "Sources": sources})
}

fn export(mesh: &Mesh, service: &str, peers: &[&str]) {
    let consumers = Vec::from_iter(peers.iter().map(|peer| json!({"Peer": peer})));
    mesh.configure(json!({"Kind": "exported-services", "Name": "default", "Services": [{"Name": service, "Consumers": consumers}]}));
}

fn new_root() -> String {
    http_mesh(&[]).snapshot("web-proxy").roots.roots[0].pem.clone()
}

#[test]
fn stored_pieces_that_envoy_would_reject_are_left_out_with_a_fault() {
    let mut mesh = http_mesh(&["db"]);
    mesh.inherit(json!({"Kind": "service-resolver", "Name": "db",
        "LoadBalancer": {"Policy": "least_request", "LeastRequestConfig": {"ChoiceCount": 1}}}));
    mesh.inherit(json!({"Kind": "service-router", "Name": "db", "Routes": [
        {"Match": {"HTTP": {"PathRegex": "("}}},
        {"Match": {"HTTP": {"PathPrefix": "/a"}}, "Destination": {"RequestHeaders": {"Set": {"x": "5%"}}}},
        {"Match": {"HTTP": {"PathPrefix": "/b"}}, "Destination": {"RequestHeaders": {"Set": {"x": "5%% %HOSTNAME%"}}}},
    ]}));
    let all = mesh.resources("web-proxy");
    assert_eq!(
        decoded::<RouteConfiguration>(&all, Kind::Route, "db")[0].virtual_hosts[0].routes.len(),
        2
    );
    assert_eq!(decoded::<Cluster>(&all, Kind::Cluster, "db")[0].lb_config, None);
    assert!(
        ["ChoiceCount", "PathRegex", "doubled"].iter().all(|it| faults(&all).contains(it)),
        "{all:?}"
    );
}

#[test]
fn a_broken_intention_denies() {
    let mut mesh = http_mesh(&[]);
    let open = guarded_routes(&mut mesh);
    mesh.configure(intend(json!([{"Name": "api", "Action": "deny"}])));
    let denying = guarded_routes(&mut mesh);
    mesh.inherit(intend(
        json!([{"Name": "api", "Permissions": [{"Action": "deny", "HTTP": {"PathRegex": "a**"}}]}]),
    ));
    assert!(guarded_routes(&mut mesh) == denying && denying != open);
    assert!(faults(&mesh.resources("web-proxy")).contains("denies"));
}

#[test]
fn new_rules_drain_the_listener_and_reach_connections_of_an_earlier_protocol() {
    let mut mesh = http_mesh(&[]);
    let listener = |mesh: &mut Mesh| {
        decoded::<Listener>(&mesh.resources("web-proxy"), Kind::Listener, "public_listener")
    };
    let open = listener(&mut mesh);
    mesh.configure(intend(json!([{"Name": "api", "Action": "deny"}])));
    assert_ne!(listener(&mut mesh), open);
    let denying = guarded_routes(&mut mesh);
    mesh.sidecar("web", 21000, json!({"Config": {"protocol": "tcp"}}));
    assert_eq!(guarded_routes(&mut mesh), denying);
}

#[test]
fn many_permissions_make_a_policy_that_is_neither_deep_nor_huge() {
    let mut mesh = http_mesh(&[]);
    let permissions = (0..1000).map(|it| json!({"Action": (["allow", "deny"][it % 2]), "HTTP": {"PathExact": format!("/{it}")}}));
    mesh.configure(intend(json!([{"Name": "api", "Permissions": Vec::from_iter(permissions)}])));
    let bytes = prost::Message::encoded_len(&guarded_routes(&mut mesh));
    assert!((10_000..150_000).contains(&bytes), "{bytes}");
}

#[test]
fn settings_that_may_guard_a_service_are_not_ignored_in_silence() {
    let mut mesh = Mesh::new();
    let config = json!({"protocol": "https", "envoy_public_listener_json": "{}"});
    let extensions = json!([{"Name": "builtin/ext-authz", "Required": true}]);
    mesh.sidecar("web", 21000, json!({"Config": config, "EnvoyExtensions": extensions}));
    let found = faults(&mesh.resources("web-proxy"));
    assert!(["https", "_json", "ext-authz"].iter().all(|it| found.contains(it)), "{found}");
}

#[test]
fn endpoints_carry_health_and_weight_and_no_host_names() {
    let mut mesh = http_mesh(&["db"]);
    let states = [
        ("10.0.0.2", CheckStatus::Passing, Weights::new(500, 1)),
        ("10.0.0.3", CheckStatus::Warning, Weights::new(5, 2)),
        ("10.0.0.4", CheckStatus::Warning, Weights::new(5, 0)),
        ("10.0.0.5", CheckStatus::Critical, Weights::new(5, 2)),
        ("db.example", CheckStatus::Passing, Weights::new(1, 1)),
    ];
    for (address, status, weights) in states {
        let sidecar = Service::connect_proxy("db-proxy", "db").with_port(1).with_weights(weights);
        let host = Registration::new(Node::new(address, address)).with_service(sidecar);
        mesh.catalog.apply(host.with_check(Check::new("up", status))).unwrap();
    }
    let all = mesh.resources("web-proxy");
    let listed =
        decoded::<ClusterLoadAssignment>(&all, Kind::Endpoint, "db").remove(0).endpoints.remove(0);
    let found = listed.lb_endpoints.iter().map(|it| {
        (it.load_balancing_weight.unwrap().value, it.health_status() == HealthStatus::Healthy)
    });
    assert_eq!(Vec::from_iter(found), [(128, true), (2, true), (1, false), (5, false)]);
    assert!(faults(&all).contains("no IP address"));
}

#[test]
fn a_dotted_service_is_not_taken_for_a_subset() {
    let mut mesh = http_mesh(&["db", "v1.db"]);
    mesh.configure(json!({"Kind": "service-resolver", "Name": "db", "DefaultSubset": "v1", "Subsets": {"v1": {}}}));
    assert_eq!(names(&mesh.resources("web-proxy"), Kind::Endpoint).len(), 2);
}

#[test]
fn a_peer_that_sends_rubbish_or_claims_anothers_domain_is_not_trusted() {
    let mut mesh = http_mesh(&[]);
    export(&mesh, "web", &["a", "b"]);
    let own = mesh.snapshot("web-proxy").roots.trust_domain.clone();
    let callers = |all: &Resources| all.get(Kind::Secret, "inbound-roots").unwrap().version();
    let alone = callers(&mesh.resources("web-proxy"));
    let mut after = |peer: &str, domain: &str, pem: String| {
        mesh.catalog.apply(TrustBundle::new(peer, domain, vec![pem])).unwrap();
        let all = mesh.resources("web-proxy");
        (callers(&all) != alone, all.faults().len())
    };
    let rubbish = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    assert_eq!(after("a", "a.consul", rubbish.to_owned()), (false, 1));
    assert_eq!(after("a", &own, new_root()), (false, 1));
    assert_eq!(after("a", "a.consul", new_root()), (true, 0));
    assert_eq!(after("b", "a.consul", new_root()), (false, 2));
}

#[test]
fn a_mesh_gateway_lets_nobody_name_a_cluster_that_presents_its_certificate() {
    let mut mesh = http_mesh(&[]);
    export(&mesh, "web", &["east"]);
    mesh.catalog.apply(TrustBundle::new("east", "east.consul", vec![new_root()])).unwrap();
    mesh.register(json!({"Kind": "mesh-gateway", "Service": "gateway", "Port": 8443}));
    let all = mesh.resources("gateway");
    let listener = decoded::<Listener>(&all, Kind::Listener, "").remove(0);
    let open = chains(&listener).filter(|it| it.transport_socket.is_none());
    let open =
        Vec::from_iter(open.flat_map(|it| &it.filter_chain_match.as_ref().unwrap().server_names));
    let is_reachable =
        |name: &str| open.iter().any(|it| name.ends_with(it.trim_start_matches('*')));
    let clusters = decoded::<Cluster>(&all, Kind::Cluster, "");
    let found = clusters.iter().map(|it| (it.transport_socket.is_some(), is_reachable(&it.name)));
    assert_eq!(Vec::from_iter(found), [(true, false), (false, true)]);
    assert!(!is_reachable("local_agent"));
}

#[test]
fn streams_that_see_the_same_endpoints_share_one_encoding() {
    let (mut mesh, shared) = (http_mesh(&["db"]), Shared::default());
    let mut translators = [Translator::default(), Translator::default()];
    for port in 1..=3 {
        mesh.sidecar("db", port, json!({}));
        let snapshot = mesh.snapshot("web-proxy");
        let [one, other] = translators.each_mut().map(|it| it.translate(&snapshot, &shared));
        let first = |all: &Resources| Arc::as_ptr(all.shared(Kind::Endpoint).next().unwrap());
        assert_eq!(first(&one), first(&other));
        assert_eq!(shared.stats.assignments_encoded(), u64::from(port));
    }
}
