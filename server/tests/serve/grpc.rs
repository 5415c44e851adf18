//! `--grpc`: server discovery, its tokens, health, limits and shutdown.

use std::io::Read;
use std::net::TcpStream;

use serde_json::{Value, json};
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use watchpost::{Catalog, Command, Node, NodeId, Registration};

use crate::grpc_client::{Channel, next};
use crate::support::{PATIENCE, Server, failure, file, path, watchpost};

const ROOT: &str = "root-s3cret";
const WEB: &str = "web-s3cret";

fn start(flags: &[&str]) -> Server {
    Server::start(&[&["--grpc", "127.0.0.1:0"], flags].concat())
}

/// The root token, and one with these rules for services.
fn tokens(services: Option<Value>) -> String {
    let all = json!({"": "write"});
    let root = json!({"Name": "root", "Secret": ROOT, "Rules": {"NodePrefix": all, "ServicePrefix": all, "Operator": "write"}});
    let web = services.map(|it| json!({"Name": "web", "Secret": WEB, "Rules": {"Service": it}}));
    Value::from_iter([root].into_iter().chain(web)).to_string()
}

fn restore(server: &Server, secret: &str, contents: impl Into<Command>) {
    let (catalog, saved) = (Catalog::new(), file(""));
    catalog.apply(contents.into()).expect("it is valid");
    catalog.read().write_to(saved.as_file()).expect("it can be written");
    let mut command = watchpost(&["snapshot", "restore", path(&saved), "--http", &server.address]);
    let output = command.env("CONSUL_HTTP_TOKEN", secret).output().expect("it runs");
    assert!(output.status.success(), "{output:?}");
}

fn replace_tokens(server: &Server, secret: &str, services: Option<Value>) {
    server.ask("PUT /v1/tokens", secret, &tokens(services)).is(200, "Revoked");
}

fn own_node(server: &Server, secret: &str) -> Value {
    server.ask("GET /v1/catalog/node/server-1", secret, "").json()
}

fn tag_wan(server: &Server, secret: &str, address: &str) {
    let id = &own_node(server, secret)["Node"]["ID"];
    let node = json!({"ID": id, "Node": "server-1", "Address": "127.0.0.1", "TaggedAddresses": {"wan": address}});
    server.ask("PUT /v1/catalog/register", secret, &node.to_string()).is(200, "true");
}

fn health_of(service: &str) -> HealthCheckRequest {
    HealthCheckRequest { service: service.to_owned() }
}

#[tokio::test]
async fn the_server_is_listed_at_once() {
    let server = start(&[]);
    let mut lists = Channel::to(&server).await.watch_servers(false, None).await.unwrap();
    let (listed, node) = (next(&mut lists).await.unwrap(), own_node(&server, ""));
    assert_eq!(listed.id, node["Node"]["ID"]);
    assert_eq!((&*listed.address, &*listed.version), ("127.0.0.1", env!("CARGO_PKG_VERSION")));
    let port = server.grpc_address().rsplit_once(':').unwrap().1;
    assert_eq!(node["Services"]["consul"]["Meta"], json!({"grpc_port": port}));
}

#[test]
fn grpc_is_off_unless_asked_for_and_keeps_to_loopback_without_tokens() {
    assert_eq!(Server::start(&[]).grpc, None);
    // The missing file ends the start before anything is bound, even if the check were lost.
    let flags = ["serve", "--http", "127.0.0.1:0", "--grpc", "0.0.0.0:0", "--load", "no such file"];
    assert!(failure(&flags).contains("0.0.0.0:0 is not a loopback address"));
}

#[tokio::test]
async fn a_wan_address_arrives_at_once_for_those_who_ask() {
    let server = start(&[]);
    let channel = Channel::to(&server).await;
    let mut wan = channel.watch_servers(true, None).await.unwrap();
    assert_eq!(next(&mut wan).await.unwrap().address, "127.0.0.1");
    tag_wan(&server, "", "2001:db8::1");
    assert_eq!(next(&mut wan).await.unwrap().address, "2001:db8::1");
    let mut lan = channel.watch_servers(false, None).await.unwrap();
    assert_eq!(next(&mut lan).await.unwrap().address, "127.0.0.1");
}

#[tokio::test]
async fn the_id_follows_a_restore() {
    let (server, id) = (start(&[]), NodeId::from_u128(7));
    let mut lists = Channel::to(&server).await.watch_servers(false, None).await.unwrap();
    assert_ne!(next(&mut lists).await.unwrap().id, id.to_string());
    let node = Node::new("server-1", "127.0.0.1").with_id(id).with_datacenter("dc1");
    restore(&server, "", Registration::new(node));
    // The old ID may come once more, if the catalog's change is published before the new ID.
    if next(&mut lists).await.unwrap().id != id.to_string() {
        assert_eq!(next(&mut lists).await.unwrap().id, id.to_string());
    }
}

