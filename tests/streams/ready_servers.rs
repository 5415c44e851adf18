//! The list of ready servers: what is in it, and when it is published.

use std::time::{Duration, SystemTime};

use futures_lite::future::block_on;
use watchpost::acl::{Access, Rules};
use watchpost::ready_servers::{
    MemberStatus, RaftRole, ReadyServer, ReadyServerList, ReadyServers, ServerState,
};
use watchpost::runtime::ManualClock;
use watchpost::stream::{Event, Publisher, Subscribe, Subscription, TopicError};
use watchpost::{Catalog, Node, NodeId, Registration, Service};

use crate::support::*;

impl Brief for ReadyServerList {
    fn brief(&self) -> String {
        format!("[{}]", Vec::from_iter(self.servers.iter().map(|it| &*it.address)).join(" "))
    }
}

struct Cluster {
    clock: ManualClock,
    catalog: Catalog,
    publisher: Publisher,
    ready: ReadyServers,
}

impl Cluster {
    /// Its clock reads 100 microseconds.
    fn new() -> Self {
        let clock = ManualClock::new();
        clock.set_now(micros(100));
        let catalog = Catalog::with_clock(clock.clock());
        let publisher = Publisher::new(&catalog);
        let ready = ReadyServers::new(&publisher).expect("the topic is free");
        Self { clock, catalog, publisher, ready }
    }

    fn report(&self, servers: &[u128]) {
        self.ready.update(servers.iter().copied().map(server).collect());
    }

    fn lists(&self) -> Subscription<ReadyServerList> {
        live(self.ready.topic(), Subscribe::to(()))
    }

    fn listed(&self) -> Vec<ReadyServer> {
        next_payloads(&mut open(self.ready.topic(), Subscribe::to(())))[0].servers.clone()
    }
}

fn micros(count: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(count)
}

fn server(n: u128) -> ServerState {
    ServerState::new(NodeId::from_u128(n), format!("s{n}:8300"))
}

fn node_of(n: u128) -> Node {
    node(&format!("s{n}")).with_id(NodeId::from_u128(n))
}

fn serving(node: Node, meta: &[(&str, &str)]) -> Registration {
    let add = |service: Service, &(key, value): &(&str, &str)| service.with_meta(key, value);
    Registration::new(node).with_service(meta.iter().fold(Service::new("consul"), add))
}

#[test]
fn the_first_snapshot_is_an_empty_list_at_index_one() {
    let cluster = Cluster::new();
    cluster.report(&[]);
    assert_eq!(drain(&mut open(cluster.ready.topic(), Subscribe::to(()))), ["1 []", "end 1"]);
}

#[test]
fn only_ready_servers_are_listed() {
    let cluster = Cluster::new();
    let mut lists = cluster.lists();
    cluster.ready.update(vec![
        server(1).with_role(RaftRole::Leader).with_healthy(true),
        server(2),
        server(3).with_role(RaftRole::NonVoter),
        server(4).with_status(MemberStatus::Failed),
    ]);
    assert_eq!(drain(&mut lists), ["100 [s1 s2]"]);
}

#[test]
fn another_order_publishes_nothing_and_another_version_the_whole_list() {
    let cluster = Cluster::new();
    cluster.report(&[1, 2]);
    let mut lists = cluster.lists();
    cluster.report(&[2, 1]);
    assert_eq!(drain(&mut lists), NOTHING);
    cluster.ready.update(vec![server(2).with_version("2.0"), server(1)]);
    assert_eq!(drain(&mut lists), ["101 [s1 s2]"]);
    assert_eq!(cluster.listed()[1].version, "2.0");
}

#[test]
fn indexes_rise_as_servers_are_replaced_whatever_the_clock_does() {
    let cluster = Cluster::new();
    let mut lists = cluster.lists();
    let rounds = [(100, [1, 2]), (100, [2, 3]), (100, [2, 3]), (7, [3, 4]), (900, [4, 5])];
    for (now, servers) in rounds {
        cluster.clock.set_now(micros(now));
        cluster.report(&servers);
    }
    assert_eq!(drain(&mut lists), ["100 [s1 s2]", "101 [s2 s3]", "102 [s3 s4]", "900 [s4 s5]"]);
}

