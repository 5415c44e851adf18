//! Narrowing results by tags, node meta and health.

use watchpost::{Catalog, Check, CheckStatus, Registration, Selection, Service};

use crate::support::*;

fn in_zone(name: &str, zone: &str) -> Registration {
    Registration::new(node(name).with_meta("zone", zone).with_meta("rack", name))
}

fn populated() -> Catalog {
    let web = |tags: &[&str]| Service::new("web").with_tags(tags.iter().copied());
    let catalog = catalog_with(2, in_zone("a", "east").with_service(web(&["V1", "canary"])));
    let warning = Check::new("disk", CheckStatus::Warning);
    catalog.at(3, in_zone("b", "east").with_service(web(&["v1"])).with_check(warning));
    catalog.at(4, in_zone("c", "West").with_service(web(&[])).with_check(passing("load")));
    catalog
}

fn selected(selection: &Selection) -> Vec<String> {
    instances(populated().ask(|view| view.only(selection).health("web")))
}

#[test]
fn every_tag_is_needed_in_any_case() {
    assert_eq!(selected(&Selection::new().with_tag("v1")), ["a/web", "b/web"]);
    assert_eq!(selected(&Selection::new().with_tag("v1").with_tag("CANARY")), ["a/web"]);
}

#[test]
fn every_meta_pair_is_needed_exactly() {
    let zone = |zone| Selection::new().with_node_meta("zone", zone);
    assert_eq!(selected(&zone("east").with_node_meta("rack", "b")), ["b/web"]);
    assert!(selected(&zone("west")).is_empty());
}

#[test]
fn passing_drops_warnings_and_keeps_instances_without_checks() {
    assert_eq!(selected(&Selection::new().passing()), ["a/web", "c/web"]);
}

#[test]
fn a_result_that_a_tag_empties_keeps_the_index_of_its_service() {
    let (catalog, none) = (populated(), Selection::new().with_tag("v9"));
    catalog.at(9, on("d", "db"));
    catalog.ask(|view| {
        assert_eq!(index_and_len(view.only(&none).health("web")), (4, 0));
        assert_eq!(index_and_len(view.only(&none).service_nodes("web")), (4, 0));
    });
}

#[test]
fn nodes_and_checks_heed_only_node_meta() {
    let selection = Selection::new().with_node_meta("zone", "east").with_tag("v9").passing();
    populated().ask(|view| {
        assert_eq!(node_names(view.only(&selection).nodes()), ["a", "b"]);
        assert_eq!(check_ids(&view.only(&selection).checks().value), ["disk"]);
    });
}

#[test]
fn a_node_that_joins_a_selection_brings_its_checks_and_services() {
    let (catalog, north) = (populated(), Selection::new().with_node_meta("zone", "north"));
    let checks = catalog.watch(|view| view.only(&north).checks());
    let names = catalog.watch(|view| view.only(&north).service_names());
    catalog.at(9, in_zone("c", "north"));
    assert!(woke(&checks) && woke(&names));
    catalog.ask(|view| {
        assert_eq!(index_and_len(view.only(&north).checks()), (9, 1));
        assert_eq!(index_and_len(view.only(&north).service_names()), (9, 1));
    });
}

#[test]
fn a_kept_health_result_holds_only_the_rows_that_it_shows() {
    use std::sync::Arc;

    use watchpost::unstable::{Callee, Fate, KeptHealth};

    let catalog = Catalog::new();
    for (name, tag) in [("a", "v1"), ("b", "v1"), ("c", "v2")] {
        catalog.apply(host(name).with_service(Service::new("web").with_tags([tag]))).unwrap();
    }
    let (snapshot, selection) = (catalog.read(), Selection::new().with_tag("v1"));
    let all = snapshot.view().health("web").value;
    let holders = || Vec::from_iter(all.iter().map(|row| Arc::strong_count(&row.service)));
    let (before, mut kept) = (holders(), KeptHealth::default());
    kept.refresh(snapshot.view().only(&selection), Callee::Service("web"), |row| {
        if row.node.name == "a" { Fate::Shown } else { Fate::Hidden }
    });
    assert_eq!(holders(), [before[0] + 1, before[1], before[2]]);
}
