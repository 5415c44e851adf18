//! The legacy table, and reads and writes on either side of the switch.

use std::time::{Duration, SystemTime};

use watchpost::config::{
    ConfigKind, HttpPermission, Intention, IntentionAction, IntentionCheck, IntentionOp,
    IntentionPermission, IntentionSource, ServiceIntentions,
};
use watchpost::federation::{FederationOptions, IntentionFormat};
use watchpost::{Catalog, CatalogView, Command, Node, Registration, Service, Timestamp, WatchSet};

use crate::saving::bytes_of;
use crate::support::{Datacenter, allow, delete, deny, ids, put, three_rows};

fn time(seconds: u64) -> Option<Timestamp> {
    Some((SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).into())
}

fn dated(seconds: u64, mut row: Intention) -> Intention {
    (row.created_at, row.updated_at) = (time(seconds), time(seconds));
    row
}

fn stored(datacenter: &Datacenter, id: &str) -> Intention {
    datacenter.ask(|view| view.intention(id).value).expect("there is one with this ID")
}

#[test]
fn a_catalog_is_in_the_legacy_format_from_its_first_legacy_write() {
    let datacenter = Datacenter::new();
    let format = || datacenter.ask(|view| view.intention_format());
    assert_eq!((format().index, format().value), (1, IntentionFormat::ConfigEntry));
    assert_eq!(datacenter.ask(|view| view.legacy_intentions().index), 1);
    let index = datacenter.ok(put([]));
    assert_eq!((format().index, format().value), (index, IntentionFormat::Legacy));
}

