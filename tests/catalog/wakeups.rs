//! Watchers wake when their result changes, and not otherwise.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use watchpost::{
    Catalog, CatalogView, Command, Deregistration, Indexed, Node, Registration, Service,
    ServiceHealth, ServiceKind, Verb,
};

use crate::support::*;

type Health = fn(CatalogView<'_, '_>) -> Indexed<Vec<ServiceHealth>>;

/// Asserts that a command at 12 wakes each query, to that index and the given number of rows.
#[track_caller]
fn assert_wakes(catalog: &Catalog, command: impl Into<Command>, queries: &[(Health, usize)]) {
    let watches = Vec::from_iter(queries.iter().map(|(query, _)| catalog.watch(query)));
    catalog.at(12, command);
    for (number, ((query, rows), watch)) in queries.iter().zip(&watches).enumerate() {
        let found = (woke(watch), index_and_len(catalog.ask(query)));
        assert_eq!(found, (true, (12, *rows)), "query {number}");
    }
}

#[test]
fn an_instance_that_changes_name_wakes_both_names() {
    let api = host("a").with_service(Service::new("api").with_id("web"));
    let queries: [(Health, _); 2] = [(|it| it.health("web"), 0), (|it| it.health("api"), 1)];
    assert_wakes(&catalog_with(2, on("a", "web")), api, &queries);
}

#[test]
fn an_instance_that_changes_name_wakes_those_it_leaves_behind() {
    let catalog = catalog_with(2, on("a", "web"));
    catalog.at(3, on("b", "web"));
    let api = host("b").with_service(Service::new("api").with_id("web"));
    assert_wakes(&catalog, api, &[(|it| it.health("web"), 1)]);
}

#[test]
fn an_instance_that_changes_kind_wakes_both_kinds() {
    let catalog = catalog_with(2, host("a").with_service(proxy("edge", "web")));
    let queries: [(Health, _); 3] = [
        (|it| it.health_of_kind(ServiceKind::ConnectProxy), 0),
        (|it| it.health_of_kind(ServiceKind::Typical), 1),
        (|it| it.connect_health("web"), 0),
    ];
    assert_wakes(&catalog, on("a", "edge"), &queries);
}

#[test]
fn a_proxy_that_changes_destination_wakes_both_destinations() {
    let catalog = catalog_with(2, host("a").with_service(proxy("edge", "web")));
    let queries: [(Health, _); 2] =
        [(|it| it.connect_health("web"), 0), (|it| it.connect_health("api"), 1)];
    assert_wakes(&catalog, host("a").with_service(proxy("edge", "api")), &queries);
}

#[test]
fn a_check_that_moves_wakes_both_owners() {
    for (from, to) in [("web", "db"), ("", "db"), ("web", "")] {
        let catalog = catalog_with(2, on("a", "db"));
        catalog.at(3, on("a", "web").with_check(passing("c").for_service(from)));
        let queries: [(Health, _); 2] = [(|it| it.health("web"), 1), (|it| it.health("db"), 1)];
        assert_wakes(&catalog, host("a").with_check(passing("c").for_service(to)), &queries);
    }
}

#[test]
fn a_check_that_is_edited_and_then_moved_in_one_command_wakes_its_first_owner() {
    let check = |owner| passing("c").for_service(owner);
    let catalog = catalog_with(2, on("a", "web").with_check(check("web")));
    let moves = on("a", "db").with_check(check("web").with_output("ok")).with_check(check("db"));
    assert_wakes(&catalog, moves, &[(|it| it.health("web"), 1)]);
}

#[test]
fn losing_the_newest_proxy_raises_the_connect_index() {
    let catalog = catalog_with(2, host("a").with_service(proxy("old", "web")));
    catalog.at(3, host("b").with_service(proxy("new", "web")));
    let removal = Deregistration::service("b", "new");
    assert_wakes(&catalog, removal, &[(|it| it.connect_health("web"), 1)]);
}

#[test]
fn a_change_to_the_node_or_its_checks_wakes_its_services() {
    let moved = Registration::new(Node::new("birch", "10.0.0.2"));
    for command in [Command::from(moved), Deregistration::check("birch", "disk").into()] {
        let catalog = catalog_with(2, on("birch", "ledger").with_check(passing("disk")));
        assert_wakes(&catalog, command, &[(|it| it.health("ledger"), 1)]);
    }
}

#[test]
fn a_service_is_watched_in_any_case() {
    let queries: [(Health, _); 2] = [(|it| it.health("LEDGER"), 1), (|it| it.health("ledger"), 1)];
    assert_wakes(&Catalog::new(), on("a", "Ledger"), &queries);
}

#[test]
fn writes_that_leave_a_service_as_it_is_neither_wake_it_nor_move_its_index() {
    let catalog = catalog_with(2, on("birch", "ledger"));
    let watch = catalog.watch(|view| (view.health("ledger"), view.service_nodes("ledger")));
    catalog.at(3, on("birch", "ledger"));
    catalog.at(4, Deregistration::service("birch", "absent"));
    catalog.at(5, on("birch", "mailer").with_check(passing("c").for_service("mailer")));
    catalog.at(6, Deregistration::service("birch", "mailer"));
    assert_eq!((woke(&watch), catalog.health("ledger")), (false, (2, 1)));
}

