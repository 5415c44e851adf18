//! The catalog ends equal to what runs, whatever happens to either.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;
use watchpost::agent::{Agent, AgentOptions, Host};
use watchpost::{
    ApplyError, Catalog, Check, CheckStatus, Deregistration, Node, NodeId, Registration, Service,
    TxnOp, Verb,
};

use crate::support::*;

const ALIVE: &str = "serfHealth=passing";

fn put(catalog: &Catalog, service: Service) {
    let node = Registration::new(Node::new(NODE, "10.0.0.1")).with_skip_node_update(true);
    catalog.apply(node.with_service(service)).expect("it is valid");
}

#[test]
fn an_agent_beside_the_catalog_removes_only_what_it_wrote() {
    let site = Site::new();
    let agent = site.agent();
    register(&agent, json!({"Name": "old"}));
    put(&site.catalog, Service::new("theirs"));
    let saved = site.catalog.read();
    agent.deregister("old").unwrap();
    register(&agent, json!({"Name": "new"}));
    site.catalog.restore(&saved);
    site.until_listed(&["new", "theirs"]);
}

#[test]
fn a_snapshot_keeps_another_agents_instances_unless_they_had_checks() {
    let (first, second) = (Site::new(), Site::new());
    let agents = [first.agent(), second.agent()];
    register(&agents[0], json!({"Name": "checked", "Check": {"TTL": "9s"}}));
    register(&agents[0], json!({"Name": "plain"}));
    second.catalog.restore(&first.catalog.read());
    second.until_listed(&["plain"]);
    register(&agents[1], json!({"Name": "web"}));
    assert_eq!(second.listed(), ["plain", "web"]);
}

#[test]
fn a_host_leaves_what_was_there_before_it_until_it_takes_that_over() {
    let site = Site::new();
    ["db", "web"].into_iter().for_each(|name| put(&site.catalog, Service::new(name)));
    let agent = site.host(1);
    site.until_listed(&["db", "web", ALIVE]);
    register(&agent, json!({"Name": "web"}));
    put(&site.catalog, Service::new("stray"));
    site.until_listed(&["db", "web", ALIVE]);
    drop(agent);
    let _without_its_definitions = site.host(1);
    site.until_listed(&["db", ALIVE]);
}

#[test]
fn only_with_tag_override_do_the_catalogs_tags_count() {
    let site = Site::new();
    let agent = site.agent();
    for overrides in [false, true] {
        register(
            &agent,
            json!({"Name": "web", "Port": 80, "Tags": ["own"], "EnableTagOverride": overrides}),
        );
        let stored = || site.catalog.read().view().service(NODE, "web").value.unwrap();
        put(&site.catalog, Service::clone(&stored()).with_tags(["theirs"]).with_port(1));
        eventually("the port is put right", || stored().port == 80);
        assert_eq!(stored().tags[0], if overrides { "theirs" } else { "own" });
    }
}

#[test]
fn a_second_agent_gets_a_name_only_once_the_first_is_dead_and_never_a_servers() {
    let site = Site::new();
    let first = site.host(1);
    register(&first, json!({"Name": "web"}));
    site.until_listed(&["web", ALIVE]);
    let second = site.host(2);
    register(&second, json!({"Name": "db"}));
    assert!(second.outage().unwrap().contains("is reserved"));
    assert_eq!(site.listed(), ["web", ALIVE]);

    drop(first);
    let dead = Registration::new(Node::new(NODE, "")).with_skip_node_update(true);
    site.catalog.apply(dead.with_check(Check::liveness(CheckStatus::Critical))).unwrap();
    site.until_retried(&["db", ALIVE]);

    let site = Site::new();
    put(&site.catalog, Service::new("consul"));
    let host = site.host(1);
    eventually("it is refused", || host.outage().is_some_and(|it| it.contains("is reserved")));
}

