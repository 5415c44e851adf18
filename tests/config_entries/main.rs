//! The JSON of config entries and intentions.

mod decoding;
mod envoy;
mod intentions;
mod messages;
mod round_trip;

use serde_json::Value;
use watchpost::config::ConfigEntry;

#[track_caller]
fn decode(json: &Value) -> ConfigEntry {
    serde_json::from_str(&json.to_string()).expect("the entry decodes")
}

/// Entries of every kind, as they are written out. Between them they set every field.
fn samples() -> Vec<Value> {
    serde_json::from_str(include_str!("every_field.json")).expect("the samples are JSON")
}
