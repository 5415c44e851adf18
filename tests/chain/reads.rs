//! Which entries the compiler asks for, and so which a reader of the chain watches.

use serde_json::json;
use watchpost::chain::compile;

use crate::support::*;

#[test]
fn a_redirect_reads_neither_the_router_nor_the_splitter_of_its_destination() {
    let (_, asked) = traced(&request(), &[redirect("main", json!({"Service": "other"}))]);
    assert_eq!(
        asked,
        [
            "proxy-defaults/global",
            "service-defaults/main",
            "service-defaults/other",
            "service-resolver/main",
            "service-resolver/other",
            "service-router/main",
            "service-splitter/main",
        ]
    );
}

#[test]
fn of_a_service_that_only_splits_nothing_else_is_read() {
    let entries = [all_http(), split("main", &[(100.0, "via")]), split("via", &[(100.0, "end")])];
    let (_, mut asked) = traced(&request(), &entries);
    asked.retain(|it| it.ends_with("/via"));
    assert_eq!(asked, ["service-splitter/via"]);
}

#[test]
fn skipped_nodes_are_not_read_when_the_override_makes_a_difference_anyway() {
    let (_, asked) = traced(&request().with_protocol("tcp"), &[all_http()]);
    assert_eq!(asked, ["proxy-defaults/global", "service-defaults/main", "service-resolver/main"]);
}

#[test]
fn an_answer_of_the_wrong_kind_counts_as_none() {
    let entry = speaks("main", "grpc");
    assert_eq!(compile(&request(), |_, _| Some(entry.clone())), Ok(chain(&[entry])));
}
