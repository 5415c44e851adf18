//! Reads a saved list of legacy intentions.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use super::error::describe;
use super::split::Splitter;
use super::{FileError, FileErrorKind};
use crate::model::config::Intention;
use crate::model::{ConfigValue, clip, folded};

/// Reads a saved answer of Consul's `GET /v1/connect/intentions`, or the same rows as JSON Lines.
/// Give them to [`Command::legacy_intentions`](crate::Command::legacy_intentions). `[]` and
/// `null` hold no rows.
///
/// # Errors
///
/// At the first row that cannot be read, breaks a rule or repeats an earlier one. It is named by
/// its line, its position and its ID. An empty or blank file is refused too, since to take a failed
/// download for no intentions would allow every call.
pub fn read_legacy_intentions(input: impl Read) -> Result<Vec<Intention>, FileError> {
    let (mut splitter, mut rows) = (Splitter::new(input), Vec::new());
    let (mut by_id, mut by_names) = (HashMap::new(), HashMap::new());
    while let Some((line, json)) = splitter.next_record()? {
        // Go writes an empty list so.
        if rows.is_empty() && json == b"null" {
            if splitter.has_met_array() || splitter.next_record()?.is_some() {
                return Err(FileErrorKind::InvalidField("intention 1: it is null".into()).at(line));
            }
            return Ok(rows);
        }
        let number = rows.len() + 1;
        let fault = |cause: String| {
            let id = serde_json::from_slice(json).ok().and_then(id_in);
            let id = id.map(|id| format!(" (ID {:?})", clip(&id))).unwrap_or_default();
            FileErrorKind::InvalidField(format!("intention {number}{id}: {cause}")).at(line)
        };
        let text = std::str::from_utf8(json).map_err(|_| FileErrorKind::NotUtf8.at(line))?;
        let mut row: Intention =
            serde_json::from_str(text).map_err(|error| fault(describe(&error, line)))?;
        row.prepare_for_legacy_table().map_err(fault)?;
        if let Some(earlier) = by_id.insert(folded(&row.id), number) {
            return Err(fault(format!("intention {earlier} has the same ID")));
        }
        if let Some(earlier) = by_names.insert(row.folded_names(), number) {
            return Err(fault(format!("intention {earlier} has the same source and destination")));
        }
        rows.push(row);
    }
    if rows.is_empty() && !splitter.has_met_array() {
        return Err(FileErrorKind::Empty.at(1));
    }
    Ok(rows)
}

fn id_in(row: BTreeMap<String, ConfigValue>) -> Option<String> {
    let (_, id) = row.iter().find(|(key, _)| key.eq_ignore_ascii_case("ID"))?;
    id.as_str().filter(|id| !id.is_empty()).map(str::to_owned)
}
