//! Normalisation and validation, which only the catalog can reach.

mod defaults;
mod gateways;
mod intentions;
mod routing;

use serde_json::{Value, json};

use super::*;

/// An entry of `kind` with the given fields, named `web` unless they say otherwise.
fn read(kind: &str, mut fields: Value) -> ConfigEntry {
    fields["Kind"] = json!(kind);
    if kind != "mesh" && fields.get("Name").is_none() {
        fields["Name"] = json!("web");
    }
    serde_json::from_value(fields).expect("the entry decodes")
}

fn normalized(kind: &str, fields: Value) -> ConfigEntry {
    let mut entry = read(kind, fields);
    entry.normalize();
    let mut again = entry.clone();
    again.normalize();
    assert_eq!(again, entry, "normalising twice changes nothing");
    entry
}

/// Returns the entry as it would be stored.
#[track_caller]
fn accepted(kind: &str, fields: Value) -> Value {
    let entry = normalized(kind, fields);
    assert_eq!(entry.validate(), Ok(()));
    json!(entry)
}

/// `expected` is the field's path, and the start of what is said about it.
#[track_caller]
fn refused(kind: &str, fields: Value, expected: &str) {
    says(normalized(kind, fields).validate(), expected);
}

#[track_caller]
fn says(verdict: Result<(), InvalidEntry>, expected: &str) {
    let error = verdict.expect_err(expected);
    let found = format!("{} {}", error.field, error.cause);
    assert!(found.starts_with(expected), "{found:?} does not start with {expected:?}");
}

#[test]
fn an_error_names_the_kind_the_entry_the_field_and_the_cause() {
    let error = read("service-resolver", json!({"DefaultSubset": "v9"})).validate().unwrap_err();
    assert_eq!((error.kind, &*error.name), (ConfigKind::ServiceResolver, "web"));
    assert_eq!(error.cause, EntryFault::UnknownSubset("v9".into()));
    assert_eq!(
        error.to_string(),
        r#"invalid service-resolver "web": DefaultSubset names the subset "v9", which is not in Subsets"#
    );
}

#[test]
fn long_text_is_cut_short_in_errors() {
    let long = "X".repeat(100_000);
    let entry = read("service-resolver", json!({"Name": long, "Subsets": {&long: {}}}));
    assert!(entry.validate().unwrap_err().to_string().len() < 400);
}

#[test]
fn a_name_is_required() {
    for kind in [
        "service-defaults",
        "service-resolver",
        "service-splitter",
        "service-router",
        "ingress-gateway",
        "service-intentions",
    ] {
        refused(kind, json!({"Name": ""}), "Name is required");
    }
}

#[test]
fn meta_is_limited() {
    let pairs = |count| (0..count).map(|n| (format!("k{n}"), json!(""))).collect::<Value>();
    accepted("mesh", json!({"Meta": pairs(64)}));
    accepted("mesh", json!({"Meta": {"k".repeat(128): "v".repeat(512)}}));
    refused("mesh", json!({"Meta": pairs(65)}), "Meta exceeds the limit of 64 pairs");
    let long_value = json!({"Meta": {"k": "v".repeat(513)}});
    refused("service-router", long_value, r#"Meta["k"] exceeds the limit of 512 bytes"#);
    let error = read("mesh", json!({"Meta": {"k".repeat(129): ""}})).validate().unwrap_err();
    assert_eq!(error.cause, EntryFault::OverLimit { limit: 128, unit: "bytes in a key" });
}

#[test]
fn setting_indexes_leaves_other_holders_of_the_entry_alone() {
    let before = ConfigEntry::from(Mesh::new());
    let mut after = before.clone();
    after.set_indexes((3, 7));
    assert_eq!((after.create_index(), after.modify_index()), (3, 7));
    assert_eq!((before.create_index(), before.modify_index()), (0, 0));
}
