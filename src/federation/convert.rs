//! Turns legacy intentions into `service-intentions` entries that decide every call the same way.

use std::collections::{BTreeMap, HashSet};

use crate::catalog::{ApplyError, prepare_row};
use crate::model::config::{ConfigEntry, Intention, IntentionSource, ServiceIntentions};
use crate::model::{WILDCARD, folded};

/// What legacy intentions come to.
#[derive(Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Converted {
    /// By name.
    pub entries: Vec<ConfigEntry>,
    /// The IDs of rows that could never decide a call, and that entries cannot express.
    pub left_out: Vec<String>,
}

/// The entries that decide every call as `rows` do.
///
/// # Errors
///
/// If a row is invalid.
pub fn convert(mut rows: Vec<Intention>) -> Result<Converted, ApplyError> {
    rows.iter_mut().try_for_each(prepare_row)?;
    rows.sort_by(Intention::cmp_precedence);
    let (mut entries, mut left_out) = (BTreeMap::new(), Vec::new());
    let mut kept = HashSet::new();
    for row in rows {
        let (source, destination) = (folded(&row.source_name), folded(&row.destination_name));
        // A row with a wildcard namespace gains precedence in an entry, and could overtake one
        // that has always hidden it.
        let is_hidden = [source.clone(), WILDCARD.to_owned()]
            .into_iter()
            .any(|source| kept.contains(&(source, destination.clone())));
        if is_hidden || !row.reaches_default_namespace() {
            left_out.push(row.id);
            continue;
        }
        let entry = entries
            .entry(destination.clone())
            .or_insert_with(|| ServiceIntentions::new(&row.destination_name));
        let created = row.created_at.or(row.updated_at).unwrap_or_default();
        entry.sources.push(IntentionSource {
            legacy_create_time: Some(created),
            legacy_update_time: Some(row.updated_at.unwrap_or(created)),
            ..IntentionSource::of(&row)
        });
        kept.insert((source, destination));
    }
    entries.values_mut().for_each(ServiceIntentions::normalize_by_id);
    Ok(Converted { entries: entries.into_values().map(ConfigEntry::from).collect(), left_out })
}
