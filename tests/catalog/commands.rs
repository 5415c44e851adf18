//! Commands as data: their indexes, their JSON, and the system metadata.

use watchpost::{Applied, Apply, ApplyError, Catalog, Command, Deregistration, Scope, Verb};

use crate::support::*;

fn set(key: &str, value: &str) -> Command {
    Command::set_system_metadata(key, value)
}

fn delete(key: &str) -> Command {
    Command::delete_system_metadata(key)
}

#[test]
fn each_change_takes_the_index_after_the_last() {
    let catalog = Catalog::new();
    let apply = |request| Apply::apply(&catalog, Command::from(request)).unwrap().index;
    assert_eq!([apply(host("a")), apply(host("a")), apply(host("b"))], [2, 2, 3]);
    catalog.at(40, host("c"));
    assert_eq!(apply(host("d")), 41);
}

#[test]
fn an_index_that_is_not_ahead_is_refused() {
    for (catalog, last_index) in [(Catalog::new(), 1), (catalog_with(7, host("a")), 7)] {
        for asked in [0, last_index] {
            let error = catalog.apply_at(asked, host("b")).unwrap_err();
            let ApplyError::IndexNotAhead { index, last, .. } = error else { panic!("{error}") };
            assert_eq!((index, last), (asked, last_index));
        }
        assert_eq!(catalog.ask(|view| view.node("b")).value, None);
    }
}

#[test]
fn the_index_does_not_wrap_round() {
    let refused = catalog_with(u64::MAX, host("a")).apply(host("b"));
    assert!(matches!(refused, Err(ApplyError::IndexNotAhead { .. })));
}

#[test]
fn concurrent_writers_get_distinct_indexes() {
    let catalog = Catalog::new();
    let write = |writer| {
        Vec::from_iter((0..25).map(|n| catalog.apply(host(&format!("{writer}{n}"))).unwrap().index))
    };
    let mut indexes = std::thread::scope(|scope| {
        let other = scope.spawn(|| write("a"));
        [write("b"), other.join().unwrap()].concat()
    });
    indexes.sort_unstable();
    assert_eq!(indexes, Vec::from_iter(2..52));
}

#[test]
fn every_command_and_its_outcome_survive_json() {
    let request = host("a").with_service(proxy("edge", "web")).with_check(passing("disk"));
    let catalog = Catalog::new();
    for command in [
        request.clone().with_skip_node_update(true).into(),
        import("east", request),
        Command::Txn(vec![
            node_op(Verb::Cas, node("a").with_id(X).with_modify_index(2)),
            service_op(Verb::Get, "a", proxy("edge", "web")),
            check_op(Verb::Set, "a", passing("load")),
        ]),
        Deregistration::check("a", "disk").in_scope(&Scope::peer("east")).into(),
        set("k", "v"),
        delete("k"),
    ] {
        let json = serde_json::to_string(&command).unwrap();
        assert_eq!(serde_json::from_str::<Command>(&json).unwrap(), command);
        let applied = catalog.apply(command).unwrap();
        let json = serde_json::to_string(&applied).unwrap();
        assert_eq!(serde_json::from_str::<Applied>(&json).unwrap(), applied);
    }
}

#[test]
fn metadata_keeps_its_create_index_and_ignores_an_equal_write() {
    let catalog = catalog_with(2, set("flag", "off"));
    catalog.at(3, set("flag", "on"));
    assert!(!catalog.at(4, set("flag", "on")).changed);
    let entry = catalog.found(|view| view.system_metadata("FLAG"));
    assert_eq!((&*entry.value, entry.create_index, entry.modify_index), ("on", 2, 3));
}

#[test]
fn deleting_the_newest_metadata_raises_the_index_and_wakes_only_its_readers() {
    let catalog = catalog_with(4, set("a", "1"));
    catalog.at(6, set("b", "2"));
    let all = catalog.watch(|view| view.all_system_metadata());
    let others = catalog.watch(|view| (view.system_metadata("a"), view.node_dump()));
    catalog.at(9, delete("b"));
    assert_eq!((woke(&all), woke(&others)), (true, false));
    assert!(!catalog.at(10, delete("b")).changed);
    assert_eq!(index_and_len(catalog.ask(|view| view.all_system_metadata())), (9, 1));
    assert_eq!(catalog.ask(|view| view.node_dump()).index, 1);
}

#[test]
fn metadata_needs_a_key() {
    for command in [set("", "v"), delete("")] {
        assert_eq!(Catalog::new().apply(command), Err(ApplyError::MissingMetadataKey));
    }
}
