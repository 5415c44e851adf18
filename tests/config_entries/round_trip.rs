use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use watchpost::config::{
    ConfigEntry, ConfigKind, Entry, Failover, Mesh, ServiceResolver, Split, Subset, Weight,
};

use crate::{decode, samples};

#[test]
fn every_field_of_every_kind_is_written_as_it_was_read() {
    let mut kinds = BTreeSet::new();
    for sample in samples() {
        let entry = decode(&sample);
        assert_eq!(json!(entry), sample);
        assert_eq!(sample["Kind"], entry.kind().as_str());
        assert_eq!(sample["Name"].as_str().unwrap_or(Mesh::NAME), entry.name());
        assert_eq!(sample["CreateIndex"], entry.create_index());
        assert_eq!(sample["ModifyIndex"], entry.modify_index());
        kinds.insert(entry.kind());
    }
    assert_eq!(kinds.len(), 9);
}

#[test]
fn every_weight_survives_and_whole_ones_have_no_fraction() {
    for hundredths in 0..=10_000 {
        let split = Split::new(Weight::from_hundredths(hundredths));
        let text = serde_json::to_string(&split).unwrap();
        assert_eq!(serde_json::from_str::<Split>(&text).unwrap(), split, "{text}");
    }
    let text = |percent| serde_json::to_string(&Weight::percent(percent)).unwrap();
    assert_eq!([text(90.0), text(33.335), text(0.004)], ["90", "33.34", "0"]);
}

#[test]
fn a_built_entry_writes_only_what_is_set() {
    let resolver = ServiceResolver::new("web")
        .with_subset("v1", Subset::new("Service.Port == 80"))
        .with_failover("*", Failover::new().with_datacenters(["dc2"]))
        .with_connect_timeout(Duration::from_secs(90))
        .with_meta("team", "core");
    let expected = json!({
        "Kind": "service-resolver",
        "Name": "web",
        "Subsets": {"v1": {"Filter": "Service.Port == 80"}},
        "Failover": {"*": {"Datacenters": ["dc2"]}},
        "ConnectTimeout": "1m30s",
        "Meta": {"team": "core"},
        "CreateIndex": 0,
        "ModifyIndex": 0,
    });
    assert_eq!(json!(resolver), expected);
    let entry = ConfigEntry::from(resolver.clone());
    assert_eq!(entry, decode(&expected));
    assert_eq!((entry.kind(), &*entry.meta()["team"]), (ConfigKind::ServiceResolver, "core"));
    assert_eq!(**ServiceResolver::of(&entry).unwrap(), resolver);
    assert_eq!(Mesh::of(&entry), None);
}

#[test]
fn the_struct_of_a_kind_reads_no_other_kind() {
    let read = |json: Value| serde_json::from_value::<ServiceResolver>(json);
    assert_eq!(read(json!({"Name": "web"})).unwrap(), ServiceResolver::new("web"));
    assert_eq!(
        read(json!({"Kind": "mesh"})).unwrap_err().to_string(),
        "Kind: expected kind service-resolver, not mesh"
    );
}
