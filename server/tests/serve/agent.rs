//! The agent API, where Consul's recorded cases cannot show it.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn keys(object: &Value) -> Vec<&String> {
    object.as_object().expect("it is an object").keys().collect()
}

#[test]
fn an_instance_can_be_waited_on_by_its_hash() {
    let server = Server::start(&[]);
    server.define("", &json!({"Name": "web", "Port": 1}));
    let hash =
        server.get("/v1/agent/service/web").json()["ContentHash"].as_str().unwrap().to_owned();
    assert_eq!(
        server.get(&format!("/v1/agent/service/web?hash={hash}&wait=10ms")).json()["Port"],
        1
    );
    let blocked = server.send(&format!("GET /v1/agent/service/web?hash={hash}"), "", "");
    server.define("", &json!({"Name": "web", "Port": 1, "Check": {"TTL": "9s"}}));
    server.define("", &json!({"Name": "web", "Port": 2}));
    let answer = Answer::from(blocked);
    assert!(
        answer.json()["Port"] == 2
            && answer.head.contains("x-consul-contenthash: ")
            && !answer.head.contains(&hash)
    );
}

#[test]
fn definitions_outlast_a_kill_in_a_file_that_holds_no_token() {
    let folder = tempfile::tempdir().unwrap();
    let start = || with_tokens(&["--data-dir", folder.path().to_str().unwrap()]);
    let server = start();
    server.define(WEB, &json!({"Name": "web", "Check": {"TTL": "1h"}}));
    server.ask("PUT /v1/agent/check/pass/service%3Aweb", WEB, "").is(200, "");
    drop(server);
    let server = start();
    assert_eq!(
        server.ask("GET /v1/agent/checks", WEB, "").json()["service:web"]["Status"],
        "passing"
    );
    server.ask("PUT /v1/agent/check/fail/service:web", WEB, "").is(200, "");
    assert_eq!(server.ask("GET /v1/health/checks/web", ROOT, "").json()[0]["Status"], "critical");
    assert!(
        !String::from_utf8_lossy(&fs::read(folder.path().join("agent.redb")).unwrap())
            .contains(WEB)
    );
}

#[test]
fn the_file_of_version_1_opens() {
    let (server, folder) = (Server::start(&[]), tempfile::tempdir().unwrap());
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/agent-v1.redb");
    fs::copy(fixture, folder.path().join("agent.redb")).unwrap();
    let agent = Server::agent_of(&server.address, &["--data-dir", folder.path().to_str().unwrap()]);
    assert_eq!(keys(&agent.get("/v1/agent/services").json()), ["web", "web-sidecar-proxy"]);
    assert!(server.until_check("web", "critical").starts_with("TTL expired"));
    assert_eq!(
        server.get("/v1/catalog/node/host-1").json()["Node"]["ID"],
        "66d19c19-758d-5f96-957e-75b2bca24fdf"
    );
}

#[test]
fn a_token_has_only_its_own_service() {
    let server = with_tokens(&[]);
    server.define(ROOT, &json!({"Name": "db", "Check": {"TTL": "9s"}}));
    server.define(WEB, &json!({"Name": "web"}));
    assert_eq!(keys(&server.ask("GET /v1/agent/services", WEB, "").json()), ["web"]);
    assert_eq!(server.get("/v1/agent/checks").json(), json!({}));
    assert_eq!(server.get("/v1/agent/members").json(), json!([]));
    for (request, body) in [
        ("PUT /v1/agent/service/register", r#"{"Name": "db"}"#),
        ("PUT /v1/agent/check/register", r#"{"Name": "disk", "TTL": "1s"}"#),
        ("PUT /v1/agent/service/deregister/db", ""),
        ("PUT /v1/agent/service/maintenance/db?enable=true", ""),
        ("PUT /v1/agent/maintenance?enable=true", ""),
        ("PUT /v1/agent/check/pass/service:db", ""),
        ("GET /v1/agent/service/db", ""),
        ("GET /v1/agent/connect/ca/leaf/db", ""),
        ("POST /v1/host/heartbeat?name=a&id=1", ""),
        (
            "POST /v1/agent/connect/authorize",
            r#"{"Target": "db", "ClientCertURI": "spiffe://a/ns/default/dc/b/svc/c"}"#,
        ),
    ] {
        server.ask(request, WEB, body).is(403, "Permission denied");
        server.ask(request, "wrong", body).is(403, "ACL not found");
    }
    server.ask("GET /v1/agent/health/service/id/db", WEB, "").is(404, "");

    let theirs =
        json!({"Node": "server-1", "SkipNodeUpdate": true, "Service": {"Service": "mail"}});
    server.ask("PUT /v1/catalog/register", ROOT, &theirs.to_string()).is(200, "");
    server
        .ask("PUT /v1/agent/service/register", WEB, r#"{"Name": "web", "ID": "mail"}"#)
        .is(403, "denied");
    assert_eq!(server.ask("GET /v1/agent/services", ROOT, "").json()["mail"]["Service"], "mail");
    server.ask("PUT /v1/agent/service/deregister/mail", ROOT, "").is(200, "");
    assert_eq!(keys(&server.ask("GET /v1/agent/services", ROOT, "").json()), ["db", "web"]);
}

#[test]
fn a_leaf_is_the_same_for_all_until_it_is_renewed() {
    let server = Server::start(&[]);
    let first = server.get("/v1/agent/connect/ca/leaf/web");
    assert!(first.json()["ServiceURI"].as_str().unwrap().ends_with("/dc/dc1/svc/web"));
    assert!(first.head.contains("cache-control: no-store"));
    let again =
        server.get(&format!("/v1/agent/connect/ca/leaf/web?index={}&wait=10ms", first.index()));
    assert_eq!(again.json(), first.json());

    let blocked =
        server.send(&format!("GET /v1/agent/connect/ca/leaf/web?index={}", first.index()), "", "");
    let saved = tempfile::NamedTempFile::new().unwrap();
    for (action, at) in [("save", &Server::start(&[])), ("restore", &server)] {
        assert!(
            watchpost(&["snapshot", action, path(&saved), "--http", &at.address])
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    assert_ne!(Answer::from(blocked).json()["ServiceURI"], first.json()["ServiceURI"]);
}
