//! Which writes move which queries' indexes.

use watchpost::{
    Catalog, CatalogView, Check, CheckStatus, Command, Deregistration, Node, Registration, Service,
    ServiceKind,
};

use crate::support::*;

/// Queries that should share an index, under a name for it.
fn indexes(view: CatalogView<'_, '_>) -> Vec<(&'static str, Vec<u64>)> {
    let service = |name| vec![view.health(name).index, view.service_nodes(name).index];
    let checks = vec![
        view.checks().index,
        view.check("n9", "none").index,
        view.node_checks("n2").index,
        view.service_checks("db").index,
        view.checks_in_state(CheckStatus::Warning).index,
    ];
    let services =
        [view.services().index, view.service_names().index, view.service("n2", "db").index];
    vec![
        ("nodes", vec![view.nodes().index, view.node("n2").index, view.node_by_id(X).index]),
        ("services", services.to_vec()),
        ("checks", checks),
        ("n1", vec![view.node_services("n1").index]),
        ("n2", vec![view.node_services("n2").index]),
        ("absent node", vec![view.node_services("n9").index]),
        ("web", service("web")),
        ("db", service("db")),
        ("sidecar", service("sidecar")),
        ("absent service", service("ghost")),
        ("mesh", vec![view.connect_health("web").index, view.connect_service_nodes("web").index]),
        ("typical", vec![view.health_of_kind(ServiceKind::Typical).index]),
        ("proxies", vec![view.health_of_kind(ServiceKind::ConnectProxy).index]),
        (
            "dumps",
            vec![view.node_dump().index, view.node_info("n2").index, view.service_dump().index],
        ),
    ]
}

/// Asserts that exactly the named indexes, and that of the dumps, move to the command's.
///
/// `n1` has `web`, its sidecar and two checks. `n2` has `web` and `db`.
#[track_caller]
fn assert_raises(command: impl Into<Command>, raised: &[&str]) {
    let catalog = catalog_with(2, on("gone", "gone"));
    catalog.at(3, Deregistration::node("gone"));
    catalog.at(4, on("n1", "web").with_check(passing("alive").for_service("web")));
    catalog.at(5, host("n1").with_service(proxy("sidecar", "web")).with_check(passing("disk")));
    catalog.at(6, on("n2", "web"));
    catalog.at(7, on("n2", "db"));

    let mut expected = catalog.ask(indexes);
    for (name, group) in &mut expected {
        if raised.contains(name) || *name == "dumps" {
            group.fill(20);
        }
    }
    catalog.at(20, command);
    assert_eq!(catalog.ask(indexes), expected);
}

#[test]
fn a_node_write_raises_the_node_and_every_instance_on_it() {
    let moved = Registration::new(Node::new("n1", "10.0.0.2"));
    assert_raises(moved, &["nodes", "n1", "web", "sidecar", "mesh", "typical", "proxies"]);
}

#[test]
fn an_instance_write_raises_its_name_its_kind_and_its_node() {
    let web = host("n1").with_service(Service::new("web").with_port(81));
    assert_raises(web, &["nodes", "services", "n1", "web", "typical"]);
    let sidecar = host("n1").with_service(proxy("sidecar", "web").with_port(81));
    assert_raises(sidecar, &["nodes", "services", "n1", "sidecar", "mesh", "proxies"]);
}

#[test]
fn a_service_check_raises_only_its_instance() {
    let failing = Check::new("alive", CheckStatus::Critical).for_service("web");
    assert_raises(host("n1").with_check(failing), &["checks", "web", "typical"]);
    assert_raises(Deregistration::check("n1", "alive"), &["checks", "web", "typical"]);
}

#[test]
fn a_node_check_raises_every_instance_on_the_node_and_its_removal_the_services() {
    let raised = ["services", "checks", "web", "sidecar", "mesh", "typical", "proxies"];
    assert_raises(host("n1").with_check(passing("load")), &raised[1..]);
    assert_raises(Deregistration::check("n1", "disk"), &raised);
}

#[test]
fn removing_one_of_several_instances_raises_its_name() {
    let raised = ["nodes", "services", "checks", "n2", "web", "typical"];
    assert_raises(Deregistration::service("n2", "web"), &raised);
}

#[test]
fn removing_the_last_instance_raises_every_absent_service() {
    let raised = ["nodes", "services", "checks", "n2", "db", "absent service", "typical"];
    assert_raises(Deregistration::service("n2", "db"), &raised);
}

#[test]
fn removing_a_node_raises_what_was_on_it_and_every_absent_node() {
    let of_instances = ["services", "checks", "web", "db", "absent service", "typical"];
    let raised = [&of_instances[..], &["nodes", "n2", "absent node"]].concat();
    assert_raises(Deregistration::node("n2"), &raised);
}

#[test]
fn every_index_of_an_empty_catalog_is_one() {
    let catalog = Catalog::new();
    assert_eq!((catalog.read().last_index(), catalog.health("web")), (1, (1, 0)));
    assert!(catalog.ask(indexes).into_iter().flat_map(|(_, group)| group).all(|index| index == 1));
}

#[test]
fn until_a_service_dies_out_an_absent_one_follows_the_tables_that_it_joins() {
    let catalog = catalog_with(4, on("n1", "web"));
    catalog.at(6, host("n2"));
    catalog.at(8, host("n2").with_check(passing("disk")));
    assert_eq!(catalog.ask(|view| view.service_nodes("ghost")).index, 6);
    assert_eq!(catalog.ask(|view| view.connect_service_nodes("ghost")).index, 6);
    assert_eq!(catalog.health("ghost"), (8, 0));
    assert_eq!(catalog.ask(|view| view.connect_health("ghost")).index, 8);
}

#[test]
fn a_node_check_leaves_services_on_other_nodes_alone() {
    let catalog = catalog_with(8, on("n1", "web"));
    catalog.at(9, on("n2", "db"));
    catalog.at(10, host("n1").with_check(passing("disk")));
    assert_eq!((catalog.health("web"), catalog.health("db")), ((10, 1), (9, 1)));
}

#[test]
fn an_emptied_service_keeps_its_index_until_another_dies_out() {
    let catalog = catalog_with(2, on("n1", "web"));
    catalog.at(3, on("n2", "web"));
    catalog.at(16, Deregistration::service("n1", "web"));
    assert_eq!(catalog.health("web"), (16, 1));
    catalog.at(17, Deregistration::service("n2", "web"));
    assert_eq!(catalog.health("web"), (17, 0));
    catalog.at(18, on("n1", "db"));
    assert_eq!(catalog.health("web"), (17, 0));
    catalog.at(20, Deregistration::service("n1", "db"));
    assert_eq!(catalog.health("web"), (20, 0));
}
