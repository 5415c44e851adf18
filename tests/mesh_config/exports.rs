//! What exporting a service asks of its chain.

use serde_json::json;
use watchpost::ApplyError;
use watchpost::config::ConfigKind;

use crate::support::*;

#[test]
fn an_exported_chain_may_not_leave_the_datacenter_whichever_is_written_first() {
    let ways_out = [
        (json!({"Failover": {"*": {"Datacenters": ["dc2"]}}}), "cross-datacenter failover"),
        (
            json!({"Failover": {"*": {"Targets": [{"Datacenter": "dc2"}]}}}),
            "cross-datacenter failover",
        ),
        (json!({"Redirect": {"Datacenter": "dc2"}}), "cross-datacenter resolver redirect"),
        (json!({"Redirect": {"Service": "far", "Peer": "west"}}), "cross-peer resolver redirect"),
    ];
    for (fields, words) in ways_out {
        for exported in ["MAIN", "*"] {
            catalog_of([export(exported)]).refuses(resolver("main", fields.clone()), words);
            catalog_of([resolver("main", fields.clone())]).refuses(export(exported), words);
        }
        catalog_of([export("other")]).ok(resolver("main", fields.clone()));
        catalog_of([export("*")]).ok(resolver("consul", fields));
    }
}

#[test]
fn a_resolver_deep_in_an_exported_chain_is_held_to_the_same_rule() {
    let catalog = catalog_of([redirect("main", "a"), redirect("a", "b"), export("main")]);
    let away = resolver("b", json!({"Redirect": {"Datacenter": "dc2"}}));
    let error = catalog.refuses(away.clone(), "cross-datacenter");
    let ApplyError::ExportLeaves { service, resolver, .. } = error else { panic!("{error}") };
    assert_eq!((&*service, &*resolver), ("main", "b"));

    catalog.ok(delete(ConfigKind::ExportedServices, "default"));
    catalog.ok(away);
}

#[test]
fn an_exported_tcp_chain_gains_no_service() {
    const GAINS: &str = "cannot introduce new discovery chain targets";
    let catalog = catalog_of([export("main")]);
    catalog.refuses(failover("main", "other"), GAINS);
    catalog.ok(resolver("main", json!({"DefaultSubset": "v1", "Subsets": {"v1": {}}})));
    let to_peer = json!({"Failover": {"*": {"Targets": [{"Service": "far", "Peer": "west"}]}}});
    catalog.ok(resolver("main", to_peer));

    catalog.ok(all_speak("http"));
    catalog.ok(failover("main", "other"));

    let catalog = catalog_of([redirect("main", "other"), export("*")]);
    catalog.refuses(delete(ConfigKind::ServiceResolver, "main"), GAINS);
}

#[test]
fn importers_are_those_named_for_the_service_or_for_the_wildcard() {
    let services = json!({"Services": [
        {"Name": "web", "Consumers": [{"Peer": "west"}, {"Peer": "East"}]},
        {"Name": "*", "Consumers": [{"Peer": "east"}, {"Peer": "north"}]},
        {"Name": "db", "Consumers": [{"Peer": "NORTH"}]},
    ]});
    let catalog = catalog_of([entry("exported-services", "default", services)]);
    let importers = |service| catalog.ask(|view| view.peers_importing(service)).value;
    assert_eq!(importers("WEB"), ["East", "north", "west"]);
    assert_eq!(importers("db"), ["east", "north"]);
    assert!(importers("consul").is_empty());
}

#[test]
fn a_peers_target_is_not_judged_by_the_local_resolver_of_its_name() {
    let to_peer = json!({"Failover": {"*": {"Targets": [{"Service": "db", "Peer": "west"}]}}});
    let away = resolver("db", json!({"Failover": {"*": {"Datacenters": ["dc2"]}}}));
    let catalog = catalog_of([all_speak("http"), export("main"), away]);
    catalog.ok(resolver("main", to_peer));

    let both = json!([{"Service": "db", "Peer": "west"}, {"Service": "DB"}]);
    let both = resolver("main", json!({"Failover": {"*": {"Targets": both}}}));
    catalog.refuses(both, "cross-datacenter failover");
}
