//! The protocol, message by message.

use std::time::Duration;

use super::protocol::{Protocol, Step};
use crate::catalog::Catalog;
use crate::model::config::{Consumer, ExportedService, ExportedServices};
use crate::model::{Node, Registration, Secret, Service};
use crate::peering::export::{Facts, Parties, Round};
use crate::peering::status::Happened;
use crate::peering::{
    Code, Content, Message, Open, Operation, Request, ResourceType, Response, Status,
};

const fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

struct Rig {
    catalog: Catalog,
    protocol: Protocol,
}

impl Rig {
    fn new(dials: bool) -> Self {
        let catalog = Catalog::new();
        let web = ExportedService::new("web").with_consumer(Consumer::new("west"));
        catalog.apply(ExportedServices::new().with_service(web)).expect("the entry is valid");
        let parties = Parties { datacenter: "dc1".into(), peer: "west".into() };
        Self { catalog, protocol: Protocol::new(parties, dials, at(0)) }
    }

    /// With our own subscriptions sent, and the peer's to services taken.
    fn subscribed() -> Self {
        let mut rig = Self::new(false);
        rig.drain(0);
        rig.request(Request::subscribe(ResourceType::Service)).expect("it is the first");
        rig
    }

    fn request(&mut self, request: Request) -> Result<Step, Status> {
        self.protocol.receive(Message::Request(request), at(0))
    }

    fn next(&mut self, now: u64) -> Option<Message> {
        let (snapshot, facts) = (&self.catalog.read(), &Facts::default());
        self.protocol.send(&Round { snapshot, facts, now: at(now) })
    }

    fn drain(&mut self, now: u64) -> Vec<Message> {
        std::iter::from_fn(|| self.next(now)).collect()
    }
}

#[test]
fn only_the_side_that_dials_subscribes_to_addresses() {
    use ResourceType::{ServerAddresses, Service, ServiceList, TrustBundle};
    let all = [Service, ServiceList, TrustBundle, ServerAddresses];
    let all = all.map(Request::subscribe).map(Message::Request);
    assert_eq!(Rig::new(true).drain(0), all);
    assert_eq!(Rig::new(false).drain(0), all[..3]);
}

#[test]
fn a_message_out_of_place_ends_the_stream() {
    let nack = Some(Status::new(Code::INTERNAL, "no"));
    let cases = [
        (Message::Request(Request::subscribe(ResourceType::from_url("cats"))), "\"cats\""),
        (Message::Request(Request::answer(ResourceType::Service, "1", None)), "first request"),
        (Message::Request(Request::answer(ResourceType::Service, "", nack)), "first request"),
        (Message::Open(Open::new("id", Secret::new("s"), "dc1")), "open already"),
    ];
    for (message, cause) in cases {
        let status = Rig::new(false).protocol.receive(message, at(0)).unwrap_err();
        assert_eq!(status.code, Code::INVALID_ARGUMENT);
        assert!(status.message.contains(cause), "{status}");
    }
}

#[test]
fn the_list_may_be_answered_without_a_subscription_of_its_own() {
    let mut rig = Rig::subscribed();
    assert_eq!(rig.drain(0).len(), 3);
    let ack = Request::answer(ResourceType::ServiceList, "00000001", None);
    assert_eq!(rig.request(ack), Ok(Step::Note(Happened::Answered(None))));
}

#[test]
fn a_heartbeat_goes_out_every_fifteen_seconds() {
    let mut rig = Rig::new(false);
    rig.drain(0);
    for due in [15, 30, 45] {
        assert_eq!(rig.protocol.next_send(), at(due));
        assert_eq!(rig.drain(due - 1), []);
        assert_eq!(rig.drain(due), [Message::Heartbeat]);
    }
}

#[test]
fn only_a_heartbeat_breaks_the_silence() {
    let mut protocol = Rig::new(false).protocol;
    protocol.receive(Message::Heartbeat, at(100)).unwrap();
    let data = Response::new("1", ResourceType::Service, "web", Operation::Delete);
    protocol.receive(Message::Response(data), at(200)).unwrap();
    assert_eq!(protocol.check_silence(at(219)), Ok(at(220)));
    assert_eq!(protocol.check_silence(at(220)).unwrap_err().code, Code::DEADLINE_EXCEEDED);
}

#[test]
fn a_nack_brings_the_resource_again_with_no_other_event() {
    let mut rig = Rig::subscribed();
    rig.drain(0);
    let error = Some(Status::new(Code::INTERNAL, "disk full"));
    rig.request(Request::answer(ResourceType::Service, "00000002", error)).unwrap();
    assert_eq!((rig.drain(0), rig.protocol.next_send()), (vec![], at(1)));
    let again = Response::new("00000004", ResourceType::Service, "web", Operation::Upsert);
    assert_eq!(rig.drain(1), [Message::Response(again.with_content(Content::Service(vec![])))]);
}

#[test]
fn a_slow_peer_gets_only_the_latest_state() {
    let mut rig = Rig::subscribed();
    assert!(rig.next(0).is_some());
    for port in 1..=100 {
        let host = Registration::new(Node::new("n1", "10.0.0.1"));
        rig.catalog.apply(host.with_service(Service::new("web").with_port(port))).unwrap();
    }
    let ports = rig.drain(0).into_iter().map(|message| match message {
        Message::Response(Response { content: Some(Content::Service(rows)), .. }) => {
            rows.first().map(|row| row.service.port)
        }
        other => panic!("{other:?}"),
    });
    assert_eq!(Vec::from_iter(ports), [None, None, Some(100)]);
}

#[test]
fn answers_may_pile_up_only_so_far() {
    let mut rig = Rig::new(false);
    let answer = || Request::answer(ResourceType::Service, "n".repeat(1 << 20), None);
    for _ in 0..2 {
        rig.drain(0);
        (0..31).for_each(|_| rig.protocol.answer(answer()).unwrap());
    }
    assert_eq!(rig.protocol.answer(answer()).unwrap_err().code, Code::RESOURCE_EXHAUSTED);
}
