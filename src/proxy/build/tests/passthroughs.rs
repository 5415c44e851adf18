//! The addresses that a transparent proxy lets its service dial directly.

use super::*;

fn dialled(service: &str, address: &str) -> Service {
    let directly = TransparentProxy::new().with_dialed_directly(true);
    let proxy = Proxy::new(service).with_transparent_proxy(directly);
    sidecar(service).with_address(address).with_proxy(proxy)
}

fn with_wan(service: Service) -> Service {
    service.with_tagged_address("wan", ServiceAddress::new("198.51.100.1", 443))
}

/// Lines of `[subset.]service address index`.
fn owners(world: &mut World, web: &Service) -> Vec<String> {
    let targets = world.snapshot(web).upstreams.into_iter().flat_map(|it| it.targets.clone());
    let lines = targets.flat_map(|TargetState { id, passthroughs, .. }| {
        let owner = format!("{}.{}", id.subset, id.service).trim_start_matches('.').to_owned();
        passthroughs.into_iter().map(move |(address, index)| format!("{owner} {address} {index}"))
    });
    lines.collect()
}

fn add_at(world: &World, index: u64, node: &str, service: Service) {
    world.dc1.apply_at(index, on(node, service)).unwrap();
}

#[test]
fn an_address_has_the_index_of_the_record_that_it_comes_from() {
    let mut world = World::new();
    add_at(&world, 12, "a", with_wan(dialled("db", "10.10.10.10")));
    let node = Registration::new(Node::new("b", "10.0.0.2"));
    world.dc1.apply_at(21, node.clone()).unwrap();
    world.apply(node.with_service(dialled("db", "")));
    world.add("c", sidecar("db").with_address("10.0.0.3"));
    assert_eq!(owners(&mut world, &transparent([])), ["db 10.0.0.2 21", "db 10.10.10.10 12"]);
    assert_eq!(owners(&mut world, &direct([bound("db")])), NOTHING);
}

#[test]
fn the_newest_record_owns_an_address_and_the_next_gets_it_back() {
    let (mut world, web) = (World::new(), transparent([]));
    add_at(&world, 20, "a", dialled("api", "10.0.0.2"));
    add_at(&world, 21, "b", dialled("db", "10.0.0.2"));
    assert_eq!(owners(&mut world, &web), ["db 10.0.0.2 21"]);
    add_at(&world, 32, "c", dialled("api", "10.0.0.2"));
    assert_eq!(owners(&mut world, &web), ["api 10.0.0.2 32"]);
    world.apply(Deregistration::node("c"));
    assert_eq!(owners(&mut world, &web), ["db 10.0.0.2 21"]);
}

#[test]
fn of_equals_the_first_upstream_wins_whichever_came_first() {
    for order in [["api", "db"], ["db", "api"]] {
        let mut world = World::new();
        add_at(&world, 10, "a", dialled(order[0], ""));
        add_at(&world, 11, "a", dialled(order[1], ""));
        assert_eq!(owners(&mut world, &transparent([])), ["api 10.0.0.1 10"]);
    }
}

#[test]
fn a_subset_keeps_its_addresses_until_it_leaves_the_chain() {
    let (mut world, web) = (World::new(), transparent([]));
    let subset = |tag| json!({"Filter": format!("{tag} in Service.Tags")});
    let subsets = json!({"v1": subset("one"), "v2": subset("two")});
    let failover = json!({"v1": {"ServiceSubset": "v2"}});
    world.resolve("db", json!({"DefaultSubset": "v1", "Subsets": subsets, "Failover": failover}));
    add_at(&world, 10, "a", dialled("db", "10.0.1.1").with_tags(["one"]));
    add_at(&world, 11, "b", dialled("db", "10.0.2.1").with_tags(["two"]));
    assert_eq!(owners(&mut world, &web), ["v1.db 10.0.1.1 10", "v2.db 10.0.2.1 11"]);

    add_at(&world, 12, "a", dialled("db", "10.0.1.2").with_tags(["one"]));
    assert_eq!(owners(&mut world, &web), ["v1.db 10.0.1.2 12", "v2.db 10.0.2.1 11"]);

    world.resolve("db", json!({"DefaultSubset": "v1", "Subsets": subsets}));
    assert_eq!(owners(&mut world, &web), ["v1.db 10.0.1.2 12", "db 10.0.2.1 11"]);
}

#[test]
fn service_defaults_can_have_every_instance_dialled_directly() {
    let mut world = World::new();
    add_at(&world, 10, "a", sidecar("db"));
    assert_eq!(owners(&mut world, &transparent([])), NOTHING);
    let directly = json!({"DialedDirectly": true});
    world
        .configure(json!({"Kind": "service-defaults", "Name": "db", "TransparentProxy": directly}));
    assert_eq!(owners(&mut world, &transparent([])), ["db 10.0.0.1 10"]);
}

#[test]
fn another_datacenter_is_dialled_by_its_wan_address_and_a_peer_never() {
    let mut world = World::new();
    world.dc2.apply_at(7, on("far", with_wan(dialled("db", "10.2.0.1")))).unwrap();
    world.import("east", "x", dialled("api", "10.9.0.2"));
    let web = transparent([bound("db").with_datacenter("dc2")]);
    assert_eq!(names(&world.snapshot(&web)), ["api?peer=east", "db?dc=dc2"]);
    assert_eq!(owners(&mut world, &web), ["db 198.51.100.1 7"]);
}
