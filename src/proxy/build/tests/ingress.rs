//! Ingress gateways.

use super::*;

fn edge() -> Service {
    Service::new("edge").with_kind(ServiceKind::IngressGateway)
}

fn listen(world: &World, tls: bool, listeners: Value) {
    world.configure(json!({
        "Kind": "ingress-gateway", "Name": "edge", "TLS": {"Enabled": tls}, "Listeners": listeners,
    }));
}

fn http_world() -> World {
    let world = World::new();
    world.configure(json!({"Kind": "proxy-defaults", "Config": {"protocol": "http"}}));
    world.configure(json!({"Kind": "service-defaults", "Name": "db", "Protocol": "tcp"}));
    world
}

fn http(port: u16, services: Value) -> Value {
    json!({"Port": port, "Protocol": "http", "Services": services})
}

fn bindings(snapshot: &ProxySnapshot) -> Vec<(u16, &str)> {
    let bindings = snapshot.ingress.iter().flat_map(|ingress| &ingress.bindings);
    bindings.map(|it| (it.port, &*it.service)).collect()
}

fn certificate(world: &mut World) -> String {
    let leaf = world.snapshot(&edge()).leaf.unwrap();
    format!("{} {}", leaf.service, leaf.cert_pem)
}

#[test]
fn a_gateway_waits_for_its_leaf_only_once_it_has_upstreams() {
    let mut world = World::new();
    world.options.certificates = Arc::new(ScriptedCa { roots: Some(Ok(())), leaf: None });
    let snapshot = world.snapshot(&edge());
    assert_eq!(snapshot.ingress, Some(Ingress { entry: None, bindings: vec![] }));
    assert_eq!(snapshot.leaf, None);

    listen(&world, false, json!([{"Port": 5432, "Services": [{"Name": "db"}]}]));
    assert!(matches!(world.pass(&edge()), Ok(Built::Pending(None))));
}

#[test]
fn a_service_on_two_listeners_is_one_upstream() {
    let mut world = http_world();
    world.add("a", sidecar("api"));
    let api = json!([{"Name": "api"}]);
    listen(&world, false, json!([http(80, api.clone()), http(81, api)]));
    assert_eq!(bindings(&world.snapshot(&edge())), [(80, "api"), (81, "api")]);
    assert_eq!(targets(&world.only_upstream(&edge())), ["api..dc1: a"]);
    assert_eq!(world.watched("IntentionsTo"), NOTHING);
}

#[test]
fn a_wildcard_follows_the_services_of_its_protocol() {
    let mut world = http_world();
    listen(&world, false, json!([http(80, json!([{"Name": "*"}]))]));
    for service in ["api", "consul", "db", "shop"] {
        world.add(service, Service::new(service));
    }
    assert_eq!(names(&world.snapshot(&edge())), ["api", "shop"]);

    world.apply(Deregistration::node("api"));
    world.delete(ConfigKind::ServiceDefaults, "db");
    assert_eq!(bindings(&world.snapshot(&edge())), [(80, "db"), (80, "shop")]);
    assert_eq!(world.watched("Instances"), ["Local, 'db', ''", "Local, 'shop', ''"]);
}

#[test]
fn the_leaf_has_dns_names_if_tls_is_on_anywhere() {
    let mut world = http_world();
    let hosts = json!(["Shop.example.com", "shop.example.com:8443", "*.example.org"]);
    let mut listener = http(443, json!([{"Name": "shop", "Hosts": hosts}]));
    listen(&world, false, json!([listener]));
    assert_eq!(certificate(&mut world), "edge dc1 []");

    let named = "edge dc1 [*.example.org *.ingress.consul *.ingress.dc1.consul shop.example.com]";
    listen(&world, true, json!([listener]));
    assert_eq!(certificate(&mut world), named);
    listener["TLS"] = json!({"Enabled": true});
    listen(&world, false, json!([listener]));
    assert_eq!(certificate(&mut world), named);
}

#[test]
fn the_dns_names_are_under_both_domains() {
    let mut world = http_world();
    world.options = world.options.with_domain("mesh.").with_alt_domain("alt");
    listen(&world, true, json!([http(443, json!([{"Name": "shop"}]))]));
    let names = "*.ingress.alt *.ingress.dc1.alt *.ingress.dc1.mesh *.ingress.mesh";
    assert_eq!(certificate(&mut world), format!("edge dc1 [{names}]"));
}

#[test]
fn nothing_stays_of_a_removed_listener_or_a_deleted_entry() {
    let mut world = http_world();
    let (empty, asked) = (world.snapshot(&edge()), world.asked.clone());
    let remote = json!({"Mode": "remote"});
    world.configure(
        json!({"Kind": "service-defaults", "Name": "db", "Protocol": "tcp", "MeshGateway": remote}),
    );
    world.resolve("db", json!({"Redirect": {"Datacenter": "dc2"}}));
    let api = http(80, json!([{"Name": "api"}]));
    listen(&world, true, json!([api, {"Port": 5432, "Services": [{"Name": "db"}]}]));
    assert_eq!(bindings(&world.snapshot(&edge())), [(80, "api"), (5432, "db")]);
    assert_eq!(world.watched("Gateways"), ["Some('dc2')"]);

    listen(&world, true, json!([api]));
    assert_eq!(bindings(&world.snapshot(&edge())), [(80, "api")]);
    assert_eq!((world.watched("Gateways").len(), world.watched("ChainFor").len()), (0, 1));

    world.delete(ConfigKind::IngressGateway, "edge");
    assert_eq!((world.snapshot(&edge()), world.asked), (empty, asked));
}

#[test]
fn a_gateway_binds_only_what_its_token_may_read() {
    let mut world = http_world();
    world.add("a", Service::new("api"));
    world.add("a", Service::new("vault"));
    listen(&world, false, json!([http(80, json!([{"Name": "*"}]))]));
    world.act_with(
        Rules::new().with_service("edge", Access::Write).with_service("api", Access::Read),
    );
    let snapshot = world.snapshot(&edge());
    assert_eq!(
        (bindings(&snapshot), names(&snapshot)),
        (vec![(80, "api")], vec!["api".to_owned()])
    );
}
