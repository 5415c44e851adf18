//! Consul's parameters and request headers: each is honoured or refused.

use serde_json::{Value, json};

use crate::support::{Answer, Server, column};

fn with_header(server: &Server, request: &str, header: &str, body: &str) -> Answer {
    let head = format!("Host: localhost\r\nConnection: close\r\n{header}");
    let length = body.len();
    server
        .raw(&format!("{request} HTTP/1.1\r\n{head}\r\nContent-Length: {length}\r\n\r\n{body}"))
        .into()
}

fn count(server: &Server, path: &str) -> usize {
    let found = server.get(&format!("/v1/{path}")).json();
    found.as_array().map_or_else(|| found.as_object().expect("it has rows").len(), Vec::len)
}

const WEB: &str = r#"{"Node": "a", "Address": "::1", "NodeMeta": {"zone": "z"},
    "Service": {"Service": "web", "Tags": ["v1"]}, "Check": {"Name": "up", "ServiceID": "web"}}"#;

#[test]
fn a_scope_may_come_in_a_header_or_under_its_other_name() {
    for (header, key, alias) in [
        ("X-Consul-Namespace: team", "ns", "namespace"),
        ("X-Consul-Partition: team", "partition", "ap"),
    ] {
        let server = Server::start(&[]);
        let instances = || {
            ["", "team"].map(|name| count(&server, &format!("health/service/web?{alias}={name}")))
        };
        server.ask("PUT /v1/catalog/register", "", WEB).is(200, "");
        with_header(&server, "PUT /v1/catalog/register", header, WEB).is(200, "");
        assert_eq!(instances(), [1, 1]);

        let removal = r#"{"Node": "a", "ServiceID": "web"}"#;
        with_header(&server, "PUT /v1/catalog/deregister", header, removal).is(200, "");
        assert_eq!(instances(), [1, 0]);
        with_header(&server, "GET /v1/health/service/web", header, "").is(200, "[]");
        with_header(&server, &format!("GET /v1/health/service/web?{key}=default"), header, "")
            .is(200, "v1");
        with_header(&server, "DELETE /v1/config/mesh/mesh", header, "").is(400, "not supported");

        let long = format!("PUT /v1/catalog/register?{key}={}", "x".repeat(513));
        server.ask(&long, "", WEB).is(400, "at most 512 bytes");
    }
}

#[test]
fn a_scope_header_is_passed_to_another_datacenter() {
    let west = Server::start(&["--datacenter", "west"]);
    let east = Server::start(&["--remote", &format!("west=http://{}", west.address)]);
    with_header(&east, "PUT /v1/catalog/register?datacenter=west", "X-Consul-Namespace: team", WEB)
        .is(200, "");
    assert_eq!(count(&west, "health/service/web?ns=team"), 1);
    assert_eq!(count(&west, "health/service/web") + count(&east, "health/service/web?ns=*"), 0);
}

#[test]
fn an_empty_tag_or_node_meta_matches_nothing_where_consul_reads_it() {
    let server = Server::start(&[]);
    server.ask("PUT /v1/catalog/register", "", WEB).is(200, "");
    for (path, rows) in [
        ("health/service/web?tag=", 0),
        ("catalog/service/web?tag=v1&tag", 0),
        ("health/service/web?node-meta=", 0),
        ("catalog/nodes?node-meta", 0),
        ("catalog/services?node-meta=", 0),
        ("health/state/any?node-meta=", 0),
        ("health/checks/web?node-meta=", 0),
        ("health/node/a?node-meta=", 1),
        ("catalog/services?tag=", 2),
        // Of a parameter that takes one value, the first counts.
        ("health/service/web?ns=default&ns=team", 1),
    ] {
        assert_eq!(count(&server, path), rows, "{path}");
    }
}

