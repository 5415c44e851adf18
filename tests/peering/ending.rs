//! Deleting a peering, being told of it, and peering again.

use std::time::Duration;

use futures_lite::future::block_on;
use watchpost::certificates::TrustBundle;
use watchpost::peering::{
    Code, Content, Invitation, Message, Open, PeeringError, PeeringRefusal, PeeringState,
    ResourceType,
};
use watchpost::{Scope, Secret};

use crate::support::{
    Cluster, FIRST_REDIAL, RawPeer, accept, on, peered, resource, row, rows, upsert,
};

const BETWEEN_BATCHES: Duration = Duration::from_millis(10);

fn until_purged(cluster: &Cluster, peer: &str) {
    cluster.until(|view| rows(view, peer).is_empty() && view.trust_bundle(peer).value.is_none());
}

fn until_nodes(cluster: &Cluster, count: usize) {
    cluster.until(|view| view.in_scope(&Scope::peer("west")).nodes().value.len() == count);
}

/// Three batches of imports from `west`, and one node from `north`.
fn crowded() -> (Cluster, Open) {
    let east = Cluster::alone();
    let all = Vec::from_iter((0..1100).map(|n| row(&format!("n{n}"), "api", "api", &[])));
    accept(&east.importer("north"), upsert("api", &all[..1]));
    accept(&east.importer("west"), upsert("api", all));
    let open = RawPeer::greeting(&east, "west");
    (east, open)
}

fn finish_purge(east: &Cluster) {
    for left in [588, 76] {
        until_nodes(east, left);
        assert!(east.catalog.read().view().peering("west").value.is_some());
        east.sit_out(BETWEEN_BATCHES);
    }
    until_nodes(east, 0);
    assert_eq!(east.rows("north"), ["n0: api"]);
}

#[test]
fn either_side_may_delete_and_the_other_keeps_only_the_record() {
    for east_deletes in [true, false] {
        let (east, west) = peered();
        let (deleter, other) = if east_deletes { (&east, &west) } else { (&west, &east) };
        deleter.delete(other.name);
        deleter.until(|view| view.peerings().value.is_empty());
        other.until_state(deleter.name, PeeringState::Terminated);
        let stream = other.status(deleter.name).stream;
        assert_eq!((stream.imported_services.len(), stream.exported_services.len()), (0, 0));
        for (here, there) in [(deleter, other), (other, deleter)] {
            until_purged(here, there.name);
            assert_eq!(here.rows(""), [format!("{}: web", here.name)]);
        }
    }
}

#[test]
fn a_terminated_peering_s_record_can_be_deleted_and_then_deleting_does_nothing() {
    let east = Cluster::alone();
    RawPeer::admitted(&east, &RawPeer::greeting(&east, "west")).send(Message::Terminated);
    east.until_state("west", PeeringState::Terminated);
    east.delete("west");
    east.until(|view| view.peerings().value.is_empty());
    let before = east.catalog.read().last_index();
    east.delete("west");
    assert_eq!(east.catalog.read().last_index(), before);
}

#[test]
fn a_deleted_peering_is_purged_in_batches_and_meanwhile_turns_callers_away() {
    let (east, open) = crowded();
    east.delete("west");
    let peering = east.status("west").peering;
    assert_eq!((peering.state, peering.deleted_at.is_some()), (PeeringState::Deleting, true));
    let invited = east.peerings.generate_token(Invitation::new("west").with_address("east:1"));
    assert_eq!(block_on(invited), Err(PeeringRefusal::Ended("west".into()).into()));

    let peer = RawPeer::open(&east, &Open::new(open.peer_id, Secret::new("any"), ""));
    assert_eq!(peer.recv(), Ok(Message::Terminated));
    finish_purge(&east);
    assert_eq!(east.catalog.read().view().peering("west").value, None);
    east.time.advance(Duration::from_secs(10));
    assert_eq!(peer.ending().code, Code::ABORTED);
}

#[test]
fn a_terminated_peering_is_purged_in_batches() {
    let (east, open) = crowded();
    let peer = RawPeer::admitted(&east, &open);
    peer.send(Message::Terminated);
    finish_purge(&east);
    assert_eq!(east.status("west").peering.state, PeeringState::Terminated);
}

#[test]
fn a_name_that_is_peered_again_during_a_purge_inherits_nothing() {
    let (east, open) = crowded();
    let peer = RawPeer::admitted(&east, &open);
    let roots = Content::TrustBundle(TrustBundle::new("", "old.consul", vec!["pem".into()]));
    assert_eq!(peer.ask(resource(ResourceType::TrustBundle, roots)).error, None);
    peer.send(Message::Terminated);
    until_nodes(&east, 588);
    east.invite("west");
    assert!(east.rows("west").is_empty());
    assert_eq!(east.catalog.read().view().trust_bundle("west").value, None);
    assert_eq!(east.rows("north"), ["n0: api"]);
}

#[test]
fn a_terminated_peering_can_be_made_again_in_either_direction() {
    for same_direction in [true, false] {
        let (east, west) = peered();
        let old = west.status("east").peering.id;
        east.delete("west");
        east.until(|view| view.peerings().value.is_empty());
        until_purged(&west, "east");
        if same_direction {
            west.dial(&east);
        } else {
            east.dial(&west);
        }
        west.until_rows("east", &["east: web"]);
        east.until_rows("west", &["west: web"]);
        assert_ne!(west.status("east").peering.id, old);
    }
}

#[test]
fn a_new_token_mends_a_peering_at_once_and_keeps_its_imports() {
    let (mut east, west) = peered();
    let id = west.status("east").peering.id;
    east.listening = None;
    east.until_state("west", PeeringState::Failing);
    west.until_paused_for(FIRST_REDIAL);
    east.listen();
    west.dial(&east);
    assert_eq!((west.status("east").peering.id, west.rows("east").len()), (id, 1));
    east.apply(on("new", "web"));
    west.until_rows("east", &["east: web", "new: web"]);
}

#[test]
fn a_live_peering_cannot_be_turned_round() {
    let (east, west) = peered();
    let refusal = |name: &str| PeeringError::from(PeeringRefusal::OtherDirection(name.into()));
    let invited = west.peerings.generate_token(Invitation::new("east").with_address("west:1"));
    assert_eq!(block_on(invited), Err(refusal("east")));
    assert_eq!(east.establish("west", west.invite("other").reveal()), Err(refusal("west")));
}
