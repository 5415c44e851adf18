//! Storing, finding and removing entries.

use serde_json::json;
use watchpost::config::{ConfigEntry, ConfigKind, ProxyDefaults, ServiceDefaults};
use watchpost::{ApplyError, Catalog, Command};

use crate::support::*;

#[test]
fn an_entry_is_normalized_found_in_any_case_and_keeps_its_create_index() {
    let catalog = Catalog::new();
    assert_eq!(catalog.ask(|view| view.all_config_entries()).index, 1);
    let created = catalog.ok(speaks("Web", "HTTP"));
    let stored = || catalog.ask(|view| view.config::<ServiceDefaults>("WEB"));
    let web = stored().value.unwrap();
    assert_eq!((&*web.name, &*web.protocol, web.modify_index), ("Web", "http", created));

    let modified = catalog.ok(speaks("web", "grpc"));
    let web = stored().value.unwrap();
    assert_eq!((&*web.protocol, web.create_index, web.modify_index), ("grpc", created, modified));

    let deleted = catalog.ok(delete(ConfigKind::ServiceDefaults, "wEb"));
    assert_eq!((stored().index, stored().value), (deleted, None));

    catalog.ok(entry("proxy-defaults", "", json!({})));
    assert!(catalog.ask(|view| view.config::<ProxyDefaults>("global")).value.is_some());
}

#[test]
fn lists_follow_kind_and_name() {
    let catalog =
        catalog_of([redirect("a", "z"), speaks("Z", "tcp"), speaks("b", "tcp"), all_speak("tcp")]);
    let names = |all: Vec<ConfigEntry>| Vec::from_iter(all.iter().map(|it| it.name().to_owned()));
    let defaults = catalog.ask(|view| view.config_entries(ConfigKind::ServiceDefaults));
    assert_eq!(names(defaults.value), ["b", "Z"]);
    let all = catalog.ask(|view| view.all_config_entries());
    assert_eq!(names(all.value), ["global", "b", "Z", "a"]);
}

#[test]
fn writing_an_equal_entry_or_removing_an_absent_one_changes_nothing() {
    let catalog = catalog_of([speaks("web", "http")]);
    let stored = catalog.ask(|view| view.config_entry(ConfigKind::ServiceDefaults, "web"));
    let absent = delete(ConfigKind::ServiceRouter, "web");
    for command in [speaks("web", "HTTP").into(), stored.value.unwrap().into(), absent] {
        let applied = catalog.apply(command).unwrap();
        assert_eq!((applied.changed, applied.index), (false, stored.index));
    }
}

#[test]
fn compare_and_swap_needs_the_modify_index_and_zero_only_creates() {
    let catalog = Catalog::new();
    let set = |protocol, cas| Command::set_config(speaks("web", protocol), Some(cas));
    let kind = ConfigKind::ServiceDefaults;
    let delete = |cas| Command::delete_config(kind, "web", Some(cas));

    catalog.refuses(set("http", 7), "stale");
    let first = catalog.ok(set("http", 0));
    let lost = catalog.refuses(set("tcp", 0), "stale");
    assert!(lost.is_stale());
    assert!(matches!(lost, ApplyError::Stale { expected: 0, found, .. } if found == first));
    let second = catalog.ok(set("grpc", first));
    catalog.refuses(set("grpc", first), "stale");

    catalog.refuses(delete(first), "stale");
    catalog.refuses(delete(0), "stale");
    catalog.ok(delete(second));
    catalog.refuses(delete(second), "stale");
}

#[test]
fn weights_must_total_a_hundred() {
    let catalog = catalog_of([all_speak("http")]);
    let thirds = |last: f64| {
        let legs = [("a", 33.33), ("b", 33.33), ("c", last)];
        let splits = legs.map(|(service, weight)| json!({"Service": service, "Weight": weight}));
        entry("service-splitter", "main", json!({"Splits": splits}))
    };
    assert!(matches!(catalog.refuses(thirds(33.33), "100"), ApplyError::InvalidEntry(_)));
    catalog.ok(thirds(33.34));
}

#[test]
fn a_subset_filter_must_parse() {
    let catalog = Catalog::new();
    let subset = |filter| resolver("web", json!({"Subsets": {"v1": {"Filter": filter}}}));
    let error = catalog.refuses(subset("Service.Meta.version =="), "not a valid expression");
    assert!(matches!(error, ApplyError::SubsetFilter { subset, .. } if subset == "v1"));
    catalog.ok(subset("Service.Meta.version == 1"));
}

#[test]
fn turning_on_permissive_tls_needs_the_mesh_entry_but_keeping_it_does_not() {
    for (kind, name) in [("service-defaults", "web"), ("proxy-defaults", "global")] {
        let catalog = Catalog::new();
        let mode =
            |mode, note| entry(kind, name, json!({"MutualTLSMode": mode, "Meta": {"note": note}}));
        let mesh = |allow| entry("mesh", "", json!({"AllowEnablingPermissiveMutualTLS": allow}));

        let error = catalog.refuses(mode("permissive", "a"), "AllowEnablingPermissiveMutualTLS");
        assert_eq!(error, ApplyError::PermissiveMutualTls);
        catalog.ok(mesh(true));
        catalog.ok(mode("permissive", "a"));
        catalog.ok(mesh(false));
        catalog.ok(mode("permissive", "b"));
        catalog.ok(mode("strict", "b"));
        catalog.refuses(mode("permissive", "b"), "permissive");
    }
}
