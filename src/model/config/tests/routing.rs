use serde_json::{Value, json};

use super::{accepted, refused};

const ROUTER: &str = "service-router";
const SPLITTER: &str = "service-splitter";
const RESOLVER: &str = "service-resolver";

fn route(http: &Value, destination: &Value) -> Value {
    json!({"Routes": [{"Match": {"HTTP": http}, "Destination": destination}]})
}

#[test]
fn routes_may_be_absent_or_empty_and_methods_are_upper_cased() {
    accepted(ROUTER, json!({}));
    accepted(ROUTER, json!({"Routes": [{}, {"Match": {}}]}));
    let http = json!({
        "PathExact": "/a",
        "Methods": ["get", "Post"],
        "Header": [{"Name": "x", "Present": true, "Invert": true}],
        "QueryParam": [{"Name": "q", "Regex": ".+"}],
    });
    let stored = accepted(ROUTER, route(&http, &json!({"PrefixRewrite": "/", "RetryOn": ["5xx"]})));
    assert_eq!(stored["Routes"][0]["Match"]["HTTP"]["Methods"], json!(["GET", "POST"]));
}

#[test]
fn a_match_is_unambiguous() {
    for (http, expected) in [
        (json!({"PathExact": "/a", "PathRegex": "b"}), " requires at most one of PathExact"),
        (json!({"PathExact": "a"}), ".PathExact must be a path"),
        (json!({"PathPrefix": "a"}), ".PathPrefix must be a path"),
        (json!({"Header": [{"Present": true}]}), ".Header[0].Name is required"),
        (json!({"Header": [{"Name": "x", "Invert": true}]}), ".Header[0] requires exactly one"),
        (json!({"Header": [{"Name": "x", "Prefix": "a", "Suffix": "b"}]}), ".Header[0] requires"),
        (json!({"QueryParam": [{"Exact": "a"}]}), ".QueryParam[0].Name is required"),
        (json!({"QueryParam": [{"Name": "q"}]}), ".QueryParam[0] requires exactly one"),
        (json!({"QueryParam": [{"Name": "q", "Present": true, "Exact": "a"}]}), ".QueryParam[0] r"),
        (json!({"Methods": ["FETCH"]}), ".Methods[0] must be a standard HTTP method"),
        (json!({"Methods": ["GET", "get"]}), ".Methods[1] is a duplicate"),
    ] {
        refused(ROUTER, route(&http, &Value::Null), &format!("Routes[0].Match.HTTP{expected}"));
    }
}

#[test]
fn a_route_destination_is_checked() {
    for (destination, expected) in [
        (json!({"PrefixRewrite": "/"}), "PrefixRewrite requires a match on PathExact"),
        (json!({"RetryOn": ["reset", "always"]}), "RetryOn[1] must be a retry condition"),
        (json!({"IdleTimeout": "9000000h"}), "IdleTimeout exceeds the limit of 292 years"),
    ] {
        let fields = route(&json!({"PathRegex": "/.*"}), &destination);
        refused(ROUTER, fields, &format!("Routes[0].Destination.{expected}"));
    }
}

#[test]
fn weights_are_rounded_and_then_sum_to_100() {
    let splits = |weights: &[f64]| {
        let split = |(n, weight)| json!({"Weight": weight, "Service": format!("s{n}")});
        json!({"Splits": weights.iter().enumerate().map(split).collect::<Value>()})
    };
    accepted(SPLITTER, splits(&[33.33, 33.33, 33.34]));
    accepted(SPLITTER, splits(&[99.999, 0.001]));
    refused(SPLITTER, splits(&[]), "Splits is required");
    refused(SPLITTER, splits(&[33.33; 3]), "Splits must have weights that sum to 100, not 99.99");
    refused(SPLITTER, splits(&[1e30, 100.01]), "Splits must have weights that sum to 100");
}

#[test]
fn no_destination_has_two_splits() {
    let with = |second: Value| json!({"Splits": [{"Weight": 100}, second]});
    accepted(SPLITTER, with(json!({"ServiceSubset": "v1"})));
    refused(SPLITTER, with(json!({"Service": "WEB"})), "Splits[1] is a duplicate");
}

#[test]
fn subsets_are_named_by_dns_labels() {
    accepted(
        RESOLVER,
        json!({"Subsets": {"v1-a": {}, "a".repeat(63): {}}, "DefaultSubset": "v1-a"}),
    );
    for name in ["", "V1", "-a", "a-", "a.b", "a_b", &"a".repeat(64)] {
        let expected = format!("Subsets[{name:?}] must be a subset name");
        refused(RESOLVER, json!({"Subsets": {name: {}}}), &expected);
    }
}

