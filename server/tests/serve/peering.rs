//! Two servers that peer, and the routes that make them.

mod restores;

use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts};

use crate::relay::Relay;
use crate::support::{
    Answer, PATIENCE, READER, ROOT, Server, WEB, column, failure, file, path, with_tokens,
};

pub const GRPC: [&str; 2] = ["--grpc", "127.0.0.1:0"];

pub fn token(server: &Server, body: &Value) -> String {
    let answer = server.ask("POST /v1/peering/token", "", &body.to_string());
    assert!(answer.head.contains("cache-control: no-store"), "{}", answer.body);
    answer.json()["PeeringToken"].as_str().expect("it is text").to_owned()
}

pub fn inside(token: &str) -> Value {
    serde_json::from_slice(&STANDARD.decode(token).expect("it is base64")).expect("it is JSON")
}

fn establish(server: &Server, name: &str, token: &str) -> Answer {
    let body = json!({"peername": name, "PEERINGTOKEN": token, "Meta": {"by": "hand"}});
    server.ask("POST /v1/peering/establish", "", &body.to_string())
}

/// Blocks on `path` until its JSON, which is null for a 404, is as wanted.
#[track_caller]
fn until(server: &Server, path: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let (start, mut index) = (Instant::now(), 0);
    let joint = if path.contains('?') { '&' } else { '?' };
    loop {
        let answer = server.get(&format!("{path}{joint}index={index}&wait=30s"));
        let body = if answer.status == 404 { Value::Null } else { answer.json() };
        if is_wanted(&body) {
            return body;
        }
        assert!(start.elapsed() < PATIENCE, "{path} is still {body}");
        index = answer.index();
    }
}

#[track_caller]
fn until_ports(server: &Server, service: &str, peer: &str, ports: &[u16]) {
    let path = format!("/v1/health/service/{service}?peer={peer}");
    until(server, &path, |rows| column(rows, "/Service/Port") == json!(ports));
}

fn export(server: &Server, peer: &str, names: &[&str]) {
    let services = names.iter().map(|name| json!({"Name": name, "Consumers": [{"Peer": peer}]}));
    let entry = json!({"Kind": "exported-services", "Name": "default", "Services": Value::from_iter(services)});
    server.configure("", &entry).is(200, "true");
}

fn register(server: &Server, service: &Value) {
    let body = json!({"Node": "a", "Address": "127.0.0.1", "Service": service});
    server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(200, "true");
}

/// East accepts, through a relay, and west dials.
fn peered() -> (Server, Server, Relay, String) {
    let (east, west) = (Server::start(&GRPC), Server::start(&["--datacenter", "dc2"]));
    let relay = Relay::to(east.grpc_address());
    let token =
        token(&east, &json!({"PeerName": "west", "serverExternalAddresses": [relay.address]}));
    assert_eq!(establish(&west, "east", &token).json(), json!({}));
    (east, west, relay, token)
}

fn log_of(mut server: Server) -> String {
    server.process.kill().expect("it runs");
    std::io::read_to_string(&mut server.log).expect("it is text")
}

