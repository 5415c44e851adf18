//! A secondary's copy of the primary's config entries.

use std::time::Duration;

use serde_json::{Value, json};
use watchpost::config::{ConfigEntry, ConfigKind, IntentionOp, ServiceDefaults};
use watchpost::federation::{Federation, IntentionFormat, Replica, Stage};
use watchpost::{CatalogView, Command};

use crate::remote::Remote;
use crate::support::{Datacenter, HOUR, Waiting, deny, entry_names, ids, three_rows};

fn entry(json: Value) -> ConfigEntry {
    serde_json::from_value(json).expect("the entry is well formed")
}

fn speaks(service: &str, protocol: &str) -> ConfigEntry {
    entry(json!({"Kind": "service-defaults", "Name": service, "Protocol": protocol}))
}

fn export(service: &str) -> ConfigEntry {
    let services = json!([{"Name": service, "Consumers": [{"Peer": "east"}]}]);
    entry(json!({"Kind": "exported-services", "Name": "default", "Services": services}))
}

fn delete(kind: ConfigKind, name: &str) -> Command {
    Command::delete_config(kind, name, None)
}

/// Without their indexes, which are each datacenter's own.
fn contents(view: CatalogView<'_, '_>) -> Vec<Value> {
    let entries = view.all_config_entries().value.into_iter().map(|entry| {
        let mut json = serde_json::to_value(entry).expect("an entry is JSON");
        (json["CreateIndex"], json["ModifyIndex"]) = (Value::Null, Value::Null);
        json
    });
    entries.collect()
}

#[track_caller]
fn catches_up(leader: &Federation, secondary: &Datacenter, primary: &Datacenter) {
    let index = primary.ask(|view| view.all_config_entries().index);
    assert_eq!(leader.until(|it| it.replicated_index == index).replication_error, None);
    assert_eq!(secondary.ask(contents), primary.ask(contents));
    secondary.time.advance(HOUR);
}

#[test]
fn writes_and_deletes_are_copied_before_and_after_the_migration() {
    let (primary, secondary) = (Datacenter::with(three_rows()), Datacenter::new());
    let leader = secondary.lead(primary.as_primary());
    secondary.until(|view| ids(view) == ["a", "b", "c"]);
    primary.ok(speaks("web", "http"));
    catches_up(&leader, &secondary, &primary);
    drop(primary.migrate());
    leader.reaches(Stage::Done);
    for change in [
        speaks("WEB", "grpc").into(),
        IntentionOp::delete("a").into(),
        IntentionOp::Set(deny("", "api", "db")).into(),
        delete(ConfigKind::ServiceDefaults, "web"),
    ] {
        primary.ok(change);
        catches_up(&leader, &secondary, &primary);
    }
    assert_eq!(secondary.entry_names(), ["service-intentions/db", "service-intentions/mail"]);
    assert_eq!(secondary.time.until_next_timer(), None);
}

#[test]
fn entries_that_need_each_other_come_and_go_together() {
    let (primary, secondary) = (Datacenter::with(speaks("web", "http")), Datacenter::new());
    let listeners = json!([{"Port": 80, "Protocol": "http", "Services": [{"Name": "web"}]}]);
    primary.ok(entry(json!({"Kind": "ingress-gateway", "Name": "edge", "Listeners": listeners})));
    primary
        .ok(entry(json!({"Kind": "service-splitter", "Name": "web", "Splits": [{"Weight": 100}]})));
    catches_up(&secondary.lead(primary.as_primary()), &secondary, &primary);
    assert_eq!(secondary.ask(|view| view.ingress_services("edge").value.len()), 1);

    primary.ok(delete(ConfigKind::IngressGateway, "edge"));
    primary.ok(delete(ConfigKind::ServiceSplitter, "web"));
    primary.ok(delete(ConfigKind::ServiceDefaults, "web"));
    catches_up(&secondary.lead(primary.as_primary()), &secondary, &primary);
}

#[test]
fn each_datacenter_keeps_its_own_exports() {
    let primary = Datacenter::with(export("web"));
    let index = primary.ok(speaks("api", "http"));
    for (secondary, peers) in [(Datacenter::new(), 0), (Datacenter::with(export("db")), 1)] {
        secondary.lead(primary.as_primary()).until(|it| it.replicated_index == index);
        let exports = secondary.ask(|view| view.config_entries(ConfigKind::ExportedServices).value);
        assert_eq!(exports.len(), peers);
        assert!(!serde_json::to_string(&exports).unwrap().contains("web"));
    }
}

