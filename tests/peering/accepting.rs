//! Who may open a stream, and what keeps it open.

use std::time::Duration;

use futures_lite::future::block_on;
use watchpost::Secret;
use watchpost::peering::{Code, Message, Open, PeeringState, Request, ResourceType, Status};

use crate::support::{Cluster, RawPeer, credentials, peered, row, upsert};

#[track_caller]
fn assert_ends(peer: &RawPeer, code: Code, cause: &str) {
    let status = peer.recv().expect_err("the stream ends before any message");
    assert!(status.code == code && status.message.contains(cause), "{status:?}");
}

fn guess(id: &str) -> Open {
    Open::new(id, Secret::new("guess"), "dc-raw")
}

#[test]
fn a_follower_names_the_leader_before_it_reads_anything() {
    let east = Cluster::alone();
    let (id, secret) = credentials(&east.invite("west"));
    east.peerings.follow(Some("leader:8502".into()));
    let refusal = Status::new(Code::FAILED_PRECONDITION, "this server is not the leader")
        .with_leader_address("leader:8502");
    assert_eq!(RawPeer::connect(&east).recv(), Err(refusal.clone()));
    assert_eq!(block_on(east.peerings.exchange_secret(&id, &secret)), Err(refusal));
}

#[test]
fn a_stream_must_start_soon_with_a_known_peering_and_its_secret() {
    let east = Cluster::alone();
    let open = RawPeer::greeting(&east, "west");
    let before = east.catalog.read().last_index();

    let silent = RawPeer::connect(&east);
    east.sit_out(Duration::from_secs(10));
    assert_ends(&silent, Code::DEADLINE_EXCEEDED, "in time");
    let hasty = RawPeer::connect(&east);
    hasty.send(Message::Heartbeat);
    assert_ends(&hasty, Code::INVALID_ARGUMENT, "must be Open");
    assert_ends(&RawPeer::open(&east, &guess("")), Code::INVALID_ARGUMENT, "no PeerID");
    assert_ends(&RawPeer::open(&east, &guess("west")), Code::INVALID_ARGUMENT, "no peering");
    assert_ends(&RawPeer::open(&east, &guess(&open.peer_id)), Code::PERMISSION_DENIED, "wrong");

    assert_eq!(east.catalog.read().last_index(), before);
    assert_eq!(east.status("west").peering.state, PeeringState::Pending);
    let _peer = RawPeer::admitted(&east, &open);
    let peering = east.status("west").peering;
    assert_eq!((peering.state, &*peering.peer_datacenter), (PeeringState::Active, "dc-raw"));
}

#[test]
fn a_terminated_peering_says_so_whatever_the_secret() {
    let east = Cluster::alone();
    let open = RawPeer::greeting(&east, "west");
    let peer = RawPeer::admitted(&east, &open);
    peer.send(Message::Terminated);
    assert_ends(&peer, Code::OK, "deleted");
    assert_ends(&RawPeer::open(&east, &guess(&open.peer_id)), Code::ABORTED, "has ended");
}

#[test]
fn the_side_that_dials_takes_no_stream() {
    let (_east, west) = peered();
    let peer = RawPeer::open(&west, &guess(&west.status("east").peering.id));
    assert_ends(&peer, Code::INVALID_ARGUMENT, "the one that dials");
}

#[test]
fn a_token_s_secret_is_exchanged_once_and_opens_nothing_itself() {
    let east = Cluster::alone();
    let exchange = |id, secret| block_on(east.peerings.exchange_secret(id, secret));
    let ((_, voided), (id, secret)) =
        (credentials(&east.invite("west")), credentials(&east.invite("west")));
    let peer = RawPeer::open(&east, &Open::new(&id, secret.clone(), ""));
    assert_ends(&peer, Code::PERMISSION_DENIED, "wrong");

    let issued = exchange(&id, &secret).unwrap();
    for (id, secret) in [(&*id, &voided), (&id, &secret), (&id, &issued), ("unknown", &secret)] {
        assert_eq!(exchange(id, secret).unwrap_err().code, Code::PERMISSION_DENIED);
    }
}

