//! Editing intentions by ID and by name.

use serde_json::json;
use watchpost::config::{ConfigKind, Intention, IntentionAction, IntentionOp};
use watchpost::{ApplyError, Catalog};

use crate::support::*;

fn stored(catalog: &Catalog, number: u8) -> Option<Intention> {
    catalog.ask(|view| view.intention(&id(number))).value
}

fn destinations(catalog: &Catalog) -> Vec<String> {
    let entries = catalog.ask(|view| view.config_entries(ConfigKind::ServiceIntentions)).value;
    entries.iter().map(|entry| entry.name().to_owned()).collect()
}

/// Made at second 100.
fn update(number: u8, intention: Intention) -> IntentionOp {
    let mut intention = numbered(100, intention);
    intention.id = id(number);
    IntentionOp::Update(intention)
}

#[test]
fn a_created_intention_reads_back_whole() {
    let catalog = Catalog::new();
    let mut intention = numbered(1, allow("web", "db"));
    intention.description = "for orders".into();
    intention.meta.insert("team".into(), "shop".into());
    let index = catalog.ok(IntentionOp::Create(intention.clone()));

    (intention.create_index, intention.modify_index, intention.precedence) = (index, index, 9);
    intention.source_namespace = "default".into();
    intention.destination_namespace = "default".into();
    assert_eq!(stored(&catalog, 1), Some(intention.clone()));
    assert_eq!(catalog.ask(|view| view.intention_between("WEB", "", "Db")).value, Some(intention));
    assert_eq!(catalog.ask(|view| view.intention("")).value, None);
}

#[test]
fn names_and_ids_are_each_used_once() {
    let catalog = catalog_of([create(1, allow("web", "db")), create(2, allow("api", "db"))]);
    let twice = catalog.refuses(create(3, deny("WEB", "DB")), "duplicate intention");
    assert!(matches!(twice, ApplyError::DuplicateIntention { .. }));
    catalog.refuses(update(2, deny("web", "db")), "duplicate intention");
    let taken = catalog.refuses(create(1, allow("web", "cache")), "already");
    assert_eq!(taken, ApplyError::IntentionIdTaken(id(1)));
}

#[test]
fn an_update_keeps_the_create_time_and_may_change_both_names() {
    let catalog = catalog_of([create(1, allow("web", "db")), create(2, allow("api", "db"))]);
    catalog.ok(update(1, deny("shop", "db")));
    let updated = stored(&catalog, 1).unwrap();
    assert_eq!((&*updated.source_name, updated.action), ("shop", IntentionAction::Deny));
    assert_eq!((updated.created_at, updated.updated_at), (time(1), time(100)));
    assert!(!catalog.apply(update(1, deny("shop", "db"))).unwrap().changed);

    catalog.ok(update(1, deny("shop", "cache")));
    assert_eq!(pairs(catalog.ask(|view| view.intentions())), ["api>db", "shop>cache"]);
    catalog.refuses(update(2, deny("shop", "cache")), "duplicate intention");
    catalog.ok(update(2, deny("api", "cache")));
    assert_eq!(destinations(&catalog), ["cache"]);
    assert_eq!(stored(&catalog, 2).unwrap().created_at, time(2));
}

#[test]
fn the_entry_goes_with_its_last_source() {
    let catalog = catalog_of([create(1, allow("web", "db")), create(2, allow("api", "DB"))]);
    assert_eq!(destinations(&catalog), ["db"]);
    catalog.ok(remove("WEB", "db"));
    assert!(!catalog.apply(remove("web", "db")).unwrap().changed);
    catalog.ok(IntentionOp::delete(id(2)));
    assert!(destinations(&catalog).is_empty());
    assert!(!catalog.apply(remove("web", "db")).unwrap().changed);

    for unknown in [IntentionOp::delete(id(2)), update(2, allow("api", "db"))] {
        assert_eq!(catalog.refuses(unknown, "not found"), ApplyError::MissingIntention(id(2)));
    }
}

#[test]
fn writing_by_name_takes_the_ids_of_that_destination_away() {
    let catalog = catalog_of([create(1, allow("web", "db")), create(2, allow("web", "api"))]);
    catalog.ok(IntentionOp::Set(deny("*", "db")));
    assert_eq!(pairs(catalog.ask(|view| view.intentions_to("db"))), ["web>db", "*>db"]);
    assert_eq!(stored(&catalog, 1), None);

    for by_id in [create(3, allow("shop", "db")), update(2, allow("shop", "db"))] {
        assert_eq!(catalog.refuses(by_id, "by ID"), ApplyError::IntentionsHaveNoIds("db".into()));
    }
    catalog.ok(update(2, deny("web", "api")));
}

#[test]
fn setting_replaces_one_source_and_keeps_the_entrys_meta() {
    let fields = json!({"Meta": {"team": "data"}, "Sources": [{"Name": "web", "Action": "allow"}]});
    let catalog = catalog_of([entry("service-intentions", "db", fields)]);
    let read = |peer| catalog.ask(|view| view.intention_between("web", peer, "db")).value.unwrap();
    assert!(!catalog.apply(IntentionOp::Set(read(""))).unwrap().changed);

    let mut from_peer = allow("web", "db");
    from_peer.source_peer = "east".into();
    catalog.ok(IntentionOp::Set(from_peer));
    catalog.ok(IntentionOp::Set(deny("web", "db")));
    assert_eq!(
        (read("").action, read("east").action),
        (IntentionAction::Deny, IntentionAction::Allow)
    );
    assert_eq!(read("").meta["team"], "data");

    let mut other_meta = read("");
    other_meta.meta.insert("team".into(), "shop".into());
    assert_eq!(catalog.refuses(IntentionOp::Set(other_meta), "Meta"), ApplyError::IntentionMeta);
}

#[test]
fn setting_never_drops_the_meta_of_another_intention() {
    let mut with_meta = allow("web", "db");
    with_meta.meta.insert("team".into(), "shop".into());
    catalog_of([create(1, with_meta)]).refuses(IntentionOp::Set(deny("api", "db")), "LegacyMeta");
}

#[test]
fn permissions_can_be_set_by_name_alone_and_need_http() {
    let written = catalog_of([speaks("db", "http"), by_path("web", "db")]);
    let intention = written.ask(|view| view.intentions()).value.remove(0);

    let catalog = Catalog::new();
    catalog.refuses(IntentionOp::Set(intention.clone()), "L7");
    catalog.ok(speaks("db", "http"));
    catalog.refuses(create(1, intention.clone()), "Permissions");
    catalog.ok(IntentionOp::Set(intention.clone()));
    assert_eq!(catalog.ask(|view| view.intentions()).value[0].permissions, intention.permissions);
}

#[test]
fn malformed_intentions_are_refused() {
    let catalog = Catalog::new();
    let (mut source, mut destination) = (allow("web", "db"), allow("web", "*"));
    (source.source_namespace, destination.destination_namespace) = ("shop".into(), "*".into());
    for (intention, words) in [
        (source, "namespace \"shop\" is not supported"),
        (destination, "namespace \"*\" is not supported"),
        (allow("", "db"), "Name"),
        (allow("web", ""), "Name"),
        (allow("web*", "db"), "*"),
        (Intention::new("web", "db", IntentionAction::Unset), "Action"),
    ] {
        catalog.refuses(IntentionOp::Set(intention.clone()), words);
        catalog.refuses(create(1, intention), words);
    }
    catalog.refuses(IntentionOp::Create(allow("web", "db")), "ID");
}
