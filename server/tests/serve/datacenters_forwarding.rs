//! Requests that a server passes on to another datacenter.

use std::io::copy;
use std::net::{TcpListener, TcpStream};
use std::thread;

use serde_json::json;

use crate::datacenters::{defaults, secondary, until, until_defaults};
use crate::relay::Relay;
use crate::support::{Answer, READER, ROOT, Server, WEB, column, file, path, with_tokens};

#[test]
fn a_secondary_passes_on_config_writes_except_its_exports() {
    let primary = Server::start(&[]);
    let secondary = secondary(&primary.address, &[]);
    let exported = |server: &Server| {
        column(&server.get("/v1/config/exported-services").json(), "/Services/0/Name")
    };
    for (server, service) in [(&primary, "db"), (&secondary, "web")] {
        let services = json!([{"Name": service, "Consumers": [{"Peer": "east"}]}]);
        let entry = json!({"Kind": "exported-services", "Name": "default", "Services": services});
        server.configure("", &entry).is(200, "true");
    }

    secondary.configure("", &defaults("web")).is(200, "true");
    primary.get("/v1/config/service-defaults/web").is(200, "http");
    until_defaults(&secondary, &["web"]);
    assert_eq!([&primary, &secondary].map(exported), [json!(["db"]), json!(["web"])]);

    let web = defaults("web").to_string();
    secondary.ask("PUT /v1/config?cas=0&dc=dc2", "", &web).is(200, "false");
    secondary.ask("PUT /v1/config?dc=dc9", "", &web).is(400, "No path to datacenter");
    secondary.ask("PUT /v1/config", "", "{").is(400, "Request decode failed");
    secondary.ask("DELETE /v1/config/service-defaults/web", "", "").is(200, "{}");
    primary.get("/v1/config/service-defaults/web").is(404, "not found");
    secondary.ask("DELETE /v1/config/exported%2Dservices/default", "", "").is(200, "{}");
    assert_eq!([&primary, &secondary].map(exported), [json!(["db"]), json!([])]);

    let exact = "/v1/connect/intentions/exact?source=web&destination=db";
    secondary.ask(&format!("PUT {exact}"), "", r#"{"Action": "deny"}"#).is(200, "true");
    primary.get(exact).is(200, "deny");

    secondary.register("", "local", 80).is(200, "true");
    assert_eq!(primary.get("/v1/catalog/service/local").json(), json!([]));
}

#[test]
fn a_request_for_another_datacenter_has_the_callers_rights_and_can_block() {
    let primary = with_tokens(&[]);
    let secondary = secondary(&primary.address, &["--replication-token", ROOT]);
    primary.register(ROOT, "db", 5432).is(200, "true");
    let db = "GET /v1/catalog/service/db?dc=DC1";
    let ports = |answer: Answer| column(&answer.json(), "/ServicePort");
    for (secret, visible) in [(READER, json!([5432])), (WEB, json!([])), ("", json!([]))] {
        assert_eq!(ports(secondary.ask(db, secret, "")), visible, "{secret}");
    }
    assert_eq!(ports(secondary.ask(&format!("{db}&token={READER}"), "", "")), json!([5432]));
    let bearer = format!("Host: localhost\r\nAuthorization: Bearer {READER}\r\nConnection: close");
    let answer = Answer::from(secondary.raw(&format!("{db} HTTP/1.1\r\n{bearer}\r\n\r\n")));
    assert_eq!(ports(answer), json!([5432]));
    for secret in ["", READER, WEB] {
        secondary.configure(secret, &defaults("db")).is(403, "Permission denied");
    }
    secondary.configure(WEB, &defaults("web")).is(200, "true");

    // It replicates nothing, so the blocked query is the caller's.
    let remote = format!("dc2=http://{}", secondary.address);
    let guarded = with_tokens(&["--datacenter", "dc3", "--remote", &remote]);
    let local = "GET /v1/catalog/service/local?dc=dc2";
    guarded.ask(local, "unknown-s3cret", "").is(403, "");
    let blocking = format!("{local}&index={}", guarded.ask(local, READER, "").index());
    let caller = guarded.send(&blocking, READER, "");
    secondary.until_metric("", "blocked_queries 1");
    drop(caller);
    secondary.until_metric("", "blocked_queries 0");
    let caller = guarded.send(&blocking, READER, "");
    secondary.until_metric("", "blocked_queries 1");
    secondary.register("", "local", 80).is(200, "true");
    assert_eq!(ports(Answer::from(caller)), json!([80]));
}

#[test]
fn a_server_with_tokens_passes_on_nothing_for_a_caller_without_one() {
    let open = Server::start(&[]);
    let remote = format!("dc1=http://{}", open.address);
    let guarded =
        with_tokens(&["--datacenter", "dc2", "--primary-datacenter", "dc1", "--remote", &remote]);
    for route in ["/v1/snapshot?dc=dc1", "/v1/catalog/nodes?dc=dc1&token="] {
        guarded.get(route).is(403, "needs a token");
    }
    guarded.configure("", &defaults("db")).is(403, "needs a token");
    guarded.configure(WEB, &defaults("web")).is(200, "true");
    assert_eq!(column(&open.get("/v1/config/service-defaults").json(), "/Name"), json!(["web"]));

    let tokens = file(r#"[{"Name": "anonymous", "Rules": {"NodePrefix": {"": "read"}}}]"#);
    let welcoming = secondary(&open.address, &["--tokens", path(&tokens)]);
    welcoming.get("/v1/catalog/nodes?dc=dc1").is(200, "dc1");
}

#[test]
fn unknown_unreachable_and_mistaken_datacenters_are_named() {
    let other = Server::start(&["--datacenter", "dc3"]);
    other.configure("", &defaults("stray")).is(200, "true");
    let relay = Relay::to(&other.address);
    relay.cut();
    let server = secondary(&other.address, &["--remote", &format!("dc4=http://{}", relay.address)]);
    assert_eq!(server.get("/v1/catalog/datacenters").json(), json!(["dc2", "dc1", "dc4"]));

    server.get("/v1/catalog/nodes?dc=dc9").is(400, r#"No path to datacenter "dc9""#);
    let unreachable = server.get("/v1/catalog/nodes?dc=dc4&token=s3cret");
    unreachable.is(502, r#"datacenter "dc4" cannot be reached"#);
    assert!(!unreachable.body.contains("s3cret"), "{}", unreachable.body);
    assert_eq!(server.get("/v1/agent/self?dc=dc4").json()["Config"]["Datacenter"], "dc2");

    let mistaken = r#"No path to datacenter "dc1": this is "dc3""#;
    server.get("/v1/catalog/nodes?dc=dc1").is(400, mistaken);
    server.configure("", &defaults("web")).is(400, mistaken);
    until(&server, "/v1/replication/status", |status| {
        status["Progress"]["ReplicationError"].as_str().is_some_and(|it| it.contains(mistaken))
    });
    assert_eq!(server.get("/v1/config/service-defaults").json(), json!([]));
}

#[test]
fn remotes_that_lead_in_a_circle_are_refused() {
    // Bound first, since the server must be given the address that leads back to it.
    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let remote = format!("dc2=http://{}", mirror.local_addr().unwrap());
    let server = Server::start(&["--remote", &remote]);
    let caller = server.send("GET /v1/catalog/nodes?dc=dc2", "", "");
    let address = server.address.clone();
    thread::spawn(move || {
        for outward in mirror.incoming().flatten().take(2) {
            let ends = [outward, TcpStream::connect(&address).unwrap()];
            for (from, to) in [(0, 1), (1, 0)] {
                let [mut from, mut to] = [from, to].map(|end| ends[end].try_clone().unwrap());
                thread::spawn(move || copy(&mut from, &mut to));
            }
        }
    });
    Answer::from(caller).is(508, "lead in a circle");
}
