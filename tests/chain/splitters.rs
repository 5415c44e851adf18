//! Splitters and their flattening.

use serde_json::json;

use crate::support::*;

#[test]
fn nested_splitters_become_one() {
    let chain = chain(&[
        all_http(),
        split("main", &[(60.0, "a"), (40.0, "b")]),
        splitter(
            "b",
            json!([{"Weight": 75, "ServiceSubset": "v1"}, {"Weight": 25, "ServiceSubset": "v2"}]),
        ),
        versioned("b", json!({})),
    ]);
    assert_eq!(
        legs(&chain),
        ["6000 resolver:a..dc1", "3000 resolver:v1.b..dc1", "1000 resolver:v2.b..dc1"]
    );
    assert_eq!(chain.nodes.len(), 4);
    assert_eq!(
        start_json(&chain)["Splits"][1],
        json!({
            "Definition": {"Weight": 75, "ServiceSubset": "v1"},
            "Weight": 30,
            "NextNode": "resolver:v1.b.default.default.dc1",
        })
    );
}

#[test]
fn equal_destinations_stay_apart_and_the_total_is_not_corrected() {
    let chain = chain(&[
        all_http(),
        split("main", &[(50.0, "a"), (50.0, "inner")]),
        split("inner", &[(33.33, "a"), (33.33, "b"), (33.34, "c")]),
    ]);
    assert_eq!(
        legs(&chain),
        [
            "5000 resolver:a..dc1",
            "1667 resolver:a..dc1",
            "1667 resolver:b..dc1",
            "1667 resolver:c..dc1"
        ]
    );
}

#[test]
fn weights_are_rounded_innermost_first() {
    let chain = chain(&[
        all_http(),
        split("main", &[(50.0, "middle"), (50.0, "x")]),
        split("middle", &[(50.0, "inner"), (50.0, "y")]),
        split("inner", &[(0.01, "a"), (99.99, "b")]),
    ]);
    // Half of 0.01 rounds up, twice. Outermost first, a quarter of it would round to nothing.
    assert_eq!(legs(&chain)[..2], ["1 resolver:a..dc1", "2500 resolver:b..dc1"]);
}

#[test]
fn a_leg_to_the_splitters_own_service_goes_to_its_resolver() {
    let chain = chain(&[all_http(), split("main", &[(90.0, "MAIN"), (10.0, "next")])]);
    assert_eq!(legs(&chain), ["9000 resolver:main..dc1", "1000 resolver:next..dc1"]);
}

#[test]
fn a_splitters_own_protocol_counts_only_if_a_leg_resolves_to_it() {
    let away = split("main", &[(100.0, "other")]);
    assert_eq!(chain(&[speaks("other", "http"), away]).protocol, "http");
    let partly = split("main", &[(50.0, "other"), (50.0, "")]);
    assert!(refusal(&[speaks("other", "http"), partly]).contains("uses inconsistent protocols"));
}

#[test]
fn splitters_that_lead_to_each_other_are_refused_in_any_spelling() {
    let entries =
        [all_http(), split("main", &[(100.0, "other")]), split("OTHER", &[(100.0, "Main")])];
    assert_eq!(
        refusal(&entries),
        "detected circular reference: [splitter:main.default.default -> \
         splitter:other.default.default -> splitter:main.default.default]"
    );
}

#[test]
fn a_splitter_without_splits_is_refused() {
    let message = refusal(&[all_http(), split("main", &[])]);
    assert_eq!(message, "the splitter of service \"main\" has no splits");
}

#[test]
fn a_splitter_takes_the_first_hash_policy_of_its_direct_legs() {
    let balanced = |name, policy| resolver(name, json!({"LoadBalancer": {"Policy": policy}}));
    let mut entries = vec![
        all_http(),
        split("main", &[(50.0, "a"), (30.0, "b"), (20.0, "c")]),
        balanced("a", "least_request"),
        balanced("b", "ring_hash"),
        balanced("c", "maglev"),
    ];
    assert_eq!(start_json(&chain(&entries))["LoadBalancer"], json!({"Policy": "ring_hash"}));
    entries.push(split("b", &[(100.0, "")]));
    assert_eq!(start_json(&chain(&entries))["LoadBalancer"], json!({"Policy": "maglev"}));
}

#[test]
fn on_a_header_clash_the_inner_split_wins_requests_and_the_outer_responses() {
    let outer = json!({
        "Add": {"x-both": "outer", "x-outer": "1"},
        "Set": {"X-Case": "outer"},
        "Remove": ["a", "b"],
    });
    let inner = json!({
        "Add": {"x-both": "inner", "x-inner": "1"},
        "Set": {"x-case": "inner"},
        "Remove": ["B", "c"],
    });
    let chain = chain(&[
        all_http(),
        splitter(
            "main",
            json!([{"Weight": 100, "Service": "a", "RequestHeaders": outer, "ResponseHeaders": outer}]),
        ),
        splitter(
            "a",
            json!([
                {"Weight": 50, "RequestHeaders": inner, "ResponseHeaders": inner},
                {"Weight": 50, "Service": "plain"},
            ]),
        ),
    ]);
    let splits = &start_json(&chain)["Splits"];
    assert_eq!(
        splits[0]["Definition"],
        json!({
            "Weight": 50,
            "RequestHeaders": {
                "Add": {"x-both": "inner", "x-inner": "1", "x-outer": "1"},
                "Set": {"x-case": "inner"},
                "Remove": ["a", "b", "c"],
            },
            "ResponseHeaders": {
                "Add": {"x-both": "outer", "x-inner": "1", "x-outer": "1"},
                "Set": {"X-Case": "outer"},
                "Remove": ["B", "c", "a"],
            },
        })
    );
    assert_eq!(
        splits[1]["Definition"],
        json!({"Weight": 50, "Service": "plain", "RequestHeaders": outer, "ResponseHeaders": outer})
    );
}
