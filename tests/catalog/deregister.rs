//! What a deregistration takes, and what it leaves.

use watchpost::{ApplyError, Catalog, Deregistration, InvalidRecord};

use crate::support::*;

fn populated() -> Catalog {
    let checks = on("a", "web").with_check(passing("disk"));
    catalog_with(2, checks.with_check(passing("alive").for_service("web")))
}

#[test]
fn an_instance_takes_its_checks_and_leaves_the_node_with_its_own() {
    let catalog = populated();
    let mut request = Deregistration::service("A", "WEB");
    request.check_id = "disk".into();
    catalog.at(3, request);
    let info = catalog.found(|view| view.node_info("a"));
    assert_eq!((info.services.len(), check_ids(&info.checks)), (0, vec!["disk"]));
}

#[test]
fn a_check_goes_alone() {
    let catalog = populated();
    catalog.at(3, Deregistration::check("a", "alive"));
    let info = catalog.found(|view| view.node_info("a"));
    assert_eq!((info.services.len(), check_ids(&info.checks)), (1, vec!["disk"]));
}

#[test]
fn a_node_takes_everything_on_it() {
    let catalog = populated();
    catalog.at(3, Deregistration::node("a"));
    catalog.at(4, host("a"));
    let info = catalog.found(|view| view.node_info("a"));
    assert_eq!((info.node.create_index, info.services.len(), info.checks.len()), (4, 0, 0));
}

#[test]
fn removing_what_is_absent_succeeds_and_changes_nothing() {
    let catalog = populated();
    for request in [
        Deregistration::node("b"),
        Deregistration::service("a", "db"),
        Deregistration::check("a", "load"),
    ] {
        let applied = catalog.at(3, request);
        assert_eq!((applied.index, applied.changed), (2, false));
    }
}

#[test]
fn the_node_must_be_named() {
    let refused = populated().apply(Deregistration::service("", "web"));
    assert_eq!(refused, Err(ApplyError::Invalid(InvalidRecord::MissingNodeName)));
}

#[test]
fn names_that_are_gone_take_no_room() {
    let catalog = Catalog::new();
    let rows_after = |name: &str| {
        catalog.apply(host(name).with_service(proxy(name, name))).unwrap();
        catalog.apply(Deregistration::node(name)).unwrap();
        catalog.stats().tables
    };
    assert_eq!(rows_after("first"), rows_after("second"));
}
