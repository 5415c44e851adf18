//! Somebody else writes between the import's reading and its writing.

use std::sync::mpsc;
use std::thread;

use serde_json::{Value, json};

use super::{Move, node};
use crate::relay::Relay;
use crate::support::*;

/// Node `a` has been imported with a critical `web`.
fn imported() -> Move {
    let mut it = Move::new();
    it.relay = Some(Relay::to(&it.server.address));
    it.consul.set_nodes(json!([node("a", &["web"], "critical")]));
    it.run(&[], true, &[]);
    it
}

/// Runs the import, with `registration` arriving just ahead of its first transaction.
#[track_caller]
fn race(it: &Move, registration: &Value, succeeds: bool, expected: &str) {
    let ((arrive, arrived), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel());
    it.relay.as_ref().expect("it has one").before("PUT /v1/txn", move || {
        arrive.send(()).expect("the test waits");
        may_go_on.recv().expect("the test answers");
    });
    let server = &it.server;
    thread::scope(|scope| {
        scope.spawn(move || {
            arrived.recv_timeout(PATIENCE).expect("the import writes");
            server.ask("PUT /v1/catalog/register", "", &registration.to_string()).is(200, "");
            go_on.send(()).expect("the relay waits");
        });
        it.run(&[], succeeds, &[expected]);
    });
}

fn checks(it: &Move) -> Value {
    column(&it.server.get("/v1/health/node/a").json(), "/CheckID")
}

fn on_a(field: &str, record: Value) -> Value {
    json!({"Node": "a", "SkipNodeUpdate": true, field: record})
}

#[test]
fn a_node_stays_for_an_instance_that_has_just_come() {
    let it = imported();
    it.consul.set_nodes(json!([]));
    race(&it, &on_a("Service", json!({"Service": "db"})), true, "note: node \"a\": Consul no");
    assert_eq!((it.instances("a"), checks(&it)), (json!(["db"]), json!([])));
}

#[test]
fn a_node_stays_for_a_check_that_has_just_come() {
    let it = imported();
    it.consul.set_nodes(json!([]));
    race(&it, &on_a("Check", json!({"CheckID": "mine"})), true, "note: node \"a\": Consul no");
    assert_eq!(checks(&it), json!(["mine"]));
}

#[test]
fn an_instance_stays_with_its_own_checks_for_one_that_has_just_come() {
    let it = imported();
    it.consul.set_nodes(json!([node("a", &[], "")]));
    let check = json!({"CheckID": "mine", "ServiceID": "web", "Status": "passing"});
    race(&it, &on_a("Check", check), true, "note: instance \"web\"");
    assert_eq!((it.instances("a"), checks(&it)), (json!(["web"]), json!(["mine", "of-web"])));
}

#[test]
fn an_instance_whose_removal_fails_halfway_does_not_turn_healthy() {
    let it = imported();
    let mut row = node("a", &["web"], "critical");
    let passing = |n| json!({"Node": "a", "CheckID": format!("z{n}"), "ServiceID": "web", "Status": "passing"});
    row["Checks"].as_array_mut().unwrap().extend((0..200).map(passing));
    it.consul.set_nodes(json!([row]));
    it.run(&[], true, &[]);

    it.consul.set_nodes(json!([]));
    let check = json!({"CheckID": "mine", "ServiceID": "web", "Status": "passing"});
    race(&it, &on_a("Check", check), true, "note: instance \"web\"");
    assert_eq!(it.instances("a"), json!(["web"]));
    assert_eq!(it.server.get("/v1/health/service/web?passing").json(), json!([]));
}

#[test]
fn a_node_that_has_just_come_keeps_its_id() {
    let id = "11111111-1111-1111-1111-111111111111";
    for name in ["a", "new"] {
        let (it, mut row) = (imported(), node(name, &["web"], "critical"));
        row["ID"] = id.into();
        let unchanged = (name != "a").then(|| node("a", &["web"], "critical"));
        it.consul.set_nodes(Value::from_iter(unchanged.into_iter().chain([row])));
        let theirs =
            json!({"Node": "theirs", "ID": id, "Address": "::1", "Service": {"Service": "db"}});
        race(&it, &theirs, false, "Watchpost's node \"theirs\" has its ID");
        assert_eq!(it.instances("theirs"), json!(["db"]));
    }
}
