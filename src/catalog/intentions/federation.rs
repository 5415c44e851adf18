//! The steps of federation: the migration from the legacy table, and replication of the primary's entries.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::legacy_table::{IntentionFormat, refused};
use super::{ENTRIES_BY_LEGACY_ID, LEGACY_TABLE};
use crate::catalog::config::prepare_entry;
use crate::catalog::{ApplyError, Counted, HOME, Writer, compare, written};
use crate::model::Verb;
use crate::model::config::{ConfigEntry, ConfigKind, Intention};

/// A write that [`Federation`](crate::federation::Federation) makes. An [`Apply`](crate::Apply)
/// only carries it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FederationChange(pub(crate) FederationOp);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
pub(crate) enum FederationOp {
    /// Goes back to the legacy format, which hides the entries' intentions, if the entries still
    /// have this index and the switch has not been made.
    EnterLegacy { entries_index: u64 },
    /// An edit of the converted entries. It is refused after the switch, so that one from a former
    /// leader cannot undo a client's.
    Stage(EntryEdit),
    /// The primary's entries. The rules that span entries were checked there, and need not hold
    /// between two batches.
    Replicate(Vec<EntryEdit>),
    /// Empties the legacy table and switches the format, if the tables still have the indexes at
    /// which the entries were found complete.
    Switch { legacy_index: Option<u64>, entries_index: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum EntryEdit {
    Delete(ConfigKind, String),
    /// With any legacy fields that it has.
    Put(ConfigEntry),
}

pub(in crate::catalog) fn prepare_step(operation: &mut FederationOp) -> Result<(), ApplyError> {
    match operation {
        FederationOp::Stage(edit) => prepare_edit(edit),
        FederationOp::Replicate(edits) => edits.iter_mut().try_for_each(prepare_edit),
        FederationOp::EnterLegacy { .. } | FederationOp::Switch { .. } => Ok(()),
    }
}

pub(crate) fn prepare_edit(edit: &mut EntryEdit) -> Result<(), ApplyError> {
    match edit {
        EntryEdit::Put(ConfigEntry::ServiceIntentions(entry))
            if entry.sources.iter().any(|source| !source.legacy_id.is_empty()) =>
        {
            Arc::make_mut(entry).normalize_by_id();
            Ok(entry.validate_by_id()?)
        }
        EntryEdit::Put(entry) => prepare_entry(entry),
        EntryEdit::Delete(..) => Ok(()),
    }
}

impl Writer<'_> {
    pub(crate) fn federate(&mut self, operation: FederationOp) -> Result<(), ApplyError> {
        match operation {
            FederationOp::EnterLegacy { entries_index } => {
                compare(Verb::Cas, entries_index, Some(self.queries().intention_indexes().1))?;
                self.enter_legacy()?;
            }
            FederationOp::Stage(_) if !self.is_legacy() => {
                return Err(ApplyError::IntentionsMigrated);
            }
            FederationOp::Stage(edit) => self.edit_entry(edit),
            FederationOp::Replicate(edits) => {
                edits.into_iter().for_each(|edit| self.edit_entry(edit));
                self.edited_entries.clear();
            }
            FederationOp::Switch { .. } if self.queries().has_switched() => {}
            FederationOp::Switch { legacy_index, entries_index } => {
                let (legacy, entries) = self.queries().intention_indexes();
                compare(Verb::Cas, legacy_index.unwrap_or(legacy), Some(legacy))?;
                compare(Verb::Cas, entries_index, Some(entries))?;
                if legacy_index.is_some() {
                    self.require_converted()?;
                }
                written(self.txn.delete_all(&LEGACY_TABLE, |view| view.all(&LEGACY_TABLE)));
                // One index for both, so that a secondary can compare the two.
                self.raise(HOME, &[Counted::LegacyIntentions, Counted::ConfigEntries]);
                self.set_format(IntentionFormat::ConfigEntry);
            }
        }
        Ok(())
    }

    /// Indexes alone do not show it, since a restore can bring other rows at the same ones. Rows
    /// with a wildcard or another namespace may have been left out.
    fn require_converted(&self) -> Result<(), ApplyError> {
        let view = self.view();
        let is_missing = |row: &&Arc<Intention>| {
            row.is_within_default_namespace()
                && view.list(&ENTRIES_BY_LEGACY_ID, &row.id).first().is_none()
        };
        let missing = view.all(&LEGACY_TABLE).find(is_missing);
        missing.map_or(Ok(()), |row| Err(refused(row, "it is in no entry yet".to_owned())))
    }

    fn edit_entry(&mut self, edit: EntryEdit) {
        match edit {
            EntryEdit::Delete(kind, name) => self.delete_entry(kind, &name),
            EntryEdit::Put(entry) => self.put_entry(entry),
        }
    }
}
