//! The migration in the primary datacenter.

use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use watchpost::config::{IntentionOp, ServiceDefaults};
use watchpost::federation::{
    Federation, FederationOptions, IntentionFormat, Member, Progress, Stage,
};
use watchpost::ready_servers::MemberStatus;
use watchpost::{ApplyError, Command};

use crate::gate::Gate;
use crate::support::{Datacenter, HOUR, NEW, OLD, Waiting, allow, deny, put, three_rows};

#[test]
fn with_nothing_to_migrate_the_switch_is_part_of_the_election() {
    for datacenter in [Datacenter::new(), Datacenter::with(put([]))] {
        let leader = datacenter.lead(FederationOptions::primary());
        let format = datacenter.ask(|view| view.system_metadata(IntentionFormat::KEY).value);
        assert_eq!(format.unwrap().value, "config-entry");
        assert_eq!(leader.progress().stage, Stage::Done);
    }
}

#[test]
fn the_intentions_of_a_new_catalog_outlast_its_first_election() {
    let datacenter = Datacenter::with(IntentionOp::Set(deny("", "web", "db")));
    drop(datacenter.migrate());
    assert!(!datacenter.allows("web", "db"));
}

#[test]
fn an_election_that_is_not_awaited_to_its_end_still_starts_the_routines() {
    let datacenter = Datacenter::with(put([]));
    datacenter.identify();
    let gate = Gate::before(&datacenter.catalog);
    let options = FederationOptions::primary().with_apply(gate.clone());
    let leader = Federation::new(&datacenter.catalog, options);
    assert_eq!(block_on(poll_once(leader.lead())), None);
    gate.next().fail("timed out");
    gate.pass(1);
    leader.reaches(Stage::Done);
}

#[test]
fn it_waits_without_a_timer_until_every_server_that_counts_is_ready() {
    let datacenter = Datacenter::with(three_rows());
    let (leader, gate) = datacenter.lead_gated(FederationOptions::primary().with_members(&[]));
    let old = |status| Member::new(status, false);
    let gone = Member::new(MemberStatus::Left, true);
    for members in [&[][..], &[NEW, OLD], &[NEW, old(MemberStatus::Failed)], &[gone]] {
        leader.set_members(members);
        leader.reaches(Stage::WaitingForServers);
        assert_eq!(datacenter.time.until_next_timer(), None);
        datacenter.time.advance(HOUR);
        // An election with nothing to migrate shows the verdict at once.
        let empty = Datacenter::with(put([]));
        let _leader = empty.lead(FederationOptions::primary().with_members(members));
        assert!(empty.is_legacy() && gate.is_idle(), "{members:?}");
    }
    leader.set_members(&[NEW, old(MemberStatus::Left)]);
    leader.set_members(&[OLD]);
    gate.pass(4);
    leader.reaches(Stage::Done);
    assert_eq!(datacenter.time.until_next_timer(), None);
}

#[test]
fn a_leader_after_the_switch_writes_nothing_whatever_its_servers() {
    let datacenter = Datacenter::with(three_rows());
    drop(datacenter.migrate());
    let (leader, gate) = datacenter.lead_gated(FederationOptions::primary().with_members(&[OLD]));
    assert_eq!(leader.progress().stage, Stage::Done);
    assert!(gate.is_idle());
}

#[test]
fn progress_counts_the_entries_and_names_what_is_left_out() {
    let datacenter = Datacenter::with(three_rows());
    datacenter.ok(put([allow("foreign", "team/web", "db")]));
    let (leader, gate) = datacenter.lead_gated(FederationOptions::primary());
    let writing = |left| (Stage::WritingEntries, left);
    for expected in [writing(3), writing(2), writing(1), (Stage::CleaningUp, 0)] {
        let (write, progress) = (gate.next(), leader.progress());
        assert_eq!((progress.stage, progress.entries_to_write), expected);
        // A log carries it as JSON.
        let json = serde_json::to_string(&write.command).unwrap();
        assert_eq!(serde_json::from_str::<Command>(&json).unwrap(), write.command);
        write.pass().unwrap();
    }
    assert_eq!(leader.reaches(Stage::Done).left_out, ["foreign"]);
    leader.follow();
    assert_eq!(leader.progress(), Progress::default());
}

