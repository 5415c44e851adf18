//! Field numbers, and round trips.

use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use proptest::prelude::*;
use watchpost::certificates::TrustBundle;
use watchpost::peering::{
    Code, Content, Message, Open, Operation, Request, ResourceType, Response, Status,
};
use watchpost::{Check, CheckStatus, Node, Secret, Service, ServiceHealth};

use super::super::status;
use super::{bytes, decode, full_row, part, seeded, service, upsert};

#[test]
fn messages_have_consuls_field_numbers() {
    let open = Message::Open(Open::new("id", Secret::new("s"), "dc"));
    assert_eq!(bytes(&open), b"\x0a\x16\x0a\x02id\x12\x01s\x1a\x0d\x0a\x07default\x12\x02dc");
    let error = Some(Status::new(Code::INTERNAL, "no"));
    let nack = Message::Request(Request::answer(ResourceType::from_url("u"), "1", error));
    assert_eq!(bytes(&nack), b"\x12\x0e\x12\x011\x1a\x01u\x2a\x06\x08\x0d\x12\x02no");
    let delete = Response::new("1", ResourceType::from_url("u"), "w", Operation::Delete);
    assert_eq!(bytes(&Message::Response(delete)), b"\x1a\x0b\x0a\x011\x12\x01u\x1a\x01w\x28\x02");
    assert_eq!(bytes(&Message::Terminated), b"\x22\x00");
    assert_eq!(bytes(&Message::Heartbeat), b"\x2a\x00");

    let row = ServiceHealth::new(
        Node::new("a", "::1"),
        Service::new("web").with_id("w").with_port(80),
        vec![Arc::new(Check::new("c", CheckStatus::Warning).for_service("w"))],
    );
    let row_bytes = [
        part(1, b"\x12\x01a\x1a\x03::1"),
        part(2, b"\x12\x01w\x1a\x03web\x38\x50\x42\x04\x08\x01\x10\x01"),
        part(3, b"\x12\x01c\x1a\x01c\x22\x07warning\x3a\x01w"),
    ];
    let url = "type.googleapis.com/hashicorp.consul.internal.peerstream.ExportedService";
    let any = [part(1, url), part(2, part(1, row_bytes.concat()))].concat();
    let response = [part(1, "01"), part(2, url), part(3, "web"), part(4, any), vec![0x28, 1]];
    assert_eq!(bytes(&service(vec![row])), part(3, response.concat()));
}

#[test]
fn every_field_of_every_record_survives() {
    let mut bundle = TrustBundle::new("far", "x.consul", vec!["one".into(), "two".into()]);
    (bundle.create_index, bundle.modify_index) = (1, 2);
    for message in
        [service(vec![full_row()]), upsert(ResourceType::TrustBundle, Content::TrustBundle(bundle))]
    {
        assert_eq!(decode(&bytes(&message)), Ok(Some(message)));
    }
}

#[test]
fn a_leaders_address_travels_in_the_details_and_bad_details_are_ignored() {
    let plain = Status::new(Code::FAILED_PRECONDITION, "ask 100% élsewhere");
    let (sent, mut headers) = (plain.clone().with_leader_address("[::1]:8502"), HeaderMap::new());
    let url = "type.googleapis.com/hashicorp.consul.internal.peerstream.LeaderAddress";
    let detail = part(3, [part(1, url), part(2, part(1, "[::1]:8502"))].concat());
    assert!(status::to_grpc(&sent).details().ends_with(&detail));
    status::to_grpc(&sent).add_header(&mut headers).unwrap();
    assert_eq!(status::in_headers(&headers), Some(sent));
    headers.insert("grpc-status-details-bin", "not base64!".parse().unwrap());
    assert_eq!(status::in_headers(&headers), Some(plain));
}

fn messages() -> impl Strategy<Value = Message> {
    let text = || prop::collection::vec(any::<char>(), 0..5).prop_map(String::from_iter);
    let texts = move || prop::collection::vec(text(), 0..4);
    let row = (text(), text(), texts(), any::<u16>(), 0..i64::MAX as u64, 0..63).prop_map(
        |(node, name, tags, port, nanos, shift)| {
            let mut check = Check::new(&name, CheckStatus::Passing);
            check.interval = Duration::from_nanos(nanos >> shift);
            let service = Service::new(&name).with_tags(tags).with_port(port);
            ServiceHealth::new(
                Node::new(&node, "").with_meta(node, name),
                service,
                vec![check.into()],
            )
        },
    );
    prop_oneof![
        (text(), text(), text()).prop_map(|(id, secret, dc)| Message::Open(Open::new(
            id,
            Secret::new(secret),
            dc
        ))),
        (text(), text(), prop::option::of((any::<i32>(), text()))).prop_map(
            |(url, nonce, error)| {
                let error = error.map(|(code, cause)| Status::new(Code(code), cause));
                Message::Request(Request::answer(ResourceType::from_url(&url), nonce, error))
            }
        ),
        (text(), 3..i32::MAX).prop_map(|(id, number)| {
            Message::Response(Response::new(
                "",
                ResourceType::Service,
                id,
                Operation::Unknown(number),
            ))
        }),
        prop::collection::vec(row, 0..4).prop_map(service),
        texts().prop_map(|it| upsert(ResourceType::ServiceList, Content::ServiceList(it))),
        texts().prop_map(|it| upsert(ResourceType::ServerAddresses, Content::ServerAddresses(it))),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_message_survives(message in messages()) {
        prop_assert_eq!(decode(&bytes(&message)), Ok(Some(message)));
    }
}
