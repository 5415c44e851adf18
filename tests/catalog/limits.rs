//! Limits keep new commands out, and never a logged one. What is repeated is shared.

use watchpost::config::{
    Intention, IntentionAction, IntentionOp, IntentionSource, ServiceIntentions,
};
use watchpost::unstable::Allowance;
use watchpost::{
    ApplyError, Catalog, CatalogView, Check, CheckStatus, Command, Deregistration, Edition,
    Registration, Service, Verb,
};

use crate::support::*;

fn tagged(tags: usize) -> Service {
    Service::new("web").with_tags((0..tags).map(|tag| format!("tag-{tag:05}")))
}

fn check(number: usize) -> Check {
    passing(&format!("c{number}")).for_service("web")
}

fn with_checks(service: Service, checks: usize) -> Registration {
    (0..checks).map(check).fold(host("a").with_service(service), Registration::with_check)
}

/// The message, having seen that `admit` agrees and that nothing changed.
#[track_caller]
fn refusal(catalog: &Catalog, command: impl Into<Command>) -> String {
    let (command, before) = (command.into(), catalog.read().last_index());
    let error = catalog.admit(&command).expect_err("it is past a limit");
    assert_eq!(catalog.apply(command.clone()), Err(error.clone()));
    assert_eq!(catalog.apply_as(None, command), Ok(Err(error.clone())));
    assert_eq!(catalog.read().last_index(), before);
    let cause = error.failed_operations().first().map_or(&error, |(_, cause)| cause);
    assert!(matches!(cause, ApplyError::TooLarge { .. }), "{error}");
    error.to_string()
}

/// How many of the commands are applied before one is refused.
fn accepted<C: Into<Command>>(catalog: &Catalog, command: impl Fn(usize) -> C) -> usize {
    let count = (0..5000).take_while(|&number| catalog.apply(command(number)).is_ok()).count();
    refusal(catalog, command(count));
    count
}

fn copies_of_tags(catalog: &Catalog) -> usize {
    let checks = catalog.ask(|view| view.checks()).value;
    std::collections::HashSet::<_>::from_iter(checks.iter().map(|it| it.service_tags.as_ptr()))
        .len()
}

#[test]
fn what_users_bring_is_accepted() {
    let catalog = Catalog::new();
    catalog.apply(with_checks(tagged(1000), 200)).unwrap();
    Catalog::new().apply(with_checks(tagged(20_000), 10)).unwrap();
    Catalog::new().apply(with_checks(tagged(5), 2000)).unwrap();
    catalog.apply(on(&"n".repeat(512), &"s".repeat(512))).unwrap();
    catalog.apply(host("sync").with_check(passing("alive").with_output("x".repeat(4096)))).unwrap();
    let instances = (0..5000).map(|n| service_op(Verb::Set, "sync", Service::new(format!("s{n}"))));
    catalog.apply(Vec::from_iter(instances)).unwrap();
}

#[test]
fn a_registration_past_the_limits_is_refused_but_replays_with_one_copy_of_its_tags() {
    let (catalog, huge) = (Catalog::new(), with_checks(tagged(20_000), 2000));
    assert!(refusal(&catalog, huge.clone()).contains("in each of 2000 checks"));
    catalog.replay(Edition::V1, huge.clone().into()).unwrap();
    assert_eq!(copies_of_tags(&catalog), 1);
    assert_eq!(catalog.found(|view| view.check("a", "c1999")).service_tags, tagged(20_000).tags);

    // It can be repeated, reported on and removed, but not added to.
    assert!(!catalog.apply(huge).unwrap().changed);
    catalog.apply(host("a").with_check(check(7).with_status(CheckStatus::Critical))).unwrap();
    assert_eq!(copies_of_tags(&catalog), 1);
    refusal(&catalog, host("a").with_check(check(2000)));
    catalog.apply(Deregistration::service("a", "web")).unwrap();
}

#[test]
fn tags_and_checks_cannot_multiply_one_command_at_a_time() {
    let catalog = catalog_with(2, host("a").with_service(tagged(20_000)));
    assert_eq!(accepted(&catalog, |n| host("a").with_check(check(n))), 17);
    assert_eq!(copies_of_tags(&catalog), 1);
    refusal(&catalog, vec![check_op(Verb::Set, "a", check(17))]);

    let checks_first = catalog_with(2, with_checks(tagged(0), 100));
    refusal(&checks_first, host("a").with_service(tagged(20_000)));
    refusal(&checks_first, import("east", with_checks(tagged(20_000), 100)));
}

