//! Nodes, instances and checks, and whose they are.

use serde_json::{Value, json};

use super::{Move, node};
use crate::support::*;

const ID: &str = "11111111-1111-1111-1111-111111111111";

fn with_id(mut row: Value, id: &str) -> Value {
    row["ID"] = id.into();
    let gossip = json!({"Node": row["Node"], "CheckID": "serfHealth", "Status": "passing"});
    row["Checks"].as_array_mut().expect("it is a list").push(gossip);
    row
}

#[test]
fn it_copies_all_but_consuls_servers_and_can_be_rehearsed_and_repeated() {
    let it = Move::new();
    it.consul.set_nodes(json!([
        node("a b/c", &["db", "web"], "warning"),
        node("bare", &[], ""),
        node("consul-1", &["consul"], "passing"),
        node("consul-2", &["consul", "web"], "passing"),
    ]));
    let before = it.last_index();
    it.run(&["--dry-run"], true, &["would create instance \"db\" on node \"a b/c\"", "nodes 3 0"]);
    assert_eq!((it.last_index(), it.folder.path().read_dir().unwrap().count()), (before, 0));

    let printed =
        it.run(&[], true, &["nodes 3 0 0 0 0", "instances 3 0 0 0 0", "checks 3 0 0 0 0"]);
    assert!(!printed.contains("note"), "{printed}");
    let rows = it.server.get("/v1/health/service/web").json();
    assert_eq!(column(&rows, "/Checks/0/Status"), json!(["warning", "passing"]));
    assert_eq!((it.instances("consul-1"), it.instances("consul-2")), (Value::Null, json!(["web"])));
    let before = it.last_index();
    it.run(&[], true, &["instances 0 0 0 3 0"]);
    assert_eq!(it.last_index(), before);
}