#[test]
fn exports_follow_changes_and_an_outage_and_go_with_the_peering() {
    let (east, west, relay, token) = peered();
    east.register("", "web", 80).is(200, "true");
    east.register("", "db", 5432).is(200, "true");
    export(&east, "west", &["web", "db"]);
    west.register("", "cache", 6379).is(200, "true");
    export(&west, "east", &["cache"]);
    until_ports(&west, "db", "east", &[5432]);
    until_ports(&west, "web", "east", &[80]);
    until_ports(&east, "cache", "west", &[6379]);
    assert_eq!(west.get("/v1/health/service/web").json(), json!([]));
    let node = &west.get("/v1/catalog/nodes?peer=east").json()[0]["Node"];
    let by_hand = json!({"Node": node, "PeerName": "east"}).to_string();
    assert_eq!(west.ask("PUT /v1/catalog/deregister", "", &by_hand).status, 400);
    assert_eq!(west.get("/v1/catalog/services?peer=east").json(), json!({"db": [], "web": []}));
    for (path, pointer) in [("nodes", "/PeerName"), ("service/web", "/PeerName")] {
        let rows = west.get(&format!("/v1/catalog/{path}?peer=east")).json();
        assert_eq!(column(&rows, pointer), json!(["east"]));
    }
    let status = west.get("/v1/peering/east").json();
    assert_eq!((&status["State"], &status["Meta"]), (&json!("ACTIVE"), &json!({"by": "hand"})));
    assert_eq!(column(&east.get("/v1/peerings").json(), "/PeerDatacenter"), json!(["dc2"]));
    west.until_metric("", r#"peering_imported_services{peer="east"} 2"#);

    east.register("", "web", 81).is(200, "true");
    until_ports(&west, "web", "east", &[81]);

    relay.cut();
    east.until_metric("", r#"peering_connected{peer="west"} 0"#);
    assert_eq!(east.get("/v1/peering/west").json()["State"], "FAILING");
    export(&east, "west", &["web"]);
    until_ports(&west, "db", "east", &[5432]);
    relay.mend();
    until_ports(&west, "db", "east", &[]);
    export(&east, "west", &["web", "db"]);
    until_ports(&west, "db", "east", &[5432]);

    east.ask("DELETE /v1/peering/west", "", "").is(200, "");
    until(&east, "/v1/peering/west", Value::is_null);
    until(&west, "/v1/peering/east", |it| it["State"] == "TERMINATED");
    until(&west, "/v1/catalog/nodes?peer=east", |nodes| *nodes == json!([]));
    until_ports(&east, "cache", "west", &[]);

    let secret = inside(&token)["EstablishmentSecret"].as_str().unwrap().to_owned();
    for log in [log_of(east), log_of(west)] {
        assert!(log.contains("a peering stream is open"), "{log}");
        assert!(!log.contains(&secret) && !log.contains(&token), "{log}");
    }
}

#[test]
fn a_proxy_gets_a_peers_endpoints_and_roots_until_the_dialler_deletes_the_peering() {
    let (east, west, _relay, _) = peered();
    register(&east, &json!({"Service": "db", "Port": 5432, "Connect": {"Native": true}}));
    register(&east, &json!({"Kind": "mesh-gateway", "Service": "gateway", "Port": 8443}));
    export(&east, "west", &["db"]);
    let upstream =
        json!({"DestinationName": "db", "DestinationPeer": "east", "LocalBindPort": 5432});
    let proxy = json!({"DestinationServiceName": "web", "Upstreams": [upstream]});
    register(
        &west,
        &json!({"Kind": "connect-proxy", "Service": "p", "Port": 21000, "Proxy": proxy}),
    );

    let target = |snapshot: &Value| snapshot["Upstreams"][0]["Targets"][0].clone();
    let found = target(&until(&west, "/v1/proxy/a/p", |snapshot| {
        target(snapshot)["Endpoints"][0].is_object() && target(snapshot)["TrustBundle"].is_object()
    }));
    let roots = east.get("/v1/connect/ca/roots").json();
    assert_eq!(column(&found["Endpoints"], "/Service/Port"), json!([8443]));
    assert_eq!(found["TrustBundle"]["RootPEMs"], column(&roots["Roots"], "/RootCert"));
    let sni =
        format!("db.default.default.west.external.{}", roots["TrustDomain"].as_str().unwrap());
    assert_eq!(found["Endpoints"][0]["Service"]["Connect"]["PeerMeta"]["SNI"], json!([sni]));

    west.ask("DELETE /v1/peering/east", "", "").is(200, "");
    until(&east, "/v1/peering/west", |it| it["State"] == "TERMINATED");
    until(&west, "/v1/proxy/a/p", |it| target(it)["Endpoints"][0].is_null());
}

#[test]
fn a_token_works_once_and_only_while_its_server_can_be_reached() {
    let (east, west, relay, token) = peered();
    establish(&west, "again", &token).is(400, "wrong, or has been used");
    establish(&east, "me", &token).is(400, "cannot peer with itself");
    relay.cut();
    establish(&west, "again", &token).is(502, "the connection failed");
    assert_eq!(column(&west.get("/v1/peerings").json(), "/Name"), json!(["east"]));
    west.ask("POST /v1/peering/token", "", r#"{"PeerName": "x"}"#).is(400, "--grpc");
}

#[test]
fn any_name_can_be_read_blocked_on_and_deleted_and_bad_requests_are_refused() {
    let server = Server::start(&[GRPC, ["--advertise", "127.0.0.7"]].concat());
    for name in ["token", "establish"] {
        let path = format!("/v1/peering/{name}");
        server.get(&path).is(404, "Peering not found");
        let caller = server.block_on(&path);
        let token =
            token(&server, &json!({"PeerName": name, "Meta": {"a": "b"}, "Partition": null}));
        let address = server.grpc_address().replace("127.0.0.1", "127.0.0.7");
        assert_eq!(inside(&token)["ServerAddresses"], json!([address]));
        let found = Answer::from(caller).json();
        assert_eq!((&found["State"], &found["Meta"]), (&json!("PENDING"), &json!({"a": "b"})));
        server.ask(&format!("DELETE {path}"), "", "").is(200, "");
        until(&server, "/v1/peerings", |all| *all == json!([]));
    }
    for (action, body, status, cause) in [
        ("token", "{", 400, "decode failed"),
        ("token", "[]", 400, "must be an object"),
        ("token", "{}", 400, "Missing PeerName"),
        ("token", r#"{"PeerName": "a", "Mta": {}}"#, 400, "unknown field \"Mta\""),
        ("token", r#"{"PeerName": "no good"}"#, 400, "is invalid"),
        ("token", r#"{"PeerName": "a", "Meta": 1}"#, 400, "Meta must be"),
        ("token", r#"{"PeerName": "a", "Partition": "b"}"#, 400, "default Partition"),
        ("token", r#"{"PeerName": "a", "ServerExternalAddresses": ["b"]}"#, 400, "host:port"),
        ("establish", r#"{"PeerName": "a"}"#, 400, "Missing PeeringToken"),
        ("establish", r#"{"PeerName": "a", "PeeringToken": "?"}"#, 400, "not base64"),
        ("other", "{}", 405, "take POST"),
        ("", "{}", 400, "Missing name"),
    ] {
        server.ask(&format!("POST /v1/peering/{action}"), "", body).is(status, cause);
    }
    let flags = ["serve", "--http", "127.0.0.1:0", "--load", "no such file", "--advertise", "::"];
    assert!(failure(&flags).contains("nobody can dial"));
}

#[test]
fn reading_takes_operator_read_and_the_rest_operator_write() {
    let (server, body) = (with_tokens(&GRPC), r#"{"PeerName": "a"}"#);
    for (request, allowed, refused, status) in [
        ("POST /v1/peering/token", ROOT, READER, 200),
        ("POST /v1/peering/establish", ROOT, READER, 400),
        ("POST /v1/peering/a/resume", ROOT, READER, 200),
        ("POST /v1/peering/a/accept", ROOT, READER, 200),
        ("POST /v1/replication/accept", ROOT, READER, 200),
        ("GET /v1/peerings", READER, WEB, 200),
        ("GET /v1/peering/a?index=1", READER, WEB, 200),
        ("DELETE /v1/peering/a", ROOT, READER, 200),
    ] {
        let body = if request.starts_with("POST") { body } else { "" };
        server.ask(request, refused, body).is(403, "Permission denied");
        server.ask(request, "", body).is(403, "Permission denied");
        server.ask(request, allowed, body).is(status, "");
    }
}

#[test]
fn over_tls_the_server_must_match_the_tokens_ca_and_name() {
    let [ca, stranger] = [(); 2].map(|()| {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, "root");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    });
    let (key, names) = (KeyPair::generate().unwrap(), ["127.0.0.1".into(), "east.example".into()]);
    let leaf = CertificateParams::new(names).unwrap().signed_by(&key, &ca).unwrap();
    // One file for all, so that a token could leak the key.
    let (pems, wrong) =
        (file(&(leaf.pem() + &ca.pem() + &key.serialize_pem())), file(&stranger.pem()));
    let roots = RootCerts::from([Certificate::from_der(ca.der()).to_owned()]);
    let config = ureq::Agent::config_builder().proxy(None);
    let client = config
        .tls_config(crate::support::tls_client().root_certs(roots).build())
        .build()
        .new_agent();

    let west = Server::start(&[]);
    for (name, flags, root, status, cause) in [
        ("by-host", &[][..], &ca, 200, "{}"),
        ("by-name", &["--tls-server-name", "east.example"], &ca, 200, "{}"),
        ("wrong-name", &["--tls-server-name", "west.example"], &ca, 502, "not valid for name"),
        ("wrong-ca", &["--tls-ca", path(&wrong)], &stranger, 502, "invalid peer certificate"),
    ] {
        let tls = ["--tls-cert", path(&pems), "--tls-key", path(&pems)];
        let east = Server::start(&[&GRPC, &tls[..], flags].concat());
        let request = client.post(format!("https://{}/v1/peering/token", east.address));
        let answer = request.send(r#"{"PeerName": "west"}"#).unwrap().into_body().into_reader();
        let answer: Value = serde_json::from_reader(answer).unwrap();
        let token = answer["PeeringToken"].as_str().unwrap();
        let lines = |pem: &str| pem.replace('\r', "");
        let carried: Vec<String> = serde_json::from_value(inside(token)["CA"].take()).unwrap();
        assert_eq!(lines(&carried.concat()), lines(&root.pem()));
        establish(&west, name, token).is(status, cause);
        if status == 200 {
            west.until_metric("", &format!("peering_connected{{peer=\"{name}\"}} 1"));
        }
    }
}