#[test]
fn a_large_node_and_its_instances_cannot_multiply() {
    let (text, service) = ("x".repeat(100_000), |n| Service::new(format!("s{n}")));
    let large_node = Registration::new(node("a").with_meta("key", &*text));
    let large_check = host("a").with_check(passing("disk").with_notes(&*text));
    let many = || Vec::from_iter((0..200).map(|n| service_op(Verb::Set, "a", service(n))));
    for large in [large_node, large_check] {
        let catalog = catalog_with(2, large.clone());
        assert_eq!(accepted(&catalog, |n| vec![service_op(Verb::Set, "a", service(n))]), 167);

        let instances_first = catalog_with(2, host("a"));
        instances_first.apply(many()).unwrap();
        assert!(refusal(&instances_first, large).contains("each of 200 instances"));
    }

    let catalog = catalog_with(2, host("a"));
    catalog.apply(many()).unwrap();
    assert!(accepted(&catalog, |n| host("a").with_check(passing(&format!("c{n}")))) > 300);
    let failed = passing("c0").with_status(CheckStatus::Critical).with_output("x".repeat(4096));
    catalog.apply(host("a").with_check(failed)).expect("a check can always report");
}

#[test]
fn long_names_are_refused_but_replay_and_can_be_removed() {
    let (catalog, long) = (Catalog::new(), "x".repeat(513));
    for (field, request) in [
        ("Node", host(&long)),
        ("Service.Service", on("a", &long)),
        ("Service.ID", host("a").with_service(Service::new("web").with_id(&*long))),
        ("Namespace", host("a").with_service(Service::new("web").with_namespace(&*long))),
        ("DestinationServiceName", host("a").with_service(proxy("p", &long))),
        ("CheckID", host("a").with_check(passing(&long))),
    ] {
        assert!(refusal(&catalog, request.clone()).contains(&format!("{field}: 513")));
        catalog.at(catalog.read().last_index() + 1, request);
    }
    refusal(&catalog, vec![node_op(Verb::Set, node(&long))]);
    assert!(catalog.apply(vec![node_op(Verb::Delete, node(&long))]).unwrap().changed);
    assert!(refusal(&catalog, with_checks(tagged(0), 10_001)).contains("limit of 10000"));
}

#[test]
fn a_destinations_meta_and_its_sources_cannot_multiply() {
    let entry = |sources: usize| {
        let mut entry = ServiceIntentions::new("db");
        entry.meta.extend((0..64).map(|key| (format!("key-{key:02}"), "x".repeat(512))));
        entry.sources.extend(
            (0..sources).map(|n| IntentionSource::new(format!("s{n}"), IntentionAction::Allow)),
        );
        entry
    };
    let catalog = catalog_with(2, entry(495));
    refusal(&catalog, entry(1000));
    let set = |n| IntentionOp::Set(Intention::new(format!("new{n}"), "db", IntentionAction::Deny));
    assert_eq!(accepted(&catalog, set), 5);
    catalog.apply(IntentionOp::Set(Intention::new("s0", "db", IntentionAction::Deny))).unwrap();
}

#[test]
fn a_trial_stops_at_its_allowance_and_a_small_query_does_not() {
    let catalog = Catalog::new();
    for n in 0..50 {
        catalog.apply(on(&format!("n{n}"), "web").with_check(passing("alive"))).unwrap();
        catalog.apply(on("a", &format!("s{n}"))).unwrap();
    }
    let is_large = |query: fn(CatalogView<'_, '_>) -> usize| {
        let allowance = Allowance::of_rows(10);
        let rows = query(catalog.read().view().within(&allowance));
        assert!(rows <= 10);
        allowance.is_exceeded()
    };
    assert!(is_large(|view| view.checks().value.len()));
    assert!(is_large(|view| view.nodes().value.len()));
    assert!(is_large(|view| view.health("web").value.len()));
    assert!(is_large(|view| view.service_nodes("web").value.len()));
    assert!(is_large(|view| view.services().value.len()));
    assert!(is_large(|view| view.services_where(|_| false).value.len()));
    assert!(is_large(|view| view.node_services("a").value.map_or(0, |it| it.services.len())));
    assert!(!is_large(|view| view.health("s1").value.len()));
}

#[test]
fn a_transaction_lists_every_operation_that_failed() {
    let catalog = catalog_with(2, host("a"));
    let positions = |operations| {
        let error = catalog.apply(operations).unwrap_err();
        Vec::from_iter(error.failed_operations().iter().map(|(position, _)| *position))
    };
    let web = |verb, node| service_op(verb, node, Service::new("web"));
    let operations =
        vec![web(Verb::Get, "a"), web(Verb::Set, "a"), web(Verb::Get, "a"), web(Verb::Set, "b")];
    assert_eq!(positions(operations), [0, 3]);
    assert_eq!(
        positions(vec![web(Verb::Set, "a"), web(Verb::Set, ""), web(Verb::Get, "")]),
        [1, 2]
    );
    assert_eq!(catalog.read().last_index(), 2);
}
