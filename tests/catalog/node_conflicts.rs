//! Who gets a node's name when IDs and names disagree.

use watchpost::{ApplyError, Catalog, Check, CheckStatus, NodeId, Registration, Service};

use crate::support::*;

const ALIVE: [Option<CheckStatus>; 2] = [Some(CheckStatus::Passing), Some(CheckStatus::Warning)];
const UNDEFENDED: [Option<CheckStatus>; 2] = [Some(CheckStatus::Critical), None];

fn claim(name: &str, id: NodeId) -> Registration {
    Registration::new(node(name).with_id(id))
}

/// Node `a`, made at 2, which runs `web`.
fn held_by(id: Option<NodeId>, serf: Option<CheckStatus>) -> Catalog {
    let mut request = on("a", "web");
    request.node.id = id;
    request.checks.extend(serf.map(|status| Check::new("serfHealth", status)));
    catalog_with(2, request)
}

fn identity(catalog: &Catalog, name: &str) -> (Option<NodeId>, u64, u64) {
    let node = catalog.found(|view| view.node(name));
    (node.id, node.create_index, node.modify_index)
}

fn all_instances(catalog: &Catalog) -> Vec<String> {
    instances(catalog.ask(|view| view.service_dump()))
}

#[test]
fn a_known_id_under_its_name_in_another_case_updates_in_place() {
    let catalog = held_by(Some(X), Some(CheckStatus::Passing));
    catalog.at(7, claim("A", X));
    assert_eq!(identity(&catalog, "a"), (Some(X), 2, 7));
    assert_eq!(all_instances(&catalog), ["A/web"]);
}

#[test]
fn a_rename_drops_what_was_on_the_node_and_keeps_its_create_index() {
    let catalog = held_by(Some(X), Some(CheckStatus::Passing));
    catalog.at(7, claim("b", X));
    assert_eq!(node_names(catalog.ask(|view| view.nodes())), ["b"]);
    assert_eq!(identity(&catalog, "b"), (Some(X), 2, 7));
    assert_eq!(catalog.health("web"), (7, 0));
    assert!(catalog.ask(|view| view.checks()).value.is_empty());
}

#[test]
fn a_rename_onto_a_live_node_is_refused_even_if_that_has_no_id() {
    for (holder, serf) in [Some(X), None].into_iter().flat_map(|id| ALIVE.map(|serf| (id, serf))) {
        let catalog = held_by(holder, serf);
        catalog.at(3, claim("b", Y));
        assert_eq!(catalog.apply(claim("a", Y)), Err(ApplyError::NameReserved("a".into())));
        assert_eq!(identity(&catalog, "b"), (Some(Y), 3, 3));
    }
}

#[test]
fn a_rename_onto_an_undefended_node_keeps_what_is_on_that() {
    for serf in UNDEFENDED {
        let catalog = held_by(Some(X), serf);
        catalog.at(3, claim("b", Y).with_service(Service::new("db")));
        catalog.at(7, claim("a", Y));
        assert_eq!(identity(&catalog, "a"), (Some(Y), 3, 7));
        assert_eq!(all_instances(&catalog), ["a/web"]);
        assert_eq!(catalog.ask(|view| view.node_by_id(X)).value, None);
    }
}

#[test]
fn a_new_id_cannot_take_the_name_of_a_live_node() {
    for serf in ALIVE {
        let refused = held_by(Some(X), serf).apply(claim("a", Y));
        assert_eq!(refused, Err(ApplyError::NameReserved("a".into())));
    }
}

#[test]
fn a_new_id_takes_over_an_undefended_node() {
    for serf in UNDEFENDED {
        let catalog = held_by(Some(X), serf);
        catalog.at(7, claim("a", Y));
        assert_eq!(identity(&catalog, "a"), (Some(Y), 2, 7));
        assert_eq!(all_instances(&catalog), ["a/web"]);
    }
}

#[test]
fn a_live_node_without_an_id_gains_one() {
    let catalog = held_by(None, Some(CheckStatus::Passing));
    catalog.at(7, claim("a", X));
    assert_eq!(identity(&catalog, "a"), (Some(X), 2, 7));
    assert_eq!(all_instances(&catalog), ["a/web"]);
}

#[test]
fn a_request_without_an_id_erases_the_stored_one() {
    let catalog = held_by(Some(X), Some(CheckStatus::Passing));
    catalog.at(7, host("a"));
    assert_eq!(identity(&catalog, "a"), (None, 2, 7));
    assert_eq!(catalog.ask(|view| view.node_by_id(X)).value, None);
}

#[test]
fn a_renamed_node_defends_its_name_in_any_case_and_after_a_restore() {
    let catalog = catalog_with(2, claim("birch", X));
    catalog.at(3, claim("cedar", X).with_check(passing("serfHealth")));
    let restored = Catalog::new();
    restored.restore(&catalog.read());
    for catalog in [catalog, restored] {
        assert_eq!(catalog.apply(claim("CEDAR", Y)), Err(ApplyError::NameReserved("CEDAR".into())));
        assert_eq!(node_names(catalog.ask(|view| view.nodes())), ["cedar"]);
    }
}

#[test]
fn an_id_is_unique_across_partitions_but_not_across_peers() {
    let catalog = held_by(Some(X), None);
    let elsewhere = Registration::new(node("b").with_id(X).with_partition("eu"));
    assert_eq!(catalog.apply(elsewhere), Err(ApplyError::NodeIdTaken(X)));
    catalog.at(3, import("east", claim("b", X)));
    assert_eq!(identity(&catalog, "a"), (Some(X), 2, 2));
}
