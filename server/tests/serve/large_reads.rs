//! Reads whose results or bodies are kept for the next request.

use serde_json::{Value, json};

use crate::support::*;

const NODES: usize = 600;

fn instance(node: usize, zone: &str, service: &str, status: &str) -> Value {
    json!({
        "Node": format!("node-{node}"), "Address": "127.0.0.1", "NodeMeta": {"zone": zone},
        "Service": {"ID": "main", "Service": service, "Tags": [format!("in-{zone}")]},
        "Check": {"CheckID": "alive", "ServiceID": "main", "Status": status},
    })
}

/// Every node runs `web`, but for the first, which runs `db`.
fn large_server() -> Server {
    let name = |node| if node == 0 { "db" } else { "web" };
    let all = Value::from_iter((0..NODES).map(|node| instance(node, "a", name(node), "passing")));
    with_tokens(&["--load", path(&file(&all.to_string()))])
}

fn write(server: &Server, route: &str, body: &Value) {
    server.ask(&format!("PUT /v1/{route}"), ROOT, &body.to_string()).is(200, "");
}

fn hides_rows(answer: &Answer) -> bool {
    answer.head.contains("x-consul-results-filtered-by-acls: true")
}

#[test]
fn a_kept_answer_equals_one_that_is_asked_for_the_first_time() {
    let server = large_server();
    let paths = [
        "catalog/nodes?node-meta=zone:a",
        "catalog/services?node-meta=zone:a",
        "catalog/service/web?",
        "health/service/web?passing&pretty",
        "health/checks/web?",
        "health/state/any?node-meta=zone:a",
        "health/state/passing?pretty",
    ];
    let writes = [
        ("catalog/register", instance(7, "a", "web", "critical")),
        ("catalog/register", instance(8, "b", "web", "passing")),
        ("catalog/register", instance(NODES, "a", "Cache", "passing")),
        ("catalog/deregister", json!({"Node": "node-0"})),
        ("catalog/deregister", json!({"Node": format!("node-{NODES}"), "ServiceID": "main"})),
        ("catalog/register", instance(7, "a", "web", "passing")),
    ];
    for (number, (route, body)) in writes.iter().enumerate() {
        write(&server, route, body);
        for (path, secret) in paths.iter().flat_map(|path| [(path, READER), (path, WEB)]) {
            let ask = |more: &str| server.ask(&format!("GET /v1/{path}{more}"), secret, "");
            // The route ignores the parameter, but it makes the request a new one.
            let (kept, first) = (ask(""), ask(&format!("&compile-dc={number}")));
            assert!(kept.status == 200 && kept.body == first.body, "{path} after {body}");
            assert_eq!((kept.index(), hides_rows(&kept)), (first.index(), hides_rows(&first)));
        }
    }
    let checks = server.ask("GET /v1/health/state/any?node-meta=zone:a", WEB, "").json();
    assert_eq!(checks.as_array().unwrap().len(), NODES - 2);
}

#[test]
fn a_kept_answer_follows_its_token() {
    let server = large_server();
    let ask = |path| server.ask(&format!("GET /v1/{path}"), WEB, "");
    let seen = || {
        let (services, checks) =
            (ask("catalog/services?node-meta=zone:a"), ask("health/state/any"));
        let has_db = [services.json().get("db").is_some(), checks.body.contains(r#""db""#)];
        (has_db, [&services, &checks].map(hides_rows))
    };
    assert_eq!(seen(), ([false; 2], [true; 2]));

    let allow = |access| {
        let rules =
            json!({"ServicePrefix": {"": "read", "db": access}, "NodePrefix": {"": "read"}});
        let root = json!({"Name": "root", "Secret": ROOT, "Rules": {"Operator": "write"}});
        write(&server, "tokens", &json!([root, {"Name": "web", "Secret": WEB, "Rules": rules}]));
    };
    allow("read");
    assert_eq!(seen(), ([true; 2], [false; 2]));
    allow("deny");
    assert_eq!(seen(), ([false; 2], [true; 2]));
}

#[test]
fn a_nodes_kept_body_serves_only_its_own_route_rows_and_reader() {
    let on_node = |name: &str, address, port| json!({"Node": "a", "Address": address, "Service": {"Service": name, "Port": port}});
    let server = with_tokens(&[]);
    let names = ["web", "b", "c", "d", "e", "f", "g", "h", "i"];
    names.iter().for_each(|it| write(&server, "catalog/register", &on_node(it, "10.0.0.1", 1)));
    // The third time finds the body that the second kept.
    let ask = |route: &str, secret| {
        let ask = || server.ask(&format!("GET /v1/catalog/{route}"), secret, "").json();
        let [first, second, third] = [(); 3].map(|()| ask());
        assert!(first == second && first == third, "{route}");
        first
    };
    for (address, port) in [("10.0.0.1", 1), ("10.0.0.1", 2), ("10.0.0.2", 2)] {
        write(&server, "catalog/register", &on_node("web", address, port));
        let (by_id, listed) = (ask("node/a", READER), ask("node-services/a", READER));
        assert_eq!([&by_id["Node"]["Address"], &listed["Node"]["Address"]], [address; 2]);
        assert_eq!([&by_id["Services"]["web"]["Port"], &listed["Services"][8]["Port"]], [port; 2]);
    }
    assert_eq!(ask("node/a?filter=Port==1", READER)["Services"].get("web"), None);
    assert_eq!(ask("node/a", WEB)["Services"].get("b"), None);
}

#[test]
fn a_blocked_list_of_services_sleeps_until_its_answer_changes() {
    let server = large_server();
    let request = "GET /v1/catalog/services?node-meta=zone:b";
    let index = server.ask(request, READER, "").index();
    let blocked = server.send(&format!("{request}&index={index}"), READER, "");
    server.until_metric(ROOT, "blocked_queries 1");
    server.until_armed(ROOT, 1);

    write(&server, "catalog/register", &instance(NODES, "a", "cache", "passing"));
    write(&server, "catalog/register", &instance(0, "b", "db", "passing"));
    assert_eq!(Answer::from(blocked).json(), json!({"db": ["in-b"]}));
}
