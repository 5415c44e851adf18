//! What the write routes make of a body: its keys, its faults, and what an error quotes of it.

use serde_json::{Value, json};

use crate::support::{Answer, Server};

const REGISTER: &str = "PUT /v1/catalog/register";
const DEREGISTER: &str = "PUT /v1/catalog/deregister";
const AGENT: &str = "PUT /v1/agent/service/register";
const TXN: &str = "PUT /v1/txn";
const CREATE: &str = "POST /v1/connect/intentions";
const EXACT: &str = "PUT /v1/connect/intentions/exact?source=a&destination=b";
const CHAIN: &str = "POST /v1/discovery-chain/web";
const CONFIG: &str = "PUT /v1/config";
const INVITE: &str = "POST /v1/peering/token";

fn send(server: &Server, request: &str, body: &Value) -> Answer {
    server.ask(request, "", &body.to_string())
}

fn proxy(name_key: &str) -> Value {
    json!({
        name_key: "web-proxy", "ID": "web-proxy", "Kind": "connect-proxy", "Port": 21000,
        "Weights": {"Passing": 1}, "Locality": {"Region": "r"}, "Connect": {},
        "TaggedAddresses": {"lan": {"Address": "10.0.0.1"}},
        "Proxy": {
            "DestinationServiceName": "web", "MeshGateway": {}, "TransparentProxy": {},
            "AccessLogs": {}, "EnvoyExtensions": [{"Name": "x"}], "Expose": {"Paths": [{"Path": "/"}]},
            "Upstreams": [{"DestinationName": "db", "LocalBindPort": 1, "MeshGateway": {}}],
        },
    })
}

/// A good body for each route, with every kind of object in it. They can be sent in this order.
fn bodies() -> Vec<(&'static str, Value)> {
    let check = |id| json!({"Node": "a", "CheckID": id, "Definition": {"TTL": "5s"}});
    let node = json!({"Node": "a", "Address": "10.0.0.1", "Locality": {"Zone": "z"}});
    let permission =
        json!({"Action": "allow", "HTTP": {"Header": [{"Name": "h", "Present": true}]}});
    vec![
        (
            REGISTER,
            json!({
                "Node": "a", "Address": "10.0.0.1", "Service": proxy("Service"),
                "Check": check("one"), "Checks": [check("two")],
            }),
        ),
        (
            REGISTER,
            json!({
                "Node": "a", "Address": "10.0.0.1",
                "Service": {"Service": "web", "Connect": {"SidecarService": {"Name": "s", "Proxy": {}}}},
            }),
        ),
        (AGENT, proxy("Name")),
        (
            TXN,
            json!([
                {"Node": {"Verb": "set", "Node": node}},
                {"Service": {"Verb": "set", "Node": "a", "Service": proxy("Service")}},
                {"Check": {"Verb": "set", "Check": check("three")}},
            ]),
        ),
        (DEREGISTER, json!({"Node": "a", "ServiceID": "web"})),
        (
            CONFIG,
            json!({"Kind": "service-defaults", "Name": "b", "Protocol": "http", "Expose": {}}),
        ),
        (CREATE, json!({"SourceName": "x", "DestinationName": "y", "Action": "deny"})),
        (EXACT, json!({"Permissions": [permission]})),
        (CHAIN, json!({"OverrideProtocol": "http", "OverrideMeshGateway": {"Mode": "local"}})),
        (INVITE, json!({"PeerName": "east"})),
    ]
}

/// Calls `visit` with every value and its JSON pointer.
fn walk(value: &Value, pointer: &str, visit: &mut dyn FnMut(&Value, &str)) {
    visit(value, pointer);
    for (key, field) in value.as_object().into_iter().flatten() {
        walk(field, &format!("{pointer}/{key}"), visit);
    }
    for (position, item) in value.as_array().into_iter().flatten().enumerate() {
        walk(item, &format!("{pointer}/{position}"), visit);
    }
}

fn edited(body: &Value, pointer: &str, edit: impl FnOnce(&mut Value)) -> Value {
    let mut body = body.clone();
    edit(body.pointer_mut(pointer).expect("it is there"));
    body
}

#[test]
fn an_unknown_key_is_refused_by_name_at_every_depth() {
    let server = Server::start(&["--grpc", "127.0.0.1:0"]);
    let mut tried = 0;
    for (request, body) in bodies() {
        let before = server.get("/v1/snapshot").index();
        walk(&body, "", &mut |value, pointer| {
            if value.is_object() && !pointer.ends_with("Addresses") {
                let mistaken = edited(&body, pointer, |object| object["Tpyo"] = Value::Null);
                send(&server, request, &mistaken).is(400, "Tpyo\"");
                tried += 1;
            }
        });
        assert_eq!(server.get("/v1/snapshot").index(), before, "{request}");
        send(&server, request, &body).is(200, "");
    }
    assert!(tried > 60, "only {tried} objects");
}

