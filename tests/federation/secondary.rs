//! The migration in a secondary datacenter.

use std::sync::Arc;
use std::time::Duration;

use watchpost::ApplyError;
use watchpost::config::IntentionOp;
use watchpost::federation::{FederationOptions, IntentionFormat, LinkedCatalogs, Replica, Stage};

use crate::remote::Remote;
use crate::support::{
    Datacenter, HOUR, NEW, OLD, Waiting, allow, delete, deny, ids, put, three_rows, wait_for,
};

#[test]
fn it_goes_through_every_stage_with_no_timer() {
    let (primary, secondary) = (Datacenter::with(three_rows()), Datacenter::new());
    let (remote, options) = Remote::new();
    let (leader, gate) = secondary.lead_gated(options.with_members(&[NEW, OLD]));
    let rests_at = |stage| {
        leader.reaches(stage);
        assert_eq!(secondary.time.until_next_timer(), None);
        secondary.time.advance(HOUR);
        assert!(gate.is_idle());
    };
    remote.tell_legacy_of(&primary);
    gate.pass(1);
    rests_at(Stage::ReplicatingLegacy);
    leader.set_members(&[NEW, NEW]);
    rests_at(Stage::WaitingForPrimary);

    drop(primary.migrate());
    remote.tell_legacy_of(&primary);
    rests_at(Stage::WaitingForEntries);
    assert_eq!(secondary.ids(), ["a", "b", "c"]);

    // The primary's identity, and its entries.
    remote.tell_entries_of(&primary);
    gate.pass(2);
    leader.reaches(Stage::CleaningUp);
    gate.pass(1);
    rests_at(Stage::Done);
    assert!(!secondary.is_legacy());
    assert_eq!(secondary.ids(), ["a", "b", "c"]);
    assert_eq!((remote.legacy.requests().len(), remote.entries.requests().len()), (1, 1));
    wait_for(&remote.legacy.requests()[0]);
}

#[test]
fn legacy_rows_are_copied_until_the_primary_switches_at_a_bounded_pace() {
    let (primary, secondary) = (Datacenter::with(three_rows()), Datacenter::new());
    let _leader = secondary.lead(primary.as_primary());
    secondary.until(|view| ids(view) == ["a", "b", "c"]);
    for (change, expected) in [
        (put([deny("a", "web", "db"), deny("b", "web", "api")]), &["b", "a", "c"][..]),
        (delete("a"), &["b", "c"]),
        (put([allow("d", "api", "db")]), &["d", "b", "c"]),
        (delete("b"), &["d", "c"]),
    ] {
        primary.ok(change);
        secondary.until(|view| ids(view) == expected);
    }
    primary.ok(delete("c"));
    assert_eq!(secondary.next_timer(), Duration::from_secs(5));
    assert_eq!(secondary.ids(), ["d", "c"]);
    secondary.skip_pause();
    secondary.until(|view| ids(view) == ["d"]);
    secondary.refuses(IntentionOp::delete("d"), "read-only");
}

#[test]
fn with_an_old_server_it_idles_after_the_primarys_switch_and_stops_at_once() {
    let (primary, secondary) = (Datacenter::with(three_rows()), Datacenter::with(three_rows()));
    drop(primary.migrate());
    let (remote, options) = Remote::new();
    let leader = secondary.lead(options.with_members(&[OLD]));
    remote.tell_legacy_of(&primary);
    remote.tell_entries_of(&primary);
    leader.until(|it| it.stage == Stage::WaitingForServers && it.replicated_index > 0);
    assert!(secondary.is_legacy());
    assert_eq!(secondary.time.until_next_timer(), None);

    leader.follow();
    let requests = [remote.legacy.requests(), remote.entries.requests()].concat();
    assert_eq!(requests.len(), 2);
    requests.iter().for_each(wait_for);
}

