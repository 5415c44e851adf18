//! Tokens: their format, and what is said of bad ones.

use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_lite::future::{block_on, pending};
use serde_json::{Value, json};
use watchpost::Secret;
use watchpost::certificates::BuiltinCa;
use watchpost::peering::{
    Code, Connection, Destination, Invitation, LocalTransport, PeeringError, PeeringOptions,
    PeeringRefusal, PeeringState, Status, Transport,
};
use watchpost::runtime::BoxFuture;

use crate::support::{Cluster, RawPeer, credentials, inside};

/// The first format, which must stay readable.
const FIRST_FORMAT: &str = include_str!("token-1.txt");

fn first_format() -> Value {
    inside(&Secret::new(FIRST_FORMAT.replace(['\r', '\n'], "")))
}

/// Takes any token, and never opens a stream.
#[derive(Default)]
struct Recorder(Mutex<Vec<(Destination, String, Secret)>>);

impl Transport for Recorder {
    fn exchange_secret(
        &self,
        to: Destination,
        peer_id: String,
        secret: Secret,
    ) -> BoxFuture<'_, Result<Secret, Status>> {
        self.0.lock().expect("nothing panicked").push((to, peer_id, secret));
        Box::pin(async { Ok(Secret::new("stream-secret")) })
    }

    fn connect(&self, _: Destination) -> BoxFuture<'_, Result<Connection, Status>> {
        Box::pin(pending())
    }
}

#[test]
fn the_first_format_is_read() {
    let recorder = Arc::new(Recorder::default());
    let west = Cluster::with("west", &LocalTransport::new(), |catalog, _| {
        PeeringOptions::new("dc-west", recorder.clone(), Arc::new(BuiltinCa::new(catalog)))
    });
    west.establish("east", FIRST_FORMAT).unwrap();
    let (to, id, secret) = recorder.0.lock().unwrap().remove(0);
    assert_eq!([&to.address, &to.server_name, &to.ca_pems[0]], ["east:8502", "server.east", "pem"]);
    assert_eq!(id, "6f0c2a53-1d7e-4b8a-9c44-2e5f7a1b3c9d");
    assert_eq!(secret.reveal(), "0b9d4e71-8a26-4f3c-b5d0-7c1e9f2a6b48");
    let status = west.status("east");
    assert_eq!(status.peering.state, PeeringState::Establishing);
    assert_eq!(status.peering.peer_datacenter, "dc-east");
    let shown = format!("{status:?} {} {:?}", json!(status), west.catalog.read());
    assert!(!shown.contains("stream-secret") && !shown.contains(secret.reveal()), "{shown}");
}

#[test]
fn the_first_format_is_written() {
    let east = Cluster::with("east", &LocalTransport::new(), |_, options| {
        options.with_tls(vec!["pem".into()], "server.east")
    });
    let (token, mut expected) = (east.invite("west"), first_format());
    let (id, secret) = credentials(&token);
    assert_eq!(id, east.status("west").peering.id);
    (expected["PeerID"], expected["EstablishmentSecret"]) = (id.into(), secret.reveal().into());
    assert_eq!(inside(&token), expected);
}

#[test]
fn a_pasted_token_works_once() {
    let network = LocalTransport::new();
    let [east, west, north] = ["east", "west", "north"].map(|name| Cluster::new(name, &network));
    let token = east.invite("west");
    let (head, tail) = token.reveal().split_at(50);
    west.establish("east", &format!("\u{feff} {head}\r\n  {tail}\n")).unwrap();
    west.until_state("east", PeeringState::Active);

    let Err(PeeringError::Peer(status)) = north.establish("east", token.reveal()) else { panic!() };
    assert_eq!(status.code, Code::PERMISSION_DENIED);
    assert_eq!(north.catalog.read().view().peerings().value, []);
}

