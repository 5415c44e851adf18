//! The shapes and headers of answers that Consul's clients rely on.

use serde_json::{Value, json};

use crate::support::{Answer, READER, ROOT, Server, WEB, column, with_tokens};

const FILTERED: &str = "x-consul-results-filtered-by-acls: true";

#[test]
fn an_unknown_node_has_the_shape_of_each_route() {
    let server = Server::start(&[]);
    let listed = server.get("/v1/catalog/node-services/ghost").json();
    assert_eq!(listed, json!({"Node": null, "Services": null}));
    assert_eq!(server.get("/v1/catalog/node/ghost").json(), Value::Null);
}

#[test]
fn a_failed_transaction_lists_every_failed_operation() {
    let server = Server::start(&[]);
    let node =
        |verb, name| json!({"Node": {"Verb": verb, "Node": {"Node": name, "Address": "::1"}}});
    let operations =
        json!([node("get", "x"), node("set", "a"), node("get", "a"), node("get", "y")]);
    let answer = server.ask("PUT /v1/txn", "", &operations.to_string());
    answer.is(409, r#"there is no node \"y\""#);
    let outcome: Value = serde_json::from_str(&answer.body).unwrap();
    assert_eq!(
        (column(&outcome["Errors"], "/OpIndex"), &outcome["Results"]),
        (json!([0, 3]), &Value::Null)
    );
    assert_eq!(server.get("/v1/catalog/node/a").json(), Value::Null);
}

#[test]
fn critical_checks_include_those_in_maintenance() {
    let server = Server::start(&[]);
    let checks = [("a", "maintenance"), ("b", "critical"), ("c", "warning"), ("d", "maintenance")];
    let checks = checks.map(|(id, status)| json!({"CheckID": id, "Status": status}));
    let body = json!({"Node": "n", "Address": "::1", "Checks": checks});
    server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(200, "");
    let ids = |state| column(&server.get(&format!("/v1/health/state/{state}")).json(), "/CheckID");
    assert_eq!((ids("critical"), ids("maintenance")), (json!(["a", "b", "d"]), json!(["a", "d"])));
}

#[test]
fn every_answer_gives_the_default_policy() {
    for (server, policy) in [(Server::start(&[]), "allow"), (with_tokens(&[]), "deny")] {
        for path in ["/v1/catalog/nodes", "/v1/status/leader", "/v1/kv/key"] {
            let header = format!("x-consul-default-acl-policy: {policy}");
            assert!(server.get(path).head.contains(&header), "{path}");
        }
    }
}

#[test]
fn a_caller_with_a_secret_is_told_when_rows_were_hidden() {
    let server = with_tokens(&[]);
    server.register(ROOT, "web", 80).is(200, "");
    server.register(ROOT, "db", 80).is(200, "");
    server.configure(ROOT, &json!({"Kind": "service-defaults", "Name": "db"})).is(200, "");
    let intention = json!({"SourceName": "api", "DestinationName": "db", "Action": "deny"});
    server.ask("POST /v1/connect/intentions", ROOT, &intention.to_string()).is(200, "");
    let is_told = |secret, path| {
        let answer = server.ask(&format!("GET /v1/{path}"), secret, "");
        answer.is(200, "");
        answer.head.contains(FILTERED)
    };
    for path in [
        "catalog/services",
        // Whatever the filter says of a hidden row.
        "catalog/services?filter=ServiceName==web",
        "catalog/node/a",
        "catalog/node-services/a",
        "catalog/service/db",
        "health/service/db?merge-central-config",
        "config/service-defaults",
        "connect/intentions",
    ] {
        assert_eq!(
            [WEB, READER, ""].map(|secret| is_told(secret, path)),
            [true, false, false],
            "{path}"
        );
    }
    assert!(!is_told(WEB, "health/service/web") && !is_told(WEB, "catalog/nodes"));
}

#[test]
fn a_blocked_query_learns_of_the_first_hidden_row() {
    let server = with_tokens(&[]);
    let request = "GET /v1/health/service/db";
    let index = server.ask(request, WEB, "").index();
    let blocked = server.send(&format!("{request}?index={index}"), WEB, "");
    server.until_metric(ROOT, "blocked_queries 1");
    server.register(ROOT, "db", 80).is(200, "");
    let woken = Answer::from(blocked);
    assert!(woken.json() == json!([]) && woken.head.contains(FILTERED));
}
