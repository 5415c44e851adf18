use serde_json::{Value, json};

use super::{accepted, read, refused, says};
use crate::model::config::IntentionAction::{Allow, Deny};
use crate::model::config::intention::legacy_hash;
use crate::model::config::{Entry, Intention, IntentionSource, ServiceIntentions};

const KIND: &str = "service-intentions";
const TIME: &str = "2026-01-02T03:04:05.000000006Z";

fn changed(mut base: Value, changes: &Value) -> Value {
    base.as_object_mut().expect("an object").extend(changes.as_object().expect("too").clone());
    base
}

fn legacy_source(changes: &Value) -> Value {
    let source = json!({
        "Name": "api", "Action": "allow",
        "LegacyID": "id-1", "LegacyCreateTime": TIME, "LegacyUpdateTime": TIME,
    });
    changed(source, changes)
}

fn legacy_entry(fields: Value) -> ServiceIntentions {
    let mut entry = ServiceIntentions::of(&read(KIND, fields)).expect("its kind").as_ref().clone();
    entry.normalize_by_id();
    entry
}

/// The intention between two `namespace/name` pairs.
fn between(source: &str, destination: &str) -> Intention {
    let [(source_namespace, source), (destination_namespace, destination)] =
        [source, destination].map(|side| side.split_once('/').expect("two parts"));
    let mut intention = Intention::new(source, destination, Allow);
    intention.source_namespace = source_namespace.into();
    intention.destination_namespace = destination_namespace.into();
    intention.normalize();
    intention
}

#[test]
fn precedence_ranks_the_destination_above_the_source() {
    let sides = ["a/b", "a/*", "*/*"];
    let table = sides.map(|to| sides.map(|from| between(from, to).precedence));
    assert_eq!(table, [[9, 8, 7], [6, 5, 4], [3, 2, 1]]);
    assert_eq!(between("/web", "/db"), Intention::new("web", "db", Allow));
}

#[test]
fn ties_are_ordered_by_peer_source_and_destination_ignoring_case() {
    let sorted = [
        between("a/z", "z/z"),
        between("b/a", "a/z"),
        between("b/a", "b/a"),
        between("b/a", "b/B"),
        between("b/B", "a/a"),
        between("a/a", "a/a").with_source_peer("east"),
        between("a/*", "a/a"),
    ];
    let mut shuffled = sorted.clone();
    shuffled.reverse();
    shuffled.sort_by(Intention::cmp_precedence);
    assert_eq!(shuffled, sorted);
}

#[test]
fn the_hash_and_the_size_estimate_are_consuls() {
    let texts = "the-id the-description source-ns source-name dest-ns dest-name source-type action";
    let hash = legacy_hash(texts.split(' '), 123, ["meta1", "one", "meta2", "two"]);
    assert_eq!(
        hash.map(|byte| format!("{byte:02x}")).concat(),
        "208955db6934ce89d8b92e3a85b6ea43b223169394132ae481fe0e349199e98d"
    );
    let plain = Intention::new("web", "db", Allow);
    assert_eq!(plain.estimate_size(), 86);
    assert_eq!(plain.with_id("x").with_description("é").with_meta("k", "vv").estimate_size(), 91);
}

#[test]
fn sources_are_ranked_and_keep_their_order_within_a_rank() {
    let sources = ["*", "web", "api"].map(|name| json!({"Name": name, "Action": "deny"}));
    for (destination, exact, wild) in [("db", 9, 8), ("*", 6, 5)] {
        let stored = accepted(KIND, json!({"Name": destination, "Sources": sources}));
        let ranks =
            [0, 1, 2].map(|n| &stored["Sources"][n]).map(|s| [&s["Name"], &s["Precedence"]]);
        assert_eq!(json!(ranks), json!([["web", exact], ["api", exact], ["*", wild]]));
    }
}

#[test]
fn an_ordinary_write_erases_ids_and_times_but_will_not_lose_meta() {
    let fields = json!({"Sources": [legacy_source(&json!({}))]});
    says(read(KIND, fields.clone()).validate(), "Sources[0].LegacyID must be omitted");
    assert_eq!(
        accepted(KIND, fields)["Sources"],
        json!([{"Name": "api", "Action": "allow", "Precedence": 9, "Type": "consul"}])
    );
    let with_meta = json!({"Sources": [legacy_source(&json!({"LegacyMeta": {"a": "b"}}))]});
    refused(KIND, with_meta, "Sources[0].LegacyMeta must be omitted");
}

#[test]
fn a_source_is_named_once_and_has_an_action_or_permissions() {
    let api = json!({"Name": "api", "Action": "allow"});
    let with = |changes: &Value| json!({"Sources": [api, changed(api.clone(), changes)]});
    let permissions = json!([{"Action": "deny", "HTTP": {"Methods": ["put"]}}]);
    let l7 = json!({"Name": "a", "Action": "", "Permissions": permissions});
    accepted(KIND, with(&json!({"Peer": "east", "Description": "x".repeat(512)})));
    let stored = accepted(KIND, with(&l7));
    assert_eq!(stored["Sources"][1]["Permissions"][0]["HTTP"]["Methods"], json!(["PUT"]));
    for (changes, expected) in [
        (json!({"Name": "API"}), ".Name is a duplicate"),
        (json!({"Name": ""}), ".Name is required"),
        (json!({"Name": "api-*"}), ".Name must be a name, or the wildcard"),
        (json!({"Peer": "*"}), ".Peer cannot be the wildcard"),
        (json!({"Action": ""}), " requires an Action"),
        (json!({"Permissions": permissions}), ".Action cannot be set together with Permissions"),
        (json!({"Description": "x".repeat(513)}), ".Description exceeds the limit of 512"),
    ] {
        refused(KIND, with(&changes), &format!("Sources[1]{expected}"));
    }
    refused(KIND, json!({}), "Sources is required");
    refused(KIND, json!({"Name": "w*", "Sources": [api]}), "Name must be a name, or the wildcard");
    refused(KIND, json!({"Name": "*", "Sources": [l7]}), "Sources[0].Permissions cannot be set");
}

