//! A secondary keeps its data when its primary is not the one that the data came from.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_lite::future::block_on;
use watchpost::certificates::BuiltinCa;
use watchpost::config::{Intention, IntentionAction, IntentionOp};
use watchpost::federation::{Federation, Stage, UnknownPrimary};
use watchpost::{Applied, Apply, ApplyError, Catalog, Command};

use crate::support::{Datacenter, Waiting, three_rows};

fn denial(destination: &str) -> IntentionOp {
    IntentionOp::Set(Intention::new("web", destination, IntentionAction::Deny))
}

fn identity(datacenter: &Datacenter) -> Option<String> {
    datacenter.ask(|view| view.identity().value)
}

fn until_held(leader: &Federation) -> UnknownPrimary {
    let progress = leader.until(|it| it.unknown_primary.is_some());
    assert!(progress.replication_error.is_some_and(|it| it.contains("may have lost its state")));
    progress.unknown_primary.expect("it was just seen")
}

fn until_entries(secondary: &Datacenter, destinations: &[&str]) {
    secondary.until(|view| {
        view.intentions().value.iter().map(|it| &it.destination_name).eq(destinations)
    });
}

/// A primary that denies calls to `db`, and a secondary that has copied it.
fn in_step() -> (Datacenter, Datacenter, Federation) {
    let (primary, secondary) = (Datacenter::with(denial("db")), Datacenter::new());
    drop(primary.migrate());
    let leader = secondary.lead(primary.as_primary());
    leader.reaches(Stage::Done);
    (primary, secondary, leader)
}

#[test]
fn a_primary_that_restarts_empty_changes_nothing_until_its_snapshot_is_restored() {
    let (primary, secondary, leader) = in_step();
    let (backup, followed) = (primary.catalog.read(), identity(&primary));
    primary.catalog.restore(&Catalog::new().read());
    assert_eq!(until_held(&leader).followed, followed);
    drop(primary.migrate());
    primary.ok(denial("api"));
    leader.until(|it| it.unknown_primary.as_ref().is_some_and(|it| it.offered.is_some()));

    // The record is in the catalog, so the next leader holds too.
    drop(leader);
    let leader = secondary.lead(primary.as_primary());
    assert_eq!(until_held(&leader).offered, identity(&primary));
    assert!(!secondary.allows("web", "db"));

    primary.catalog.restore(&backup);
    primary.ok(denial("mail"));
    until_entries(&secondary, &["db", "mail"]);
    leader.until(|it| it.unknown_primary.is_none() && it.replication_error.is_none());
}

#[test]
fn an_operator_can_accept_a_new_primary_with_an_identity_or_without() {
    for has_identity in [true, false] {
        let (_lost, secondary, leader) = in_step();
        assert_eq!(block_on(leader.accept_primary()), Ok(false));
        drop(leader);
        let new = Datacenter::new();
        let _migration = has_identity.then(|| new.migrate());
        let leader = secondary.lead(new.as_primary());
        until_held(&leader);
        assert_eq!(block_on(leader.accept_primary()), Ok(true));
        until_entries(&secondary, &[]);
        new.ok(denial("api"));
        until_entries(&secondary, &["api"]);
    }
}

#[test]
fn a_primary_without_an_identity_may_delete_everything_but_not_start_empty() {
    let (primary, secondary) = (Datacenter::with(denial("db")), Datacenter::new());
    let leader = secondary.lead(primary.as_primary());
    until_entries(&secondary, &["db"]);
    primary.ok(IntentionOp::remove("web", "", "db"));
    until_entries(&secondary, &[]);
    primary.ok(denial("db"));
    until_entries(&secondary, &["db"]);
    primary.catalog.restore(&Catalog::new().read());
    until_held(&leader);
    assert!(!secondary.allows("web", "db"));
}

#[test]
fn data_with_no_primary_on_record_follows_only_one_that_it_has_something_in_common_with() {
    for saved in [Command::from(denial("db")), three_rows()] {
        let (primary, secondary) = (Datacenter::with(denial("other")), Datacenter::with(saved));
        drop(primary.migrate());
        let leader = secondary.lead(primary.as_primary());
        assert_eq!(until_held(&leader).followed, None);
        assert!(!secondary.allows("web", "db"));
        primary.ok(denial("db"));
        until_entries(&secondary, &["db", "other"]);
    }
}

#[test]
fn a_catalog_keeps_the_trust_domain_that_it_was_known_by_and_regains_a_lost_identity() {
    let primary = Datacenter::new();
    let ca = BuiltinCa::new(&primary.catalog);
    let domain = block_on(ca.current_roots()).unwrap().trust_domain;
    let _leader = primary.migrate();
    block_on(ca.rotate()).unwrap();
    primary.identify();
    assert_eq!(identity(&primary), Some(domain.clone()));
    primary.catalog.restore(&Catalog::new().read());
    primary.until(|view| view.identity().value.is_some_and(|it| it != domain));
}

#[test]
fn a_writer_that_panics_is_reported_and_tried_again() {
    struct Faulty(Catalog, AtomicBool);

    impl Apply for Faulty {
        fn apply(&self, command: Command) -> Result<Applied, ApplyError> {
            assert!(self.1.load(Ordering::SeqCst), "the log is broken");
            self.0.apply(command)
        }
    }

    let (primary, secondary) = (Datacenter::with(denial("db")), Datacenter::new());
    let writer = Arc::new(Faulty(secondary.catalog.clone(), AtomicBool::new(false)));
    let leader = secondary.lead(primary.as_primary().with_apply(writer.clone()));
    leader.until(|it| it.replication_error.as_ref().is_some_and(|it| it.ends_with("is broken")));
    assert_eq!(secondary.next_timer(), Duration::from_millis(250));
    writer.1.store(true, Ordering::SeqCst);
    secondary.skip_pause();
    until_entries(&secondary, &["db"]);
}
