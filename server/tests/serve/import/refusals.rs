//! What stops an import before it writes anything.

use serde_json::json;

use super::{Move, node};
use crate::support::*;

fn with_a_node(it: Move) -> Move {
    it.consul.set_nodes(json!([node("a", &["web"], "passing")]));
    it
}

#[test]
fn consuls_token_must_be_shown_to_see_everything() {
    let it = with_a_node(Move::new());
    let refuses = |cause| {
        it.run(&["--from-token", "s3cret"], false, &[cause]);
        assert!(it.instances("a").is_null());
    };
    it.consul.set("agent/self", json!({"Config": {"Server": false}}));
    refuses("give the address of a Consul server");
    it.consul.fail("acl/token/self", 403, "ACL not found: s3cret");
    refuses("ACL not found: (the token)");

    it.consul.set("acl/token/self", json!({"SecretID": "s3cret", "Roles": [{"ID": "r"}]}));
    it.consul.set("acl/role/r", json!({"Policies": [{"ID": "p"}]}));
    for rules in [r#"service "x" { policy = "DENY" }"#, r#"service "x" { policy = "\x64eny" }"#] {
        it.consul.set("acl/policy/p", json!({"Name": "most", "Rules": rules}));
        refuses("its policy \"most\" has a rule that may deny");
    }
    it.consul.set("acl/policy/p", json!({"Rules": ""}));
    let verdicts = |last| json!([{"Allow": true}, {"Allow": true}, {"Allow": last}]);
    it.consul.set("internal/acl/authorize", verdicts(false));
    refuses("it may not read every intention");
    it.consul.set("internal/acl/authorize", verdicts(true));
    it.run(&["--from-token", "s3cret", "--dry-run"], true, &["would create"]);
    it.consul.say_that_it_trims();
    refuses("without the rows that the token may not read");
}

#[test]
fn watchposts_token_must_write_everything() {
    let it = with_a_node(Move::to(with_tokens(&[])));
    it.consul.set("connect/intentions/check", json!({"Allowed": false}));
    let before = it.last_index();
    for secret in ["", WEB, READER] {
        it.run(&["--token", secret], false, &["--token must have write access"]);
    }
    assert_eq!(it.last_index(), before);
    assert!(it.command(&[]).env("WATCHPOST_TOKEN", ROOT).output().unwrap().status.success());
    assert_ne!(it.last_index(), before);
}

#[test]
fn the_wrong_side_or_state_changes_nothing() {
    let it = with_a_node(Move::new());
    it.run(&[], true, &[]);
    let before = it.last_index();
    it.consul.set("internal/ui/nodes", json!({"not": "a list"}));
    it.run(&[], false, &["not in the form that is known"]);
    it.consul.set_nodes(json!([]));
    it.consul.set("catalog/service/consul", json!([{"Datacenter": "east"}]));
    it.run(&[], false, &["the same --datacenter"]);
    it.consul.set("connect/ca/roots", json!({"TrustDomain": "second.consul"}));
    it.run(&[], false, &["has lost its state"]);
    for (text, cause) in [("", "damaged"), (r#"{"Version": 2}"#, "it has version 2")] {
        std::fs::write(it.state(), text).unwrap();
        it.run(&[], false, &[cause]);
        assert_eq!(std::fs::read_to_string(it.state()).unwrap(), text);
    }
    assert_eq!(it.last_index(), before);

    let (consul, server) = (&*it.consul.address, &*it.server.address);
    for (from, to, cause) in
        [(server, server, "is not a Consul"), (consul, consul, "is not a Watchpost")]
    {
        let printed = failure(&["import", "--dry-run", "--from", from, "--http", to]);
        assert!(printed.contains(cause), "{printed}");
    }
}
