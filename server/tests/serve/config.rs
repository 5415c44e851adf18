//! Config entries and discovery chains.

use serde_json::{Value, json};

use crate::support::{Answer, READER, ROOT, Server, WEB, column, with_tokens};

const ENTRY: &str = "/v1/config/service-defaults/web";

fn defaults(name: &str, protocol: &str) -> Value {
    json!({"Kind": "service-defaults", "Name": name, "Protocol": protocol})
}

#[test]
fn a_blocked_read_sees_an_entry_come_and_go() {
    let server = Server::start(&[]);
    server.get(ENTRY).is(404, "Config entry not found");
    let caller = server.block_on(ENTRY);
    server.configure("", &defaults("db", "tcp")).is(200, "true");
    server.configure("", &defaults("web", "http")).is(200, "true");
    let came = Answer::from(caller);
    assert_eq!(came.json()["Protocol"], "http");

    let caller = server.block_on(ENTRY);
    server.ask(&format!("DELETE {ENTRY}"), "", "").is(200, "{}");
    let went = Answer::from(caller);
    went.is(404, "Config entry not found");
    assert!(went.index() > came.index());
}

#[test]
fn a_delete_with_cas_needs_the_entrys_index() {
    let server = Server::start(&[]);
    server.configure("", &defaults("web", "http")).is(200, "true");
    let index = server.get(ENTRY).json()["ModifyIndex"].as_u64().unwrap();
    let delete = |cas| server.ask(&format!("DELETE {ENTRY}?cas={cas}"), "", "").json();
    assert_eq!(delete(index + 1), false);
    server.get(ENTRY).is(200, "http");
    assert_eq!(delete(index), true);
    server.get(ENTRY).is(404, "not found");
}