#[test]
fn an_absent_service_sleeps_through_the_churn_of_others() {
    let catalog = Catalog::new();
    let watch = catalog.watch(|view| (view.health("ghost"), view.service_nodes("ghost")));
    catalog.at(2, on("a", "ghost-2").with_check(passing("disk")));
    catalog.at(3, Deregistration::node("a"));
    assert!(!woke(&watch));
    catalog.at(4, on("a", "ghost"));
    assert!(woke(&watch));
}

#[test]
fn a_record_that_comes_and_goes_within_one_command_wakes_nobody() {
    let second = || proxy("web", "web").with_id("web-2");
    let add_instance = || service_op(Verb::Set, "b", second());
    let drop_instance = || service_op(Verb::Delete, "b", second());
    let check = |verb, owner| check_op(verb, "a", passing("c").for_service(owner));
    for operations in [
        vec![add_instance(), drop_instance()],
        vec![add_instance(), node_op(Verb::Set, Node::new("b", "10.0.0.2")), drop_instance()],
        vec![add_instance(), service_op(Verb::Set, "b", Service::new("api").with_id("web-2"))],
        vec![check(Verb::Set, "web"), check(Verb::Delete, "web")],
        vec![check(Verb::Set, ""), check(Verb::Delete, "")],
        vec![check(Verb::Set, "web"), check(Verb::Set, "db")],
    ] {
        let catalog = catalog_with(2, host("a").with_service(proxy("web", "web")));
        catalog.at(3, on("a", "db"));
        catalog.at(4, host("b"));
        let watch = catalog.watch(|view| {
            let proxies = view.health_of_kind(ServiceKind::ConnectProxy);
            (view.health("web"), view.connect_health("web"), proxies)
        });
        catalog.at(5, operations.clone());
        assert_eq!((woke(&watch), catalog.health("web")), (false, (2, 1)), "{operations:?}");
    }
}

#[test]
fn checks_do_not_wake_a_query_that_leaves_them_out() {
    let catalog = catalog_with(2, on("a", "web"));
    let watch = catalog.watch(|view| (view.service_nodes("web"), view.node_services("a")));
    catalog
        .at(3, host("a").with_check(passing("disk")).with_check(passing("c").for_service("web")));
    assert!(!woke(&watch));
}

#[test]
fn an_untracked_view_records_nothing() {
    assert!(Catalog::new().watch(|view| view.untracked().health("web")).is_empty());
}

#[test]
fn a_service_of_ten_thousand_instances_is_watched_as_exactly_as_one_of_one() {
    let catalog = catalog_with(2, host("spare"));
    let fleet = (0..10_000).map(|number| format!("n{number}")).flat_map(|name| {
        [node_op(Verb::Set, node(&name)), service_op(Verb::Set, &name, Service::new("edge"))]
    });
    catalog.at(3, Vec::from_iter(fleet));
    let health = catalog.watch(|view| assert_eq!(view.health("edge").value.len(), 10_000));
    let nodes = catalog.watch(|view| view.service_nodes("edge"));
    assert_eq!(health.len(), 1);

    let _armed = [health.selectable(), nodes.selectable()];
    for number in 0..20 {
        let name = format!("n{number}-neighbour");
        catalog.apply(on(&name, "other").with_check(passing("disk"))).unwrap();
        catalog.apply(Deregistration::node(name)).unwrap();
    }
    assert_eq!((woke(&health), woke(&nodes)), (false, false));
    catalog.apply(Registration::new(Node::new("n9999", "10.0.0.2"))).unwrap();
    assert_eq!((woke(&health), woke(&nodes)), (true, true));
}

#[test]
fn a_live_query_runs_once_for_each_change_and_shares_its_result() {
    let (catalog, runs) = (Catalog::new(), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&runs);
    let mut first = catalog.live(move |view| {
        counted.fetch_add(1, Ordering::SeqCst);
        instances(view.health("web"))
    });
    let mut second = first.clone();
    assert!(first.recv().unwrap().is_empty());

    catalog.at(2, on("a", "db"));
    assert_eq!(first.recv_timeout(Duration::ZERO), Ok(None));
    catalog.at(3, on("a", "web"));
    let news = first.recv_timeout(Duration::ZERO).unwrap().unwrap();
    assert_eq!(*news, ["a/web"]);
    assert!(Arc::ptr_eq(&news, &second.get().unwrap()));
    assert_eq!(runs.load(Ordering::SeqCst), 2);
}

#[test]
fn a_live_query_keeps_quiet_about_an_equal_result() {
    let catalog = catalog_with(2, on("a", "web"));
    let mut names = catalog.live(|view| view.service_names().value);
    assert_eq!(*names.get().unwrap(), ["web"]);
    catalog.at(3, on("b", "web"));
    assert_eq!(names.recv_timeout(Duration::ZERO), Ok(None));
}
