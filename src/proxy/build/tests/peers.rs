//! Upstreams and targets in other clusters.

use super::*;

fn from_east(name: &str) -> Upstream {
    bound(name).with_destination_peer("east")
}

fn pem(upstream: &UpstreamState) -> Option<&str> {
    Some(&upstream.targets.iter().find_map(|it| it.trust_bundle.as_ref())?.root_pems[0])
}

#[test]
fn a_peer_upstream_has_no_chain_and_always_gets_the_local_gateways() {
    let mut world = World::new();
    world.import("east", "imported", sidecar("db"));
    world.import("west", "other-peer", sidecar("db"));
    world.add("local", sidecar("db"));
    world.add("gate", mesh_gateway());
    let snapshot = world.snapshot(&direct([from_east("db")]));
    assert_eq!(targets(&snapshot.upstreams[0]), ["db..external.east: imported"]);
    assert_eq!(nodes(&snapshot.local_gateways.unwrap()), "gate");
    assert_eq!((world.watched("ChainFor"), world.watched("BundleOf")), (vec![], vec!["'east'"]));

    assert_eq!(world.snapshot(&direct([bound("db")])).local_gateways, None);
    assert_eq!((world.watched("Gateways"), world.watched("BundleOf")), (vec![], vec![]));
}

#[test]
fn a_peer_serves_only_while_its_bundle_is_there() {
    let (mut world, web) = (World::new(), direct([from_east("db")]));
    world.import("east", "imported", sidecar("db"));
    let db = world.only_upstream(&web);
    assert_eq!((pem(&db), db.serving().len()), (None, 0));
    world.trust("east", "root");
    let db = world.only_upstream(&web);
    assert_eq!((pem(&db), db.serving().len()), (Some("root"), 1));
    world.apply(Command::DeleteTrustBundle { peer: "east".to_owned() });
    let db = world.only_upstream(&web);
    assert_eq!((pem(&db), db.serving().len()), (None, 0));
}

#[test]
fn one_upstream_dropping_its_failover_to_a_peer_leaves_the_others() {
    let (mut world, web) = (World::new(), direct([bound("api"), bound("db")]));
    let failover = json!({"*": {"Targets": [{"Service": "spare", "Peer": "east"}]}});
    world.resolve("api", json!({"Failover": failover}));
    world.resolve("db", json!({"Failover": failover}));
    world.import("east", "x", sidecar("spare"));
    world.trust("east", "old");
    assert!(world.snapshot(&web).upstreams.iter().all(|it| pem(it) == Some("old")));

    world.delete(ConfigKind::ServiceResolver, "api");
    world.import("east", "y", sidecar("spare"));
    world.trust("east", "new");
    let [api, db] = world.snapshot(&web).upstreams.try_into().unwrap();
    assert_eq!(targets(&api), ["api..dc1: "]);
    assert_eq!(targets(&db), ["db..dc1: ", "spare..external.east: x y"]);
    assert_eq!((pem(&db), &*db.serving()[0].id.peer), (Some("new"), "east"));
    assert_eq!(world.watched("BundleOf"), ["'east'"]);
}

#[test]
fn a_failover_to_a_peer_needs_gateways_only_in_local_mode() {
    let mut world = World::new();
    world.resolve("db", json!({"Failover": {"*": {"Targets": [{"Peer": "east"}]}}}));
    for mode in [MeshGatewayMode::Local, MeshGatewayMode::Remote, MeshGatewayMode::None] {
        let db = bound("db").with_mesh_gateway(MeshGateway::new(mode));
        let (snapshot, is_local) = (world.snapshot(&direct([db])), mode == MeshGatewayMode::Local);
        assert_eq!(snapshot.local_gateways.is_some(), is_local);
        assert_eq!(world.watched("Gateways"), Vec::from_iter(is_local.then_some("None")));
        assert!(snapshot.upstreams[0].gateways.is_empty());
    }
}

#[test]
fn a_peers_host_names_push_out_its_ip_addresses() {
    let (mut world, web) = (World::new(), direct([from_east("db")]));
    let at = |address| sidecar("db").with_address(address);
    let wan = |address| at("db.lan").with_tagged_address("wan", ServiceAddress::new(address, 1));
    world.import("east", "a", at("10.9.0.2"));
    for (second, kept, use_hostnames) in [
        (at("db.example.com"), "b", true),
        (at("2001:db8::1"), "a b", false),
        (wan("db.example.com"), "b", true),
        (wan("198.51.100.1"), "a b", false),
    ] {
        world.import("east", "b", second);
        let target = world.only_upstream(&web).targets.remove(0);
        assert_eq!(
            (&*nodes(&target.endpoints.unwrap()), target.use_hostnames),
            (kept, use_hostnames)
        );
    }
}

#[test]
fn local_host_names_push_out_nothing() {
    let mut world = World::new();
    world.add("a", sidecar("db"));
    world.add("b", sidecar("db").with_address("db.example.com"));
    assert_eq!(targets(&world.only_upstream(&direct([bound("db")]))), ["db..dc1: a b"]);
}

#[test]
fn a_transparent_proxy_gets_every_imported_service() {
    let mut world = World::new();
    world.import("east", "x", sidecar("db"));
    world.import("west", "y", sidecar("db"));
    let snapshot = world.snapshot(&transparent([from_east("db")]));
    assert_eq!(names(&snapshot), ["db?peer=east", "db?peer=west"]);
    let ways = Vec::from_iter(snapshot.upstreams.iter().map(|it| (it.explicit, it.implicit)));
    assert_eq!(ways, [(true, true), (false, true)]);

    world.apply(Deregistration::node("y").in_scope(&Scope::peer("west")));
    assert_eq!(names(&world.snapshot(&transparent([]))), ["db?peer=east"]);
    assert_eq!(world.watched("Instances"), ["Peer('east'), 'db', ''"]);
}

#[test]
fn the_inbound_bundles_follow_the_exports() {
    let mut world = World::new();
    ["east", "north", "west"].into_iter().for_each(|peer| world.trust(peer, "root"));
    world.configure(json!({"Kind": "exported-services", "Name": "default", "Services": [
        {"Name": "web", "Consumers": [{"Peer": "west"}, {"Peer": "not-yet"}]},
        {"Name": "db", "Consumers": [{"Peer": "north"}]},
        {"Name": "*", "Consumers": [{"Peer": "east"}]},
    ]}));
    let bundles = world.snapshot(&direct([])).inbound_trust_bundles;
    assert_eq!(Vec::from_iter(bundles.iter().map(|it| &*it.peer)), ["east", "west"]);
    world.delete(ConfigKind::ExportedServices, "default");
    assert_eq!(world.snapshot(&direct([])).inbound_trust_bundles, []);
}
