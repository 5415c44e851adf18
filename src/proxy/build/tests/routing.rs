//! From a chain to endpoints and gateways.

use super::*;

fn serving(upstream: &UpstreamState) -> Vec<String> {
    upstream
        .serving()
        .iter()
        .map(|it| it.id.to_string().replace(".default.default.", ".."))
        .collect()
}

fn db_on(node: &str, version: &str, status: CheckStatus) -> Registration {
    on(node, sidecar("db").with_meta("version", version)).with_check(Check::new("up", status))
}

#[test]
fn each_subset_gets_the_instances_that_its_filter_picks() {
    let mut world = World::new();
    for (node, version) in [("a", "1"), ("b", "2"), ("c", "1"), ("d", "3")] {
        world.apply(db_on(node, version, CheckStatus::Passing));
    }
    world.dc2.apply(db_on("far-1", "1", CheckStatus::Passing)).unwrap();
    world.dc2.apply(db_on("far-2", "2", CheckStatus::Passing)).unwrap();
    world.configure(json!({"Kind": "service-defaults", "Name": "db", "Protocol": "http"}));
    let subset = |version| json!({"Filter": format!("Service.Meta.version == {version}")});
    let failover = json!({"v2": {"Datacenters": ["dc2"]}});
    world.resolve(
        "db",
        json!({"Subsets": {"v1": subset(1), "v2": subset(2)}, "Failover": failover}),
    );
    world.configure(json!({"Kind": "service-splitter", "Name": "db", "Splits": [
        {"Weight": 90, "ServiceSubset": "v1"}, {"Weight": 10, "ServiceSubset": "v2"},
    ]}));
    let db = world.only_upstream(&direct([bound("db")]));
    assert_eq!(targets(&db), ["v1.db..dc1: a c", "v2.db..dc1: b", "v2.db..dc2: far-2"]);
    assert_eq!(serving(&db), ["v1.db..dc1", "v2.db..dc1"]);
}

#[test]
fn a_filter_on_an_unknown_field_leaves_its_target_unknown_and_says_why() {
    let mut world = World::new();
    let subsets = json!({"v1": {"Filter": "Colour == red"}});
    world.resolve("db", json!({"DefaultSubset": "v1", "Subsets": subsets}));
    let db = world.only_upstream(&direct([bound("db")]));
    assert_eq!(targets(&db), ["v1.db..dc1: ?"]);
    assert!(matches!(&db.faults[..], [Fault::Invalid(why)] if why.contains("Colour")), "{db:?}");
}

#[test]
fn endpoints_are_proxies_and_native_instances_whatever_their_health() {
    let mut world = World::new();
    world.apply(db_on("a", "1", CheckStatus::Critical));
    world.add("b", Service::new("db").with_port(1).with_connect(Connect::new().with_native(true)));
    world.add("c", Service::new("db"));
    let db = world.only_upstream(&direct([bound("db")]));
    assert_eq!(targets(&db), ["db..dc1: a b"]);
    assert_eq!(Vec::from_iter(db.healthy(&db.targets[0]).iter().map(|it| &*it.node.name)), ["b"]);
}

#[test]
fn a_warning_fails_over_only_where_the_subset_wants_passing() {
    for (only_passing, expected) in [(false, "all.db..dc1"), (true, "all.db..dc2")] {
        let mut world = World::new();
        world.apply(db_on("a", "1", CheckStatus::Warning));
        world.dc2.apply(db_on("far", "1", CheckStatus::Passing)).unwrap();
        let subsets = json!({"all": {"OnlyPassing": only_passing}});
        let failover = json!({"*": {"Datacenters": ["dc2"]}});
        world.resolve(
            "db",
            json!({"DefaultSubset": "all", "Subsets": subsets, "Failover": failover}),
        );
        assert_eq!(serving(&world.only_upstream(&direct([bound("db")]))), [expected]);
    }
}

#[test]
fn only_a_transparent_proxy_also_follows_the_name_that_was_redirected() {
    let mut world = World::new();
    world.resolve("db", json!({"Redirect": {"Service": "mysql"}}));
    assert_eq!(targets(&world.only_upstream(&direct([bound("db")]))), ["mysql..dc1: "]);
    assert_eq!(world.watched("Instances"), ["Local, 'mysql', ''"]);
    let db = world.only_upstream(&transparent([bound("db")]));
    assert_eq!(targets(&db), ["mysql..dc1: ", "db..dc1: "]);
    assert_eq!(world.watched("Instances"), ["Local, 'db', ''", "Local, 'mysql', ''"]);
}