#[test]
fn local_strays_are_mended_at_a_bounded_pace() {
    let (primary, secondary) = (Datacenter::with(speaks("web", "http")), Datacenter::new());
    let leader = secondary.lead(primary.as_primary());
    leader.reaches(Stage::Done);
    let is_mended = |view: CatalogView<'_, '_>| contents(view) == primary.ask(contents);
    for stray in [
        speaks("web", "grpc").into(),
        speaks("api", "http").into(),
        delete(ConfigKind::ServiceDefaults, "web"),
        IntentionOp::Set(deny("", "api", "db")).into(),
    ] {
        secondary.ok(stray);
        secondary.until(is_mended);
    }
    secondary.ok(speaks("api", "http"));
    assert_eq!(secondary.next_timer(), Duration::from_secs(1));
    assert!(!secondary.ask(is_mended));
    secondary.skip_pause();
    secondary.until(is_mended);
}

#[test]
fn an_invalid_entry_is_reported_and_the_others_are_copied() {
    let secondary = Datacenter::with(speaks("bad", "grpc"));
    let (remote, options) = Remote::new();
    let leader = secondary.lead(options);
    let bad = ServiceDefaults::new("bad").with_meta("key", "x".repeat(513)).into();
    let rows = vec![speaks("api", "http"), bad, speaks("web", "http")];
    remote.entries.tell(Replica::new(9, IntentionFormat::ConfigEntry, rows));
    let progress = leader.until(|it| it.replication_error.is_some());
    assert!(progress.replication_error.unwrap().contains("\"bad\""));
    assert_eq!(progress.replicated_index, 0);
    assert_eq!(secondary.ask(contents)[1]["Protocol"], "grpc");
    assert_eq!(secondary.entry_names().len(), 3);
    assert_eq!(secondary.time.until_next_timer(), None);

    let primary = Datacenter::with(speaks("bad", "http"));
    remote.tell_entries_of(&primary);
    catches_up(&leader, &secondary, &primary);
}

#[test]
fn an_unreachable_primary_leaves_the_data_and_is_asked_again() {
    let (primary, secondary) = (Datacenter::with(speaks("web", "http")), Datacenter::new());
    let (remote, options) = Remote::new();
    let leader = secondary.lead(options);
    remote.tell_entries_of(&primary);
    catches_up(&leader, &secondary, &primary);
    for millis in [250, 500, 1000] {
        let cause = format!("connection refused {millis}");
        remote.entries.fail(&cause);
        let progress = leader.until(|it| it.replication_error.as_ref() == Some(&cause));
        assert_eq!(progress.replicated_index, 0);
        assert_eq!(secondary.entry_names(), ["service-defaults/web"]);
        assert_eq!(secondary.skip_pause(), Duration::from_millis(millis));
    }
    primary.ok(speaks("api", "http"));
    remote.tell_entries_of(&primary);
    catches_up(&leader, &secondary, &primary);
    assert_eq!(remote.entries.requests().len(), 4);
}

#[test]
fn a_failed_write_is_reported_and_tried_again() {
    let (primary, secondary) = (Datacenter::with(speaks("web", "http")), Datacenter::new());
    let (remote, options) = Remote::new();
    let (leader, gate) = secondary.lead_gated(options);
    remote.tell_entries_of(&primary);
    gate.next().fail("no quorum");
    leader.until(|it| it.replication_error.as_ref().is_some_and(|it| it.ends_with("no quorum")));
    assert_eq!(secondary.skip_pause(), Duration::from_secs(1));
    gate.pass(1);
    catches_up(&leader, &secondary, &primary);
}

#[test]
fn a_primary_whose_index_goes_down_is_followed() {
    let (primary, secondary) = (Datacenter::with(speaks("web", "http")), Datacenter::new());
    let earlier = primary.catalog.read();
    primary.ok(speaks("web", "grpc"));
    primary.ok(speaks("api", "http"));
    let leader = secondary.lead(primary.as_primary());
    catches_up(&leader, &secondary, &primary);
    primary.catalog.restore(&earlier);
    catches_up(&leader, &secondary, &primary);
    assert_eq!(secondary.ask(entry_names), ["service-defaults/web"]);
}