#[test]
fn a_permission_has_an_action_and_a_test() {
    let allow = |http: Value| json!({"Action": "allow", "HTTP": http});
    for (permission, expected) in [
        (json!({"HTTP": {"PathExact": "/"}}), "Action must be"),
        (allow(Value::Null), "HTTP is required"),
        (allow(json!({})), "HTTP is required"),
        (allow(json!({"PathExact": "/", "PathPrefix": "/"})), "HTTP requires at most one"),
        (allow(json!({"PathPrefix": "a"})), "HTTP.PathPrefix must be a path"),
        (allow(json!({"Header": [{"Name": "x"}]})), "HTTP.Header[0] requires exactly one"),
        (allow(json!({"Methods": ["FETCH"]})), "HTTP.Methods[0] must be"),
    ] {
        let fields = json!({"Sources": [{"Name": "api", "Permissions": [permission]}]});
        refused(KIND, fields, &format!("Sources[0].Permissions[0].{expected}"));
    }
}

#[test]
fn a_legacy_entry_has_ids_and_times_and_nothing_newer() {
    let entry = |changes: &Value| legacy_entry(json!({"Sources": [legacy_source(changes)]}));
    let valid = entry(&json!({"LegacyMeta": {"a": "b"}}));
    assert_eq!(valid.validate_by_id(), Ok(()));
    says(valid.clone().with_meta("a", "b").validate_by_id(), "Meta must be omitted");
    let twice = valid.clone().with_source(valid.sources[0].clone());
    says(twice.validate_by_id(), "Sources[1].Name is a duplicate");
    for (changes, expected) in [
        (json!({"LegacyID": ""}), "LegacyID is required"),
        (json!({"LegacyCreateTime": null}), "LegacyCreateTime is required"),
        (json!({"LegacyUpdateTime": "0001-01-01T00:00:00Z"}), "LegacyUpdateTime is required"),
        (json!({"LegacyMeta": {"a": "b".repeat(513)}}), r#"LegacyMeta["a"] exceeds"#),
        (json!({"Action": ""}), "Action must be"),
        (json!({"Peer": "east"}), "Peer must be omitted"),
        (json!({"Permissions": [{}]}), "Permissions must be omitted"),
    ] {
        says(entry(&changes).validate_by_id(), &format!("Sources[0].{expected}"));
    }
}

#[test]
fn a_legacy_row_may_be_in_any_namespace() {
    assert_eq!(between("*/*", "team/db").validate_legacy(), Ok(()));
    for (changes, expected) in [
        (json!({"SourceNS": ""}), "SourceNS is required"),
        (json!({"DestinationName": ""}), "DestinationName is required"),
        (json!({"DestinationNS": "te*"}), "DestinationNS must be a name"),
        (json!({"SourceName": "we*"}), "SourceName must be a name"),
        (json!({"SourceNS": "*"}), "SourceName must be the wildcard"),
        (json!({"DestinationNS": "*"}), "DestinationName must be the wildcard"),
        (json!({"SourcePeer": "east"}), "SourcePeer must be omitted"),
        (json!({"Permissions": [{}]}), "Permissions must be omitted"),
        (json!({"Action": ""}), "Action must be"),
        (json!({"Description": "x".repeat(513)}), "Description exceeds"),
        (json!({"Meta": {"a": "b".repeat(513)}}), r#"Meta["a"] exceeds"#),
    ] {
        let row = changed(json!(Intention::new("web", "db", Deny)), &changes);
        says(serde_json::from_value::<Intention>(row).unwrap().validate_legacy(), expected);
    }
}

#[test]
fn sources_read_back_as_the_intentions_that_they_came_from() {
    let later = serde_json::from_value(json!(TIME)).unwrap();
    let mut by_id = Intention::new("*", "db", Deny)
        .with_id("id-1")
        .with_description("closed")
        .with_meta("own", "1")
        .with_created_at(Default::default())
        .with_updated_at(later);
    let mut by_name = Intention::new("web", "db", Allow).with_source_peer("east");
    let mut entry = ServiceIntentions::new("db")
        .with_meta("shared", "2")
        .with_source(IntentionSource::of(&by_id))
        .with_source(IntentionSource::of(&by_name));
    (entry.create_index, entry.modify_index) = (4, 5);
    (by_id.create_index, by_id.modify_index) = (4, 5);
    (by_name.create_index, by_name.modify_index) = (4, 5);
    assert_eq!(
        Vec::from_iter(entry.sources.iter().map(|source| entry.intention(source))),
        [by_id, by_name.with_meta("shared", "2")]
    );
}