#[test]
fn a_transparent_proxy_follows_the_whole_service_beside_its_default_subset() {
    let mut world = World::new();
    world.apply(db_on("a", "1", CheckStatus::Passing));
    world.apply(db_on("b", "2", CheckStatus::Passing));
    assert_eq!(targets(&world.only_upstream(&transparent([]))), ["db..dc1: a b"]);
    let subsets = json!({"v1": {"Filter": "Service.Meta.version == 1"}});
    world.resolve("db", json!({"DefaultSubset": "v1", "Subsets": subsets}));
    let db = world.only_upstream(&transparent([]));
    assert_eq!(targets(&db), ["v1.db..dc1: a", "db..dc1: a b"]);
    assert_eq!(serving(&db), ["v1.db..dc1"]);
}

#[test]
fn the_gateway_mode_picks_whose_gateways_lead_to_another_datacenter() {
    let mut world = World::new();
    world.add("near-gate", mesh_gateway());
    world.dc2.apply(on("far-gate", mesh_gateway())).unwrap();
    world.dc2.apply(on("far", sidecar("db"))).unwrap();
    for (mode, watched, gateways) in [
        (MeshGatewayMode::Remote, &["Some('dc2')"][..], &["dc2: far-gate"][..]),
        (MeshGatewayMode::Local, &["None"], &["dc1: near-gate"]),
        (MeshGatewayMode::None, &[], &[]),
        (MeshGatewayMode::Unset, &[], &[]),
    ] {
        let near = bound("db").with_mesh_gateway(MeshGateway::new(mode));
        let db = world.only_upstream(&direct([near.clone().with_datacenter("dc2")]));
        let found = db.gateways.iter().map(|(key, rows)| format!("{key}: {}", nodes(rows)));
        assert_eq!(Vec::from_iter(found), gateways);
        assert_eq!(world.watched("Gateways"), watched);
        assert_eq!(targets(&db), ["db..dc2: far"], "health is the target's own");

        world.snapshot(&direct([near.with_datacenter("DC1")]));
        assert_eq!(world.watched("Gateways"), NOTHING);
    }
}

#[test]
fn a_target_that_leaves_the_chain_takes_its_queries_and_gateways_along() {
    let (mut world, web) = (World::new(), direct([bound("db")]));
    let remote = json!({"Mode": "remote"});
    world.configure(json!({"Kind": "service-defaults", "Name": "db", "MeshGateway": remote}));
    let (before, asked) = (world.snapshot(&web), world.asked.clone());

    world.resolve("db", json!({"Failover": {"*": {"Datacenters": ["dc2"]}}}));
    world.snapshot(&web);
    let added = ["Gateways(Some('dc2'))", "Instances(Datacenter('dc2'), 'db', '')"];
    assert_eq!(Vec::from_iter(world.asked.symmetric_difference(&asked)), added);

    world.delete(ConfigKind::ServiceResolver, "db");
    assert_eq!((world.snapshot(&web), world.asked), (before, asked));
}

#[test]
fn an_entry_that_leaves_the_chain_as_it_was_changes_nothing() {
    let (mut world, web) = (World::new(), direct([bound("db")]));
    world.add("a", sidecar("db"));
    let (before, asked) = (world.snapshot(&web), world.asked.clone());
    world.configure(json!({"Kind": "service-defaults", "Name": "db", "Protocol": "tcp"}));
    assert_eq!((world.snapshot(&web), world.asked), (before, asked));
}

#[test]
fn a_datacenter_that_cannot_be_reached_spoils_only_its_own_target() {
    let mut world = World::new();
    world.dc2.apply(on("far", sidecar("db"))).unwrap();
    world.resolve("db", json!({"Failover": {"*": {"Datacenters": ["dc9", "dc2"]}}}));
    let db = world.only_upstream(&direct([bound("db")]));
    assert_eq!(targets(&db), ["db..dc1: ", "db..dc2: far", "db..dc9: ?"]);
    assert_eq!(db.faults, [Fault::Unavailable(r#"No path to datacenter "dc9""#.to_owned())]);
    assert_eq!(serving(&db), ["db..dc2"]);
}
