//! What a limited token sees.

use super::*;

fn for_web() -> Rules {
    Rules::new().with_service("web", Access::Write).with_node_prefix("", Access::Read)
}

fn is_denied(faults: &[Fault], name: &str) -> bool {
    matches!(faults, [Fault::Denied(why)] if why.contains(&format!("service {name:?}")))
}

#[test]
fn no_leaf_is_requested_for_a_token_that_may_not_write_the_destination() {
    let mut world = World::new();
    world.act_with(Rules::everything(Access::Write).with_service("web", Access::Read));
    let refusal = world.pass(&direct([])).err().unwrap();
    assert!(matches!(refusal, ProxyError::Acl(AclError::Denied { needed: Access::Write, .. })));
    assert_eq!(world.watched("LeafFor"), NOTHING);
}

#[test]
fn an_unreadable_upstream_is_reported_if_explicit_and_left_out_if_not() {
    let mut world = World::new();
    for service in ["api", "db", "vault"] {
        world.add("a", sidecar(service));
    }
    world.import("east", "x", sidecar("vault"));
    world.intend("web", "*", IntentionAction::Allow);
    world.act_with(for_web().with_service_prefix("api", Access::Read));
    let [api, db] = world.snapshot(&transparent([bound("db")])).upstreams.try_into().unwrap();
    assert_eq!(targets(&api), ["api..dc1: a"]);
    assert!(is_denied(&db.faults, "db"), "{db:?}");
    assert_eq!((&db.chain, &db.targets), (&None, &vec![]));
    assert_eq!(world.watched("Instances"), ["Local, 'api', ''"]);
}

#[test]
fn a_chain_does_not_lead_to_the_instances_of_an_unreadable_service() {
    let mut world = World::new();
    world.add("a", sidecar("vault"));
    world.resolve("db", json!({"Redirect": {"Service": "vault"}}));
    world.act_with(
        for_web().with_service_prefix("", Access::Read).with_service("vault", Access::Deny),
    );
    let db = world.only_upstream(&direct([bound("db")]));
    assert_eq!(targets(&db), ["vault..dc1: "]);
    assert!(is_denied(&db.faults, "vault"), "{db:?}");
}

#[test]
fn rows_on_unreadable_nodes_are_left_out_wherever_they_come_from() {
    let mut world = World::new();
    for node in ["hidden", "open"] {
        for service in [sidecar("db"), mesh_gateway()] {
            world.add(node, service.clone());
            world.dc2.apply(on(node, service)).unwrap();
        }
        world.import("east", node, sidecar("db"));
    }
    let elsewhere = json!([{"Datacenter": "dc2"}, {"Peer": "east"}]);
    world.resolve("db", json!({"Failover": {"*": {"Targets": elsewhere}}}));
    let db = bound("db").with_mesh_gateway(MeshGateway::new(MeshGatewayMode::Remote));
    let web = direct([db, bound("db").with_destination_peer("east")]);
    let all = for_web().with_service_prefix("", Access::Read);

    for (rules, seen) in
        [(all.clone(), "hidden open"), (all.with_node("hidden", Access::Deny), "open")]
    {
        world.act_with(rules);
        let snapshot = world.snapshot(&web);
        let db = &snapshot.upstreams[0];
        let places = ["external.east", "dc1", "dc2"];
        assert_eq!(targets(db), places.map(|place| format!("db..{place}: {seen}")));
        assert_eq!(nodes(&db.gateways["dc2"]), seen);
        assert_eq!(nodes(&snapshot.local_gateways.unwrap()), seen);
    }
}
