use serde_json::{Value, json};
use watchpost::config::{HttpPermission, Intention, IntentionAction, IntentionPermission};

fn read(json: Value) -> Result<Intention, String> {
    serde_json::from_value(json).map_err(|error| error.to_string())
}

#[test]
fn a_row_with_an_id_round_trips_and_its_hash_is_derived() {
    let row = json!({
        "ID": "f513eb7d-0cef-0cd1-be9d-694a76f1d766",
        "SourceNS": "default", "SourceName": "admin",
        "DestinationNS": "default", "DestinationName": "payments",
        "SourceType": "consul", "Action": "allow", "Meta": {"team": "core"}, "Precedence": 9,
        "CreatedAt": "2026-12-25T12:03:38.861011303Z", "UpdatedAt": "2026-12-26T00:00:00Z",
        "Hash": "GdI+QftGTXxSwvc8DC2v6Y+ItuEwXhOneD8JGISrnRc=",
        "CreateIndex": 206, "ModifyIndex": 207,
    });
    let mut sent = row.clone();
    sent["Hash"] = json!("c3RhbGU=");
    sent["DefaultAddr"] = json!("");
    sent["DefaultPort"] = json!(0);
    assert_eq!(json!(read(sent).unwrap()), row);
}

#[test]
fn a_row_without_an_id_has_no_hash_or_times() {
    let reads = HttpPermission::new().with_methods(["GET"]);
    let intention = Intention::new("*", "db", IntentionAction::Unset)
        .with_source_peer("east")
        .with_permission(IntentionPermission::new(IntentionAction::Allow, reads));
    let mut row = json!({
        "SourceNS": "default", "SourceName": "*", "SourcePeer": "east", "SourceType": "consul",
        "DestinationNS": "default", "DestinationName": "db",
        "Permissions": [{"Action": "allow", "HTTP": {"Methods": ["GET"]}}],
        "Precedence": 8, "CreateIndex": 0, "ModifyIndex": 0,
    });
    assert_eq!(json!(intention), row);
    row["CreatedAt"] = json!("0001-01-01T00:00:00Z");
    row["SourceType"] = json!("");
    row["SourcePartition"] = json!("default");
    assert_eq!(read(row), Ok(intention));
}

#[test]
fn what_a_row_cannot_hold_is_refused() {
    for (key, expected) in [
        ("SourceType", r#"SourceType: the source type must be "consul""#),
        ("Action", "Action: unknown intention action"),
        ("SourcePartition", r#"SourcePartition: "other" is unsupported"#),
        ("DestinationPartition", r#"DestinationPartition: "other" is unsupported"#),
        ("SourceSamenessGroup", "SourceSamenessGroup: this setting is unsupported"),
    ] {
        let message = read(json!({key: "other"})).unwrap_err();
        assert!(message.starts_with(expected), "{message}");
    }
}
