//! Routers, and the protocol that they need.

use serde_json::json;

use crate::support::*;

#[test]
fn a_router_without_routes_has_only_the_catch_all() {
    let chain = chain(&[speaks("main", "http"), router("main", json!([]))]);
    assert!(!chain.default);
    assert_eq!(chain.start_node.to_string(), "router:main.default.default");
    assert_eq!(
        start_json(&chain),
        json!({"Type": "router", "Name": "main.default.default", "Routes": [{
            "Definition": {
                "Match": {"HTTP": {"PathPrefix": "/"}},
                "Destination": {"Service": "main"},
            },
            "NextNode": "resolver:main.default.default.dc1",
        }]})
    );
}

#[test]
fn a_route_to_a_subset_passes_the_splitter_by() {
    let chain = chain(&[
        all_http(),
        router(
            "main",
            json!([
                {"Destination": {"Service": "other", "ServiceSubset": "v1"}},
                {"Destination": {"Service": "other"}},
            ]),
        ),
        splitter("other", json!([{"Weight": 100, "ServiceSubset": "v2"}])),
        versioned("other", json!({})),
    ]);
    assert_eq!(
        routes(&chain),
        ["resolver:v1.other..dc1", "splitter:other.default.default", "resolver:main..dc1"]
    );
    assert_eq!(
        texts(chain.resolvers().map(|it| &it.target)),
        ["main..dc1", "v1.other..dc1", "v2.other..dc1"]
    );
}

#[test]
fn a_route_that_names_no_service_means_the_root() {
    let chain = chain(&[
        all_http(),
        router("main", json!([{}, {"Destination": {"ServiceSubset": "v1"}}])),
        split("main", &[(100.0, "")]),
        versioned("main", json!({})),
    ]);
    let splitter = "splitter:main.default.default";
    assert_eq!(routes(&chain), [splitter, "resolver:v1.main..dc1", splitter]);
}

#[test]
fn only_the_roots_router_counts() {
    let chain = chain(&[
        all_http(),
        router("main", json!([{"Destination": {"Service": "other"}}])),
        router("other", json!([{"Destination": {"Service": "third"}}])),
    ]);
    assert_eq!(routes(&chain), ["resolver:other..dc1", "resolver:main..dc1"]);
}

#[test]
fn routers_and_splitters_need_an_http_like_protocol() {
    for entry in [router("main", json!([])), split("main", &[(100.0, "other")])] {
        assert_eq!(
            refusal(std::slice::from_ref(&entry)),
            "discovery chain \"main\" uses a protocol \"tcp\" that does not permit advanced \
             routing or splitting behavior; it must be http, http2 or grpc"
        );
        for protocol in ["http", "http2", "grpc"] {
            let global = global(json!({"Config": {"protocol": protocol}}));
            assert_eq!(chain(&[entry.clone(), global]).protocol, protocol);
        }
    }
}

#[test]
fn a_route_must_keep_the_routers_protocol() {
    let entries = [
        speaks("main", "http"),
        speaks("other", "grpc"),
        router("main", json!([{"Destination": {"Service": "other"}}])),
    ];
    assert!(refusal(&entries).ends_with(r#"service "other" has "grpc" which is not "http""#));
}
