//! Writes that would break a discovery chain are refused.

use serde_json::json;
use watchpost::ApplyError;
use watchpost::config::ConfigKind;

use crate::support::*;

const NO_ROUTING: &str = "does not permit advanced routing or splitting behavior";
const MIXED: &str = "uses inconsistent protocols";

#[test]
fn loops_are_refused_but_mutual_failover_is_not() {
    let catalog = catalog_of([redirect("main", "other")]);
    let error = catalog.refuses(redirect("OTHER", "Main"), "circular resolver redirect");
    assert!(matches!(error, ApplyError::Chain(_)));

    let catalog = catalog_of([all_speak("http"), split("main", "other")]);
    catalog.refuses(split("other", "main"), "circular reference");

    let catalog = catalog_of([failover("main", "other"), failover("other", "main")]);
    let targets = catalog.ask(|view| chain(view, "main")).value.targets;
    assert_eq!(Vec::from_iter(targets.keys().map(|id| &*id.service)), ["main", "other"]);
}

#[test]
fn a_chain_has_one_protocol() {
    let catalog = catalog_of([speaks("main", "grpc")]);
    catalog.refuses(redirect("main", "other"), MIXED);
    catalog.refuses(failover("main", "other"), MIXED);

    catalog.ok(speaks("other", "grpc"));
    catalog.ok(failover("main", "other"));
    catalog.refuses(speaks("other", "http"), MIXED);
    catalog.refuses(delete(ConfigKind::ServiceDefaults, "other"), MIXED);
}

#[test]
fn a_subset_must_exist_for_as_long_as_it_is_named() {
    let catalog = catalog_of([speaks("main", "tcp")]);
    let to_v1 = resolver("main", json!({"Redirect": {"Service": "other", "ServiceSubset": "v1"}}));
    let defines = |subset: &str| resolver("other", json!({"Subsets": {subset: {}}}));
    catalog.refuses(to_v1.clone(), "does not have a subset named");

    catalog.ok(defines("v1"));
    catalog.ok(to_v1);
    catalog.refuses(defines("v2"), "does not have a subset named");
    catalog.refuses(delete(ConfigKind::ServiceResolver, "other"), "does not have a subset named");

    catalog.ok(delete(ConfigKind::ServiceResolver, "main"));
    catalog.ok(delete(ConfigKind::ServiceResolver, "other"));
}

#[test]
fn an_external_service_takes_no_subsets_whichever_is_written_first() {
    let external = entry("service-defaults", "main", json!({"ExternalSNI": "x.example"}));
    let subsets = resolver("main", json!({"Subsets": {"v1": {}}}));
    catalog_of([subsets.clone()]).refuses(external.clone(), "has an external SNI set");

    let catalog = catalog_of([external]);
    catalog.refuses(subsets, "has an external SNI set");
    let target =
        catalog.ask(|view| chain(view, "main")).value.targets.into_values().next().unwrap();
    assert_eq!((&*target.sni, target.external), ("x.example", true));
}

#[test]
fn the_protocol_that_a_splitter_relies_on_cannot_be_taken_away() {
    let catalog = catalog_of([speaks("main", "http"), split("main", "main")]);
    catalog.refuses(delete(ConfigKind::ServiceDefaults, "main"), NO_ROUTING);

    catalog.ok(all_speak("http"));
    catalog.ok(delete(ConfigKind::ServiceDefaults, "main"));
    catalog.refuses(all_speak("tcp"), NO_ROUTING);
    catalog.refuses(delete(ConfigKind::ProxyDefaults, "global"), NO_ROUTING);
    catalog.ok(all_speak("grpc"));
}

#[test]
fn referrers_are_followed_however_far_back_they_are() {
    // The splitters between take the protocol of what they lead to, so only the router objects.
    let route = json!({"Routes": [{"Destination": {"Service": "a"}}]});
    let router = entry("service-router", "main", route);
    let catalog = catalog_of([all_speak("http"), split("b", "c"), split("a", "b"), router]);
    catalog.refuses(speaks("C", "grpc"), MIXED);

    catalog.ok(delete(ConfigKind::ServiceRouter, "main"));
    catalog.ok(speaks("C", "grpc"));
    assert_eq!(catalog.ask(|view| chain(view, "a")).value.protocol, "grpc");
}

#[test]
fn permissions_need_a_destination_that_speaks_http() {
    let catalog = catalog_of([speaks("db", "tcp")]);
    let error = catalog.refuses(by_path("web", "db"), "incompatible with L7 intentions");
    assert!(matches!(error, ApplyError::PermissionsNeedHttp { service, .. } if service == "db"));

    catalog.ok(speaks("db", "http2"));
    catalog.ok(by_path("web", "db"));
    catalog.refuses(speaks("DB", "tcp"), "L7");
    catalog.ok(all_speak("grpc"));
    catalog.ok(delete(ConfigKind::ServiceDefaults, "db"));
    catalog.refuses(delete(ConfigKind::ProxyDefaults, "global"), "L7");

    catalog.ok(remove("web", "db"));
    catalog.ok(delete(ConfigKind::ProxyDefaults, "global"));
}

#[test]
fn a_chain_has_the_virtual_ip_of_its_own_service() {
    let catalog = catalog_of([give_virtual_ips(), redirect("web", "api").into()]);
    catalog.ok(sidecar("api"));
    assert!(catalog.ask(|view| chain(view, "web")).value.virtual_ips.is_empty());

    let index = catalog.ok(sidecar("web"));
    let web = catalog.ask(|view| chain(view, "web"));
    assert_eq!((web.index, web.value.virtual_ips), (index, vec![[240, 0, 0, 2].into()]));
}

#[test]
fn a_chain_named_like_the_wildcard_is_tried_as_any_other() {
    let catalog = catalog_of([speaks("web", "http"), listener("http", &["*"])]);
    catalog.refuses(split("*", "other"), NO_ROUTING);
    catalog.ok(resolver("*", json!({"ConnectTimeout": "1s"})));
}
