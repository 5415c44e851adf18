//! The page's files and its routes. `scripts/check-ui.py` tries the page itself.

use serde_json::{Value, json};

use crate::support::*;

const LIMITED: &str = "limited-s3cret";

fn ask(server: &Server, secret: &str, route: &str) -> Answer {
    server.ask(&format!("GET /v1/internal/ui/{route}"), secret, "")
}

fn read(server: &Server, route: &str) -> Value {
    ask(server, "", route).json()
}

fn names(server: &Server, route: &str) -> Value {
    column(&read(server, route)["Rows"], "/Name")
}

fn register(server: &Server, secret: &str, node: &str, service: Value, status: &str) {
    let id = &service["Service"];
    let check = json!({"CheckID": id, "ServiceID": id, "Status": status, "Output": "said so",
        "Definition": {"HTTP": "http://127.0.0.1:1/", "Header": {"Authorization": ["s3cret"]}}});
    let body = json!({"Node": node, "Address": "10.0.0.1", "Service": service, "Check": check});
    server.ask("PUT /v1/catalog/register", secret, &body.to_string()).is(200, "");
}

fn check_node(server: &Server, node: &str, status: &str, output: &str) {
    let check = json!({"CheckID": "disk", "Status": status, "Output": output});
    let body = json!({"Node": node, "Address": "10.0.0.1", "Check": check});
    server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(200, "");
}

fn sidecar(service: &str, upstreams: &[Value]) -> Value {
    let mut upstreams = upstreams.to_vec();
    upstreams.iter_mut().zip(9000..).for_each(|(it, port)| it["LocalBindPort"] = port.into());
    json!({"Service": format!("{service}-proxy"), "Kind": "connect-proxy", "Port": 1, "Proxy": {
        "DestinationServiceName": service, "Upstreams": upstreams, "Config": {"key": "s3cret"}}})
}

#[test]
fn a_server_and_an_agent_serve_the_files_under_a_policy_and_without_a_token() {
    let server = with_tokens(&[]);
    let agent = Server::agent_of(&server.address, &["--token", ROOT]);
    for it in [&server, &agent] {
        assert!(it.get("/ui").head.contains("location: ui/"));
        for (path, kind) in [("/ui/store", "text/html"), ("/ui/assets/app.js", "text/javascript")] {
            let file = it.get(path);
            file.is(200, "");
            assert!(file.head.contains(&format!("content-type: {kind}")), "{}", file.head);
            assert!(file.head.contains("content-security-policy: default-src 'none'"));
            let tag = file.head.lines().find_map(|it| it.strip_prefix("etag: ")).unwrap();
            let head = format!("Host: localhost\r\nConnection: close\r\nIf-None-Match: {tag}");
            Answer::from(it.raw(&format!("GET {path} HTTP/1.1\r\n{head}\r\n\r\n"))).is(304, "");
        }
        it.get("/ui/assets/../mod.rs").is(404, "no such route");
        assert_eq!(ask(it, READER, "session").json()["IsOperator"], true);
    }
}

#[test]
fn pages_of_services_and_nodes_start_at_a_name_and_stay_in_their_scope() {
    let server = Server::start(&[]);
    for name in ["a", "B", "d", "É"] {
        register(
            &server,
            "",
            name,
            json!({"Service": name, "Tags": [format!("t-{name}")]}),
            "passing",
        );
    }
    let other =
        json!({"Node": "z", "Address": "::1", "Partition": "p", "Service": {"Service": "z"}});
    server.ask("PUT /v1/catalog/register", "", &other.to_string()).is(200, "");

    let page = read(&server, "service-list?limit=2&from=C");
    assert_eq!(column(&page["Rows"], "/Name"), json!(["consul", "d"]));
    assert_eq!((&page["Previous"], &page["Next"]), (&json!(["a"]), &json!(["É"])));
    let page = read(&server, "node-list?limit=2&from=e");
    assert_eq!(column(&page["Rows"], "/Name"), json!(["server-1", "É"]));
    assert_eq!((&page["Previous"], &page["Next"]), (&json!(["B"]), &Value::Null));
    for list in ["service-list", "node-list"] {
        let page = read(&server, &format!("{list}?partition=p"));
        assert_eq!(
            (column(&page["Rows"], "/Name"), &page["Previous"]),
            (json!(["z"]), &Value::Null)
        );
        assert_eq!(names(&server, &format!("{list}?search=%C3%A9")), json!(["É"]));
    }
    assert_eq!(names(&server, "service-list?search=T-b"), json!(["B"]));
    assert_eq!(read(&server, "node?name=z"), Value::Null);
}

