//! How much one peer can have stored.

use watchpost::peering::{Code, Content, LocalTransport, PeeringState, ResourceType, Response};
use watchpost::{Node, Service, ServiceHealth};

use crate::support::{Cluster, RawPeer, resource, upsert};

const KIB: usize = 1 << 10;

fn with_quota() -> Cluster {
    Cluster::with("east", &LocalTransport::new(), |_, it| it.with_import_quota(100 * KIB))
}

/// A service on a node of the same name.
fn weighing(name: &str, kib: usize) -> Response {
    let mut service = Service::new(name).with_id(name);
    service.tags = vec!["x".repeat(KIB / 4); kib * 4].into();
    upsert(name, [ServiceHealth::new(Node::new(name, "10.0.0.1"), service, Vec::new())])
}

fn refusal(peer: &RawPeer, response: Response) -> Option<Code> {
    peer.ask(response).error.map(|error| error.code)
}

#[test]
fn many_small_services_meet_the_quota_and_room_can_be_made() {
    let east = with_quota();
    let open = RawPeer::greeting(&east, "west");
    let peer = RawPeer::admitted(&east, &open);
    for name in ["a", "b", "c", "C"] {
        assert_eq!(refusal(&peer, weighing(name, 30)), None);
    }
    let error = peer.ask(weighing("d", 30)).error.unwrap();
    assert!(error.message.contains("its quota is 102400"), "{error}");
    assert_eq!(east.rows("west").len(), 3);

    // A new stream starts from what is stored, and another peer has a quota of its own.
    drop(peer);
    east.until_state("west", PeeringState::Failing);
    let peer = RawPeer::admitted(&east, &open);
    assert_eq!(refusal(&peer, weighing("d", 30)), Some(Code::RESOURCE_EXHAUSTED));
    assert_eq!(refusal(&peer, weighing("a", 60)), Some(Code::RESOURCE_EXHAUSTED));
    let north = RawPeer::admitted(&east, &RawPeer::greeting(&east, "north"));
    assert_eq!(refusal(&north, weighing("d", 90)), None);

    assert_eq!(refusal(&peer, upsert("a", [])), None);
    assert_eq!(refusal(&peer, weighing("d", 30)), None);
    let list = resource(ResourceType::ServiceList, Content::ServiceList(vec!["D".into()]));
    assert_eq!(refusal(&peer, list), None);
    assert_eq!(refusal(&peer, weighing("e", 60)), None);
}

#[test]
fn imports_that_are_over_the_quota_stay_and_can_still_be_updated() {
    let east = with_quota();
    let peer = RawPeer::admitted(&east, &RawPeer::greeting(&east, "west"));
    crate::support::accept(&east.importer("west"), weighing("a", 150));
    assert_eq!(refusal(&peer, weighing("a", 150)), None);
    assert_eq!(refusal(&peer, weighing("b", 1)), Some(Code::RESOURCE_EXHAUSTED));
    assert_eq!(east.rows("west"), ["a: a"]);
}
