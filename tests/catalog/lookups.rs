//! How queries find records, and in what order they list them.

use watchpost::mesh::Connect;
use watchpost::{Catalog, Check, CheckStatus, Deregistration, NodeId, Registration, Service};

use crate::support::*;

const BIRCH: &str = "abcdef01-2345-6789-abcd-ef0123456789";
const CEDAR: &str = "abcdef01-9999-6789-abcd-ef0123456789";

fn with_id(name: &str, id: &str) -> Registration {
    Registration::new(node(name).with_id(id.parse::<NodeId>().expect("the ID is a UUID")))
}

/// The index, and the name of the node that was found.
fn look_up(catalog: &Catalog, text: &str) -> (u64, Option<String>) {
    let found = catalog.ask(|view| view.node_services(text));
    (found.index, found.value.map(|found| found.node.name.clone()))
}

#[test]
fn names_match_in_any_case_and_keep_their_spelling() {
    let catalog = catalog_with(2, on("Foo", "ÉCLAIR").with_check(passing("Disk")));
    assert_eq!(catalog.found(|view| view.node("foo")).name, "Foo");
    assert_eq!(catalog.found(|view| view.check("FOO", "disk")).id, "Disk");
    assert_eq!(instances(catalog.ask(|view| view.health("éclair"))), ["Foo/ÉCLAIR"]);
}

#[test]
fn instances_are_listed_by_lower_cased_node_and_then_id() {
    let catalog = Catalog::new();
    for (node, id) in [("B", "1"), ("a", "Z"), ("a-2", "1"), ("a", "y")] {
        catalog.apply(host(node).with_service(Service::new("web").with_id(id))).unwrap();
    }
    assert_eq!(instances(catalog.ask(|view| view.health("web"))), ["a/y", "a/Z", "a-2/1", "B/1"]);
}

#[test]
fn health_lists_the_checks_of_the_node_and_then_those_of_the_instance() {
    let catalog = catalog_with(2, on("a", "db").with_check(passing("b").for_service("db")));
    catalog
        .at(3, on("a", "web").with_check(passing("a").for_service("web")).with_check(passing("z")));
    assert_eq!(check_ids(&catalog.ask(|view| view.health("web")).value[0].checks), ["z", "a"]);
}

#[test]
fn checks_are_found_by_node_service_and_state() {
    let warning = Check::new("alive", CheckStatus::Warning).for_service("web");
    let catalog = catalog_with(2, on("a", "web").with_check(warning).with_check(passing("disk")));
    catalog.at(3, host("b").with_check(passing("cpu")));
    catalog.ask(|view| {
        assert_eq!(check_ids(&view.checks().value), ["alive", "disk", "cpu"]);
        assert_eq!(check_ids(&view.node_checks("a").value), ["alive", "disk"]);
        assert_eq!(check_ids(&view.service_checks("web").value), ["alive"]);
        assert_eq!(check_ids(&view.checks_in_state(CheckStatus::Passing).value), ["disk", "cpu"]);
    });
}

#[test]
fn the_mesh_reaches_a_service_through_its_proxies_and_native_instances() {
    let native = Service::new("web").with_port(80).with_connect(Connect::new().with_native(true));
    let catalog = catalog_with(2, on("a", "web"));
    catalog.at(3, host("b").with_service(native));
    catalog.at(4, host("c").with_service(proxy("sidecar", "WEB")));
    assert_eq!(instances(catalog.ask(|view| view.connect_health("web"))), ["b/web", "c/sidecar"]);
    assert!(catalog.ask(|view| view.connect_health("sidecar")).value.is_empty());
}

#[test]
fn the_list_of_services_merges_spellings_and_tags() {
    let catalog = catalog_with(2, host("a").with_service(Service::new("Web").with_tags(["v2"])));
    catalog.at(3, host("b").with_service(Service::new("web").with_tags(["v1", "v2"])));
    catalog.at(4, on("b", "api"));
    assert_eq!(catalog.ask(|view| view.service_names()).value, ["api", "Web"]);
    assert_eq!(Vec::from_iter(&catalog.ask(|view| view.services()).value["Web"]), ["v1", "v2"]);
}

#[test]
fn a_node_is_found_by_any_prefix_of_its_id_from_two_characters() {
    let catalog = catalog_with(2, with_id("birch", BIRCH));
    for length in 2..=BIRCH.len() {
        assert_eq!(look_up(&catalog, &BIRCH[..length].to_uppercase()), (2, Some("birch".into())));
    }
    for miss in ["", "a", "ac", "abcdef012", "abé", &format!("{BIRCH}0")] {
        assert_eq!(look_up(&catalog, miss).1, None, "{miss}");
    }
}

#[test]
fn a_prefix_finds_nothing_while_two_ids_share_it() {
    let catalog = catalog_with(2, with_id("birch", BIRCH));
    let watch = catalog.watch(|view| view.node_services("abcd"));
    catalog.at(3, with_id("cedar", CEDAR));
    assert_eq!((woke(&watch), look_up(&catalog, "abcd")), (true, (3, None)));
    assert_eq!(look_up(&catalog, "abcdef01-9").1.as_deref(), Some("cedar"));

    let watch = catalog.watch(|view| view.node_services("abcd"));
    catalog.at(4, host("cedar"));
    assert_eq!((woke(&watch), look_up(&catalog, "abcd")), (true, (4, Some("birch".into()))));
}

#[test]
fn a_name_hides_an_id_prefix_without_the_index_going_back() {
    let catalog = catalog_with(2, with_id("birch", BIRCH));
    catalog.at(3, host("abc"));
    assert_eq!(look_up(&catalog, "abc"), (3, Some("abc".into())));
    catalog.at(4, Deregistration::node("abc"));
    assert_eq!(look_up(&catalog, "abc"), (4, Some("birch".into())));
}

#[test]
fn joined_results_take_the_higher_index() {
    let catalog = catalog_with(2, on("a", "web"));
    catalog.at(3, on("b", "db"));
    let both = catalog.ask(|view| view.health("web").zip(view.health("db")));
    assert_eq!((both.index, &*both.value.0[0].service.name), (3, "web"));
}