#[test]
fn a_token_is_not_used_up_by_an_attempt_that_fails() {
    let network = LocalTransport::new();
    let (mut east, west) = (Cluster::new("east", &network), Cluster::new("west", &network));
    let token = east.invite("west");
    assert_eq!(east.establish("me", token.reveal()), Err(PeeringRefusal::OwnToken.into()));
    for name in ["", "*", "a.b", "-a", "é", &"a".repeat(64)] {
        let error = west.establish(name, token.reveal()).unwrap_err();
        assert!(matches!(error, PeeringError::Refused(PeeringRefusal::InvalidName(_))), "{error}");
    }
    east.listening = None;
    let error = west.establish("east", token.reveal()).unwrap_err();
    assert!(error.to_string().contains("nobody listens at \"east:8502\""), "{error}");
    assert_eq!(west.catalog.read().view().peerings().value, []);
    east.listen();
    west.establish("east", token.reveal()).unwrap();
}

#[test]
fn a_bad_token_is_told_its_fault_and_never_quoted() {
    let with = |field: &str, value| {
        let mut token = first_format();
        token[field] = value;
        STANDARD.encode(token.to_string())
    };
    let cases = [
        ("not base64!".to_owned(), "not base64"),
        (String::new(), "JSON"),
        (STANDARD.encode("[".repeat(100_000)), "JSON"),
        ("A".repeat(262_148), "longer than 256 KiB"),
        (with("Version", json!(2)), "newer release"),
        (with("PeerID", json!("")), "lacks its PeerID"),
        (with("EstablishmentSecret", json!("")), "EstablishmentSecret"),
        (with("ManualServerAddresses", json!([])), "no server address"),
        (with("ServerAddresses", json!(["east"])), "\"east\" is not of the form host:port"),
        (with("ServerAddresses", json!(vec!["east:1"; 256])), "limit of 256"),
    ];
    let west = Cluster::alone();
    for (token, cause) in cases {
        let error = west.establish("east", &token).unwrap_err();
        let PeeringError::InvalidToken(said) = &error else { panic!("{error}") };
        assert!(said.contains(cause) && !said.contains("0b9d4e71"), "{cause}: {said}");
    }
}

#[test]
fn a_bad_invitation_records_nothing() {
    let east = Cluster::alone();
    let at = |address| Invitation::new("west").with_address(address);
    let cases = [
        (Invitation::new("west"), "no server address"),
        (Invitation::new("the west").with_address("east:1"), "is invalid"),
        (at("east:0"), "host:port"),
        (at(":8502"), "host:port"),
        (at("[]:1"), "host:port"),
        (at("[localhost]:1"), "host:port"),
        (at("me@east:1"), "host:port"),
        (at("east:+1"), "host:port"),
        (at("2001:db8::1"), "host:port"),
        (at("https://east:8502"), "host:port"),
        (at("east:1").with_meta("key", "v".repeat(513)), "limit of 512"),
    ];
    for (invitation, cause) in cases {
        let error = block_on(east.peerings.generate_token(invitation.clone())).err();
        assert!(error.is_some_and(|it| it.to_string().contains(cause)), "{invitation:?}");
    }
    assert_eq!(east.catalog.read().view().peerings().value, []);
}

#[test]
fn the_side_that_is_dialled_neither_shows_nor_saves_a_secret() {
    let east = Cluster::alone();
    let open = RawPeer::greeting(&east, "west");
    let _peer = RawPeer::admitted(&east, &open);
    let token = east.invite("west");
    let mut file = Vec::new();
    east.catalog.read().write_to(&mut file).unwrap();
    let file = String::from_utf8_lossy(&file);
    let shown = format!("{open:?} {token:?} {:?} {:?} {file}", east.peerings, east.status("west"));
    assert!(file.contains(&open.peer_id));
    for secret in [&open.stream_secret, &token, &credentials(&token).1] {
        assert!(!shown.contains(secret.reveal()));
    }
}

#[test]
fn a_token_with_roots_has_the_server_name_that_consul_requires() {
    let network = LocalTransport::new();
    for (given, in_token) in [("", "east"), ("mesh.example", "mesh.example")] {
        let east = Cluster::with("east", &network, |_, it| it.with_tls(vec!["pem".into()], given));
        let (west, token) = (Cluster::new("west", &network), east.invite("west"));
        assert_eq!(inside(&token)["ServerName"], in_token);
        // Watchpost goes on checking each server by its own host.
        west.establish("east", token.reveal()).unwrap();
        assert_eq!(west.status("east").peering.peer_server_name, given);
    }
}