#[test]
fn a_nodes_check_counts_for_its_instances_in_every_filter() {
    let server = Server::start(&[]);
    for (node, service, status) in [
        ("a", "web", "passing"),
        ("b", "web", "passing"),
        ("b", "db", "warning"),
        ("c", "mq", "warning"),
    ] {
        register(&server, "", node, json!({"Service": service}), status);
    }
    check_node(&server, "b", "critical", &"€".repeat(2000));
    assert_eq!(names(&server, "service-list?status=critical"), json!(["db", "web"]));
    assert_eq!(names(&server, "service-list?status=warning"), json!(["mq"]));
    assert_eq!(names(&server, "service-list?status=passing"), json!(["consul"]));
    assert_eq!(names(&server, "node-list?status=critical"), json!(["b"]));

    let page = &read(&server, "service?name=WEB&status=critical")["Instances"];
    assert_eq!(
        page["Counts"],
        json!({"passing": 1, "warning": 0, "critical": 1, "maintenance": 0})
    );
    assert_eq!(column(&page["Rows"], "/Node"), json!(["b"]));
    assert_eq!(page["Rows"][0]["Checks"]["Rows"][0]["MoreOutput"], 6000 - 4095);

    let page = read(&server, "check-list?limit=1&from=B&from=disk");
    assert_eq!((&page["Offset"], &page["Total"]), (&json!(1), &json!(3)));
    assert_eq!((&page["Previous"], &page["Next"]), (&json!(["b", "db"]), &json!(["c", "mq"])));
}

#[test]
fn a_blocked_page_is_answered_only_by_what_it_shows_however_large() {
    let line =
        |n| json!({"Node": format!("n{n}"), "Address": "::1", "Service": {"Service": "big"}});
    let rows = file(&Vec::from_iter((0..600).map(|n| line(n).to_string())).join("\n"));
    let server = Server::start(&["--load", path(&rows)]);
    let blocked = server.block_on("/v1/internal/ui/service-list");
    // A page has the catalog's last index, so a write before its first run would answer it.
    server.until_armed("", 1);
    check_node(&server, "n1", "passing", "changes no count");
    check_node(&server, "elsewhere", "critical", "has no instance");
    check_node(&server, "n599", "critical", "");
    let counts = &Answer::from(blocked).json()["Rows"][0]["Counts"];
    assert_eq!((&counts["passing"], &counts["critical"]), (&json!(599), &json!(1)));
    assert_eq!(read(&server, "summary")["Instances"], 601);
}

#[test]
fn a_token_sees_no_name_count_or_cursor_beyond_its_rules() {
    let server = with_tokens(&[]);
    let rules = json!({"Service": {"web": "read"}, "Node": {"a": "read"}});
    let token = json!({"Name": "limited", "Secret": LIMITED, "Rules": rules});
    server.ask("POST /v1/tokens", ROOT, &token.to_string()).is(200, "");
    for node in ["a", "hidden"] {
        for service in ["hidden", "web", "x-hidden"] {
            register(&server, ROOT, node, json!({"Service": service}), "critical");
        }
    }
    register(
        &server,
        ROOT,
        "a",
        sidecar("hidden", &[json!({"DestinationName": "web"})]),
        "passing",
    );
    let sources = json!([{"Name": "x-hidden", "Action": "allow"}]);
    let entry = json!({"Kind": "service-intentions", "Name": "web", "Sources": sources});
    server.configure(ROOT, &entry).is(200, "");

    for route in [
        "service-list?",
        "node-list?",
        "check-list?",
        "service?name=web",
        "node?name=a",
        "calls?name=web",
    ] {
        let route = format!("{route}&limit=1");
        let (all, limited) = (ask(&server, ROOT, &route), ask(&server, LIMITED, &route));
        assert!(all.body.contains("hidden") && !all.body.contains("s3cret"), "{}", all.body);
        limited.is(200, "");
        assert!(!limited.body.contains("hidden"), "{route}: {}", limited.body);
        assert!(!limited.head.contains("filtered"));
    }
    let failing = json!({"passing": 0, "warning": 0, "critical": 1, "maintenance": 0});
    assert_eq!(
        ask(&server, LIMITED, "summary").json(),
        json!({"Services": 1, "Instances": 1, "Nodes": 1, "Failing": failing})
    );
    assert_eq!(ask(&server, LIMITED, "service-list").json()["Rows"][0]["Counts"], failing);
    for route in ["service", "node", "calls", "chain", "store"] {
        ask(&server, LIMITED, &format!("{route}?name=hidden")).is(403, "denied");
    }
    let most = json!({"ServicePrefix": {"": "read"}, "NodePrefix": {"": "read", "hidden": "deny"}});
    let token = json!({"Name": "most", "Secret": "most", "Rules": most});
    server.ask("POST /v1/tokens", ROOT, &token.to_string()).is(200, "");
    assert_eq!(ask(&server, "most", "summary").json()["Instances"], 5);
    assert_eq!(names(&server, "service-list"), json!([]));
    ask(&server, "wrong", "session").is(403, "ACL not found");
}

