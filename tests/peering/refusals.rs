//! Responses that get a NACK. Each leaves the catalog as it was, and the stream up.

use std::sync::Arc;

use futures_lite::future::block_on;
use watchpost::certificates::TrustBundle;
use watchpost::peering::{Code, Content, Operation, ResourceType, Response};
use watchpost::{Check, CheckStatus, NodeId, ServiceHealth};

use crate::support::{Cluster, RawPeer, resource, row, upsert};

fn assert_refused(code: Code, cases: impl IntoIterator<Item = (Response, &'static str)>) {
    let east = Cluster::alone();
    let peer = RawPeer::admitted(&east, &RawPeer::greeting(&east, "west"));
    assert_eq!(peer.ask(upsert("api", [row("n1", "api", "api", &[])])).error, None);
    let before = east.catalog.read().last_index();
    for (response, cause) in cases {
        let echo = (response.resource_type.clone(), response.nonce.clone());
        let answer = peer.ask(response);
        assert_eq!((answer.resource_type, answer.nonce), echo);
        let error = answer.error.unwrap_or_else(|| panic!("accepted in spite of: {cause}"));
        assert!(error.code == code && error.message.contains(cause), "{cause}: {error:?}");
        assert_eq!(east.catalog.read().last_index(), before);
        assert_eq!(
            east.status("west").stream.last_receive_error.expect("it is recorded").message,
            error.message
        );
    }
    assert_eq!(peer.ask(upsert("api", [])).error, None);
    assert!(east.rows("west").is_empty());
}

fn bundle(domain: &str, roots: usize) -> Response {
    let bundle = TrustBundle::new("", domain, vec!["pem".into(); roots]);
    resource(ResourceType::TrustBundle, Content::TrustBundle(bundle))
}

fn addresses(count: usize) -> Response {
    resource(ResourceType::ServerAddresses, Content::ServerAddresses(vec!["a:1".into(); count]))
}

#[test]
fn a_response_that_makes_no_sense_is_an_invalid_argument() {
    let bare = |resource_type, operation| Response::new("9", resource_type, "api", operation);
    let no_nonce = Response::new("", ResourceType::Service, "api", Operation::Upsert);
    let cases = [
        (bare(ResourceType::Service, Operation::Unknown(0)), "unsupported operation: 0"),
        (bare(ResourceType::from_url("cats"), Operation::Upsert), "unknown resource type \"cats\""),
        (bare(ResourceType::Service, Operation::Upsert), "no content"),
        (bare(ResourceType::TrustBundle, Operation::Delete), "only a service"),
        (no_nonce.with_content(Content::Service(Vec::new())), "no nonce"),
    ];
    assert_refused(Code::INVALID_ARGUMENT, cases);
}

#[test]
fn a_resource_that_cannot_be_decoded_or_applied_is_an_internal_error() {
    // A good row comes first, and must not be written either.
    let spoilt = |spoil: fn(&mut ServiceHealth)| {
        let mut rows = [row("n2", "api", "api", &[]), row("n3", "api", "api", &["up"])];
        Arc::make_mut(&mut rows[0].node).id = Some(NodeId::from_u128(1));
        spoil(&mut rows[1]);
        upsert("api", rows)
    };
    let nameless = |it: &mut ServiceHealth| {
        it.checks = vec![Check::new("", CheckStatus::Passing).with_name("named").into()];
    };
    let cases = [
        (resource(ResourceType::Service, Content::ServiceList(Vec::new())), "does not match"),
        (resource(ResourceType::Service, Content::Undecodable("cut short".into())), "cut short"),
        (upsert("", []), "ResourceID is empty"),
        (spoilt(|it| Arc::make_mut(&mut it.node).name.clear()), "Node"),
        (spoilt(|it| Arc::make_mut(&mut it.service).id.clear()), "ID"),
        (spoilt(nameless), "CheckID"),
        (spoilt(|it| Arc::make_mut(&mut it.service).name = "db".into()), "\"db\", not \"api\""),
        (spoilt(|it| Arc::make_mut(&mut it.checks[0]).service_id = "db".into()), "of another"),
        (spoilt(|it| Arc::make_mut(&mut it.node).id = Some(NodeId::from_u128(1))), "one ID"),
        (bundle("", 1), "needs a TrustDomain"),
        (bundle("west.consul", 0), "RootPEMs"),
        (
            resource(ResourceType::ServerAddresses, Content::ServerAddresses(vec!["a b:1".into()])),
            "host:port",
        ),
        (addresses(0), "may be empty"),
        (addresses(1), "only the side that dials"),
    ];
    assert_refused(Code::INTERNAL, cases);
}

#[test]
fn a_resource_over_a_limit_is_told_the_limit() {
    let one = row("n1", "api", "api", &[]);
    let mut checked = row("n1", "api", "api", &["up"]);
    checked.checks = vec![Arc::clone(&checked.checks[0]); 400_001];
    let names = Content::ServiceList(vec![String::new(); 100_001]);
    let cases = [
        (upsert("api", vec![one; 100_001]), "instances in an update: 100001 is more than"),
        (upsert("api", [checked]), "limit of 400000"),
        (resource(ResourceType::ServiceList, names), "limit of 100000"),
        (bundle("west.consul", 65), "limit of 64"),
        (addresses(257), "limit of 256"),
    ];
    assert_refused(Code::RESOURCE_EXHAUSTED, cases);
}

#[test]
fn a_late_update_reaches_neither_a_deleted_peering_nor_its_successor() {
    let east = Cluster::alone();
    let old = east.importer("west");
    let refusal = || block_on(old.process(upsert("api", [row("n1", "api", "api", &[])]))).error;
    east.peerings.follow(None);
    east.delete("west");
    assert!(refusal().unwrap().message.contains("is being deleted"));
    east.peerings.lead();
    east.until(|view| view.peering("west").value.is_none());
    east.invite("west");
    assert!(refusal().unwrap().message.contains("no such peering"));
    assert!(east.rows("west").is_empty());
}
