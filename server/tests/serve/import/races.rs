//! Somebody else writes between the import's reading and its writing.

use std::sync::mpsc;
use std::thread;

use serde_json::{Value, json};

use super::{Move, node};
use crate::relay::Relay;
use crate::support::*;

const REGISTER: &str = "PUT /v1/catalog/register";
const INTENTIONS: &str = "config/service-intentions";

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
    let register = || it.server.ask(REGISTER, "", &registration.to_string()).is(200, "");
    race_with(it, "PUT /v1/txn", register, succeeds, expected);
}

#[track_caller]
fn race_with(
    it: &Move,
    request: &'static str,
    act: impl FnOnce() + Send,
    succeeds: bool,
    expected: &str,
) {
    let ((arrive, arrived), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel());
    relay(it).before(request, move || {
        arrive.send(()).expect("the test waits");
        may_go_on.recv().expect("the test answers");
    });
    thread::scope(|scope| {
        scope.spawn(move || {
            arrived.recv_timeout(PATIENCE).expect("the import writes");
            act();
            go_on.send(()).expect("the relay waits");
        });
        it.run(&[], succeeds, &[expected]);
    });
}

fn relay(it: &Move) -> &Relay {
    it.relay.as_ref().expect("it has one")
}

/// Runs an import whose first `request` never arrives.
fn interrupt(it: &Move, request: &'static str) {
    race_with(it, request, || relay(it).cut(), false, "no answer from Watchpost");
    relay(it).mend();
}

fn intentions(to: &str, sources: &[(&str, &str)]) -> Value {
    let sources = sources.iter().map(|(name, action)| json!({"Name": name, "Action": action}));
    json!({"Kind": "service-intentions", "Name": to, "Sources": Value::from_iter(sources)})
}