#[test]
fn calls_come_from_upstreams_listeners_and_intentions() {
    let server = Server::start(&[]);
    let upstreams = [
        json!({"DestinationName": "db"}),
        json!({"DestinationName": "db", "DestinationPeer": "east"}),
    ];
    register(&server, "", "a", sidecar("api", &upstreams), "passing");
    register(&server, "", "a", sidecar("web", &[json!({"DestinationName": "API"})]), "passing");
    let abroad = json!({"DestinationName": "api", "Datacenter": "dc2"});
    register(&server, "", "a", sidecar("other", &[abroad]), "passing");
    let sources = json!([{"Name": "web", "Action": "allow"}, {"Name": "cron", "Action": "allow"}, {"Name": "*", "Action": "deny"}]);
    for entry in [
        json!({"Kind": "service-intentions", "Name": "api", "Sources": sources}),
        json!({"Kind": "ingress-gateway", "Name": "edge", "Listeners": [{"Port": 1, "Services": [{"Name": "api"}]}]}),
    ] {
        server.configure("", &entry).is(200, "");
    }
    let calls = read(&server, "calls?name=api");
    let (callers, callees) = (&calls["Callers"], &calls["Callees"]);
    assert_eq!(column(&callers["Rows"], "/Name"), json!(["edge", "web", "cron"]));
    assert_eq!(column(&callers["Rows"], "/Verdict"), json!(["denied", "allowed", "allowed"]));
    assert_eq!(column(&callers["Rows"], "/IsConfigured"), json!([true, true, false]));
    assert_eq!(column(&callees["Rows"], "/Verdict"), json!(["allowed", "unknown"]));
    assert_eq!((&callers["Others"], &callees["Others"]), (&json!("denied"), &json!("allowed")));
    assert_eq!(names(&server, "service-list?kind=proxy&search=w"), json!(["web-proxy"]));
}

#[test]
fn the_store_names_a_waiters_route_and_not_its_key() {
    let server = Server::start(&[]);
    let _blocked = server.block_on("/v1/health/service/private/name");
    server.until_armed("", 1);
    let answer = ask(&server, "", "store");
    let waiters = column(&answer.json()["Waiters"], "/Name");
    assert!(waiters.as_array().unwrap().contains(&json!("/v1/health/service")), "{waiters}");
    assert!(!answer.body.contains("private"));
    assert_eq!(answer.json()["BlockedRequests"], 1);
}

#[test]
fn bad_parameters_are_refused_with_the_cause() {
    let server = Server::start(&[]);
    for (route, cause) in [
        ("service-list?limit=0", "expected 1 to 200"),
        ("service-list?status=sick", "check status"),
        ("service-list?kind=other", "expected service, proxy or gateway"),
        ("service-list?tag=v1", "use ?search"),
        ("node-list?from=a&from=b&from=c", "at most twice"),
        (&format!("node-list?search={}", "x".repeat(257)), "at most 256 bytes"),
        ("check-list?status=passing", "do not pass"),
        ("summary?ns=*", "not *"),
        ("service", "Missing parameter ?name"),
        ("calls?name=web&peer=east", "only local records"),
    ] {
        ask(&server, "", route).is(400, cause);
    }
}

#[test]
fn a_passing_check_does_not_wake_the_summary() {
    let server = Server::start(&[]);
    let register = |id: &str, output: &str| {
        let check = json!({"CheckID": "c", "ServiceID": id, "Status": "passing", "Output": output});
        let body =
            json!({"Node": "a", "Address": "::1", "Service": {"Service": id}, "Check": check});
        server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(200, "");
    };
    let wakeups = || {
        let metrics = server.get("/metrics").body;
        metrics.lines().find(|it| it.starts_with("watchpost_wakeups_total")).unwrap().to_owned()
    };
    register("web", "first");
    let _blocked = server.block_on("/v1/internal/ui/summary");
    server.until_armed("", 1);
    let before = wakeups();
    register("web", "second");
    assert_eq!(wakeups(), before);
}