#[test]
fn a_node_is_renamed_by_its_id_only_once_its_agent_is_dead() {
    let site = Site::new();
    let first = site.host(1);
    site.until_listed(&[ALIVE]);
    let copy = Node::new("elm", "10.0.0.2").with_id(NodeId::from_u128(1));
    let options = AgentOptions::new().with_host(Host::new(8500)).with_clock(site.time.clock());
    let second = Agent::start(copy, site.wire.clone(), options).unwrap();
    eventually("it is refused", || second.outage().is_some_and(|it| it.contains("node's ID")));
    assert_eq!(site.listed(), [ALIVE]);

    drop(first);
    let dead = Registration::new(Node::new(NODE, "")).with_skip_node_update(true);
    site.catalog.apply(dead.with_check(Check::liveness(CheckStatus::Critical))).unwrap();
    site.until_retried(&[]);
}

fn running(agent: &Agent) -> Vec<String> {
    let checks = agent.checks().into_iter().map(|it| format!("{}={}", it.id, it.status));
    let services = agent.services().into_iter().map(|it| it.id.clone());
    services.chain([ALIVE.to_owned()]).chain(checks).collect()
}

#[test]
fn after_random_requests_outages_restores_and_meddling_the_catalog_is_what_runs() {
    for seed in 0..60 {
        let (site, mut random) = (Site::new(), fastrand::Rng::with_seed(seed));
        let agent = site.host(1);
        site.until_listed(&[ALIVE]);
        let mut saved = vec![Catalog::new().read()];
        for _ in 0..40 {
            let name = ["a", "b", "c"][random.usize(..3)];
            let status = [CheckStatus::Passing, CheckStatus::Critical][random.usize(..2)];
            match random.u8(..12) {
                0 | 1 => _ = try_register(&agent, json!({"Name": name, "Check": {"TTL": "99h"}})),
                2 => {
                    let sidecar = json!({"Name": name, "Connect": {"SidecarService": {}}});
                    _ = try_register(&agent, sidecar);
                }
                3 => _ = agent.deregister(name),
                4 | 5 => _ = agent.report(&format!("service:{name}"), status, ""),
                6 => site.wire.is_cut.store(random.bool(), SeqCst),
                7 => saved.push(site.catalog.read()),
                8 => site.catalog.restore(&saved[random.usize(..saved.len())]),
                9 => _ = site.catalog.apply(Deregistration::service(NODE, name)),
                10 => _ = site.catalog.apply(Deregistration::node(NODE)),
                _ => settle(&agent),
            }
        }
        site.wire.is_cut.store(false, SeqCst);
        let wanted = running(&agent);
        site.until_retried(&Vec::from_iter(wanted.iter().map(String::as_str)));
    }
}

#[test]
fn what_an_agent_keeps_cannot_be_pruned() {
    let site = Site::new();
    let agent = site.agent();
    register(&agent, json!({"Name": "web"}));
    register(&agent, json!({"Name": "db", "Check": {"TTL": "9s"}}));
    let held = site.catalog.read().view().agent_node(NODE);
    let is_in_use = |operation| match site.catalog.apply(vec![operation]) {
        Err(ApplyError::Operation { cause, .. }) => matches!(*cause, ApplyError::InUse(_)),
        _ => false,
    };
    assert!(is_in_use(TxnOp::service(Verb::Prune, NODE, Service::clone(&held.services[1].record))));
    assert!(is_in_use(TxnOp::check(Verb::Prune, Check::clone(&held.checks[0].record))));
    ["web", "db"].into_iter().for_each(|id| agent.deregister(id).unwrap());
    site.until_listed(&[]);
    assert!(is_in_use(TxnOp::node(Verb::Prune, Node::clone(&held.node.unwrap()))));
}

#[test]
fn a_check_and_set_from_before_an_agent_took_the_record_over_loses() {
    let site = Site::new();
    let agent = site.agent();
    put(&site.catalog, Service::new("web"));
    let stored = || Service::clone(&site.catalog.read().view().agent_node(NODE).services[0].record);
    let before = stored();
    register(&agent, json!({"Name": "web"}));
    assert_eq!(stored().with_modify_index(before.modify_index), before);
    let late = vec![TxnOp::service(Verb::Cas, NODE, before.with_port(81))];
    assert!(site.catalog.apply(late).unwrap_err().is_stale());
}