#[test]
fn a_misspelled_key_removes_nothing_and_drops_no_check() {
    let server = Server::start(&[]);
    server.register("", "web", 80).is(200, "");
    for (request, body, path) in [
        (DEREGISTER, json!({"Node": "a", "ServiceName": "web"}), "ServiceName"),
        (AGENT, json!({"Name": "a", "Chek": {"TTL": "5s"}}), "Chek"),
        (REGISTER, json!({"Node": "a", "Checks": [{}, {"TTL": "5s"}]}), "Checks[1].TTL"),
        (REGISTER, json!({"Node": "a", "Meta": {}}), "Meta"),
        (TXN, json!([{"Nodes": {"Verb": "get"}}]), "[0].Nodes"),
        // It has a meaning one level further in.
        (TXN, json!([{"Service": {"Verb": "delete", "Name": "web"}}]), "[0].Service.Name"),
        ("PUT /v1/connect/intentions/some-id", json!({"Source": "a"}), "Source"),
        (
            "POST /v1/peering/establish",
            json!({"PeerName": "a", "PeeringToken": "t", "Tags": []}),
            "Tags",
        ),
    ] {
        send(&server, request, &body).is(400, &format!("unknown field {path:?}"));
    }
    assert_eq!(server.get("/v1/catalog/services").json(), json!({"consul": [], "web": []}));
}

#[test]
fn every_key_that_consul_or_a_client_sends_is_accepted() {
    let server = Server::start(&["--grpc", "127.0.0.1:0"]);
    let token = json!({"Token": "unused"});
    let service = json!({
        "Service": "web", "Name": "web", "ID": "web", "ContentHash": "c0ffee", "Datacenter": "dc1",
        "Token": "", "Ports": null, "ProxyDestination": "", "Check": null, "Checks": null,
        "CreateIndex": 0, "enable_tag_override": false, "Connect": {"Proxy": null},
        "Proxy": {"MutualTLSMode": ""},
    });
    let check = json!({
        "Node": "a", "CheckID": "up", "ServiceTags": null, "ExposedPort": 0, "ModifyIndex": 0,
        "Definition": {"Interval": "0s", "Header": null, "SessionName": ""},
    });
    let sidecar = json!({"SidecarService": {"Token": "t", "Checks": [{"TCP": "a:1"}]}});
    for (request, body) in [
        (
            REGISTER,
            json!({"Node": "a", "Address": "::1", "Service": service, "Check": check, "WriteRequest": token}),
        ),
        (
            REGISTER,
            json!({"Node": "a", "Address": "::1", "Service": {"Service": "db", "Connect": sidecar}}),
        ),
        (AGENT, service.clone()),
        (
            TXN,
            json!([
                {"KV": null, "Node": null, "Service": {"Verb": "set", "Node": "a", "Service": service}},
                {"Session": null, "Check": {"Verb": "set", "Check": check}},
            ]),
        ),
        (
            DEREGISTER,
            json!({
                "node": "a", "address": "", "datacenter": "dc1", "service_id": "db", "CheckID": "", "WriteRequest": token,
            }),
        ),
        (
            CREATE,
            json!({
                "ID": "", "SourceName": "a", "DestinationName": "b", "SourceType": "consul", "Action": "allow",
                "DefaultAddr": "", "DefaultPort": 0, "Hash": null, "CreatedAt": "0001-01-01T00:00:00Z",
            }),
        ),
        (
            CHAIN,
            json!({"override_protocol": "", "OverrideConnectTimeout": 0, "OverrideMeshGateway": {}}),
        ),
        (INVITE, json!({"PeerName": "east", "Datacenter": "", "Token": "", "Meta": null})),
    ] {
        send(&server, request, &body).is(200, "");
    }
    assert_eq!(server.get("/v1/catalog/services").json(), json!({"consul": [], "web": []}));
}

#[test]
fn what_consul_has_and_we_lack_is_called_unsupported() {
    let server = Server::start(&[]);
    let route = json!([{"Match": {"HTTP": {"CaseInsensitive": true}}}]);
    let header = json!([{"HTTP": {"Header": [{"Name": "h", "Exact": "x", "IgnoreCase": true}]}}]);
    for (request, body, what) in [
        (CONFIG, json!({"Kind": "terminating-gateway", "Name": "out"}), "terminating-gateway"),
        ("GET /v1/config/API-Gateway", Value::Null, "api-gateway"),
        (CONFIG, json!({"Kind": "mesh", "ValidateClusters": true}), "ValidateClusters"),
        (
            CONFIG,
            json!({"Kind": "service-router", "Name": "a", "Routes": route}),
            "CaseInsensitive",
        ),
        (EXACT, json!({"Permissions": header}), "IgnoreCase"),
        (AGENT, json!({"Name": "a", "Ports": [{"Name": "http", "Port": 80}]}), "Ports"),
        (
            AGENT,
            json!({"Name": "a", "proxy": {"mutual_tls_mode": "permissive"}}),
            "proxy.mutual_tls_mode",
        ),
    ] {
        let answer = send(&server, request, &body);
        answer.is(400, what);
        answer.is(400, "unsupported");
    }
    send(&server, CONFIG, &json!({"Kind": "mesh", "ValidateClusters": false})).is(200, "true");
    server.get("/v1/config/nonsense").is(400, "unknown config entry kind");
}

