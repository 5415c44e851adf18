//! `watchpost agent`, with one server.

use std::io::Read;
use std::net::TcpListener;
use std::time::Instant;

use serde_json::json;

use crate::application::Application;
use crate::support::*;

const HOST: &str = "host-s3cret";

#[test]
fn it_writes_each_instance_under_its_callers_token_and_lends_nobody_its_own() {
    let server = with_tokens(&[]);
    let token = json!([{"Name": "host", "Secret": HOST, "Rules": {"Node": {"host-1": "write"}}}]);
    server.ask("POST /v1/tokens", ROOT, &token.to_string()).is(200, "");
    let mut agent = Server::agent_of(&server.address, &["--token", HOST, "--node-meta", "rack:7"]);
    agent.define(WEB, &json!({"Name": "web", "Check": {"TTL": "1h", "Header": {"K": ["s3cret"]}}}));
    agent.ask("PUT /v1/agent/service/register", WEB, r#"{"Name": "db"}"#).is(403, "denied");
    agent
        .ask("PUT /v1/agent/service/register", "wrong", r#"{"Name": "web"}"#)
        .is(403, "ACL not found");
    agent.ask("PUT /v1/catalog/deregister", "", r#"{"Node": "host-1"}"#).is(403, "denied");
    agent.ask("PUT /v1/agent/check/pass/service:web", WEB, "").is(200, "");
    let row = &agent.ask("GET /v1/health/service/web?passing", WEB, "").json()[0];
    assert_eq!(
        (&row["Node"]["Node"], &row["Node"]["Meta"]),
        (&json!("host-1"), &json!({"rack": "7"}))
    );
    let members = agent.ask("GET /v1/agent/members", READER, "").json();
    assert_eq!(column(&members, "/Tags/role"), json!(["consul", "node"]));

    // Without its servers it goes by what they last said of a token.
    drop(server);
    agent.ask("PUT /v1/agent/check/fail/service:web", WEB, "").is(200, "");
    agent.ask("GET /v1/agent/checks", ROOT, "").is(503, "no server can be reached");
    agent.get("/v1/catalog/nodes").is(503, "no server can be reached");
    assert_eq!(agent.get("/v1/agent/self").json()["Config"]["Server"], false);
    agent.process.kill().unwrap();
    let mut log = String::new();
    agent.log.read_to_string(&mut log).unwrap();
    assert!(log.contains("cannot write") && !log.contains("s3cret"), "{log}");
}

#[test]
fn it_passes_on_blocking_queries_and_refuses_web_pages() {
    let server = Server::start(&[]);
    let agent = Server::agent_of(&format!("127.0.0.1:1,http://{}", server.address), &[]);
    agent.register("", "db", 1).is(200, "true");
    let index = agent.get("/v1/health/service/db").index();
    let blocked = agent.send(&format!("GET /v1/health/service/db?index={index}"), "", "");
    server.until_metric("", "blocked_queries 1");
    agent.register("", "db", 5432).is(200, "true");
    assert_eq!(Answer::from(blocked).json()[0]["Service"]["Port"], 5432);
    for header in ["Host: shop.example", "Host: localhost\r\nOrigin: http://shop.example"] {
        let request =
            format!("GET /v1/catalog/nodes HTTP/1.1\r\n{header}\r\nConnection: close\r\n\r\n");
        Answer::from(agent.raw(&request)).is(403, "not this agent's");
    }
}

#[test]
fn it_goes_on_from_an_address_that_is_no_servers() {
    let (server, others) = (Server::start(&[]), [(); 5].map(|()| Application::start()));
    let others = Vec::from_iter(others.iter().map(|it| &*it.address)).join(",");
    let agent = Server::agent_of(&format!("{others},{}", server.address), &[]);
    agent.define("", &json!({"Name": "web", "Check": {"TTL": "1ms"}}));
    server.until_check("web", "critical");

    // With no tokens, a secret that it has not seen counts for nothing in an outage too.
    drop(server);
    agent.ask("PUT /v1/agent/check/pass/service:web", "unseen", "").is(200, "");
}

#[test]
fn it_learns_of_the_first_token_without_a_caller() {
    let server = Server::start(&[]);
    let agent = Server::agent_of(&server.address, &[]);
    agent.define("", &json!({"Name": "web"}));
    let root = json!([{"Name": "root", "Secret": ROOT, "Rules": {"Operator": "write"}}]);
    server.ask("PUT /v1/tokens", "", &root.to_string()).is(200, "");
    // A foreign `Host` is refused only while there are no tokens, and this route asks no server.
    let foreign = "GET /v1/agent/self HTTP/1.1\r\nHost: shop.example\r\nConnection: close\r\n\r\n";
    let start = Instant::now();
    while Answer::from(agent.raw(foreign)).status == 403 {
        assert!(start.elapsed() < PATIENCE, "it never learned");
    }
    drop(server);
    agent.ask("PUT /v1/agent/service/deregister/web", "", "").is(403, "denied");
}

#[test]
fn it_does_not_pass_a_request_round_in_a_circle() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let agent =
        Server::agent_of(&format!("localhost:{port}"), &["--http", &format!("127.0.0.1:{port}")]);
    agent.get("/v1/catalog/nodes").is(508, "leads back to this agent");
}

#[test]
fn a_server_keeps_its_instances_when_its_own_record_is_removed() {
    let server = Server::start(&[]);
    server.define("", &json!({"Name": "web", "Check": {"TTL": "1h"}}));
    let before = server.get("/v1/health/checks/web").json();
    server.ask("PUT /v1/agent/service/deregister/CONSUL", "", "").is(404, "");
    let own = json!({"Node": "server-1", "ServiceID": "consul"});
    server.ask("PUT /v1/catalog/deregister", "", &own.to_string()).is(200, "");

    // By the time that a later silence has been noticed, this one would have been.
    let agent = Server::agent_of(&server.address, &[]);
    agent.define("", &json!({"Name": "consul", "ID": "impostor"}));
    assert_eq!(column(&server.get("/v1/agent/members").json(), "/Tags/role"), json!(["node"]));
    drop(agent);
    let mut index = 0;
    loop {
        let answer = server.get(&format!("/v1/health/node/host-1?index={index}&wait=50s"));
        if answer.json()[0]["Status"] == "critical" {
            break;
        }
        assert!(answer.index() > index, "the node was never marked");
        index = answer.index();
    }
    assert_eq!(server.get("/v1/health/checks/web").json(), before);
}

#[test]
fn it_stops_if_its_servers_are_of_another_datacenter() {
    let server = Server::start(&["--datacenter", "east"]);
    let printed = failure(&["agent", "--servers", &server.address, "--http", "127.0.0.1:0"]);
    assert!(printed.contains(r#"is "east", and this agent's is "dc1""#), "{printed}");
}

#[test]
fn unsafe_or_wrong_flags_stop_it() {
    for (flags, cause) in [
        (&["--servers", "127.0.0.1"][..], "has no port"),
        (&["--servers", "127.0.0.1:1", "--http", "0.0.0.0:0"], "--allow-unauthenticated"),
        (&["--servers", "127.0.0.1:1", "--http", "0.0.0.0:0", "--token", "t"], "--allow-plaintext"),
        (
            &["--servers", "192.0.2.1:1", "--advertise", "127.0.0.1", "--token", "t"],
            "--allow-plaintext",
        ),
    ] {
        let printed = failure(&[&["agent"], flags].concat());
        assert!(printed.contains(cause), "{printed}");
    }
}
