//! A sample catalog, and an encoder and a decoder that are independent of the library's.

use std::time::Duration;

use watchpost::acl::{Access, Rules, Token};
use watchpost::mesh::{Proxy, Upstream};
use watchpost::{
    Catalog, Check, CheckDefinition, CheckStatus, Command, Deregistration, Node, NodeId,
    Registration, Service, ServiceKind, SnapshotError,
};

pub fn host() -> Node {
    Node::new("Host-1", "10.0.0.1").with_id(NodeId::from_u128(1)).with_meta("zone", "a")
}

pub fn web() -> Service {
    Service::new("web").with_id("web-1").with_port(80).with_tags(["v1"])
}

pub fn definition() -> CheckDefinition {
    CheckDefinition::new().with_http("http://10.0.0.1/up").with_interval(Duration::from_secs(90))
}

pub fn proxy() -> Proxy {
    let db = Upstream::new("db").with_local_bind_port(9191).with_config("share", 0.1);
    Proxy::new("web").with_config("protocol", "http").with_upstream(db)
}

pub fn rules() -> Rules {
    Rules::new().with_service_prefix("web", Access::Write).with_operator(Access::Read)
}

/// `snapshot-v1.snap` was saved from this. The commands have the indexes 10, 20 and so on.
pub fn sample() -> Catalog {
    let on_host = |service| Registration::new(host()).with_service(service);
    let alive = Check::new("alive", CheckStatus::Warning).for_service("web-1");
    let alive = alive.with_definition(definition()).with_output("slow\n#2 é");
    let sidecar = Service::new("web-proxy").with_kind(ServiceKind::ConnectProxy);
    let far = Registration::new(Node::new("far", "10.1.0.1").with_peer("east"));
    let commands: [Command; 9] = [
        on_host(web()).with_check(alive).into(),
        on_host(sidecar.with_port(21000).with_proxy(proxy())).into(),
        on_host(Service::new("ledger").with_namespace("billing")).into(),
        Command::import(far.with_service(Service::new("db"))),
        on_host(Service::new("gone")).into(),
        Deregistration::service("host-1", "gone").into(),
        Command::set_system_metadata("migrated", "yes"),
        Token::new("deploy", "an example secret", rules()).into(),
        Token::anonymous(Rules::new()).into(),
    ];
    let catalog = Catalog::new();
    for (number, command) in (1..).zip(commands) {
        catalog.apply_at(number * 10, command).expect("the sample is valid");
    }
    catalog
}

pub fn refusal(bytes: &[u8]) -> SnapshotError {
    Catalog::read_from(bytes).expect_err("the input is bad")
}

/// Each piece, and after it the checksum of all pieces so far.
pub fn checksummed(pieces: &[&[u8]]) -> Vec<u8> {
    let sum = |last: usize| crc32fast::hash(&pieces[..=last].concat()).to_le_bytes();
    pieces.iter().enumerate().flat_map(|(at, piece)| [piece, &sum(at)[..]].concat()).collect()
}

pub const HEADER: &[u8] = b"WPSNAP\r\n\x01\0\0\0";

/// A snapshot of one frame.
pub fn encode(text: &str) -> Vec<u8> {
    checksummed(&[HEADER, &(text.len() as u32).to_le_bytes(), text.as_bytes(), &[0; 4]])
}

/// The payloads of a whole snapshot, joined. Checksums are passed over.
pub fn decode(bytes: &[u8]) -> String {
    let (mut rest, mut text) = (&bytes[HEADER.len() + 4..], Vec::new());
    loop {
        let length = u32::from_le_bytes(*rest.first_chunk().expect("a length follows")) as usize;
        if length == 0 {
            return String::from_utf8(text).expect("the payloads are text");
        }
        text.extend(&rest[8..][..length]);
        rest = &rest[8 + length + 4..];
    }
}

pub fn fixture(name: &str) -> Vec<u8> {
    let path = format!("{}/tests/data/{name}.snap", env!("CARGO_MANIFEST_DIR"));
    std::fs::read(path).expect("the fixture exists")
}
