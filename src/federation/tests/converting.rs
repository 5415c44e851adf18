use super::{allow, deny};
use crate::federation::convert::convert;
use crate::model::config::{Entry, Intention, ServiceIntentions};

/// Each entry as `destination: id/source/precedence ...`, and the IDs that are left out.
fn converted(rows: &[Intention]) -> (Vec<String>, Vec<String>) {
    let outcome = convert(rows.to_vec()).expect("the rows are valid");
    let backwards = convert(rows.iter().rev().cloned().collect());
    assert_eq!(backwards.as_ref(), Ok(&outcome), "the order of the rows matters");
    let entries = outcome.entries.iter().filter_map(ServiceIntentions::of).map(|entry| {
        assert_eq!(entry.validate_by_id(), Ok(()));
        let sources = entry.sources.iter();
        let sources = sources.map(|it| format!(" {}/{}/{}", it.legacy_id, it.name, it.precedence));
        format!("{}:{}", entry.name, String::from_iter(sources))
    });
    (entries.collect(), outcome.left_out)
}

#[track_caller]
fn assert_converts(rows: &[Intention], entries: &[&str], left_out: &[&str]) {
    let found = converted(rows);
    assert_eq!(found.0, entries);
    assert_eq!(found.1, left_out);
}

#[test]
fn each_destination_gets_an_entry_with_its_sources_by_precedence() {
    let rows = [
        allow("a", "api", "db"),
        deny("b", "web", "db"),
        allow("c", "*", "web"),
        deny("d", "*", "api"),
        deny("e", "intern", "*"),
        deny("f", "contractor", "*"),
        allow("g", "*", "*"),
    ];
    let entries =
        ["*: f/contractor/6 e/intern/6 g/*/5", "api: d/*/8", "db: a/api/9 b/web/9", "web: c/*/8"];
    assert_converts(&rows, &entries, &[]);
    assert_converts(&[], &[], &[]);
}

#[test]
fn a_wildcard_namespace_becomes_the_default_unless_that_is_taken() {
    assert_converts(&[allow("a", "*/*", "db")], &["db: a/*/8"], &[]);
    assert_converts(&[allow("a", "*/*", "db"), deny("b", "*", "db")], &["db: b/*/8"], &["a"]);
}

#[test]
fn of_rows_that_collapse_to_the_same_names_the_highest_stays() {
    let rows = [allow("1", "*/*", "*/*"), allow("2", "*", "*/*"), deny("4", "*/*", "*")];
    assert_converts(&rows, &["*: 4/*/5"], &["2", "1"]);
}

#[test]
fn a_hidden_row_does_not_overtake_the_one_that_hid_it() {
    assert_converts(&[allow("a", "web", "*/*"), deny("b", "*", "*")], &["*: b/*/5"], &["a"]);
    let partly_hidden = [allow("a", "web", "*/*"), deny("b", "*", "db")];
    assert_converts(&partly_hidden, &["*: a/web/6", "db: b/*/8"], &[]);
}

#[test]
fn rows_of_another_namespace_are_left_out_even_beside_a_wildcard() {
    let rows = [
        deny("a", "team/web", "db"),
        deny("b", "*/*", "team/db"),
        deny("c", "team/*", "*/*"),
        allow("d", "DEFAULT/web", "Default/db"),
    ];
    assert_converts(&rows, &["db: d/web/9"], &["a", "b", "c"]);
}

#[test]
fn destinations_that_differ_in_case_share_an_entry() {
    let rows = [allow("a", "api", "DB"), deny("b", "web", "db")];
    assert_converts(&rows, &["DB: a/api/9 b/web/9"], &[]);
}

#[test]
fn an_invalid_row_is_named() {
    let error = convert(vec![allow("a", "api", "db"), allow("b", "web*", "db")]).unwrap_err();
    let expected = r#"intention "b" (from "web*" to "db"): SourceName"#;
    assert!(error.to_string().starts_with(expected), "{error}");
}