#[test]
fn it_changes_and_removes_only_what_it_brought() {
    let it = Move::new();
    it.server.register("", "db", 5432).is(200, "");
    let all = ["db", "web"];
    it.consul.set_nodes(json!([node("a", &all, ""), node("b", &all, ""), node("c", &all, "")]));
    it.run(&[], false, &["left out: instance \"db\" on node \"a\"", "--adopt", "1 left out"]);
    assert_eq!(it.server.get("/v1/health/service/db").json()[0]["Checks"], json!([]));

    // Another's check on its instance, and another's instance under a name that it had brought.
    let on_b = |more: Value| {
        let mut body = json!({"Node": "b", "Address": "127.0.0.1"});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        it.server.ask("PUT /v1/catalog/register", "", &body.to_string()).is(200, "");
    };
    it.server.ask("PUT /v1/catalog/deregister", "", r#"{"Node": "b", "ServiceID": "db"}"#);
    on_b(json!({"Service": {"Service": "db"}, "Check": {"CheckID": "mine", "ServiceID": "web"}}));
    it.consul.set_nodes(json!([]));
    it.run(&[], true, &["note: instance \"web\" on node \"b\": Consul no longer has it"]);
    let left = ["a", "b", "c"].map(|node| it.instances(node));
    assert_eq!(left, [json!(["db"]), json!(all), Value::Null]);

    it.consul.set_nodes(json!([node("a", &["db"], "")]));
    it.run(&["--adopt"], true, &["instances 0 1 0"]);
    it.consul.set_nodes(json!([]));
    it.run(&[], true, &[]);
    assert_eq!(it.instances("a"), Value::Null);
}

#[test]
fn an_agent_takes_over_and_is_never_fought() {
    let it = Move::new();
    let rows = |services, status| {
        json!([with_id(node("host-1", services, status), ID), node("server-1", services, status)])
    };
    it.consul.set_nodes(rows(&["db", "web"], "passing"));
    it.run(&[], true, &["instances 4 0"]);
    let host = Server::agent_of(&it.server.address, &[]);
    for agent in [&host, &it.server] {
        agent.define("", &json!({"Name": "web", "Port": 8080, "Check": {"TTL": "1h"}}));
    }
    let nodes = it.server.get("/v1/catalog/nodes").json();

    it.consul.set_nodes(rows(&["db", "new", "web"], "warning"));
    let refusal = "left out: instance \"new\" on node \"host-1\": the node has an agent";
    it.run(&["--adopt"], false, &[refusal, "instances 1 0 0 2 2"]);
    let web = it.server.get("/v1/health/service/web").json();
    assert_eq!(column(&web, "/Service/Port"), json!([8080, 8080]));
    let checks = |service| it.server.get(&format!("/v1/health/checks/{service}")).json();
    assert_eq!(column(&checks("web"), "/CheckID"), json!(["service:web", "service:web"]));
    assert_eq!(column(&checks("db"), "/Status"), json!(["warning", "warning"]));

    it.consul.set_nodes(json!([]));
    it.run(&[], true, &[]);
    assert_eq!(
        [it.instances("host-1"), it.instances("server-1")],
        [json!(["web"]), json!(["consul", "web"])]
    );
    assert_eq!(it.server.get("/v1/catalog/nodes").json(), nodes);
}

#[test]
fn a_node_may_change_its_name_or_its_id_but_not_take_anothers() {
    let it = Move::new();
    let other = ID.replace('1', "2");
    for (name, id) in [("a", ID), ("b", ID), ("b", &other)] {
        it.consul.set_nodes(json!([with_id(node(name, &["web"], "passing"), id)]));
        it.run(&["--dry-run"], true, &[]);
        it.run(&[], true, &[]);
        let rows = it.server.get("/v1/health/service/web").json();
        assert_eq!(
            (column(&rows, "/Node/Node"), column(&rows, "/Node/ID")),
            (json!([name]), json!([id]))
        );
    }
    // Two of its own trade IDs, and then each takes the next one's name.
    let third = ID.replace('1', "3");
    for [first, second] in [
        [("a", &third), ("b", &other)],
        [("a", &other), ("b", &third)],
        [("b", &other), ("c", &third)],
    ] {
        let row =
            |(name, id): (&str, &String), service| with_id(node(name, &[service], "passing"), id);
        it.consul.set_nodes(json!([row(first, "web"), row(second, "api")]));
        it.run(&["--dry-run"], true, &[]);
        it.run(&[], true, &[]);
        for ((name, id), service) in [(first, "web"), (second, "api")] {
            let rows = it.server.get(&format!("/v1/health/service/{service}")).json();
            assert_eq!(
                (column(&rows, "/Node/Node"), column(&rows, "/Node/ID")),
                (json!([name]), json!([id]))
            );
        }
    }
    let theirs =
        json!({"Node": "theirs", "ID": ID, "Address": "::1", "Service": {"Service": "db"}});
    it.server.ask("PUT /v1/catalog/register", "", &theirs.to_string()).is(200, "");
    it.consul.set_nodes(json!([with_id(node("c", &[], ""), ID)]));
    it.run(&[], false, &["Watchpost's node \"theirs\" has its ID"]);
    assert_eq!(it.instances("theirs"), json!(["db"]));
}

#[test]
fn a_bad_record_costs_only_its_instance() {
    let it = Move::new();
    let mut row = node("a", &["header", "later", "meta", "odd"], "passing");
    row["Checks"][0]["Definition"]["Header"] = "s3cret".into();
    row["Services"][1]["Ports"] = json!([{"Port": 1}]);
    row["Services"][2]["Meta"] = json!({"no spaces": ""});
    row["Checks"][3]["Status"] = "unknown".into();
    it.consul.set_nodes(json!([row]));
    let expected = [
        "left out: instance \"header\" on node \"a\": check \"of-header\"",
        "left out: instance \"meta\"",
        "note: some instances: Watchpost has no \"Ports\"",
        "its status \"unknown\" is brought as critical",
    ];
    it.run(&["--dry-run"], false, &expected);
    it.run(&[], false, &expected);
    assert_eq!(it.instances("a"), json!(["later", "odd"]));
    it.server.until_metric("", "checks{status=\"critical\"} 1");
}

#[test]
fn a_node_may_need_many_transactions() {
    let it = Move::new();
    let names = Vec::from_iter((0..200).map(|n| format!("s{n}")));
    let mut row = node("a", &Vec::from_iter(names.iter().map(String::as_str)), "passing");
    let checks = row["Checks"].as_array_mut().unwrap();
    checks.extend(names.iter().map(
        |id| json!({"Node": "a", "CheckID": id, "ServiceID": "s0", "Output": "x".repeat(10_000)}),
    ));
    it.consul.set_nodes(json!([row]));
    it.run(&[], true, &["instances 200 0", "checks 400 0"]);
    it.consul.set_nodes(json!([]));
    it.run(&[], true, &["nodes 0 0 1", "instances 0 0 200", "checks 0 0 400"]);
}

#[test]
fn a_state_file_of_version_1_is_read_with_a_claim_from_before_a_crash() {
    let it = Move::new();
    for service in ["db", "web"] {
        it.server.register("", service, 80).is(200, "");
    }
    let fixture = include_str!("../../data/import-v1.json");
    std::fs::write(it.state(), fixture.replace("127.0.0.1:8501", &it.server.address)).unwrap();
    it.run(&[], true, &["instances 0 0 1"]);
    assert_eq!(it.instances("a"), json!(["db"]));
}