/// Each as `SOURCE>DESTINATION ACTION`.
fn stored_intentions(it: &Move) -> Vec<String> {
    let all = it.server.get("/v1/connect/intentions").json();
    let show =
        |it: &Value| format!("{}>{} {}", it["SourceName"], it["DestinationName"], it["Action"]);
    let mut all =
        Vec::from_iter(all.as_array().into_iter().flatten().map(|it| show(it).replace('"', "")));
    all.sort();
    all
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

#[test]
fn entries_that_others_create_first_stay_theirs() {
    let it = imported();
    it.consul.set(INTENTIONS, json!(["api", "db"].map(|to| intentions(to, &[("web", "allow")]))));
    let deny = || {
        for to in ["api", "db"] {
            it.server.configure("", &intentions(to, &[("*", "deny")])).is(200, "");
        }
    };
    race_with(&it, "PUT /v1/config", deny, false, "changed in Watchpost meanwhile");
    it.run(&[], false, &["2 left out"]);
    it.consul.set(INTENTIONS, json!([]));
    it.run(&[], true, &[]);
    assert_eq!(stored_intentions(&it), ["*>api deny", "*>db deny"]);
}

#[test]
fn an_entry_that_is_made_anew_just_before_its_removal_stays() {
    let it = imported();
    it.consul.set(INTENTIONS, json!([intentions("db", &[("web", "deny")])]));
    it.run(&[], true, &[]);
    it.consul.set(INTENTIONS, json!([]));
    let renew = || {
        it.server.ask("DELETE /v1/config/service-intentions/db", "", "").is(200, "");
        it.server.configure("", &intentions("db", &[("web", "deny")])).is(200, "");
    };
    race_with(&it, "DELETE /v1/config", renew, false, "changed in Watchpost meanwhile");
    it.run(&[], true, &[]);
    assert_eq!(stored_intentions(&it), ["web>db deny"]);
}

#[test]
fn intentions_that_others_add_to_a_copied_entry_stay() {
    let it = imported();
    let import = |sources: &[(&str, &str)], flags: &[&str], succeeds, expected| {
        let entries = (!sources.is_empty()).then(|| intentions("db", sources));
        it.consul.set(INTENTIONS, Value::from_iter(entries));
        it.run(flags, succeeds, &[expected]);
        stored_intentions(&it)
    };
    let deny = |from| {
        let request = format!("PUT /v1/connect/intentions/exact?source={from}&destination=db");
        it.server.ask(&request, "", r#"{"Action": "deny"}"#).is(200, "");
    };
    import(&[("old", "allow"), ("web", "allow")], &[], true, "entries 1 0");
    deny("evil");
    assert_eq!(
        import(&[("web", "deny")], &[], true, "\"db\": Consul lacks it"),
        ["evil>db deny", "web>db deny"]
    );
    deny("old");
    let stored = import(&[("evil", "allow")], &[], false, "intention from \"evil\" to \"db\"");
    assert_eq!(stored, ["evil>db deny", "old>db deny"]);
    assert_eq!(
        import(&[("evil", "allow")], &["--adopt"], true, ""),
        ["evil>db allow", "old>db deny"]
    );
    assert_eq!(import(&[], &[], true, "Consul no longer has it"), ["old>db deny"]);
}

#[test]
fn an_interrupted_import_claims_only_what_it_was_about_to_write() {
    let it = imported();
    it.consul.set_nodes(json!([node("a", &["api", "db", "web"], "critical")]));
    interrupt(&it, "PUT /v1/txn");
    for (name, port) in [("api", 80), ("db", 9999)] {
        let service = on_a("Service", json!({"Service": name, "Port": port}));
        it.server.ask(REGISTER, "", &service.to_string()).is(200, "");
    }
    it.consul.set_nodes(json!([node("a", &["web"], "critical")]));
    it.run(&[], true, &["instances 0 0 1 1"]);
    assert_eq!(it.instances("a"), json!(["db", "web"]));

    it.consul.set(INTENTIONS, json!(["api", "db"].map(|to| intentions(to, &[("web", "allow")]))));
    interrupt(&it, "PUT /v1/config");
    for (to, action) in [("api", "allow"), ("db", "deny")] {
        it.server.configure("", &intentions(to, &[("web", action)])).is(200, "");
    }
    it.consul.set(INTENTIONS, json!([]));
    it.run(&[], true, &["entries 0 0 1"]);
    assert_eq!(stored_intentions(&it), ["web>db deny"]);
}

#[test]
fn adopting_an_entry_removes_the_intentions_that_consul_lacks() {
    let it = imported();
    it.server.configure("", &intentions("db", &[("*", "allow")])).is(200, "");
    it.consul.set(INTENTIONS, json!([intentions("db", &[("web", "allow")])]));
    let named = "from \"*\" to \"db\": Consul lacks it, so adopting its entry removes it";
    it.run(&["--adopt", "--dry-run"], true, &[named]);
    it.run(&["--adopt"], true, &["entries 0 1", named]);
    assert_eq!(stored_intentions(&it), ["web>db allow"]);
}

#[test]
fn intentions_keep_their_owners_through_a_write_whose_answer_was_lost() {
    let it = imported();
    for (sent, later) in
        [(vec![("old", "allow"), ("web", "allow")], "evil"), (vec![("web", "allow")], "old")]
    {
        it.consul.set(INTENTIONS, json!([intentions("db", &sent)]));
        interrupt(&it, "PUT /v1/config");
        let others = (later == "old").then_some(("evil", "deny"));
        let landed = Vec::from_iter(sent.into_iter().chain(others).chain([(later, "deny")]));
        it.server.configure("", &intentions("db", &landed)).is(200, "");
    }
    it.consul.set(INTENTIONS, json!([]));
    it.run(&[], true, &[]);
    assert_eq!(stored_intentions(&it), ["evil>db deny", "old>db deny"]);
}

#[test]
fn a_node_whose_creation_was_never_answered_can_give_up_its_id() {
    let it = imported();
    let [first, second] =
        ["1", "2"].map(|digit| "11111111-1111-1111-1111-11111111111".to_owned() + digit);
    let row = |name, id: &str| json!({"Node": name, "ID": id, "Address": "::1"});
    it.consul.set_nodes(json!([node("a", &["web"], "critical"), row("b", &first)]));
    interrupt(&it, "PUT /v1/txn");
    it.server.ask(REGISTER, "", &row("b", &first).to_string()).is(200, "");
    it.consul.set_nodes(json!([row("c", &first), row("b", &second)]));
    it.run(&[], true, &["nodes 1 1 1"]);
}