#[test]
fn a_body_that_is_not_json_is_told_why() {
    let server = Server::start(&["--grpc", "127.0.0.1:0"]);
    for (request, body) in bodies() {
        for (text, cause) in [
            (String::new(), "the body is empty"),
            ("\u{feff}\r\n".to_owned(), "the body is empty"),
            (format!("// saved by hand\n{body}"), "remove the comment or code fence at line 1"),
            (format!("\r\n```json\r\n{body}"), "remove the comment or code fence at line 2"),
            (format!("{body}\n\n# the end"), "remove the comment or code fence at line 3"),
            (body.to_string().chars().flat_map(|it| [it, '\0']).collect(), "UTF-16"),
        ] {
            server.ask(request, "", &text).is(400, cause);
        }
        server.ask(request, "", &format!("\u{feff}{body:#}\n").replace('\n', "\r\n")).is(200, "");
    }
    server.ask(REGISTER, "", "{\"Service\": {\n  // web\n}}").is(400, "code fence at line 2");
}

#[test]
fn no_refusal_repeats_a_long_value() {
    let server = Server::start(&["--grpc", "127.0.0.1:0"]);
    let long = "é/".repeat(3000);
    let mut refused = 0;
    let mut check = |request: &str, body: &Value| {
        let answer = send(&server, request, body);
        refused += usize::from(answer.status != 200);
        assert!(answer.status == 200 || answer.body.len() < 1100, "{}", answer.body);
    };
    for (request, body) in bodies() {
        walk(&body, "", &mut |value, pointer| {
            check(request, &edited(&body, pointer, |it| *it = json!(long)));
            if value.is_object() {
                check(request, &edited(&body, pointer, |it| it[&long] = json!(1)));
            }
        });
    }
    let long = "x".repeat(9000);
    for start in [
        "health/state/",
        "config/",
        "config/service-defaults/",
        "connect/intentions/",
        "peering/",
        "catalog/nodes?index=",
        "catalog/nodes?dc=",
        "catalog/nodes?filter=",
        "proxy/a/",
    ] {
        check(&format!("GET /v1/{start}{long}"), &Value::Null);
    }
    assert!(refused > 150, "only {refused} were refused");
}

/// `serde_json` gives these keys a meaning in some of its own types.
const MAGIC_KEYS: [&str; 2] = ["$serde_json::private::RawValue", "$serde_json::private::Number"];

#[test]
fn any_key_is_only_text_in_memory_in_the_log_and_in_a_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let durable = ["--data-dir", folder.path().to_str().unwrap()];
    let free = format!(r#"{{"{}":{{"{}":"x"}}}}"#, MAGIC_KEYS[0], MAGIC_KEYS[1]);
    let labels = format!(r#"{{"{}":"x"}}"#, MAGIC_KEYS[0]);
    let proxy = format!(
        r#""Kind":"connect-proxy","Port":1,"Proxy":{{"DestinationServiceName":"web","Config":{free}}}"#
    );
    let cases = [
        (
            CONFIG,
            format!(r#"{{"Kind":"proxy-defaults","Config":{free}}}"#),
            "config/proxy-defaults",
            &free,
        ),
        (
            REGISTER,
            format!(r#"{{"Node":"a","Address":"::1","NodeMeta":{labels}}}"#),
            "catalog/node/a",
            &labels,
        ),
        (AGENT, format!(r#"{{"Name":"p",{proxy}}}"#), "catalog/service/p", &free),
        (
            TXN,
            format!(
                r#"[{{"Service":{{"Verb":"set","Node":"a","Service":{{"ID":"q","Service":"q",{proxy}}}}}}}]"#
            ),
            "health/service/q",
            &free,
        ),
        (
            CREATE,
            format!(
                r#"{{"SourceName":"a","DestinationName":"b","Action":"deny","Meta":{labels}}}"#
            ),
            "connect/intentions",
            &labels,
        ),
        (INVITE, format!(r#"{{"PeerName":"east","Meta":{labels}}}"#), "peerings", &labels),
    ];
    let holds_all = |server: &Server| {
        cases
            .iter()
            .for_each(|(_, _, path, kept)| server.get(&format!("/v1/{path}")).is(200, kept));
    };
    let start = |flags: &[&str]| Server::start(&[flags, &["--grpc", "127.0.0.1:0"]].concat());
    for flags in [&[][..], &durable] {
        let server = start(flags);
        for (request, body, ..) in &cases {
            server.ask(request, "", body).is(200, "");
        }
        holds_all(&server);

        let (file, other) = (tempfile::NamedTempFile::new().unwrap(), start(&[]));
        for (verb, server) in [("save", &server), ("restore", &other)] {
            let mut command = crate::support::watchpost(&["snapshot", verb]);
            command.arg(file.path()).env("CONSUL_HTTP_ADDR", &server.address);
            assert!(command.output().unwrap().status.success());
        }
        holds_all(&other);
    }
    holds_all(&start(&durable));
}
