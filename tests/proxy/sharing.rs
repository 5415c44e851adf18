//! Queries run once, wake only their users, and stop with the last of them.

use std::sync::Arc;

use serde_json::json;
use watchpost::mesh::{Proxy, ProxyMode, Upstream, VirtualIp};
use watchpost::*;

use crate::support::*;

#[test]
fn proxies_with_one_upstream_share_its_chain_and_endpoints() {
    let rig = Rig::new();
    rig.apply(on("a", sidecar("db")));
    let ((mut web, _), (mut api, _)) =
        (rig.start(calling("web", "db")), rig.start(calling("api", "db")));
    rig.apply(on("b", sidecar("db")));
    let [of_web, of_api] = [&mut web, &mut api].map(|watch| next(watch).upstreams[0].clone());
    assert!(Arc::ptr_eq(of_web.chain.as_ref().unwrap(), of_api.chain.as_ref().unwrap()));
    let [of_web, of_api] =
        [&of_web.targets, &of_api.targets].map(|it| it[0].endpoints.clone().unwrap());
    assert!(Arc::ptr_eq(&of_web, &of_api));

    drop(web);
    rig.apply(Deregistration::node("a"));
    assert_eq!(nodes(&next(&mut api)), ["b"]);
}

#[test]
fn a_second_proxy_of_a_service_starts_no_query() {
    let rig = Rig::new();
    let (_watch, first) = rig.start(calling("web", "db"));
    let queries = rig.manager.stats().queries;
    rig.apply(on("away", calling("web", "db")));
    let mut second = rig.source.watch("away", "web-proxy", None).unwrap();
    assert_eq!((&next(&mut second).leaf, rig.manager.stats().queries), (&first.leaf, queries));
}

#[test]
fn a_write_that_changes_nothing_for_a_proxy_publishes_nothing() {
    let rig = Rig::new();
    let subsets = json!({"v1": {"Filter": "v1 in Service.Tags"}});
    let resolver = json!({"Kind": "service-resolver", "Name": "db", "DefaultSubset": "v1", "Subsets": subsets});
    rig.configure(resolver.clone());
    let (mut watch, first) = rig.start(calling("web", "db"));

    rig.apply(on("a", sidecar("mail")));
    rig.apply(on("b", sidecar("db").with_tags(["v2"])));
    rig.configure(json!({"Kind": "service-defaults", "Name": "db"}));
    rig.configure(resolver);
    rig.add(calling("web", "db"));
    rig.catalog.restore(&rig.catalog.read());
    // A new watcher has the snapshot made again.
    assert!(Arc::ptr_eq(&next(&mut rig.watch("web-proxy")), &first));
    assert!(is_quiet(&mut watch));

    rig.apply(on("c", sidecar("db").with_tags(["v1"])));
    assert_eq!(nodes(&next(&mut watch)), ["c"]);
    assert_eq!(rig.manager.stats().published, 2);
}

#[test]
fn updates_of_the_imported_services_leave_one_query_for_each() {
    let rig = Rig::new();
    rig.apply(Command::set_system_metadata(VirtualIp::SWITCH, "on"));
    let import = |number: usize, port| {
        let node = Node::new("far", "10.9.0.1").with_peer("east");
        let service = sidecar(&format!("s{number}")).with_port(port);
        rig.apply(Command::import(Registration::new(node).with_service(service)));
    };
    let withdraw = |number: usize| {
        let instance = Deregistration::service("far", format!("s{number}-proxy"));
        rig.apply(instance.in_scope(&Scope::peer("east")));
    };
    import(0, 1);
    let proxy = Proxy::new("web").with_mode(ProxyMode::Transparent);
    let (mut watch, _) = rig.start(sidecar("web").with_proxy(proxy));
    let others = rig.manager.stats().queries - 1;
    let mut await_upstreams = |count| {
        until(&mut watch, |it| it.upstreams.len() == count);
        eventually("each has one query", || rig.manager.stats().queries == others + count);
    };
    (1..20).for_each(|number| import(number, 1));
    await_upstreams(20);

    for round in 1..=500 {
        (0..20).for_each(|number| import(number, round));
        if round % 25 == 0 {
            import(20, 1);
            await_upstreams(21);
            withdraw(20);
            await_upstreams(20);
        }
    }
    withdraw(7);
    await_upstreams(19);
    drop(watch);
    rig.await_idle();
}

#[test]
fn upstreams_do_not_multiply_a_large_chain_without_limit() {
    let rig = Rig::new();
    let route_by = |prefix: String| {
        let routes = [json!({"Match": {"HTTP": {"PathPrefix": prefix}}})];
        rig.configure(json!({"Kind": "service-router", "Name": "db", "Routes": routes}));
    };
    rig.configure(json!({"Kind": "service-defaults", "Name": "db", "Protocol": "http"}));
    route_by("/".repeat(1 << 20));
    let db = |n: u16| Upstream::new("db").with_datacenter(format!("dc{n}")).with_local_bind_port(n);
    let proxy = (1..=20).map(db).fold(Proxy::new("web"), Proxy::with_upstream);
    let (mut watch, first) = rig.start(sidecar("web").with_proxy(proxy));
    assert_eq!(first.upstreams.iter().filter(|it| it.chain.is_some()).count(), 16);
    assert!(first.upstreams[19].faults[0].to_string().contains("limit of 16 MiB"));

    route_by("/".to_owned());
    until(&mut watch, |it| it.upstreams.iter().all(|it| it.chain.is_some()));
}

#[test]
fn the_destinations_of_an_exported_router_share_its_chain() {
    const DESTINATIONS: usize = 40;
    let rig = Rig::new();
    let names = Vec::from_iter((0..DESTINATIONS).map(|number| format!("s{number}")));
    let route = |name| json!({"Match": {"HTTP": {"PathPrefix": format!("/{name}/")}}, "Destination": {"Service": name}});
    let routes = Vec::from_iter(names.iter().map(route));
    rig.configure(
        json!({"Kind": "proxy-defaults", "Name": "global", "Config": {"protocol": "http"}}),
    );
    rig.configure(json!({"Kind": "service-router", "Name": "front", "Routes": routes}));
    let exported = json!([{"Name": "front", "Consumers": [{"Peer": "east"}]}]);
    rig.configure(json!({"Kind": "exported-services", "Name": "default", "Services": exported}));

    let _watches = Vec::from_iter(names.iter().map(|name| rig.start(sidecar(name))));
    eventually("the queries wait", || rig.catalog.stats().armed_spans > 10 * DESTINATIONS);
    // A chain for each sidecar would read several entries for each destination.
    let spans = rig.catalog.stats().armed_spans;
    assert!(spans < DESTINATIONS * DESTINATIONS, "{spans}");
}