#[test]
fn a_switch_at_a_lower_index_than_was_seen_is_still_waited_for() {
    let secondary = Datacenter::new();
    let (remote, options) = Remote::new();
    let leader = secondary.lead(options);
    remote.legacy.tell(Replica::new(90, IntentionFormat::Legacy, vec![deny("a", "web", "db")]));
    secondary.until(|view| ids(view) == ["a"]);
    remote.entries.tell(Replica::new(49, IntentionFormat::ConfigEntry, Vec::new()));
    leader.until(|it| it.replicated_index == 49);
    remote.legacy.tell(Replica::new(50, IntentionFormat::ConfigEntry, Vec::new()));
    leader.reaches(Stage::WaitingForEntries);
    assert_eq!(secondary.ids(), ["a"]);
    remote.entries.tell(Replica::new(50, IntentionFormat::ConfigEntry, Vec::new()));
    leader.reaches(Stage::Done);
}

#[test]
fn a_refusal_or_a_bad_row_is_reported_and_the_copy_is_kept() {
    let secondary = Datacenter::with(three_rows());
    let (remote, options) = Remote::new();
    let leader = secondary.lead(options);
    remote.legacy.fail("Permission denied");
    leader.until(|it| it.last_error.as_deref() == Some("Permission denied"));
    remote.legacy.tell(Replica::new(9, IntentionFormat::Legacy, vec![deny("z", "w*", "db")]));
    secondary.skip_pause();
    leader.until(|it| it.last_error.as_ref().is_some_and(|it| it.starts_with("intention \"z\"")));
    assert_eq!(secondary.ids(), ["a", "b", "c"]);

    // The mended row need not wait out the pause.
    remote.legacy.tell(Replica::new(10, IntentionFormat::Legacy, vec![deny("z", "web", "db")]));
    leader.until(|it| it.last_error.is_none());
    assert_eq!(secondary.ids(), ["z"]);
}

#[test]
fn an_unknown_primary_is_reported() {
    let secondary = Datacenter::with(three_rows());
    let leader =
        secondary.lead(FederationOptions::secondary("dc9", Arc::new(LinkedCatalogs::new())));
    let progress = leader.until(|it| it.last_error.is_some() && it.replication_error.is_some());
    assert_eq!(progress.last_error.unwrap(), "No path to datacenter \"dc9\"");
    assert_eq!(secondary.ids(), ["a", "b", "c"]);
}

#[test]
fn a_former_leaders_late_copy_hides_no_entries() {
    for members in [[OLD], [NEW]] {
        let (primary, secondary) = (Datacenter::with(three_rows()), Datacenter::new());
        let (former, gate) = secondary.lead_gated(primary.as_primary());
        let late = gate.next();
        former.follow();
        drop(primary.migrate());
        let _leader = secondary.lead(primary.as_primary().with_members(&members));
        secondary.until(|view| ids(view) == ["a", "b", "c"]);
        assert_eq!(late.pass(), Err(ApplyError::IntentionsMigrated));
        assert!(!secondary.allows("web", "db"));
    }
}

#[test]
fn a_restored_secondary_migrates_again() {
    let (primary, secondary) = (Datacenter::with(three_rows()), Datacenter::new());
    drop(primary.migrate());
    let leader = secondary.lead(primary.as_primary());
    leader.reaches(Stage::Done);
    secondary.catalog.restore(&Datacenter::with(put([deny("z", "api", "db")])).catalog.read());
    secondary.until(|view| view.intention_format().value == IntentionFormat::ConfigEntry);
    assert_eq!(secondary.ids(), ["a", "b", "c"]);
}

#[test]
fn a_secondary_keeps_its_entries_while_a_restored_primary_migrates_again() {
    let (primary, secondary) = (Datacenter::with(three_rows()), Datacenter::new());
    let earlier = Datacenter::with(put([deny("z", "api", "db")]));
    [&primary, &earlier].into_iter().for_each(Datacenter::identify);
    drop(primary.migrate());
    let leader = secondary.lead(primary.as_primary());
    leader.reaches(Stage::Done);
    primary.catalog.restore(&earlier.catalog.read());
    leader.until(|it| it.replicated_index == 1);
    assert_eq!(secondary.ids(), ["a", "b", "c"]);
    drop(primary.migrate());
    secondary.until(|view| ids(view) == ["z"]);
}