#[test]
fn a_stream_s_secret_lasts_until_a_newer_one_is_used() {
    let east = Cluster::alone();
    let old = RawPeer::greeting(&east, "west");
    drop(RawPeer::admitted(&east, &old));
    east.until_state("west", PeeringState::Failing);
    let new = RawPeer::greeting(&east, "west");
    let first = RawPeer::admitted(&east, &old);

    let _second = RawPeer::open(&east, &new);
    assert_ends(&first, Code::ABORTED, "established again");
    assert_ends(&RawPeer::open(&east, &old), Code::PERMISSION_DENIED, "wrong");
}

#[test]
fn a_second_stream_is_refused_and_the_first_lives_on() {
    let east = Cluster::alone();
    let open = RawPeer::greeting(&east, "west");
    let first = RawPeer::admitted(&east, &open);
    assert_ends(&RawPeer::open(&east, &open), Code::ALREADY_EXISTS, "a stream already");
    let status = east.status("west");
    assert_eq!((status.peering.state, status.stream.disconnected), (PeeringState::Active, None));
    assert_eq!(first.ask(upsert("api", [])).error, None);
}

#[test]
fn data_without_heartbeats_ends_the_stream_and_the_imports_stay() {
    let east = Cluster::alone();
    let peer = RawPeer::admitted(&east, &RawPeer::greeting(&east, "west"));
    east.time.advance(Duration::from_secs(15));
    assert_eq!(peer.recv(), Ok(Message::Heartbeat));
    peer.send(Message::Heartbeat);
    east.until_status("west", |it| it.stream.last_heartbeat.is_some());
    east.time.advance(Duration::from_secs(119));
    assert_eq!(peer.ask(upsert("api", [row("n1", "api", "api", &[])])).error, None);

    east.time.advance(Duration::from_secs(1));
    assert_eq!(peer.ending().code, Code::DEADLINE_EXCEEDED);
    let status = east.status("west");
    assert_eq!((status.peering.state, status.healthy), (PeeringState::Failing, true));
    east.time.advance(Duration::from_secs(121));
    assert!(!east.status("west").healthy);
    assert_eq!(east.rows("west"), ["n1: api"]);
}

#[test]
fn a_nack_is_recorded_and_the_resource_comes_again() {
    let east = Cluster::alone();
    let peer = RawPeer::admitted(&east, &RawPeer::greeting(&east, "west"));
    peer.send(Message::Request(Request::subscribe(ResourceType::TrustBundle)));
    let Ok(Message::Response(first)) = peer.recv() else { panic!("no bundle came") };
    let error = Some(Status::new(Code::INTERNAL, "disk full"));
    peer.send(Message::Request(Request::answer(first.resource_type, first.nonce, error)));
    east.sit_out(Duration::from_secs(1));
    let Ok(Message::Response(second)) = peer.recv() else { panic!("no bundle came") };
    assert_eq!((&*second.nonce, second.content), ("00000002", first.content));
    assert_eq!(east.status("west").stream.last_nack.unwrap().message, "disk full");
}

#[test]
fn losing_leadership_or_shutting_down_ends_a_stream() {
    let east = Cluster::alone();
    let open = RawPeer::greeting(&east, "west");
    let peer = RawPeer::admitted(&east, &open);
    east.peerings.follow(Some("leader:8502".into()));
    let Status { code, leader_address, .. } = peer.ending();
    assert_eq!((code, leader_address.as_deref()), (Code::FAILED_PRECONDITION, Some("leader:8502")));

    east.peerings.lead();
    let peer = RawPeer::admitted(&east, &open);
    drop(east);
    assert_ends(&peer, Code::UNAVAILABLE, "shutting down");
}