#[tokio::test]
async fn watching_takes_write_access_to_some_service() {
    for (access, metadata, expected) in [
        ("write", Some(("x-consul-token", WEB)), Code::Ok),
        ("write", Some(("authorization", "Bearer web-s3cret")), Code::Ok),
        ("read", Some(("x-consul-token", WEB)), Code::PermissionDenied),
        ("write", None, Code::PermissionDenied),
        ("write", Some(("x-consul-token", "wrong")), Code::Unauthenticated),
    ] {
        let server = start(&["--tokens", path(&file(&tokens(Some(json!({"web": access})))))]);
        match Channel::to(&server).await.watch_servers(false, metadata).await {
            Ok(mut lists) => {
                assert_eq!(expected, Code::Ok, "{access} {metadata:?}");
                assert_eq!(next(&mut lists).await.unwrap().address, "127.0.0.1");
            }
            Err(status) => assert_eq!(status.code(), expected, "{access} {metadata:?}"),
        }
    }
}

#[tokio::test]
async fn a_stream_outlasts_a_harmless_change_to_its_token_but_not_its_loss() {
    let losses =
        [(None, Code::Unauthenticated), (Some(json!({"web": "read"})), Code::PermissionDenied)];
    for (left, expected) in losses {
        let server = start(&[]);
        replace_tokens(&server, "", Some(json!({"web": "write"})));
        let token = Some(("x-consul-token", WEB));
        let mut lists = Channel::to(&server).await.watch_servers(true, token).await.unwrap();
        assert_eq!(next(&mut lists).await.unwrap().address, "127.0.0.1");

        replace_tokens(&server, ROOT, Some(json!({"db": "write"})));
        tag_wan(&server, ROOT, "192.0.2.7");
        assert_eq!(next(&mut lists).await.unwrap().address, "192.0.2.7");

        replace_tokens(&server, ROOT, left);
        assert_eq!(next(&mut lists).await.unwrap_err().code(), expected);
    }
}

#[tokio::test]
async fn health_needs_no_token_and_refuses_a_large_message() {
    let server = start(&["--tokens", path(&file(&tokens(None)))]);
    let mut health = Channel::to(&server).await.health();
    for service in ["", "hashicorp.consul.serverdiscovery.ServerDiscoveryService"] {
        let answer = health.check(health_of(service)).await.unwrap();
        assert_eq!(answer.get_ref().status(), ServingStatus::Serving);
    }
    assert_eq!(health.check(health_of("other")).await.unwrap_err().code(), Code::NotFound);
    let large = health_of(&"x".repeat(16 << 10));
    assert_eq!(health.check(large).await.unwrap_err().code(), Code::OutOfRange);
}

#[tokio::test]
async fn foreign_authorities_and_origins_are_refused_only_without_tokens() {
    let (open, guarded) = (start(&[]), start(&["--tokens", path(&file(&tokens(None)))]));
    let rebound = async |server| {
        Channel::to(server).await.naming("rebound.example").health().check(health_of("")).await
    };
    assert!(rebound(&guarded).await.is_ok());
    let origin = Some(("origin", "https://page.example"));
    let from_page = Channel::to(&open).await.watch_servers(false, origin).await.unwrap_err();
    for (status, header) in
        [(rebound(&open).await.unwrap_err(), ":authority"), (from_page, "Origin")]
    {
        assert_eq!(status.code(), Code::PermissionDenied);
        assert!(status.message().contains(header), "{status}");
    }
}

#[tokio::test]
async fn grpc_connections_count_towards_the_limit() {
    let server = start(&["--max-connections", "1"]);
    let mut health = Channel::to(&server).await.health();
    health.check(health_of("")).await.unwrap();
    server.get("/v1/status/leader").is(503, "the limit is 1");
    let mut extra = TcpStream::connect(server.grpc_address()).unwrap();
    extra.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(extra.read(&mut [0; 1]).unwrap(), 0);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn sigterm_ends_every_stream_as_unavailable_and_exits_cleanly() {
    use rustix::process::{Pid, Signal, kill_process};

    let mut server = start(&[]);
    let channel = Channel::to(&server).await;
    let mut lists = channel.watch_servers(false, None).await.unwrap();
    let mut health = channel.health().watch(health_of("")).await.unwrap().into_inner();
    next(&mut lists).await.unwrap();
    health.message().await.unwrap();

    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    for status in [next(&mut lists).await.unwrap_err(), health.message().await.unwrap_err()] {
        assert_eq!(
            (status.code(), status.message()),
            (Code::Unavailable, "the server is shutting down")
        );
    }
    assert!(server.process.wait().unwrap().success());
    let log = std::io::read_to_string(&mut server.log).unwrap();
    assert!(!log.contains("cut off"), "{log}");
}

#[tokio::test]
async fn a_discovery_client_is_told_that_it_can_watch_the_servers() {
    let server = start(&["--tokens", path(&file(&tokens(None)))]);
    let channel = Channel::to(&server).await;
    assert_eq!(
        channel.dataplane_features(ROOT).await.unwrap(),
        ["DATAPLANE_FEATURES_WATCH_SERVERS"]
    );
    assert_eq!(
        channel.dataplane_features("guess").await.unwrap_err().code(),
        Code::Unauthenticated
    );
}