#[test]
fn bad_requests_are_told_why_and_change_nothing() {
    let server = Server::start(&[]);
    server.configure("", &defaults("web", "http")).is(200, "true");
    let splitter = json!({"Kind": "service-splitter", "Name": "web", "Splits": [{"Weight": 100}]});
    server.configure("", &splitter).is(200, "true");
    let (before, grpc) = (server.get(ENTRY), &*defaults("web", "grpc").to_string());
    let long = json!({"OverrideProtocol": "x".repeat(65)}).to_string();
    let chain = "POST /v1/discovery-chain/web";
    for (request, body, cause) in [
        ("PUT /v1/config", "", "Request decode failed"),
        (
            "PUT /v1/config",
            r#"{"Kind": "service-defaults", "Name": "web", "Protocl": "grpc"}"#,
            "Protocl",
        ),
        ("PUT /v1/config", &defaults("web", "tcp").to_string(), "protocol"),
        ("PUT /v1/config?cas=", grpc, "Invalid cas"),
        ("PUT /v1/config?cas=-1", grpc, "Invalid cas"),
        ("PUT /v1/config?cas=1&cas=2", grpc, "only once"),
        ("DELETE /v1/config/service-defaults/web", "", "protocol"),
        ("DELETE /v1/config/service-defaults/", "", "Missing name"),
        ("GET /v1/config/nonsense", "", "config entry kind"),
        ("GET /v1/config/nonsense/web", "", "config entry kind"),
        ("GET /v1/discovery-chain/", "", "Missing name"),
        (chain, "[]", "must be an object"),
        (chain, r#"{"OverrideMeshGateway": {"Mode": "sideways"}}"#, "sideways"),
        (chain, r#"{"OverrideConnectTimeout": "soon"}"#, "OverrideConnectTimeout"),
        (chain, &long, "at most 64 bytes"),
    ] {
        server.ask(request, "", body).is(400, cause);
    }
    assert_eq!(
        (server.get(ENTRY).index(), server.get(ENTRY).json()),
        (before.index(), before.json())
    );
}

#[test]
fn every_kind_can_be_read_while_absent_and_once_written() {
    let server = Server::start(&[]);
    for (kind, name, mut entry) in [
        ("proxy-defaults", "global", json!({"Config": {"protocol": "http"}})),
        ("service-defaults", "a/b", json!({})),
        ("service-resolver", "web", json!({})),
        ("service-splitter", "web", json!({"Splits": [{"Weight": 100}]})),
        ("service-router", "web", json!({})),
        ("mesh", "mesh", json!({})),
        ("ingress-gateway", "edge", json!({})),
        ("exported-services", "default", json!({})),
        ("service-intentions", "db", json!({"Sources": [{"Name": "web", "Action": "allow"}]})),
    ] {
        let path = format!("/v1/config/{kind}/{name}");
        server.get(&path).is(404, "not found");
        entry["Kind"] = json!(kind);
        if kind != "mesh" {
            entry["Name"] = json!(name);
        }
        server.configure("", &entry).is(200, "true");
        let read = server.get(&path).json();
        assert_eq!(read["Kind"], kind);
        assert_eq!(server.get(&format!("/v1/config/{kind}")).json(), json!([read]));
    }
}

#[test]
fn tokens_decide_who_writes_and_reads_entries_and_chains() {
    let server = with_tokens(&[]);
    server.configure(READER, &defaults("web", "http")).is(403, "Permission denied");
    server.configure(WEB, &defaults("db", "http")).is(403, "Permission denied");
    server.configure(WEB, &defaults("web", "http")).is(200, "true");
    server.configure(ROOT, &defaults("db", "http")).is(200, "true");

    let names =
        |secret| column(&server.ask("GET /v1/config/service-defaults", secret, "").json(), "/Name");
    assert_eq!([READER, WEB, ""].map(names), [json!(["db", "web"]), json!(["web"]), json!([])]);
    for request in [
        "GET /v1/config/service-defaults/db",
        "GET /v1/config/service-defaults/absent",
        "DELETE /v1/config/service-defaults/db",
        "GET /v1/discovery-chain/db",
    ] {
        server.ask(request, WEB, "").is(403, "Permission denied");
    }
    assert_eq!(
        server.ask("GET /v1/discovery-chain/web", WEB, "").json()["Chain"]["Protocol"],
        "http"
    );
}

#[test]
fn blocked_chains_share_a_query_only_with_the_same_overrides() {
    let server = Server::start(&[]);
    let path =
        format!("/v1/discovery-chain/web?index={}", server.get("/v1/discovery-chain/web").index());
    let callers = [
        ("GET", "", ""),
        ("POST", "", "{}"),
        ("GET", "&compile-dc=dc2", ""),
        ("POST", "", r#"{"OverrideConnectTimeout": "7s"}"#),
        ("POST", "", r#"{"override_connect_timeout": 7000000000}"#),
        ("POST", "", r#"{"OverrideProtocol": "grpc", "OverrideMeshGateway": {"Mode": "local"}}"#),
    ]
    .map(|(method, more, body)| server.send(&format!("{method} {path}{more}"), "", body));
    server.until_metric("", "blocked_queries 6");
    server.until_metric("", "distinct_blocked_queries 4");
    let entry =
        json!({"Kind": "service-defaults", "Name": "web", "Protocol": "http", "Meta": {"a": "b"}});
    server.configure("", &entry).is(200, "true");

    let domain = server.get("/v1/connect/ca/roots").json()["TrustDomain"].take();
    let seen = callers.map(|caller| {
        let chain = Answer::from(caller).json()["Chain"].take();
        let target = chain["Targets"].as_object().unwrap().values().next().unwrap();
        assert!(target["SNI"].as_str().unwrap().ends_with(domain.as_str().unwrap()));
        json!([
            chain["Protocol"],
            target["Datacenter"],
            target["ConnectTimeout"],
            target["MeshGateway"]["Mode"]
        ])
    });
    assert_eq!(
        json!(seen),
        json!([
            ["http", "dc1", "5s", null],
            ["http", "dc1", "5s", null],
            ["http", "dc2", "5s", null],
            ["http", "dc1", "7s", null],
            ["http", "dc1", "7s", null],
            ["grpc", "dc1", "5s", "local"],
        ])
    );
}
