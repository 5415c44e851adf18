//! What a mesh gateway is given, and whose calls a sidecar behind it expects.

use super::*;

fn export(world: &World, service: &str) {
    let services = json!([{"Name": service, "Consumers": [{"Peer": "East"}]}]);
    world.configure(json!({"Kind": "exported-services", "Name": "default", "Services": services}));
    world.trust("east", "pem");
}

#[test]
fn it_has_local_subsets_other_datacenters_exports_and_imports() {
    let mut world = World::new();
    world.add("n1", sidecar("db"));
    world.add("n2", sidecar("DB"));
    world.resolve("db", json!({"Subsets": {"v1": {"Filter": "Node.Node == n1"}}}));
    export(&world, "db");
    world.import("east", "n9", sidecar("api"));
    world.dc2.apply(on("far", mesh_gateway())).unwrap();

    let snapshot = world.snapshot(&mesh_gateway());
    let routes = snapshot.mesh_gateway.as_ref().unwrap();
    let targets = routes.services.iter().flat_map(|it| &it.targets);
    let targets =
        targets.map(|it| (&*it.id.service, &*it.id.subset, it.endpoints.as_ref().unwrap().len()));
    assert_eq!(Vec::from_iter(targets), [("db", "", 2), ("db", "v1", 1)]);
    assert_eq!(routes.datacenters["dc2"][0].node.name, "far");
    assert_eq!(routes.exports["db"], ["east"]);
    assert_eq!(
        Vec::from_iter(snapshot.upstreams.iter().map(|it| it.id.to_string())),
        ["db", "api?peer=east"]
    );
    assert_eq!(snapshot.inbound_trust_bundles[0].peer, "east");
    assert!(snapshot.leaf.is_some() && snapshot.faults.is_empty());
}

#[test]
fn its_certificate_takes_write_access_to_the_mesh() {
    let mut world = World::new();
    world.act_with(Rules::new().with_service(&mesh_gateway().name, Access::Write));
    let snapshot = world.snapshot(&mesh_gateway());
    assert!(matches!((&snapshot.leaf, &snapshot.faults[..]), (None, [Fault::Denied(_)])));
}

#[test]
fn a_sidecar_trusts_the_peers_of_an_export_that_leads_to_it() {
    let mut world = World::new();
    world.resolve("front", json!({"Redirect": {"Service": "db"}}));
    export(&world, "other");
    assert_eq!(world.snapshot(&sidecar("db")).inbound_trust_bundles, []);
    export(&world, "front");
    assert_eq!(world.snapshot(&sidecar("db")).inbound_trust_bundles[0].peer, "east");

    // The chain now passes through `db`, and ends elsewhere.
    export(&world, "other");
    world.resolve("db", json!({"Redirect": {"Service": "Store"}}));
    export(&world, "FRONT");
    assert_eq!(world.snapshot(&sidecar("store")).inbound_trust_bundles[0].peer, "east");
    assert_eq!(world.snapshot(&sidecar("db")).inbound_trust_bundles, []);
}