#[test]
fn a_row_that_breaks_a_rule_is_named_and_its_batch_refused() {
    let datacenter = Datacenter::new();
    let row = || allow("bad", "web", "db");
    let http = HttpPermission::new().with_path_prefix("/");
    for (bad, words) in [
        (allow("bad", "", "db"), "SourceName"),
        (allow("bad", "web", "db*"), "DestinationName"),
        (allow("bad", "*/web", "db"), "SourceName"),
        (allow("bad", "web", "te*/db"), "DestinationNS"),
        (Intention::new("web", "db", IntentionAction::Unset).with_id("bad"), "Action"),
        (row().with_description("x".repeat(513)), "Description"),
        (row().with_meta("k".repeat(129), ""), "Meta"),
        (row().with_meta("key", "x".repeat(513)), "Meta"),
        ((0..65).fold(row(), |row, key| row.with_meta(key.to_string(), "")), "Meta"),
        (row().with_source_peer("east"), "SourcePeer"),
        (
            row().with_permission(IntentionPermission::new(IntentionAction::Deny, http)),
            "Permissions",
        ),
    ] {
        let command = put([allow("good", "api", "db"), bad]);
        datacenter.refuses(command.clone(), r#"intention "bad" (from"#);
        datacenter.refuses(command, &format!("): {words}"));
    }
    datacenter.refuses(put([allow("", "web", "db")]), "ID is required");
    datacenter.ok(put([row().with_description("x".repeat(512))]));
}

#[test]
fn each_rank_decides_once_those_above_it_are_gone() {
    let sides = |name| [name, "*", "*/*"];
    let pairs = sides("db").into_iter().flat_map(|to| sides("web").map(|from| (from, to)));
    let rows = (1..=9).rev().zip(pairs).map(|(rank, (from, to))| {
        (if rank % 2 == 0 { allow } else { deny })(&rank.to_string(), from, to)
    });
    let datacenter = Datacenter::with(put(Vec::from_iter(rows)));
    datacenter.ok(put([allow("foreign", "team/web", "db")]));
    for rank in (1..=9).rev() {
        let first = datacenter.ask(|view| view.intentions_to("DB").value.remove(0));
        assert_eq!((first.id, first.precedence), (rank.to_string(), rank));
        assert_eq!(datacenter.allows("WEB", "Db"), rank % 2 == 0, "at {rank}");
        datacenter.ok(delete(&rank.to_string()));
    }
    assert_eq!(datacenter.ask(|view| view.intentions_from("web").value), []);
    assert_eq!(datacenter.ids(), ["foreign"]);
}

#[test]
fn the_four_names_are_unique_ignoring_case() {
    let datacenter = Datacenter::with(put([allow("a", "web", "db")]));
    datacenter.refuses(put([deny("b", "DEFAULT/Web", "DB")]), r#"duplicates intention "a""#);
    datacenter.refuses(put([deny("b", "x", "y"), deny("c", "X", "Y")]), "duplicates");
    datacenter.refuses(put([deny("b", "x", "y"), deny("B", "y", "x")]), "duplicates");
    datacenter.ok(put([deny("b", "team/web", "db")]));
}

#[test]
fn a_write_by_id_keeps_the_creation_and_recomputes_the_precedence() {
    let datacenter = Datacenter::new();
    let created = datacenter.ok(put([dated(10, allow("a", "web", "db"))]));
    let mut edit = dated(20, deny("a", "*", "db"));
    edit.precedence = 123;
    let modified = datacenter.ok(put([edit.clone()]));
    let row = stored(&datacenter, "a");
    assert_eq!((row.create_index, row.modify_index, row.precedence), (created, modified, 8));
    assert_eq!((row.created_at, row.updated_at), (time(10), time(20)));
    for no_change in [put([edit]), delete("unknown")] {
        assert!(!datacenter.catalog.apply(no_change).unwrap().changed);
    }
    let deleted = datacenter.ok(delete("A"));
    let table = datacenter.ask(|view| view.legacy_intentions());
    assert_eq!((table.index, table.value), (deleted, vec![]));
    assert!(datacenter.is_legacy());
}

#[test]
fn two_rows_trade_names_in_one_command() {
    let datacenter = Datacenter::with(put([allow("a", "web", "db"), deny("b", "api", "db")]));
    datacenter.refuses(put([allow("a", "api", "db")]), "duplicates");
    datacenter.ok(put([allow("a", "api", "db"), deny("b", "web", "db")]));
    assert!(datacenter.allows("api", "db") && !datacenter.allows("web", "db"));
}

#[test]
fn a_snapshot_keeps_the_table_and_the_format() {
    let original = Datacenter::with(put([dated(10, deny("a", "*/*", "db").with_meta("k", "v"))]));
    for is_legacy in [true, false] {
        let copy = Datacenter::new();
        copy.catalog
            .restore(&Catalog::read_from(bytes_of(&original.catalog).as_slice()).unwrap().read());
        assert_eq!(copy.is_legacy(), is_legacy);
        let all = |view: CatalogView<'_, '_>| (view.legacy_intentions(), view.intentions());
        assert_eq!(copy.ask(all), original.ask(all));
        assert!(!copy.allows("web", "db"));
        drop(original.migrate());
    }
}

#[test]
fn reads_wake_at_the_switch_and_not_before_and_their_index_rises() {
    let reads: [fn(CatalogView<'_, '_>) -> u64; 8] = [
        |view| view.intentions().index,
        |view| view.intentions_to("db").index,
        |view| view.intentions_from("web").index,
        |view| view.intention("b").index,
        |view| view.intention_between("web", "", "db").index,
        |view| view.decide(&IntentionCheck::new("web", "db")).index,
        |view| view.intention_upstreams("web").index,
        |view| view.intention_format().index,
    ];
    let datacenter = Datacenter::with(three_rows());
    let watches = reads.map(|read| {
        let watch = WatchSet::new();
        read(datacenter.catalog.read().watching(&watch));
        watch
    });
    let (_leader, gate) = datacenter.lead_gated(FederationOptions::primary());
    gate.pass(3);
    assert!(watches.iter().all(|watch| watch.fired().is_none()));
    let switch = gate.next().pass().unwrap().index;
    assert!(watches.iter().all(|watch| watch.fired().is_some()));
    assert_eq!(reads.map(|read| datacenter.ask(read)), [switch; 8]);
}

#[test]
fn a_legacy_write_wakes_only_those_that_it_concerns() {
    let datacenter = Datacenter::with(three_rows());
    let (watch, check) = (WatchSet::new(), IntentionCheck::new("web", "db"));
    datacenter.catalog.read().watching(&watch).decide(&check);
    datacenter.ok(put([allow("d", "api", "db")]));
    assert!(watch.fired().is_none());
    let index = datacenter.ok(put([allow("b", "web", "db")]));
    assert!(watch.fired().is_some());
    assert_eq!(datacenter.ask(|view| view.decide(&check).index), index);
}

#[test]
fn clients_write_after_the_switch_and_the_legacy_table_before_it() {
    let datacenter = Datacenter::with(three_rows());
    let source = IntentionSource::new("web", IntentionAction::Deny);
    let edits: [Command; 6] = [
        IntentionOp::Update(dated(20, allow("b", "web", "db"))).into(),
        IntentionOp::Create(dated(20, deny("d", "api", "db"))).into(),
        IntentionOp::delete("a").into(),
        IntentionOp::Set(deny("", "web", "cache")).into(),
        ServiceIntentions::new("cache").with_source(source).into(),
        Command::delete_config(ConfigKind::ServiceIntentions, "cache", None),
    ];
    for edit in &edits {
        datacenter.refuses(edit.clone(), "read-only");
    }
    drop(datacenter.migrate());
    for edit in edits {
        datacenter.ok(edit);
    }
    assert_eq!(datacenter.ask(ids), ["d", "b", "c"]);
    assert!(datacenter.allows("web", "db") && !datacenter.allows("api", "db"));
    datacenter.refuses(three_rows(), "intentions are config entries");
    datacenter.refuses(delete("b"), "intentions are config entries");
}

#[test]
fn legacy_rows_cannot_hide_the_entries_of_a_new_catalog() {
    let datacenter = Datacenter::with(IntentionOp::Set(deny("", "web", "db")));
    datacenter.refuses(three_rows(), "intentions are config entries");
}

#[test]
fn decisions_upstreams_and_meta_are_the_same_in_both_formats() {
    let rows = [
        allow("a", "api", "db"),
        deny("b", "web", "db"),
        allow("c", "*", "web"),
        deny("d", "*", "api"),
        deny("e", "intern", "*"),
        deny("f", "contractor", "*"),
        allow("g", "*", "*"),
    ];
    let rows = rows.map(|row| row.clone().with_meta("was", row.id));
    let datacenter = Datacenter::with(put(rows.clone()));
    for name in ["api", "db", "web", "consul"] {
        let host = Registration::new(Node::new("host", "10.0.0.1"));
        datacenter.ok(host.with_service(Service::new(name)));
    }
    for is_legacy in [true, false] {
        assert_eq!(datacenter.is_legacy(), is_legacy);
        assert!(datacenter.allows("intern", "web") && !datacenter.allows("intern", "db"));
        assert_eq!(datacenter.ask(|view| view.intention_upstreams("api").value), ["db", "web"]);
        assert!(datacenter.ask(|view| view.intention_upstreams("web").value).is_empty());
        assert!(rows.iter().all(|row| stored(&datacenter, &row.id).meta == row.meta));
        drop(datacenter.migrate());
    }
}
