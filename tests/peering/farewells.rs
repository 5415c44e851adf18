//! A peer that is away during a delete is told when it is back.

use std::time::Duration;

use watchpost::peering::{Code, Message, Open, PeeringState};
use watchpost::{Secret, SnapshotError};

use crate::support::{Cluster, FIRST_REDIAL, RawPeer, on, peered};
use crate::waiting::eventually;

/// `west` has deleted the peering while `east` was away, and is pausing between dials.
fn deleted_by_the_dialler() -> (Cluster, Cluster) {
    let (mut east, west) = peered();
    east.listening = None;
    east.until_state("west", PeeringState::Failing);
    west.until_paused_for(FIRST_REDIAL);
    west.time.advance(FIRST_REDIAL);
    west.until_paused_for(FIRST_REDIAL * 2);
    west.delete("east");
    west.until(|view| view.peerings().value.is_empty());
    west.until_paused_for(FIRST_REDIAL);
    (east, west)
}

fn until_silent(cluster: &Cluster) {
    eventually("it has stopped dialling", || cluster.time.until_next_timer().is_none());
}

fn keeps_a_secret(cluster: &Cluster) -> Result<bool, SnapshotError> {
    let mut file = Vec::new();
    cluster.catalog.read().write_to(&mut file)?;
    Ok(String::from_utf8_lossy(&file).contains("#peering-secrets"))
}

#[test]
fn a_dialler_is_told_when_it_next_dials() {
    let (mut east, west) = peered();
    east.listening = None;
    east.until_state("west", PeeringState::Failing);
    east.delete("west");
    east.until(|view| view.peerings().value.is_empty());
    east.listen();
    west.sit_out(FIRST_REDIAL);
    west.until_state("east", PeeringState::Terminated);
    west.until_rows("east", &[]);
}

#[test]
fn an_acceptor_is_dialled_until_it_knows_even_by_the_next_leader() {
    let (mut east, west) = deleted_by_the_dialler();
    west.peerings.follow(None);
    until_silent(&west);
    east.listen();
    west.peerings.lead();
    east.until_state("west", PeeringState::Terminated);
    east.until_rows("west", &[]);
    eventually("the secret is gone", || !keeps_a_secret(&west).unwrap());
}

#[test]
fn an_acceptor_that_never_returns_is_given_up_on() {
    let (_east, west) = deleted_by_the_dialler();
    west.time.advance(Duration::from_secs(31 * 24 * 3600));
    eventually("the secret is gone", || !keeps_a_secret(&west).unwrap());
    until_silent(&west);
}

#[test]
fn a_farewell_that_is_still_due_does_not_end_the_next_peering() {
    let (mut east, west) = deleted_by_the_dialler();
    east.listen();
    west.establish("east", east.invite("west").reveal()).unwrap();
    west.until_rows("east", &["east: web"]);
    west.time.advance(FIRST_REDIAL);
    east.apply(on("new", "web"));
    west.until_rows("east", &["east: web", "new: web"]);
    assert_eq!(east.status("west").peering.state, PeeringState::Active);
}

#[test]
fn only_the_peer_hears_of_a_delete_and_an_unknown_peering_is_not_called_deleted() {
    let east = Cluster::alone();
    let open = RawPeer::greeting(&east, "west");
    east.delete("west");
    east.until(|view| view.peerings().value.is_empty());
    assert_eq!(RawPeer::open(&east, &open).recv(), Ok(Message::Terminated));
    let stranger = Open::new(&open.peer_id, Secret::new("guess"), "");
    for (cluster, open) in [(&east, &stranger), (&Cluster::alone(), &open)] {
        assert_eq!(RawPeer::open(cluster, open).recv().unwrap_err().code, Code::INVALID_ARGUMENT);
    }
}
