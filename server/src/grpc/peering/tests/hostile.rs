//! What a faulty peer might send.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use futures_util::stream;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use watchpost::certificates::BuiltinCa;
use watchpost::peering::{
    Code, Content, Invitation, LocalTransport, Message, PeeringOptions, Peerings, ResourceType,
    Response,
};
use watchpost::unstable::Importer;
use watchpost::{Catalog, CheckStatus, Node, Registration, Service, ServiceHealth};

use super::super::frames::Frames;
use super::{bytes, carrying, content, decode, full_row, part, seeded, service, upsert};

fn row(node: &[u8], service: &[u8], check: &[u8]) -> Vec<u8> {
    part(1, [part(1, node), part(2, service), part(3, check)].concat())
}

#[test]
fn bad_content_is_undecodable_with_its_cause() {
    // A proxy's config, as a struct in a value in a struct.
    let nested = (0..40).fold(Vec::new(), |inner, _| part(1, part(2, part(5, inner))));
    let nested = part(11, part(5, nested));
    for (value, cause) in [
        (vec![0xff], "not valid protobuf"),
        (row(&part(2, [0xff]), b"", b""), "UTF-8"),
        (part(1, ""), "has no Node"),
        (row(&part(1, "seven"), b"", b""), "seven"),
        (row(b"", b"\x38\x80\x80\x04", b""), "port 65536 is out of range"),
        (row(b"", &part(1, "teapot"), b""), "teapot"),
        (row(b"", b"", &part(15, "soon")), "not a duration"),
        (row(b"", &nested, b""), "nested more than 64"),
        (part(1, "").repeat(3_000_000), "more than 400000 items"),
        (part(1, part(3, "").repeat(10_000)), "too many parts"),
    ] {
        let found = content(&carrying(&ResourceType::Service, value));
        assert!(
            matches!(&found, Content::Undecodable(it) if it.contains(cause)),
            "{cause}: {found:?}"
        );
    }
    let mismatch = content(&carrying(&ResourceType::ServiceList, Vec::new()));
    assert!(matches!(mismatch, Content::Undecodable(it) if it.contains("does not match")));
    let details = part(2, part(5, part(3, "").repeat(500_000)));
    assert_eq!(decode(&details).unwrap_err().code, Code::INVALID_ARGUMENT);
}

#[test]
fn what_only_a_newer_peer_knows_is_skipped_or_counts_as_critical() {
    let value = row(b"", &part(20, "new"), &part(4, "splendid"));
    let Content::Service(rows) = content(&carrying(&ResourceType::Service, value)) else {
        panic!()
    };
    assert_eq!(rows[0].checks[0].status, CheckStatus::Critical);
    assert_eq!(decode(&part(6, "")), Ok(None));
}

#[test]
fn consul_s_sidecar_definition_is_skipped() {
    // Its Checks and Weights have the numbers that a service gives to a flag and to nothing.
    let sidecar = part(3, [part(3, "side"), part(9, part(1, "check")), part(12, "")].concat());
    let value = row(b"", &[part(3, "web"), part(12, sidecar)].concat(), b"");
    let Content::Service(rows) = content(&carrying(&ResourceType::Service, value)) else {
        panic!()
    };
    assert_eq!((&*rows[0].service.name, &rows[0].service.connect), ("web", &Default::default()));
}

#[test]
fn many_rows_of_the_shortest_names_are_not_out_of_proportion() {
    let row = ServiceHealth::new(Node::new("a", "b"), Service::new("c").with_id("d"), Vec::new());
    let rows = vec![row; 2_000];
    assert_eq!(content(&bytes(&service(rows.clone()))), Content::Service(rows));
}

#[test]
fn an_export_over_the_limit_goes_without_its_content() {
    let huge = upsert(ResourceType::ServiceList, Content::ServiceList(vec!["x".repeat(64 << 20)]));
    let sent = decode(&bytes(&huge)).unwrap();
    assert!(matches!(sent, Some(Message::Response(Response { content: None, .. }))));
}

#[tokio::test]
async fn frames_are_put_together_and_judged_by_their_header() {
    let in_pieces = |bytes: &'static [u8]| {
        let pieces = bytes.chunks(2).map(|it| Ok::<_, std::io::Error>(Bytes::from(it)));
        Frames::new(Body::from_stream(stream::iter(pieces)))
    };
    let mut frames = in_pieces(b"\0\0\0\0\x02ab\0\0\0\0\0");
    assert_eq!(frames.next(2).await.unwrap(), b"ab");
    assert_eq!(frames.next(2).await.unwrap(), b"");
    assert_eq!(frames.next(2).await.unwrap_err().code, Code::OK);
    for (bytes, cause) in [
        (&b"\0\0\0\x01\0"[..], "256 bytes is larger than the limit of 2"),
        (b"\x01\0\0\0\0", "compressed"),
        (b"\0\0\0\0\x02a", "cut short"),
    ] {
        assert!(in_pieces(bytes).next(2).await.unwrap_err().message.contains(cause));
    }
}

#[test]
fn no_bytes_make_the_importer_panic_and_a_nack_changes_nothing() {
    let (runtime, catalog) = (tokio::runtime::Runtime::new().unwrap(), Catalog::new());
    let ca = Arc::new(BuiltinCa::new(&catalog));
    runtime.block_on(ca.current_roots()).unwrap();
    let options = PeeringOptions::new("dc1", Arc::new(LocalTransport::new()), ca);
    let invitation = Invitation::new("east").with_address("here:1");
    runtime.block_on(Peerings::start(&catalog, options).generate_token(invitation)).unwrap();
    let peering = catalog.read().view().peering("east").value.unwrap();
    let importer = Importer::new(Arc::new(catalog.clone()), &peering);
    let node = Node::new("a", "10.0.0.9");
    catalog.apply(Registration::new(node.clone()).with_service(Service::new("web"))).unwrap();
    let local = catalog.read().view().health("web").value;

    let plain = ServiceHealth::new(node, Service::new("web").with_id("w"), Vec::new());
    let valid = [
        service(vec![full_row()]),
        service(vec![plain]),
        upsert(ResourceType::ServiceList, Content::ServiceList(vec!["db".into()])),
    ];
    let valid = prop::sample::select(Vec::from_iter(valid.iter().map(bytes)));
    let edits = prop::collection::vec(any::<(Index, u8)>(), 0..4);
    let noise = || prop::collection::vec(prop_oneof![0..32u8, any::<u8>()], 0..24);
    let inputs = prop_oneof![
        1 => noise(),
        1 => noise().prop_map(|value| carrying(&ResourceType::Service, value)),
        1 => (noise(), noise()).prop_map(|(a, b)| carrying(&ResourceType::Service, row(b"", &a, &b))),
        6 => (valid, edits).prop_map(|(mut bytes, edits)| {
            edits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte >> (byte & 1));
            bytes
        }),
    ];

    let answers = std::cell::RefCell::new([0; 2]);
    let mut runner = TestRunner::new(ProptestConfig { cases: 2_000, ..seeded() });
    let outcome = runner.run(&inputs, |bytes| {
        if let Ok(Some(Message::Response(response))) = decode(&bytes) {
            let before = catalog.read().last_index();
            let is_nack = runtime.block_on(importer.process(response)).error.is_some();
            answers.borrow_mut()[usize::from(is_nack)] += 1;
            prop_assert!(!is_nack || catalog.read().last_index() == before);
            prop_assert_eq!(&catalog.read().view().health("web").value, &local);
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(answers.borrow().iter().all(|&count| count > 100), "{answers:?}");
}
