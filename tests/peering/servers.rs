//! Clusters of several servers: finding the leader, and following the servers as they change.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_lite::future::block_on;
use watchpost::peering::{Invitation, LocalTransport, PeeringError, PeeringState, Peerings};
use watchpost::ready_servers::{ReadyServers, ServerState};
use watchpost::stream::Publisher;
use watchpost::{Node, NodeId, Registration, Service};

use crate::support::{Cluster, FIRST_REDIAL, inside, on, options, peered};

#[test]
fn the_dialler_follows_the_servers_as_they_are_replaced_and_finds_the_leader() {
    let network = LocalTransport::new();
    let mut started = None;
    let east = Cluster::with("east", &network, |catalog, options| {
        let publisher = Publisher::new(catalog);
        let ready = Arc::new(ReadyServers::new(&publisher).unwrap());
        started = Some((publisher, Arc::clone(&ready)));
        options.with_ready_servers(ready)
    });
    let (_publisher, ready) = started.unwrap();
    let invite = || block_on(east.peerings.generate_token(Invitation::new("west")));
    assert_eq!(invite(), Err(PeeringError::NoAddress));

    // The first has no gRPC port.
    let servers = Vec::from_iter((0..=6).map(|n| {
        let (id, address) = (NodeId::from_u128(n + 1), format!("10.0.0.{n}"));
        let node = Node::new(format!("s{n}"), &address).with_id(id);
        let node = node.with_tagged_address("wan", format!("2001:db8::{n}"));
        let service =
            Service::new("consul").with_meta("grpc_port", if n == 0 { "0" } else { "8502" });
        east.apply(Registration::new(node).with_service(service));
        ServerState::new(id, format!("{address}:8300"))
    }));
    let address = |n| format!("[2001:db8::{n}]:8502");
    ready.update(servers[..=3].to_vec());
    let token = invite().unwrap();
    assert_eq!(inside(&token)["ServerAddresses"], serde_json::json!([1, 2, 3].map(address)));

    // Nobody answers at the first, and the second sends callers to the leader.
    let other = Peerings::start(&east.catalog, options("east", &network).start_as_follower());
    other.follow(Some("east:8502".into()));
    let _second = network.listen(address(2), &other);
    let west = Cluster::new("west", &network);
    west.establish("east", token.reveal()).unwrap();
    west.sit_out(FIRST_REDIAL);
    west.sit_out(Duration::from_millis(8));
    west.until_state("east", PeeringState::Active);

    for first in 2..=4 {
        east.time.set_now(SystemTime::UNIX_EPOCH + Duration::from_secs(100 / first as u64));
        ready.update(servers[first..first + 3].to_vec());
        let expected = Vec::from_iter((first..first + 3).map(address));
        west.until_status("east", |it| it.peering.peer_server_addresses == expected);
    }

    // The leader moves to a server that the token never named.
    let _moved = network.listen(address(5), &other);
    other.lead();
    east.peerings.follow(Some(address(5)));
    east.apply(on("n1", "web"));
    west.sit_out(Duration::from_millis(8));
    east.export("west", &["web"]);
    west.until_rows("east", &["n1: web"]);
}

#[test]
fn only_a_leader_dials() {
    let (east, west) = peered();
    west.peerings.follow(None);
    east.until_state("west", PeeringState::Failing);
    east.apply(on("new", "web"));
    west.until_state("east", PeeringState::Failing);
    assert_eq!(west.rows("east"), ["east: web"]);
    west.peerings.lead();
    west.until_rows("east", &["east: web", "new: web"]);
}
