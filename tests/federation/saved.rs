//! Intentions that were saved from Consul, and what Consul decided by them.

use serde_json::Value;
use watchpost::federation::{FederationOptions, Stage, read_legacy_intentions};

use crate::support::{Datacenter, Waiting, put};

const INTENTIONS: &str = include_str!("../data/legacy-intentions.json");
const DECISIONS: &str = include_str!("../data/intention-decisions.json");

const KEPT: [&str; 12] = [
    "ID",
    "Description",
    "SourceNS",
    "SourceName",
    "DestinationNS",
    "DestinationName",
    "SourceType",
    "Action",
    "Meta",
    "Precedence",
    "CreatedAt",
    "UpdatedAt",
];

fn loaded() -> Datacenter {
    Datacenter::with(put(read_legacy_intentions(INTENTIONS.as_bytes()).expect("it is valid")))
}

#[track_caller]
fn assert_agrees_with_consul(datacenter: &Datacenter) {
    let decisions: Vec<(String, String, bool)> = serde_json::from_str(DECISIONS).expect("JSON");
    assert_eq!(decisions.len(), 81);
    for (source, destination, allowed) in decisions {
        assert_eq!(datacenter.allows(&source, &destination), allowed, "{source}>{destination}");
    }
    let saved: Vec<Value> = serde_json::from_str(INTENTIONS).expect("JSON");
    let listed = datacenter.ask(|view| view.intentions().value);
    assert_eq!((listed.len(), saved.len()), (27, 27));
    for (ours, theirs) in listed.into_iter().zip(saved) {
        assert_eq!(datacenter.ask(|view| view.intention(&ours.id).value).as_ref(), Some(&ours));
        let ours = serde_json::to_value(ours).expect("an intention is JSON");
        for key in KEPT {
            let is_empty = theirs[key] == "" || theirs[key] == serde_json::json!({});
            let is_kept = ours[key] == theirs[key] || is_empty && ours[key].is_null();
            assert!(is_kept, "{key} of {theirs} is {}", ours[key]);
        }
    }
}

#[test]
fn a_primary_agrees_after_every_write() {
    let primary = loaded();
    let (leader, gate) = primary.lead_gated(FederationOptions::primary());
    let mut writes = 0;
    while primary.is_legacy() {
        assert_agrees_with_consul(&primary);
        gate.pass(1);
        writes += 1;
    }
    assert_agrees_with_consul(&primary);
    assert_eq!(writes, primary.entry_names().len() + 1);
    assert!(leader.reaches(Stage::Done).left_out.is_empty());
    assert_eq!(primary.ask(|view| view.legacy_intentions().value), []);
}

#[test]
fn a_secondary_agrees_after_every_write() {
    let (primary, secondary) = (loaded(), Datacenter::new());
    let (leader, gate) = secondary.lead_gated(primary.as_primary());
    gate.pass(1);
    assert!(secondary.is_legacy());
    assert_agrees_with_consul(&secondary);

    drop(primary.migrate());
    // The primary's identity.
    gate.pass(1);
    assert_agrees_with_consul(&secondary);
    gate.pass(1);
    assert!(secondary.is_legacy());
    assert_eq!(secondary.entry_names(), primary.entry_names());
    assert_agrees_with_consul(&secondary);

    gate.pass(1);
    leader.reaches(Stage::Done);
    assert_agrees_with_consul(&secondary);
    assert_eq!(secondary.ask(|view| view.legacy_intentions().value), []);
}

#[test]
fn a_secondary_that_joins_afterwards_agrees() {
    let (primary, secondary) = (loaded(), Datacenter::new());
    drop(primary.migrate());
    secondary.lead(primary.as_primary()).reaches(Stage::Done);
    assert_agrees_with_consul(&secondary);
}
