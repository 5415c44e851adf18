//! Chains that are long, deep or wide.

use serde_json::{Value, json};
use watchpost::chain::compile;
use watchpost::config::{ConfigEntry, ConfigKind};

use crate::support::*;

fn level(number: usize) -> String {
    if number == 0 { "main".into() } else { format!("s{number}") }
}

/// `main`, `s1`, `s2` and so on, each made from its name and the next one's.
fn ladder(steps: usize, step: impl Fn(&str, &str) -> ConfigEntry) -> Vec<ConfigEntry> {
    (0..steps).map(|at| step(&level(at), &level(at + 1))).chain([all_http()]).collect()
}

fn pass_on(name: &str, next: &str) -> ConfigEntry {
    split(name, &[(100.0, next)])
}

#[track_caller]
fn assert_too_large(entries: &[ConfigEntry], limit: &str) {
    let expected = format!("discovery chain \"main\" is too large: it has more than {limit}");
    assert_eq!(refusal(entries), expected);
}

#[test]
fn sixty_four_redirects_may_follow_each_other() {
    let redirects = |count| ladder(count, |name, next| redirect(name, json!({"Service": next})));
    assert_eq!(texts(chain(&redirects(64)).targets.keys()), ["s64..dc1"]);
    assert_too_large(&redirects(65), "64 redirects in a row");
}

#[test]
fn splitters_may_nest_sixty_four_deep() {
    assert_eq!(legs(&chain(&ladder(64, pass_on))), ["10000 resolver:s64..dc1"]);
    assert_too_large(&ladder(65, pass_on), "64 levels of splitters");
}

#[test]
fn the_depth_counts_even_if_the_inner_part_was_flattened_before() {
    let mut entries = ladder(65, pass_on);
    entries[0] = split("main", &[(50.0, "s40"), (50.0, "s1")]);
    assert_too_large(&entries, "64 levels of splitters");
}

#[test]
fn an_endless_supply_of_splitters_is_refused() {
    let result = compile(&request(), |kind, name| {
        (kind == ConfigKind::ServiceSplitter).then(|| pass_on(name, &format!("{name}x")))
    });
    assert!(result.unwrap_err().to_string().ends_with("64 levels of splitters"));
}

#[test]
fn diamonds_are_refused_before_they_blow_up() {
    let diamonds = |count| {
        let mut entries = ladder(count, |name, next| {
            split(name, &[(50.0, &format!("left-{next}")), (50.0, &format!("right-{next}"))])
        });
        for next in (1..=count).map(level) {
            entries.extend(["left", "right"].map(|side| pass_on(&format!("{side}-{next}"), &next)));
        }
        entries
    };
    assert_eq!(legs(&chain(&diamonds(4))), ["625 resolver:s4..dc1"; 16]);
    assert_too_large(&diamonds(32), "10000 legs in its flattened splitters");
}

#[test]
fn a_chain_may_have_ten_thousand_legs() {
    let wide = |count| [all_http(), split("main", &vec![(0.01, "other"); count])];
    assert_eq!(legs(&chain(&wide(10_000))).len(), 10_000);
    assert_too_large(&wide(10_001), "10000 legs in its flattened splitters");
}

#[test]
fn large_headers_are_not_copied_without_bound() {
    let headers = json!({"Set": {"x-large": "x".repeat(1 << 20)}});
    let outer =
        splitter("main", json!([{"Weight": 100, "Service": "a", "RequestHeaders": headers}]));
    let over = |count| [all_http(), outer.clone(), split("a", &vec![(1.0, "b"); count])];
    assert_eq!(legs(&chain(&over(15))).len(), 15);
    assert_too_large(&over(16), "16777216 bytes of header modifiers in its flattened splitters");
}

#[test]
fn failover_targets_are_counted_over_all_resolvers() {
    let entries = |count: usize| {
        let datacenters: Value = (0..count).map(|at| format!("far{at}")).collect();
        let both =
            json!([{"Weight": 50, "ServiceSubset": "v1"}, {"Weight": 50, "ServiceSubset": "v2"}]);
        let sections = json!({"Failover": {"*": {"Datacenters": datacenters}}});
        [all_http(), splitter("main", both), versioned("main", sections)]
    };
    assert_eq!(chain(&entries(5_000)).targets.len(), 10_002);
    assert_too_large(&entries(5_001), "10000 failover targets");
}

#[test]
fn unvalidated_weights_do_not_overflow() {
    let entries = ladder(8, |name, next| split(name, &[(10_000.0, next)]));
    assert_eq!(legs(&chain(&entries)), ["4294967295 resolver:s8..dc1"]);
}