#[test]
fn a_parameter_that_cannot_be_honoured_is_refused() {
    let server = Server::start(&[]);
    let exact = "/v1/connect/intentions/exact?source=a&destination=b";
    server.ask(&format!("PUT {exact}"), "", r#"{"Action": "deny"}"#).is(200, "");
    for (request, cause) in [
        (&*format!("PUT {exact}&cas=1"), "?cas is not supported"),
        (&*format!("DELETE {exact}&cas=1"), "?cas is not supported"),
        ("POST /v1/connect/intentions?cas=0", "?cas is not supported"),
        ("PUT /v1/catalog/deregister?cas=", "?cas is not supported"),
        ("GET /v1/health/service/web?sameness-group=all", "?sameness-group is not supported"),
        ("GET /v1/health/connect/web?sg=all", "?sameness-group is not supported"),
        ("GET /v1/health/service/web?ingress=true", "?ingress is not supported"),
        ("GET /v1/catalog/nodes?datacenter=west", "No path to datacenter"),
        ("GET /v1/catalog/nodes?max_stale=soon", "Invalid max_stale"),
        ("GET /v1/catalog/nodes?max_stale=1s&consistent", "Cannot specify"),
        ("GET /v1/connect/intentions?ns=team", "?ns is not supported"),
    ] {
        server.ask(request, "", r#"{"Action": "allow"}"#).is(400, cause);
    }
    assert_eq!(server.get(exact).json()["Action"], "deny");
    server
        .get("/v1/health/service/web?cached&near=_agent&max_stale=1s&sameness-group=&other=1")
        .is(200, "[]");
}

#[test]
fn intentions_can_be_filtered() {
    let server = Server::start(&[]);
    for (source, action) in [("web", "allow"), ("api", "deny"), ("*", "deny")] {
        let body = json!({"SourceName": source, "DestinationName": "db", "Action": action, "Meta": {"by": source}});
        server.ask("POST /v1/connect/intentions", "", &body.to_string()).is(200, "");
    }
    let ask = |filter: &str| server.get(&format!("/v1/connect/intentions?filter={filter}"));
    for (filter, sources) in [
        ("Action==deny", json!(["api", "*"])),
        ("Precedence==9+and+SourceType==consul+and+DestinationNS==default", json!(["api", "web"])),
        ("Meta.by==web+or+DestinationName!=db", json!(["web"])),
    ] {
        assert_eq!(column(&ask(filter).json(), "/SourceName"), sources, "{filter}");
    }
    ask("Source==web").is(400, "unknown selector");
}

fn register_proxy(server: &Server, upstreams: u16) {
    let upstreams = (1..=upstreams)
        .map(|port| json!({"DestinationName": format!("db{port}"), "LocalBindPort": port}));
    let proxy = json!({"DestinationServiceName": "web", "Config": {"own": 1}, "Upstreams": Vec::from_iter(upstreams)});
    let service = json!({"Service": "sidecar", "Kind": "connect-proxy", "Port": 1, "Proxy": proxy});
    let body = json!({"Node": "a", "Address": "::1", "Service": service});
    server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(200, "");
}

#[test]
fn central_config_is_merged_on_request_and_wakes_its_readers() {
    let server = Server::start(&[]);
    register_proxy(&server, 1);
    let defaults = |protocol| json!({"Kind": "proxy-defaults", "Mode": "direct", "Config": {"protocol": protocol}});
    server.configure("", &defaults("http")).is(200, "");
    for (path, pointer) in [
        ("catalog/service/sidecar", "/0/ServiceProxy"),
        ("catalog/connect/web", "/0/ServiceProxy"),
        ("health/service/sidecar", "/0/Service/Proxy"),
        ("health/connect/web", "/0/Service/Proxy"),
        ("catalog/node-services/a", "/Services/0/Proxy"),
    ] {
        let proxy = |query| {
            server.get(&format!("/v1/{path}{query}")).json().pointer(pointer).unwrap().clone()
        };
        assert_eq!(proxy("")["Config"], json!({"own": 1}));
        let merged = proxy("?merge-central-config");
        assert_eq!(merged["Config"], json!({"own": 1, "protocol": "http"}), "{path}");
        assert_eq!(merged["Upstreams"][0]["Config"], json!({"protocol": "http"}), "{path}");
    }
    assert_eq!(
        count(&server, "health/connect/web?merge-central-config&filter=Service.Proxy.Mode==direct"),
        1
    );

    let path = "/v1/health/connect/web?merge-central-config";
    let index = server.get(path).index();
    let blocked = server.send(&format!("GET {path}&index={index}"), "", "");
    server.until_metric("", "blocked_queries 1");
    server.configure("", &defaults("grpc")).is(200, "");
    let woken = Answer::from(blocked);
    assert_eq!(woken.json()[0]["Service"]["Proxy"]["Config"]["protocol"], "grpc");
    assert!(woken.index() > index);
}

#[test]
fn merging_does_not_multiply_defaults_without_limit() {
    let server = Server::start(&[]);
    register_proxy(&server, 200);
    let large = json!({"Defaults": {"EnvoyClusterJSON": "x".repeat(200_000)}});
    server
        .configure("", &json!({"Kind": "service-defaults", "Name": "web", "UpstreamConfig": large}))
        .is(200, "");
    server.get("/v1/health/connect/web?merge-central-config").is(400, "32 MiB");
    server.get("/v1/proxy/a/sidecar").is(400, "32 MiB");
}

#[test]
fn an_agent_registration_replaces_checks_only_on_request() {
    let server = Server::start(&[]);
    let register = |query, port| {
        let body = json!({"Name": "web", "Port": port}).to_string();
        server.ask(&format!("PUT /v1/agent/service/register{query}"), "", &body).is(200, "");
        let row: Value = server.get("/v1/health/service/web").json()[0].take();
        assert_eq!(row["Service"]["Port"], port);
        column(&row["Checks"], "/CheckID")
    };
    register("?replace-existing-checks=true", 1);
    let check = json!({"Node": "server-1", "SkipNodeUpdate": true, "Check": {"Name": "up", "ServiceID": "web"}});
    server.ask("PUT /v1/catalog/register", "", &check.to_string()).is(200, "");
    assert_eq!(register("", 2), json!(["serfHealth", "up"]));
    assert_eq!(register("?replace-existing-checks=true", 3), json!(["serfHealth"]));
}

#[test]
fn roots_come_as_pem_on_request() {
    let server = Server::start(&[]);
    let roots = server.get("/v1/connect/ca/roots?pem=false").json();
    let pem = server.get("/v1/connect/ca/roots?pem=true");
    assert!(pem.head.contains("content-type: application/pem-certificate-chain"));
    assert_eq!(pem.body.trim(), roots["Roots"][0]["RootCert"].as_str().unwrap().trim());
}
