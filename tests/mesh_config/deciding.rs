//! Matching intentions, and deciding by them.

use serde_json::json;
use watchpost::Catalog;
use watchpost::acl::{Rules, Token};
use watchpost::config::{ConfigKind, Decision, IntentionCheck, IntentionOp, ServiceIntentions};

use crate::support::*;

fn office() -> Catalog {
    let intentions = [
        allow("api", "db"),
        deny("web", "db"),
        allow("*", "web"),
        deny("*", "api"),
        deny("intern", "*"),
        deny("contractor", "*"),
        allow("*", "*"),
    ];
    catalog_of((1..).zip(intentions).map(|(number, intention)| create(number, intention)))
}

fn decide(catalog: &Catalog, check: IntentionCheck) -> Decision {
    catalog.ask(|view| view.decide(&check)).value
}

fn upstreams(catalog: &Catalog, service: &str) -> Vec<String> {
    catalog.ask(|view| view.intention_upstreams(service)).value
}

#[test]
fn each_destination_has_an_entry_with_its_sources_by_precedence() {
    let catalog = office();
    let entries = catalog.ask(|view| view.config_entries(ConfigKind::ServiceIntentions)).value;
    assert_eq!(Vec::from_iter(entries.iter().map(|it| it.name())), ["*", "api", "db", "web"]);

    let any = catalog.ask(|view| view.config::<ServiceIntentions>("*")).value.unwrap();
    let sources = Vec::from_iter(any.sources.iter().map(|it| (&*it.name, it.precedence)));
    assert_eq!(sources, [("intern", 6), ("contractor", 6), ("*", 5)]);
}

#[test]
fn lists_are_by_precedence_and_then_by_name() {
    let catalog = office();
    let all = ["api>db", "web>db", "*>api", "*>web", "contractor>*", "intern>*", "*>*"];
    assert_eq!(pairs(catalog.ask(|view| view.intentions())), all);
    let to_db = ["api>db", "web>db", "contractor>*", "intern>*", "*>*"];
    assert_eq!(pairs(catalog.ask(|view| view.intentions_to("DB"))), to_db);
    assert_eq!(pairs(catalog.ask(|view| view.intentions_to("*"))), all[4..]);
    let from_intern = ["*>api", "*>web", "intern>*", "*>*"];
    assert_eq!(pairs(catalog.ask(|view| view.intentions_from("Intern"))), from_intern);
}

#[test]
fn the_highest_precedence_decides_in_any_case() {
    let catalog = office();
    for (source, destination, allowed, has_exact) in [
        ("intern", "web", true, false),
        ("INTERN", "db", false, false),
        ("Api", "DB", true, true),
        ("WEB", "db", false, true),
        ("db", "api", false, false),
        ("db", "cache", true, false),
    ] {
        let decision = decide(&catalog, IntentionCheck::new(source, destination));
        let found = (decision.allowed, decision.has_exact);
        assert_eq!(found, (allowed, has_exact), "{source} to {destination}");
    }
}

#[test]
fn with_no_match_the_default_decides_and_tokens_turn_it_to_deny() {
    let catalog = catalog_of([IntentionOp::Set(allow("api", "db"))]);
    let check = || IntentionCheck::new("web", "db");
    let outcome = |check| decide(&catalog, check);
    assert!(outcome(check()).allowed && outcome(check()).default_allow);
    assert!(!outcome(check().with_default_allow(false)).allowed);

    catalog.ok(Token::anonymous(Rules::new()));
    assert_eq!(outcome(check()), Decision::default());
    assert!(outcome(check().with_default_allow(true)).allowed);
    assert!(outcome(IntentionCheck::new("api", "db")).allowed);
}

#[test]
fn a_peers_service_is_not_the_local_one_of_its_name() {
    let sources = json!({"Meta": {"external-source": "terraform"}, "Sources": [
        {"Name": "web", "Peer": "east", "Action": "allow"},
        {"Name": "*", "Peer": "east", "Action": "deny"},
        {"Name": "web", "Action": "deny"},
    ]});
    let catalog = catalog_of([entry("service-intentions", "db", sources)]);
    let from =
        |source, peer| decide(&catalog, IntentionCheck::new(source, "db").with_source_peer(peer));
    assert!(from("web", "EAST").allowed && !from("web", "").allowed);
    assert!(!from("api", "east").allowed && from("api", "").allowed);
    assert_eq!(from("web", "east").external_source, "terraform");
    assert_eq!(from("web", "west").external_source, "");

    let local = catalog.ask(|view| view.intentions_from("web")).value;
    assert_eq!(Vec::from_iter(local.iter().map(|it| &*it.source_peer)), [""]);
}

#[test]
fn upstreams_are_the_allowed_services_but_oneself_and_the_servers() {
    let catalog = office();
    for service in ["api", "db", "web", "consul"] {
        catalog.ok(instance("host", service));
    }
    assert_eq!(upstreams(&catalog, "API"), ["db", "web"]);
    assert!(upstreams(&catalog, "web").is_empty());
    assert_eq!(upstreams(&catalog, "intern"), ["web"]);

    // A name with only a proxy counts once it has a virtual IP, and the proxy's own never does.
    catalog.ok(sidecar("cache"));
    catalog.ok(sidecar("DB"));
    assert_eq!(upstreams(&catalog, "api"), ["db", "web"]);
    catalog.ok(give_virtual_ips());
    assert_eq!(upstreams(&catalog, "api"), ["cache", "db", "web"]);
}

#[test]
fn permissions_make_an_upstream_but_allow_a_connection_only_if_asked_to() {
    let catalog = catalog_of([speaks("db", "http"), by_path("web", "db")]);
    catalog.ok(Token::anonymous(Rules::new()));
    catalog.ok(instance("host", "db"));
    catalog.ok(instance("host", "api"));
    assert_eq!(upstreams(&catalog, "web"), ["db"]);

    let check = IntentionCheck::new("web", "db");
    let strict = decide(&catalog, check.clone().with_default_allow(true));
    assert!(!strict.allowed && strict.has_permissions);
    assert!(decide(&catalog, check.with_allow_permissions(true)).allowed);
}
