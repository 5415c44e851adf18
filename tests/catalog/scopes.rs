//! Peers, partitions, namespaces and wildcards.

use watchpost::{
    ApplyError, Catalog, Command, Deregistration, InvalidRecord, Node, Registration, Scope,
    Service, ServiceKind,
};

use crate::support::*;

fn scope(partition: &str, namespace: &str) -> Scope {
    Scope::local().with_partition(partition).with_namespace(namespace)
}

/// An instance of `web` on node `a`, whose ID says where it is.
fn web_in(partition: &str, namespace: &str) -> Registration {
    let web = Service::new("web").with_id(format!("{partition}.{namespace}"));
    Registration::new(node("a").with_partition(partition))
        .with_service(web.with_namespace(namespace))
}

fn web_seen_in(catalog: &Catalog, scope: &Scope) -> Vec<String> {
    instances(catalog.ask(|view| view.in_scope(scope).health("web")))
}

#[test]
fn local_writes_leave_the_records_and_indexes_of_a_peer_alone() {
    let (catalog, east) = (catalog_with(2, import("east", on("a", "web"))), Scope::peer("EAST"));
    let imported = || {
        let snapshot = catalog.read();
        let view = snapshot.view().in_scope(&east);
        (view.node_dump(), view.health("web"), view.health("ghost"), view.node_services("b"))
    };
    let (before, watch) = (imported(), catalog.watch(|view| view.in_scope(&east).service_dump()));
    assert_eq!((before.1.value.len(), catalog.health("web")), (1, (1, 0)));
    catalog.at(3, on("a", "web"));
    catalog.at(4, Deregistration::node("a"));
    assert_eq!(imported(), before);
    assert!(!woke(&watch));
}

#[test]
fn an_import_passes_its_peer_down_and_is_removed_under_it() {
    let request = on("a", "web").with_check(passing("disk"));
    let (catalog, east) = (catalog_with(2, request.clone()), Scope::peer("east"));
    catalog.at(3, import("east", request));
    let info = catalog.found(|view| view.in_scope(&east).node_info("a"));
    assert_eq!([&info.services[0].peer, &info.checks[0].peer], ["east"; 2]);

    catalog.at(4, Deregistration::node("a").in_scope(&east));
    assert!(web_seen_in(&catalog, &east).is_empty());
    assert_eq!(catalog.health("web"), (2, 1));
}

#[test]
fn only_an_import_may_name_a_peer_and_it_must_name_just_one() {
    let catalog = Catalog::new();
    let registered = catalog.apply(Registration::new(node("a").with_peer("east")));
    assert_eq!(registered, Err(InvalidRecord::PeerNotAllowed("east".into()).into()));
    assert_eq!(catalog.apply(import("", host("a"))), Err(ApplyError::MissingPeer));
    let mixed = catalog.apply(import("east", host("a").with_check(passing("c").with_peer("west"))));
    assert!(matches!(mixed, Err(ApplyError::Invalid(InvalidRecord::MixedScope { .. }))));
}

#[test]
fn an_import_skips_the_rules_for_requests() {
    let bare_proxy = Service::new("web").with_kind(ServiceKind::ConnectProxy);
    let request = Registration::new(Node::new("a", "")).with_service(bare_proxy);
    assert!(matches!(Catalog::new().apply(request.clone()), Err(ApplyError::Invalid(_))));
    let catalog = catalog_with(2, import("east", request));
    assert_eq!(web_seen_in(&catalog, &Scope::peer("east")), ["a/web"]);
}

#[test]
fn wildcards_read_across_partitions_and_namespaces_in_order_but_not_across_peers() {
    let catalog = catalog_with(2, import("east", web_in("", "")));
    for (partition, namespace) in [("eu", "shop"), ("", "shop"), ("eu", ""), ("", "")] {
        catalog.apply(web_in(partition, namespace)).unwrap();
    }
    let seen = |partition, namespace| web_seen_in(&catalog, &scope(partition, namespace));
    assert_eq!(seen("EU", "Shop"), ["a/eu.shop"]);
    assert_eq!(seen("eu", "*"), ["a/eu.", "a/eu.shop"]);
    assert_eq!(seen("*", "shop"), ["a/.shop", "a/eu.shop"]);
    assert_eq!(seen("*", "*"), ["a/.", "a/.shop", "a/eu.", "a/eu.shop"]);
    let everywhere = scope("*", "*");
    assert_eq!(catalog.found(|view| view.in_scope(&everywhere).node("a")).partition, "");
}

#[test]
fn a_wildcard_follows_a_place_as_it_appears_and_empties() {
    let (catalog, everywhere) = (catalog_with(2, web_in("", "")), scope("*", "*"));
    let removal = Deregistration::node("a").in_scope(&scope("eu", ""));
    let arrival = Command::from(web_in("eu", "shop"));
    for (index, command, rows) in [(3, arrival, 2), (4, removal.into(), 1)] {
        let watch = catalog.watch(|view| view.in_scope(&everywhere).health("web"));
        catalog.at(index, command);
        let found = catalog.ask(|view| index_and_len(view.in_scope(&everywhere).health("web")));
        assert_eq!((woke(&watch), found), (true, (index, rows)));
    }
}

#[test]
fn default_is_another_spelling_of_the_empty_partition_and_namespace() {
    let catalog = catalog_with(2, web_in("Default", "DEFAULT"));
    assert_eq!(catalog.health("web"), (2, 1));
}

#[test]
fn nothing_can_be_written_to_a_wildcard() {
    let catalog = Catalog::new();
    assert_eq!(catalog.apply(web_in("*", "")), Err(InvalidRecord::Wildcard("Partition").into()));
    let removal = Deregistration::node("a").in_scope(&scope("", "*"));
    assert_eq!(catalog.apply(removal), Err(InvalidRecord::Wildcard("Namespace").into()));
}

#[test]
fn a_node_and_its_own_checks_bear_on_every_namespace() {
    let (catalog, shop) = (catalog_with(2, web_in("", "shop")), scope("", "shop"));
    catalog.at(3, host("a").with_check(passing("disk")));
    let web = catalog.ask(|view| view.in_scope(&shop).health("web"));
    assert_eq!((web.index, check_ids(&web.value[0].checks)), (3, vec!["disk"]));

    catalog.at(4, Deregistration::node("a"));
    assert_eq!(catalog.ask(|view| index_and_len(view.in_scope(&shop).service_names())), (4, 0));
}
