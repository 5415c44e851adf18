//! Real processes die, and each time the catalog ends equal to what is running.

use serde_json::{Value, json};

use super::group::Group;
use super::member::Member;
use super::until;
use crate::application::Application;
use crate::support::{Server, column};

/// The IDs of the instances of `web` that pass, as each running member has them.
#[track_caller]
fn until_passing(group: &Group, ids: &[&str]) {
    until(&format!("{ids:?} pass"), || {
        let passing = |it: &Member| it.client.get("/v1/health/service/web?passing").json();
        group.running().all(|it| column(&passing(it), "/Service/ID") == json!(ids))
    });
}

fn liveness(group: &Group, node: &str) -> Value {
    let checks =
        group.running().next().expect("one runs").client.get(&format!("/v1/health/node/{node}"));
    checks.json()[0].take()
}

#[test]
fn the_catalog_follows_the_death_of_an_application_its_agent_and_the_leader_and_a_restore() {
    let (mut group, folder) = (Group::started(&[]), tempfile::tempdir().unwrap());
    let servers = Vec::from_iter(group.iter().map(|it| it.client.address.clone())).join(",");
    let start = || Server::agent_of(&servers, &["--data-dir", folder.path().to_str().unwrap()]);
    let define = |agent: &Server, id: &str| {
        let app = Application::start();
        agent.define(
            "",
            &json!({"Name": "web", "ID": id, "Check": {"HTTP": app.url("200"), "Interval": "1s"}}),
        );
        app
    };
    let (agent, bystander) =
        (start(), Server::run(&["agent", "--node", "host-2", "--servers", &servers], &[]));
    let (a, b, _z) = (define(&agent, "a"), define(&agent, "b"), define(&bystander, "z"));
    until_passing(&group, &["a", "b", "z"]);
    let (saved, untouched) = (group[0].client.snapshot(), liveness(&group, "host-2"));

    drop(a);
    until_passing(&group, &["b", "z"]);
    let leader = group.leader();
    group[leader].kill();
    let _c = define(&agent, "c");
    until_passing(&group, &["b", "c", "z"]);

    drop(agent);
    until_passing(&group, &["z"]);
    assert_eq!(liveness(&group, "host-1")["Status"], "critical");
    assert_eq!(liveness(&group, "host-2"), untouched);
    drop(b);
    let agent = start();
    until_passing(&group, &["c", "z"]);

    agent.ask("PUT /v1/agent/service/deregister/a", "", "").is(200, "");
    group[group.leader()].client.ask("PUT /v1/snapshot", saved).is(200, "");
    until_passing(&group, &["c", "z"]);
    until("what was deregistered is gone again", || {
        column(&agent.get("/v1/catalog/service/web").json(), "/ServiceID") == json!(["b", "c", "z"])
    });
}