#[test]
fn a_server_with_no_node_of_exactly_its_id_has_no_tags_and_no_port() {
    let cluster = Cluster::new();
    let similar = node_of(2).with_tagged_address("wan", "w");
    cluster.catalog.at(2, serving(similar, &[("grpc_port", "8502")]));
    cluster.report(&[1]);
    let [listed] = &cluster.listed()[..] else { panic!("one server is ready") };
    assert_eq!((listed.tagged_addresses.len(), listed.grpc_port), (0, 0));
}

#[test]
fn the_wan_address_is_used_where_there_is_one() {
    let cluster = Cluster::new();
    cluster.catalog.at(2, serving(node_of(1).with_tagged_address("wan", "far:1"), &[]));
    cluster.report(&[1, 2]);
    let listed = cluster.listed();
    let addresses = |wan| Vec::from_iter(listed.iter().map(|it| it.address_for(wan)));
    assert_eq!([addresses(true), addresses(false)], [["far", "s2"], ["s1", "s2"]]);
}

#[test]
fn addresses_lose_their_port_and_brackets_and_malformed_ones_are_dropped() {
    let hosts = [
        ("10.0.0.1:8300", "10.0.0.1"),
        ("h:", "h"),
        ("h:abc", "h"),
        ("[::1]:8300", "::1"),
        ("[fe80::1%eth0]:1", "fe80::1%eth0"),
        ("10.0.0.1", "10.0.0.1"),
        ("h", "h"),
        ("[::1]", "::1"),
        ("::1", "::1"),
        ("2001:db8::1", "2001:db8::1"),
        ("fe80::1%eth0", "fe80::1%eth0"),
    ];
    let bad = ["", ":8300", "[]:1", "[::1]x:1", "a:b:c", "[::1]:1:2", "[::1:80", "a[b:1", "a]b:1"];
    let cases =
        hosts.map(|(at, host)| (at, Some(host))).into_iter().chain(bad.map(|at| (at, None)));
    for (address, host) in cases {
        let cluster = Cluster::new();
        cluster.catalog.at(2, serving(node_of(1).with_tagged_address("lan", address), &[]));
        cluster.ready.update(vec![server(1), ServerState::new(Y, address)]);
        let listed = cluster.listed();
        assert_eq!(listed[0].tagged_addresses.get("lan").map(|it| &**it), host, "{address}");
        assert_eq!(listed.get(1).map(|it| &*it.address), host, "{address}");
    }
}

#[test]
fn the_port_must_be_a_port_and_the_tls_one_is_preferred() {
    let cases = [
        ("", "1", 1),
        ("", "65535", 65535),
        ("", "65536", 0),
        ("", "-1", 0),
        ("", "http", 0),
        ("8503", "8502", 8503),
        ("0", "8502", 8502),
    ];
    for (tls, plain, port) in cases {
        let cluster = Cluster::new();
        cluster.catalog.at(2, serving(node_of(1), &[("grpc_tls_port", tls), ("grpc_port", plain)]));
        cluster.report(&[1]);
        assert_eq!(cluster.listed()[0].grpc_port, port, "{tls} {plain}");
    }
}

#[test]
fn a_port_or_tagged_address_from_the_catalog_arrives_with_no_update() {
    let cluster = Cluster::new();
    cluster.report(&[1]);
    let mut lists = cluster.lists();
    cluster.catalog.at(2, serving(node_of(1), &[]));
    cluster.catalog.at(3, serving(node_of(1), &[("grpc_port", "8502")]));
    assert_eq!(next_payloads(&mut lists)[0].servers[0].grpc_port, 8502);

    cluster.catalog.at(4, Registration::new(node_of(1).with_tagged_address("wan", "2001:db8::1")));
    let Ok(Event::Batch { payloads, .. }) = block_on(lists.recv_async()) else { panic!("no list") };
    assert_eq!(payloads[0].servers[0].address_for(true), "2001:db8::1");
}

