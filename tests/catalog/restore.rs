//! Snapshots, and replacing a catalog's contents with one.

use std::time::Duration;

use watchpost::{Catalog, CatalogView, Command, Deregistration, Edition, Fired, Scope};

use crate::support::*;

#[test]
fn a_catalog_restored_halfway_through_a_log_agrees_with_one_that_was_not() {
    let log = [
        on("a", "web").with_check(passing("disk")).into(),
        on("b", "db").into(),
        import("east", on("a", "web")),
        Command::set_system_metadata("k", "v"),
        Deregistration::node("b").into(),
        on("c", "api").into(),
        host("a").with_service(proxy("sidecar", "web")).into(),
    ];
    let east = Scope::peer("east").with_partition("*").with_namespace("*");
    let everything = |view: CatalogView<'_, '_>| {
        let services =
            ["web", "db", "api"].map(|name| (view.health(name), view.connect_health(name)));
        let nodes = ["a", "b", "c"].map(|name| view.node_services(name));
        (services, nodes, view.all_system_metadata(), view.in_scope(&east).node_dump())
    };
    for halfway in 0..log.len() {
        let (whole, restored) = (Catalog::new(), catalog_with(99, on("b", "api")));
        for (position, command) in log.iter().enumerate() {
            if position == halfway {
                restored.restore(&whole.read());
            }
            let applied = whole.replay(Edition::LATEST, command.clone());
            if position >= halfway {
                assert_eq!(restored.replay(Edition::LATEST, command.clone()), applied);
                assert_eq!(restored.ask(everything), whole.ask(everything));
            }
        }
    }
}

#[test]
fn a_restore_goes_back_to_the_snapshot_and_abandons_every_watcher() {
    let catalog = catalog_with(30, on("a", "web"));
    let saved = catalog.read();
    catalog.at(50, on("b", "web"));
    let (newer, watch) = (catalog.read(), catalog.watch(|view| view.health("ghost")));
    catalog.restore(&saved);
    assert_eq!(watch.fired(), Some(Fired::Abandoned));
    assert_eq!((catalog.read().last_index(), catalog.health("web")), (30, (30, 1)));
    assert_eq!(index_and_len(newer.view().health("web")), (50, 2));
}

#[test]
fn a_live_query_carries_on_after_a_restore() {
    let catalog = catalog_with(2, on("a", "web"));
    let mut live = catalog.live(|view| instances(view.health("web")));
    assert_eq!(*live.get().unwrap(), ["a/web"]);
    catalog.restore(&catalog_with(2, on("b", "web")).read());
    assert_eq!(*live.recv_timeout(Duration::ZERO).unwrap().unwrap(), ["b/web"]);
    catalog.at(3, Deregistration::node("b"));
    assert!(live.recv_timeout(Duration::ZERO).unwrap().unwrap().is_empty());
}
