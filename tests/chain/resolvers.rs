//! Redirects, subsets and failover.

use serde_json::json;
use watchpost::chain::{ChainError, ChainRequest, TargetId};

use crate::support::*;

#[test]
fn a_redirect_leaves_only_its_destination() {
    let chain = chain(&[redirect("main", json!({"Service": "other"}))]);
    assert_eq!(texts(chain.targets.keys()), ["other..dc1"]);
    assert!(only_resolver(&chain).default);
    assert!(!chain.default);
    assert_eq!(chain.id(), TargetId::new("main", "dc1"));
}

#[test]
fn a_redirect_to_another_datacenter_is_no_loop() {
    let chain = chain(&[redirect("main", json!({"Datacenter": "dc9"}))]);
    assert_eq!(only_target(&chain).id, TargetId::new("main", "dc9"));
}

#[test]
fn a_redirect_never_enters_a_splitter() {
    let to_other = redirect("main", json!({"Service": "other"}));
    let chain = chain(&[all_http(), to_other, split("other", &[(100.0, "third")])]);
    assert_eq!(texts(chain.nodes.keys()), ["resolver:other..dc1"]);
}

#[test]
fn a_change_of_service_clears_the_subset_but_keeps_the_datacenter() {
    let chain = chain(&[
        redirect("main", json!({"Service": "a", "ServiceSubset": "v1", "Datacenter": "dc2"})),
        redirect("a", json!({"Service": "b"})),
    ]);
    assert_eq!(texts(chain.targets.keys()), ["b..dc2"]);
}

#[test]
fn a_redirect_loop_is_refused_in_any_spelling() {
    let to = |from, to| redirect(from, json!({"Service": to}));
    assert_eq!(
        refusal(&[to("main", "other"), to("other", "main")]),
        "detected circular resolver redirect: \
         [main.default.default.dc1 -> other.default.default.dc1 -> main.default.default.dc1]"
    );
    let (result, _) = traced(&request(), &[to("main", "DB"), to("db", "x"), to("X", "db")]);
    let circle = ["DB", "x", "DB"].map(|service| TargetId::new(service, "dc1"));
    assert_eq!(result, Err(ChainError::RedirectLoop(circle.into())));
}

#[test]
fn the_default_subset_brings_its_filter_and_server_name() {
    let chain = chain(&[versioned("main", json!({"DefaultSubset": "v2"}))]);
    let target = only_target(&chain);
    assert_eq!(target.id, TargetId::new("main", "dc1").with_subset("v2"));
    assert_eq!(target.subset.filter, "Service.Meta.version == 2");
    assert_eq!(target.sni, "v2.main.default.dc1.internal.td.consul");
    assert!(!chain.default);
}