#[test]
fn a_list_never_mixes_two_states_of_the_catalog() {
    let cluster = Cluster::new();
    cluster.report(&[1]);
    let mut lists = cluster.lists();
    for port in (1..=200).map(|port| port.to_string()) {
        let node = node_of(1).with_tagged_address("wan", &port);
        cluster.catalog.apply(serving(node, &[("grpc_port", &port)])).unwrap();
    }
    let mut port = 0;
    while port < 200 {
        let listed = &next_payloads(&mut lists)[0].servers[0];
        port = listed.grpc_port;
        assert_eq!(listed.address_for(true), port.to_string());
    }
}

#[test]
fn concurrent_updates_stay_in_order_and_do_not_wait_for_a_subscriber() {
    let cluster = &Cluster::new();
    let mut lists = cluster.lists();
    std::thread::scope(|scope| {
        for first in [1000, 2000, 3000] {
            scope.spawn(move || (first..first + 100).for_each(|n| cluster.report(&[n])));
        }
    });
    let lines = drain(&mut lists);
    let indexes = lines.iter().map(|line| line[..3].parse::<u64>().unwrap());
    assert!(indexes.eq(100..400));
    assert_eq!(lines[299], format!("399 [{}]", cluster.listed()[0].address));
}

#[test]
fn reading_the_list_takes_write_access_to_some_service() {
    let cluster = Cluster::new();
    let with = |access| {
        let request = Subscribe::to(()).authorized_by(Rules::new().with_service("web", access));
        drain(&mut open(cluster.ready.topic(), request))
    };
    assert_eq!(with(Access::Write), ["1 []", "end 1"]);
    assert_eq!(with(Access::Read), ["end 1"]);
}

#[test]
fn a_caller_whose_token_gains_access_gets_the_list_on_resuming() {
    let cluster = Cluster::new();
    let anonymous =
        |access| watchpost::acl::Token::anonymous(Rules::new().with_service("web", access));
    cluster.catalog.at(2, anonymous(Access::Read));
    let _other = cluster.lists();
    cluster.report(&[1]);
    cluster.catalog.at(3, anonymous(Access::Write));
    let mut back = open(cluster.ready.topic(), Subscribe::to(()).for_caller(None).after(100));
    assert_eq!(drain(&mut back), ["reset", "100 [s1]", "end 100"]);
}

#[test]
fn the_topic_has_one_publisher() {
    let cluster = Cluster::new();
    assert!(matches!(ReadyServers::new(&cluster.publisher), Err(TopicError::Duplicate(_))));
    let forged = cluster.ready.topic().publish(9, vec![ReadyServerList::default()]);
    assert!(matches!(forged, Err(TopicError::BuiltIn(_))));
}

#[test]
fn it_can_be_started_again_as_soon_as_it_is_dropped() {
    let Cluster { publisher, ready, .. } = Cluster::new();
    let mut lists = live(ready.topic(), Subscribe::to(()));
    drop(ready);
    assert_eq!(lists.recv(), Err(watchpost::stream::StreamError::Shutdown));
    assert!(ReadyServers::new(&publisher).is_ok());
}

#[test]
fn a_server_found_by_name_keeps_its_addresses_whatever_happens_to_its_nodes_id() {
    let (cluster, [own, other]) = (Cluster::new(), [1, 2].map(NodeId::from_u128));
    for (id, listed_as) in [(None, own), (Some(other), other)] {
        let mut node = Node::new("n1", "10.0.0.1").with_tagged_address("wan", "2001:db8::1");
        node.id = id;
        cluster.catalog.apply(Registration::new(node)).unwrap();
        cluster.ready.update(vec![ServerState::new(own, "10.0.0.1").with_node_name("n1")]);
        let listed = cluster.listed();
        assert_eq!((listed[0].id, listed[0].address_for(true)), (listed_as, "2001:db8::1"));
    }
}
