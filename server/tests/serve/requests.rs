//! Routes that the recorded cases leave out, bad requests, and limits.

use serde_json::json;

use crate::support::{Answer, Server};

#[test]
fn the_server_describes_and_registers_itself() {
    let server = Server::start(&["--datacenter", "east"]);
    let config = &server.get("/v1/agent/self").json()["Config"];
    assert_eq!((&config["NodeName"], &config["Datacenter"]), (&json!("server-1"), &json!("east")));
    assert_eq!(server.get("/v1/status/leader").json(), server.address);
    assert_eq!(server.get("/v1/status/peers").json(), json!([server.address]));
    let own = server.get("/v1/health/service/consul?passing&dc=east");
    assert_eq!(own.json()[0]["Node"]["Datacenter"], "east");
    assert!(
        own.head.contains("x-consul-knownleader: true")
            && own.head.contains("x-consul-lastcontact: 0")
    );
    server.until_metric("", r#"rows{table="services"} 1"#);
}

#[test]
fn agent_services_live_on_the_servers_own_node() {
    let server = Server::start(&[]);
    let register = |body: &str| server.ask("PUT /v1/agent/service/register", "", body);
    register(r#"{"name": "web", "id": "web/1", "port": 80, "Check": null, "Checks": [{}]}"#)
        .is(200, "");
    assert_eq!(server.get("/v1/catalog/service/web").json()[0]["Node"], "server-1");
    let listed = server.get("/v1/agent/services").json();
    assert_eq!(Vec::from_iter(listed.as_object().unwrap().keys()), ["web/1"]);

    register(r#"{"Port": 80}"#).is(400, "Missing service name");
    server.ask("PUT /v1/agent/service/deregister/web/1", "", "").is(200, "");
    server.ask("PUT /v1/agent/service/deregister/web/1", "", "").is(404, "Unknown service ID");
    assert_eq!(server.get("/v1/agent/services").json(), json!({}));
}

#[test]
fn scope_parameters_choose_where_to_write_and_read() {
    let server = Server::start(&[]);
    let body = r#"{"Node": "a", "Address": "::1", "Service": {"Service": "web", "Tags": ["v1"]},
        "Check": {"Name": "up", "ServiceID": "web"}}"#;
    server.ask("PUT /v1/catalog/register?ns=shop", "", body).is(200, "true");
    server.ask("PUT /v1/catalog/register?peer=east", "", body).is(400, "?peer is for reads");
    for (query, found) in [("", 0), ("?ns=shop", 1), ("?ns=*", 1), ("?ns=shop&peer=east", 0)] {
        let rows = server.get(&format!("/v1/health/service/web{query}")).json();
        assert_eq!(rows.as_array().unwrap().len(), found, "{query}");
    }
    let filtered = server.get("/v1/catalog/services?ns=*&filter=v1+in+ServiceTags");
    assert_eq!(filtered.json(), json!({"web": ["v1"]}));
}

#[test]
fn bad_and_unsupported_requests_are_told_why() {
    let server = Server::start(&[]);
    let too_many =
        json!(vec![json!({"Node": {"Verb": "get", "Node": {"Node": "a"}}}); 129]).to_string();
    for (request, body, status, cause) in [
        ("GET /v1/catalog/nodes?index=-1", "", 400, "Invalid index"),
        ("GET /v1/catalog/nodes?wait=soon", "", 400, "Invalid wait"),
        ("GET /v1/catalog/nodes?wait=18446744073709551615s1000ms", "", 400, "Invalid wait"),
        ("GET /v1/catalog/nodes?dc=west", "", 400, "No path to datacenter"),
        ("GET /v1/catalog/nodes?filter=Nope==1", "", 400, "boolean expression evaluator"),
        ("GET /v1/health/state/fine", "", 400, "Invalid state"),
        ("GET /v1/health/service/", "", 400, "Missing name"),
        ("GET /v1/health/service/%ff", "", 400, "UTF-8"),
        ("PUT /v1/catalog/register", "{", 400, "Request decode failed"),
        ("PUT /v1/catalog/register", r#"{"Node": "a"}"#, 400, "Address is empty"),
        ("PUT /v1/catalog/deregister", r#"{"Node": "a", "datacenter": "west"}"#, 400, "No path"),
        ("PUT /v1/txn", r#"[{"KV": {"Verb": "get"}}]"#, 400, "KV operations are not supported"),
        ("PUT /v1/txn", &too_many, 413, "too many operations"),
        ("PUT /v1/snapshot", "some text, which is no snapshot", 400, "snapshot"),
        ("DELETE /v1/catalog/nodes", "", 405, "another method"),
        ("GET /v1/kv/key", "", 501, "the KV store"),
        ("PUT /v1/agent/join/127.0.0.1", "", 501, "this part of the agent API"),
        ("GET /v1/connect/ca/configuration", "", 501, "certificate authority"),
        ("GET /elsewhere", "", 404, "no such route"),
    ] {
        server.ask(request, "", body).is(status, cause);
    }
}

#[test]
fn mesh_routes_refuse_filters_and_other_scopes() {
    let server = Server::start(&[]);
    for request in [
        "PUT /v1/config",
        "GET /v1/config/mesh",
        "DELETE /v1/config/mesh/mesh",
        "GET /v1/discovery-chain/web",
        "GET /v1/connect/ca/roots",
        "GET /v1/connect/intentions/match",
        "GET /v1/connect/intentions/check",
        "GET /v1/proxy/a/web-proxy",
    ] {
        for key in ["filter", "ns", "partition", "peer"] {
            let refusal = server.ask(&format!("{request}?{key}=other"), "", "");
            refusal.is(400, &format!("?{key} is not supported"));
        }
    }
    server.get("/v1/config/mesh?ns=default&partition=default&peer=&filter=").is(200, "[]");
}

#[test]
fn oversized_requests_are_refused_before_they_are_read() {
    let server = Server::start(&[]);
    let head = "PUT /v1/catalog/register HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n";
    Answer::from(server.raw(&format!("{head}Content-Length: 1048577\r\n\r\n"))).is(413, "1 MiB");
    Answer::from(server.raw(&format!("{head}Padding: {}", "x".repeat(64 << 10)))).is(431, "");
}

#[test]
fn connections_past_the_limit_are_turned_away() {
    let server = Server::start(&["--max-connections", "2"]);
    let _held = [server.raw(""), server.raw("")];
    Answer::from(server.raw("")).is(503, "the limit is 2");
}

#[test]
fn a_repeated_key_does_not_widen_a_deregistration_to_the_node() {
    let server = Server::start(&[]);
    server.register("", "web", 80).is(200, "true");
    let deregister = |again: &str| {
        let body = format!(r#"{{"Node": "a", "ServiceID": "web", {again}}}"#);
        server.ask("PUT /v1/catalog/deregister", "", &body)
    };
    for again in [r#""service_id": """#, r#""ServiceID": null"#] {
        deregister(again).is(400, "is given twice");
    }
    server.get("/v1/catalog/service/web").is(200, "web");
    deregister(r#""serviceid": "web""#).is(200, "true");
    server.get("/v1/catalog/node/a").is(200, r#""Services":{}"#);
}