#[test]
fn redirects_are_checked() {
    let redirect = |to: Value| json!({"Subsets": {"v1": {}}, "Redirect": to});
    accepted(RESOLVER, redirect(json!({"Datacenter": "dc2"})));
    accepted(RESOLVER, redirect(json!({"Service": "web", "ServiceSubset": "v1"})));
    accepted(RESOLVER, redirect(json!({"Service": "db", "ServiceSubset": "v9"})));
    accepted(RESOLVER, redirect(json!({"Service": "db", "Peer": "p"})));
    for (to, expected) in [
        (json!({}), " is required"),
        (json!({"ServiceSubset": "v1"}), ".ServiceSubset requires Service"),
        (json!({"Peer": "p"}), ".Peer requires Service"),
        (json!({"Service": "WEB", "ServiceSubset": "v9"}), ".ServiceSubset names the subset"),
        (json!({"Service": "db", "Peer": "p", "ServiceSubset": "v1"}), ".ServiceSubset cannot"),
        (json!({"Service": "db", "Peer": "p", "Datacenter": "dc2"}), ".Datacenter cannot"),
    ] {
        refused(RESOLVER, redirect(to), &format!("Redirect{expected}"));
    }
    let both = json!({"Redirect": {"Service": "db"}, "Failover": {"*": {"Service": "db"}}});
    refused(RESOLVER, both, "Redirect cannot be set together with Failover");
}

#[test]
fn failover_is_checked() {
    let failover = |key: &str, to: Value| json!({"Subsets": {"v1": {}}, "Failover": {key: to}});
    accepted(RESOLVER, failover("v1", json!({"ServiceSubset": "v1", "Datacenters": ["dc2"]})));
    let targets = json!([{"Peer": "p"}, {"Service": "db", "ServiceSubset": "v9"}]);
    accepted(RESOLVER, failover("*", json!({"Targets": targets})));
    refused(RESOLVER, failover("v9", json!({"Service": "db"})), r#"Failover["v9"] names the sub"#);
    for (to, expected) in [
        (json!({}), " is required"),
        (json!({"Datacenters": ["dc2", ""]}), ".Datacenters[1] is required"),
        (json!({"ServiceSubset": "v9"}), ".ServiceSubset names the subset"),
        (json!({"Targets": targets, "Datacenters": ["dc2"]}), ".Datacenters cannot be set"),
        (json!({"Targets": targets, "Service": "db"}), ".Service cannot be set"),
        (json!({"Targets": targets, "ServiceSubset": "v1"}), ".ServiceSubset cannot be set"),
        (json!({"Targets": [{"ServiceSubset": "v9"}]}), ".Targets[0].ServiceSubset names"),
        (json!({"Targets": [{"Peer": "p", "Datacenter": "dc2"}]}), ".Targets[0].Datacenter cannot"),
    ] {
        refused(RESOLVER, failover("*", to), &format!(r#"Failover["*"]{expected}"#));
    }
}

#[test]
fn each_balancer_setting_needs_its_policy() {
    for (field, value, right, wrong) in [
        ("RingHashConfig", json!({}), "ring_hash", "maglev"),
        ("LeastRequestConfig", json!({}), "least_request", ""),
        ("HashPolicies", json!([{"SourceIP": true}]), "maglev", "random"),
    ] {
        let with = |policy| json!({"LoadBalancer": {"Policy": policy, field: value}});
        accepted(RESOLVER, with(right));
        refused(RESOLVER, with(wrong), &format!("LoadBalancer.{field} requires"));
    }
}

#[test]
fn a_hash_policy_has_one_input() {
    let with = |policy| json!({"LoadBalancer": {"Policy": "ring_hash", "HashPolicies": [policy]}});
    let cookie =
        |field, config| json!({"Field": field, "FieldValue": "id", "CookieConfig": config});
    accepted(RESOLVER, with(cookie("cookie", json!({"TTL": "1h"}))));
    for (policy, expected) in [
        (json!({"Terminal": true}), " requires SourceIP, or Field"),
        (json!({"SourceIP": true, "Field": "header"}), ".Field cannot be set"),
        (json!({"SourceIP": true, "FieldValue": "id"}), ".FieldValue cannot be set"),
        (json!({"Field": "header"}), ".Field requires FieldValue"),
        (json!({"FieldValue": "id"}), ".FieldValue requires Field"),
        (cookie("header", json!({})), ".CookieConfig requires"),
        (cookie("cookie", json!({"Session": true, "TTL": "1h"})), ".CookieConfig.TTL cannot"),
    ] {
        refused(RESOLVER, with(policy), &format!("LoadBalancer.HashPolicies[0]{expected}"));
    }
}