#[test]
fn failures_are_reported_and_tried_again_after_growing_pauses() {
    let datacenter = Datacenter::with(three_rows());
    let (leader, gate) = datacenter.lead_gated(FederationOptions::primary());
    for seconds in [2, 4, 8] {
        gate.next().fail(&format!("no quorum {seconds}"));
        let expected = format!("the catalog is unavailable: no quorum {seconds}");
        leader.until(|it| it.last_error.as_ref() == Some(&expected));
        assert!(gate.is_idle());
        assert_eq!(datacenter.skip_pause(), Duration::from_secs(seconds));
    }
    gate.pass(4);
    assert_eq!(leader.reaches(Stage::Done).last_error, None);
}

#[test]
fn entries_are_written_at_a_hundred_a_second() {
    let rows = (0..103).map(|at| deny(&at.to_string(), "web", &format!("db-{at}")));
    let datacenter = Datacenter::with(put(Vec::from_iter(rows)));
    let leader = datacenter.lead(FederationOptions::primary());
    for written in 100..103 {
        assert_eq!(datacenter.next_timer(), Duration::from_millis(10));
        assert_eq!(datacenter.entry_names().len(), written);
        datacenter.skip_pause();
    }
    leader.reaches(Stage::Done);
}

#[test]
fn a_leader_that_is_stopped_halfway_loses_nothing_and_the_next_finishes() {
    let datacenter = Datacenter::with(three_rows());
    let (leader, gate) = datacenter.lead_gated(FederationOptions::primary());
    gate.pass(1);
    let _unanswered = gate.next();
    leader.follow();
    assert!(datacenter.is_legacy());
    assert_eq!(datacenter.ids(), ["a", "b", "c"]);
    assert_eq!(datacenter.entry_names(), ["service-intentions/api"]);

    block_on(leader.lead());
    block_on(leader.lead());
    gate.pass(3);
    leader.reaches(Stage::Done);
    assert!(gate.is_idle());
    assert_eq!(datacenter.ids(), ["a", "b", "c"]);
}

#[test]
fn a_pause_ends_with_the_leadership() {
    let datacenter = Datacenter::with(three_rows());
    let (leader, gate) = datacenter.lead_gated(FederationOptions::primary());
    gate.next().fail("no quorum");
    datacenter.next_timer();
    drop(leader);
    datacenter.until_no_timer();
}

#[test]
fn a_former_leaders_late_write_cannot_undo_a_clients() {
    let datacenter = Datacenter::with(three_rows());
    let (former, gate) = datacenter.lead_gated(FederationOptions::primary());
    let late = gate.next();
    former.follow();
    drop(datacenter.migrate());
    datacenter.ok(IntentionOp::delete("a"));
    assert_eq!(late.pass(), Err(ApplyError::IntentionsMigrated));
    assert_eq!(datacenter.ids(), ["b", "c"]);
    assert_eq!(former.progress(), Progress::default());
}

#[test]
fn a_write_that_slips_in_before_the_switch_is_not_lost() {
    for (change, writes) in
        [(put([deny("d", "web", "search")]), 2), (ServiceDefaults::new("web").into(), 1)]
    {
        let datacenter = Datacenter::with(three_rows());
        let (leader, gate) = datacenter.lead_gated(FederationOptions::primary());
        gate.pass(3);
        let switch = gate.next();
        datacenter.ok(change);
        let before = datacenter.ids();
        assert!(matches!(switch.pass(), Err(ApplyError::Stale { .. })));
        datacenter.skip_pause();
        gate.pass(writes);
        leader.reaches(Stage::Done);
        assert_eq!(datacenter.ids(), before);
    }
}

#[test]
fn a_restore_to_the_legacy_format_is_migrated_again() {
    let datacenter = Datacenter::with(three_rows());
    let _leader = datacenter.migrate();
    datacenter.catalog.restore(&Datacenter::with(put([deny("z", "api", "db")])).catalog.read());
    datacenter.until(|view| view.intention_format().value == IntentionFormat::ConfigEntry);
    assert_eq!(datacenter.ids(), ["z"]);
}

#[test]
fn a_restore_while_the_switch_is_on_its_way_loses_nothing() {
    let datacenter = Datacenter::with(three_rows());
    let (leader, gate) = datacenter.lead_gated(FederationOptions::primary());
    gate.pass(3);
    let switch = gate.next();
    // Other contents, whose tables happen to have the same indexes.
    let other = Datacenter::with(put([deny("z", "api", "db")]));
    other.identify();
    for name in ["x", "y", "z"] {
        other.ok(ServiceDefaults::new(name));
    }
    datacenter.catalog.restore(&other.catalog.read());
    assert!(switch.pass().is_err());
    datacenter.skip_pause();
    gate.pass(2);
    leader.reaches(Stage::Done);
    assert_eq!(datacenter.ids(), ["z"]);
}
