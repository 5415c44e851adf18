//! Who may read and write entries and intentions.

use serde_json::json;
use watchpost::acl::Access::{Read, Write};
use watchpost::acl::{Authorizer, Rules, SecretHash, Token};
use watchpost::config::{ConfigEntry, IntentionOp};
use watchpost::{ApplyError, Catalog, Command};

use crate::support::*;

/// The names of the callers for whom `may` holds.
fn those_who(may: impl Fn(&Rules) -> bool) -> String {
    let callers = [
        ("nobody", Rules::new()),
        ("web-r", Rules::new().with_service("web", Read)),
        ("web-w", Rules::new().with_service("web", Write)),
        ("edge-r", Rules::new().with_service("edge", Read)),
        ("all-w", Rules::new().with_service_prefix("", Write)),
        ("mesh-r", Rules::new().with_mesh(Read)),
        ("mesh-w", Rules::new().with_mesh(Write)),
        ("op-r", Rules::new().with_operator(Read)),
        ("op-w", Rules::new().with_operator(Write)),
    ];
    Vec::from_iter(callers.iter().filter(|(_, rules)| may(rules)).map(|it| it.0)).join(" ")
}

fn writers(catalog: &Catalog, command: impl Into<Command>) -> String {
    let command = command.into();
    those_who(|rules| rules.authorize(catalog.read().view(), &command).is_ok())
}

fn intentions_to(destination: &str) -> ConfigEntry {
    entry(
        "service-intentions",
        destination,
        json!({"Sources": [{"Name": "edge", "Action": "deny"}]}),
    )
}

#[test]
fn each_kind_has_its_readers_and_writers() {
    let (everyone, mesh_writers) = (those_who(|_| true), "mesh-w op-w");
    let (web_readers, web_writers) = ("web-r web-w all-w", "web-w all-w");
    for (entry, readers, expected) in [
        (all_speak("http"), &*everyone, mesh_writers),
        (entry("mesh", "", json!({})), &everyone, mesh_writers),
        (export("web"), "mesh-r mesh-w op-r op-w", mesh_writers),
        (listener("tcp", &["web"]), "edge-r all-w", mesh_writers),
        (speaks("WEB", "http"), web_readers, web_writers),
        (redirect("web", "edge"), web_readers, web_writers),
        (split("web", "edge"), web_readers, web_writers),
        (entry("service-router", "web", json!({})), web_readers, web_writers),
        (intentions_to("web"), web_readers, web_writers),
        (intentions_to("*"), "web-r web-w edge-r all-w", mesh_writers),
    ] {
        let (kind, catalog) = (entry.kind(), Catalog::new());
        assert_eq!(those_who(|it| it.readable([entry.clone()]).len() == 1), readers, "{kind}");
        assert_eq!(writers(&catalog, delete(kind, entry.name())), expected, "{kind}");
        assert_eq!(writers(&catalog, entry), expected, "{kind}");
    }
}

#[test]
fn an_intention_is_read_from_either_side_and_written_from_its_destination() {
    let mut from_peer = allow("web", "db");
    from_peer.source_peer = "east".into();
    for (intention, readers, expected) in [
        (allow("edge", "web"), "web-r web-w edge-r all-w", "web-w all-w"),
        (allow("web", "db"), "web-r web-w all-w", "all-w"),
        (from_peer, "all-w", "all-w"),
        (allow("web", "*"), "web-r web-w edge-r all-w", "mesh-w op-w"),
    ] {
        assert_eq!(those_who(|it| it.readable([intention.clone()]).len() == 1), readers);
        let removal = remove(&intention.source_name, &intention.destination_name);
        for edit in [removal, create(1, intention.clone()), IntentionOp::Set(intention)] {
            assert_eq!(writers(&Catalog::new(), edit), expected);
        }
    }
}

#[test]
fn an_edit_by_id_needs_the_stored_destination_too_and_does_not_name_it() {
    let catalog = catalog_of([create(1, allow("web", "vault")), create(2, allow("api", "web"))]);
    let update =
        |number, destination| IntentionOp::Update(numbered(number, allow("a", destination)));
    let delete = |number| IntentionOp::delete(id(number));
    assert_eq!(writers(&catalog, update(1, "web")), "all-w");
    assert_eq!(writers(&catalog, update(2, "vault")), "all-w");
    assert_eq!(writers(&catalog, update(2, "web")), "web-w all-w");
    assert_eq!(writers(&catalog, delete(9)), "web-w all-w mesh-w op-w");

    catalog.ok(Token::new("web", "a secret", Rules::new().with_service("web", Write)));
    let as_web = |edit: IntentionOp| catalog.apply_as(Some(SecretHash::of("a secret")), edit);
    for edit in [update(1, "web"), delete(1)] {
        let refusal = as_web(edit).unwrap_err().to_string();
        assert!(refusal.contains(&id(1)) && !refusal.contains("vault"), "{refusal}");
    }
    assert_eq!(as_web(delete(9)), Ok(Err(ApplyError::MissingIntention(id(9)))));
    assert!(as_web(delete(2)).unwrap().unwrap().changed);
}

#[test]
fn a_binding_is_read_with_its_service() {
    let catalog = catalog_of([all_speak("http"), listener("http", &["api", "web"])]);
    let bindings = catalog.ask(|view| view.ingress_services("edge")).value;
    let seen = Rules::new().with_service("web", Read).readable(bindings.clone());
    assert_eq!(seen, bindings[1..]);
}
