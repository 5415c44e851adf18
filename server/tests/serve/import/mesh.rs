//! Config entries and intentions.

use serde_json::{Value, json};

use super::Move;
use crate::support::column;

fn defaults(protocol: &str) -> Value {
    json!(
        ["api", "web"]
            .map(|it| json!({"Kind": "service-defaults", "Name": it, "Protocol": protocol}))
    )
}

fn allows(it: &Move, source: &str) -> bool {
    let path = format!("/v1/connect/intentions/check?source={source}&destination=web");
    it.server.get(&path).json()["Allowed"] == true
}

#[test]
fn entries_come_in_an_order_that_works_even_if_consul_took_steps_in_between() {
    let it = Move::new();
    let resolver = |name, other| {
        let failover = json!({"*": {"Service": other, "ServiceSubset": "v1"}});
        json!({"Kind": "service-resolver", "Name": name, "Subsets": {"v1": {}}, "Failover": failover})
    };
    let splits = json!([{"Weight": 50}, {"Weight": 50, "Service": "api"}]);
    it.consul
        .set("config/service-resolver", json!([resolver("api", "web"), resolver("web", "api")]));
    it.consul.set(
        "config/service-splitter",
        json!([{"Kind": "service-splitter", "Name": "web", "Splits": splits}]),
    );
    for (protocol, counts) in [("http", "entries 5 0 0 0"), ("grpc", "entries 0 5 0 0")] {
        it.consul.set("config/service-defaults", defaults(protocol));
        it.run(&["--dry-run"], true, &[counts]);
        it.run(&[], true, &[counts]);
        let chain = &it.server.get("/v1/discovery-chain/web").json()["Chain"];
        assert_eq!(
            (&chain["Protocol"], chain["Targets"].as_object().unwrap().len()),
            (&json!(protocol), 4)
        );
    }
    it.run(&[], true, &["entries 0 0 0 5"]);
    for kind in ["defaults", "resolver", "splitter"] {
        it.consul.set(&format!("config/service-{kind}"), json!([]));
    }
    it.run(&[], true, &["entries 0 0 5 0"]);
}

#[test]
fn intentions_of_either_format_decide_the_same() {
    let it = Move::new();
    let legacy = |id, source, action| {
        json!({"ID": id, "SourceNS": "default", "SourceName": source, "DestinationNS": "default",
            "DestinationName": "web", "Action": action, "DefaultPort": 0, "Meta": {"by": "me"}})
    };
    it.consul
        .set("connect/intentions", json!([legacy("1", "*", "deny"), legacy("2", "api", "allow")]));
    it.run(&[], true, &["entries 1 0", "their IDs and times stay behind"]);
    assert!(allows(&it, "api") && !allows(&it, "db"));
    assert_eq!(it.server.get("/v1/connect/intentions").json()[0]["Meta"], json!({"by": "me"}));

    // One that cannot be read must not let the others of its destination through alone.
    it.consul
        .set("connect/intentions", json!([legacy("1", "*", "allow"), legacy("3", "db", "never")]));
    it.run(&[], false, &["left out: service-intentions \"web\""]);
    assert!(!allows(&it, "db"));

    let permissions = json!([{"Action": "allow", "HTTP": {"PathPrefix": "/a"}}]);
    let sources = json!([
        {"Name": "api", "Permissions": permissions, "Precedence": 9, "Type": "consul"},
        {"Name": "db", "Action": "deny", "LegacyID": "3", "LegacyMeta": {"by": "you"}},
    ]);
    it.consul.set("config/service-defaults", defaults("http"));
    it.consul.set(
        "config/service-intentions",
        json!([{"Kind": "service-intentions", "Name": "web", "Sources": sources}]),
    );
    it.run(&[], true, &["entries 2 1", "the Meta of its intentions differ"]);
    assert!(allows(&it, "other") && !allows(&it, "db"));
    assert_eq!(it.server.get("/v1/connect/intentions").json()[0]["Permissions"], permissions);
}

#[test]
fn it_says_what_stays_behind_and_leaves_others_entries_alone() {
    let it = Move::new();
    for entry in defaults("http").as_array().unwrap() {
        it.server.configure("", entry).is(200, "");
    }
    it.consul.set("config/service-defaults", json!([defaults("http")[0], defaults("grpc")[1]]));
    it.consul.set("config/terminating-gateway", json!([{"Name": "exit"}]));
    it.consul.set(
        "config/service-splitter",
        json!([{"Kind": "service-splitter", "Name": "db", "Splits": [{"Weight": 100}]}]),
    );
    it.consul.set("connect/intentions/check", json!({"Allowed": false}));
    let expected = [
        "left out: service-defaults \"web\": Watchpost has a different one",
        "left out: terminating-gateway \"exit\"",
        "left out: service-splitter \"db\"",
        "Consul denies them",
        "entries 0 0 0 1",
    ];
    it.run(&["--dry-run"], false, &expected);
    it.run(&[], false, &expected);
    it.consul.set("config/service-defaults", json!([]));
    it.run(&[], false, &[]);
    let stored = it.server.get("/v1/config/service-defaults").json();
    assert_eq!(column(&stored, "/Protocol"), json!(["http", "http"]));
}
