//! What a registration stores, and what it refuses.

use std::time::Duration;

use watchpost::{
    ApplyError, Catalog, Check, CheckStatus, InvalidRecord, Locality, Node, Registration, Service,
    Weights,
};

use crate::support::*;

fn web_with_check() -> Registration {
    on("a", "web").with_check(passing("alive").for_service("web"))
}

/// The create and modify indexes of the node, the instance and the check.
fn stamps(catalog: &Catalog) -> [(u64, u64); 3] {
    let row = catalog.ask(|view| view.health("web")).value.remove(0);
    let (node, service, check) = (&row.node, &row.service, &row.checks[0]);
    [
        (node.create_index, node.modify_index),
        (service.create_index, service.modify_index),
        (check.create_index, check.modify_index),
    ]
}

#[test]
fn repeating_a_registration_changes_nothing_and_wakes_nobody() {
    let catalog = catalog_with(5, web_with_check());
    let watch = catalog.watch(|view| (view.node_dump(), view.health("web")));
    let applied = catalog.at(9, web_with_check());
    assert_eq!((applied.index, applied.changed), (5, false));
    assert_eq!(stamps(&catalog), [(5, 5); 3]);
    assert!(!woke(&watch));
}

#[test]
fn an_edit_to_any_one_field_is_stored_and_stamps_only_its_record() {
    fn service(request: &mut Registration) -> &mut Service {
        request.service.as_mut().expect("there is an instance")
    }
    fn locality() -> Option<Box<Locality>> {
        Some(Box::new(Locality::new("west", "b")))
    }
    type Edit = fn(&mut Registration);
    let edits: [(usize, Edit); 7] = [
        (0, |it| it.node.locality = locality()),
        (1, |it| service(it).socket_path = "/run/web".into()),
        (1, |it| service(it).locality = locality()),
        (2, |it| it.checks[0].check_type = "ttl".into()),
        (2, |it| it.checks[0].interval = Duration::from_secs(1)),
        (2, |it| it.checks[0].timeout = Duration::from_secs(1)),
        (2, |it| it.checks[0].exposed_port = 21500),
    ];
    for (record, edit) in edits {
        let catalog = catalog_with(5, web_with_check());
        let watch = catalog.watch(|view| view.health("web"));
        let mut request = web_with_check();
        edit(&mut request);
        catalog.at(9, request.clone());

        let mut expected = [(5, 5); 3];
        expected[record] = (5, 9);
        assert_eq!(stamps(&catalog), expected, "{request:?}");
        assert!(woke(&watch), "{request:?}");
        assert!(!catalog.at(10, request).changed, "the edit was stored");
    }
}

#[test]
fn indexes_in_a_request_are_ignored() {
    let catalog = catalog_with(5, web_with_check());
    let mut request = web_with_check();
    (request.node.create_index, request.checks[0].modify_index) = (77, 78);
    assert!(!catalog.at(6, request).changed);
}

#[test]
fn a_node_is_replaced_whole_and_keeps_what_is_on_it() {
    let mut request = web_with_check();
    request.node = node("a").with_meta("zone", "a");
    let catalog = catalog_with(2, request);
    catalog.at(3, host("a"));
    assert!(catalog.found(|view| view.node("a")).meta.is_empty());
    assert_eq!(stamps(&catalog), [(2, 3), (2, 2), (2, 2)]);
}

#[test]
fn skipping_the_node_update_still_creates_a_missing_node() {
    let skipping = |address| Registration::new(Node::new("a", address)).with_skip_node_update(true);
    let catalog = catalog_with(2, skipping("10.0.0.1"));
    catalog.at(3, skipping("").with_service(Service::new("web")));
    assert_eq!(catalog.found(|view| view.node("a")).address, "10.0.0.1");
    assert_eq!(catalog.health("web"), (3, 1));
}

#[test]
fn a_check_of_an_unknown_service_undoes_the_whole_registration() {
    let catalog = Catalog::new();
    let error =
        catalog.apply(on("a", "web").with_check(passing("c").for_service("db"))).unwrap_err();
    assert!(error.to_string().starts_with("Missing service registration"), "{error}");
    assert!(catalog.stats().tables.iter().all(|table| table.rows == 0));
}

#[test]
fn a_check_without_a_status_is_critical_and_copies_its_instance() {
    let json = r#"{"Node": "a", "Address": "10.0.0.1",
        "Service": {"Service": "web", "Tags": ["v1"]}, "Check": {"Name": "c", "ServiceID": "web"}}"#;
    let catalog = catalog_with(2, serde_json::from_str::<Registration>(json).unwrap());
    let check = catalog.found(|view| view.check("a", "c"));
    assert_eq!((check.status, &*check.service_name), (CheckStatus::Critical, "web"));
    assert_eq!(check.service_tags, ["v1"]);
}

#[test]
fn a_check_keeps_its_copy_of_the_instance_until_it_is_written_again() {
    let catalog = catalog_with(2, web_with_check());
    let api = host("a").with_service(Service::new("api").with_id("web").with_tags(["v2"]));
    catalog.at(3, api.clone());
    assert_eq!(catalog.found(|view| view.check("a", "alive")).service_name, "web");

    catalog.at(4, api.with_check(passing("alive").for_service("web")));
    let check = catalog.found(|view| view.check("a", "alive"));
    assert_eq!((&*check.service_name, &*check.service_tags[0]), ("api", "v2"));
}

#[test]
fn weights_out_of_range_are_stored_as_ones() {
    let mut service = Service::new("web").with_weights(Weights::new(5, 7));
    service.weights.passing = 0;
    let catalog = catalog_with(2, host("a").with_service(service));
    assert_eq!(catalog.found(|view| view.service("a", "web")).weights, Weights::new(1, 1));
}

#[test]
fn bad_service_meta_is_refused_in_registrations_and_imports() {
    let web = || Service::new("web");
    let crowded = (0..65).fold(web(), |web, key| web.with_meta(key.to_string(), ""));
    for (service, fault) in [
        (crowded, InvalidRecord::TooManyMetaPairs(65)),
        (web().with_meta("k", "v".repeat(513)), InvalidRecord::MetaValueTooLong("k".into())),
        (web().with_meta("a.b", ""), InvalidRecord::InvalidMetaKey("a.b".into())),
        (web().with_meta("consul-x", ""), InvalidRecord::ReservedMetaKey("consul-x".into())),
    ] {
        let request = host("a").with_service(service);
        for command in [request.clone().into(), import("east", request)] {
            assert_eq!(Catalog::new().apply(command), Err(ApplyError::Invalid(fault.clone())));
        }
    }
}

#[test]
fn a_check_may_name_its_node_in_another_case_but_not_another_node() {
    let naming = |name| host("a").with_check(Check::new("c", CheckStatus::Warning).with_node(name));
    let catalog = catalog_with(2, naming("A"));
    let refused = catalog.apply(naming("b"));
    assert!(matches!(refused, Err(ApplyError::Invalid(InvalidRecord::CheckOnOtherNode { .. }))));
}

#[test]
fn the_best_address_falls_back_to_the_node_and_its_index() {
    let node = node("a").with_tagged_address("wan", "1.2.3.4");
    let catalog = catalog_with(2, Registration::new(node.clone()));
    catalog.at(3, Registration::new(node).with_service(Service::new("web").with_port(80)));
    let row = catalog.ask(|view| view.health("web")).value.remove(0);
    for (wan, address) in [(true, "1.2.3.4:80"), (false, "10.0.0.1:80")] {
        let best = row.best_address(wan);
        assert_eq!((best.index, &*best.to_string()), (2, address));
    }
}