#[test]
fn an_undefined_subset_is_refused() {
    let to = json!({"Service": "other", "ServiceSubset": "v1"});
    for entry in [redirect("main", to.clone()), failover("main", to)] {
        assert_eq!(refusal(&[entry]), r#"service "other" does not have a subset named "v1""#);
    }
}

#[test]
fn failover_skips_the_current_datacenter_and_adds_no_nodes() {
    let chain = chain(&[failover("main", json!({"Datacenters": ["dc1", "dc4", "dc2"]}))]);
    assert_eq!(texts(&only_resolver(&chain).failover), ["main..dc4", "main..dc2"]);
    assert_eq!(texts(chain.targets.keys()), ["main..dc1", "main..dc2", "main..dc4"]);
}

#[test]
fn failover_only_to_itself_is_omitted() {
    let chain = chain(&[failover("main", json!({"Service": "MAIN", "Datacenters": ["DC1"]}))]);
    assert_eq!(
        start_json(&chain)["Resolver"],
        json!({"ConnectTimeout": "5s", "Target": "main.default.default.dc1"})
    );
}

#[test]
fn services_may_fail_over_to_each_other() {
    let chain = chain(&[
        failover("main", json!({"Service": "other"})),
        failover("other", json!({"Service": "main"})),
    ]);
    assert_eq!(texts(&only_resolver(&chain).failover), ["other..dc1"]);
}

#[test]
fn a_subsets_own_failover_comes_before_the_wildcard() {
    let failover_of = |subset: &str| {
        let sections = json!({"v1": {"ServiceSubset": "v2"}, "*": {"Datacenters": ["dc2"]}});
        let entry = versioned("main", json!({"DefaultSubset": subset, "Failover": sections}));
        texts(&only_resolver(&chain(&[entry])).failover)
    };
    assert_eq!(failover_of("v1"), ["v2.main..dc1"]);
    assert_eq!(failover_of("v2"), ["v2.main..dc2"]);
}

#[test]
fn failover_targets_follow_redirects_and_may_then_repeat() {
    let chain = chain(&[
        failover("main", json!({"Targets": [{"Service": "a"}, {"Service": "b"}]})),
        redirect("a", json!({"Service": "b"})),
        versioned("b", json!({"DefaultSubset": "v1"})),
    ]);
    assert_eq!(texts(&only_resolver(&chain).failover), ["v1.b..dc1", "v1.b..dc1"]);
    assert_eq!(texts(chain.targets.keys()), ["v1.b..dc1", "main..dc1"]);
}

#[test]
fn redirects_and_failover_must_keep_the_protocol() {
    let to = json!({"Service": "other"});
    for entry in [redirect("main", to.clone()), failover("main", to)] {
        assert_eq!(
            refusal(&[speaks("main", "grpc"), entry]),
            "discovery chain \"main\" uses inconsistent protocols; \
             service \"other\" has \"tcp\" which is not \"grpc\""
        );
    }
}

#[test]
fn a_peers_service_has_no_server_name_datacenter_or_protocol_check() {
    let targets = json!({"Targets": [{"Peer": "p"}, {"Service": "tcp-here", "Peer": "p"}]});
    let chain = chain(&[speaks("main", "http"), failover("main", targets)]);
    assert_eq!(
        texts(&only_resolver(&chain).failover),
        ["main..external.p", "tcp-here..external.p"]
    );
    assert_eq!(
        to_json(&chain.targets[&TargetId::imported("main", "p")]),
        json!({
            "ID": "main.default.default.external.p", "Service": "main", "Peer": "p",
            "Namespace": "default", "Partition": "default", "ConnectTimeout": "5s",
            "MeshGateway": {}, "Subset": {}, "TransparentProxy": {},
        })
    );
}

#[test]
fn local_entries_of_the_same_name_cannot_divert_a_peers_service() {
    for local in [
        redirect("db", json!({"Service": "elsewhere"})),
        versioned("db", json!({"DefaultSubset": "v1"})),
        failover("db", json!({"Service": "elsewhere"})),
        defaults("db", json!({"ExternalSNI": "db.example"})),
    ] {
        let chain = chain(&[redirect("main", json!({"Service": "db", "Peer": "p"})), local]);
        let target = only_target(&chain);
        assert_eq!(target.id, TargetId::imported("db", "p"));
        assert_eq!((target.external, target.sni.as_str()), (false, ""));
    }
}

#[test]
fn a_subset_fails_over_to_the_whole_of_a_peers_service() {
    let fields = json!({
        "DefaultSubset": "v1", "ConnectTimeout": "9s", "Failover": {"*": {"Targets": [{"Peer": "p"}]}},
    });
    let chain = chain(&[versioned("main", fields)]);
    let target = &chain.targets[&only_resolver(&chain).failover[0]];
    assert_eq!(target.id, TargetId::imported("main", "p"));
    assert_eq!((target.subset.filter.as_str(), target.connect_timeout.as_secs()), ("", 9));
}

#[test]
fn one_target_is_one_target_whatever_its_spelling() {
    let targets = json!({"Targets": [
        {"Service": "Db", "Datacenter": "West"}, {"Service": "DB", "Datacenter": "west"},
        {"Peer": "East"}, {"Service": "main", "Peer": "EAST"},
        {"ServiceSubset": "V1"}, {"ServiceSubset": "v1", "Datacenter": "dc1"},
    ]});
    let entry = versioned("main", json!({"Failover": {"*": targets}}));
    let chain = chain_for(&ChainRequest::new("Main", "DC1", "td.consul"), &[entry]);
    assert_eq!(
        texts(chain.targets.keys()),
        ["Db..West", "Main..external.East", "Main..DC1", "v1.Main..DC1"]
    );
    assert!(chain.targets.contains_key(&chain.id()));
}

#[test]
fn different_targets_with_the_same_text_are_refused() {
    let both =
        json!({"Targets": [{"Service": "v1.web"}, {"Service": "web", "ServiceSubset": "v1"}]});
    assert_eq!(
        refusal(&[failover("main", both), versioned("web", json!({}))]),
        "service \"v1.web\" in \"dc1\" and subset \"v1\" of service \"web\" in \"dc1\" would both \
         be named \"v1.web.default.default.dc1\"; rename one of them"
    );
    let both = json!({"Targets": [{"Peer": "p"}, {"Datacenter": "External.P"}]});
    assert!(refusal(&[failover("main", both)]).contains("would both be named"));
}

#[test]
fn a_text_shared_only_with_a_stepping_stone_is_harmless() {
    let both =
        json!({"Targets": [{"Service": "v1.web"}, {"Service": "web", "ServiceSubset": "v1"}]});
    let onward = redirect("v1.web", json!({"Service": "web", "ServiceSubset": "v1"}));
    let chain = chain(&[failover("main", both), versioned("web", json!({})), onward]);
    assert_eq!(texts(chain.targets.keys()), ["main..dc1", "v1.web..dc1"]);
}
