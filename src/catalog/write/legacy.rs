//! Writing legacy intentions, replicated entries, and the switch from one format to the other.

use std::sync::Arc;

use super::txn::compare;
use super::{Writer, config, written};
use crate::catalog::counters::Counted;
use crate::catalog::entries::{ENTRIES_BY_LEGACY_ID, HOME};
use crate::catalog::legacy::{EntryEdit, FederationOp, LEGACY, LEGACY_BY_NAMES};
use crate::catalog::{ApplyError, CatalogView, IntentionFormat};
use crate::model::Verb;
use crate::model::entry::{ConfigEntry, ConfigKind, Intention};

fn refused(row: &Intention, cause: String) -> ApplyError {
    ApplyError::LegacyIntention { intention: row.describe(), cause }
}

pub(crate) fn prepare_row(row: &mut Intention) -> Result<(), ApplyError> {
    row.prepare_for_legacy_table().map_err(|cause| refused(row, cause))
}

pub(super) fn prepare(operation: &mut FederationOp) -> Result<(), ApplyError> {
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
            Arc::make_mut(entry).normalize_legacy();
            Ok(entry.validate_legacy()?)
        }
        EntryEdit::Put(entry) => config::prepare(entry),
        EntryEdit::Delete(..) => Ok(()),
    }
}

impl Writer<'_> {
    /// Clients' edits would be lost, or not be seen, while the legacy table answers.
    pub(super) fn require_writable(&self, kind: ConfigKind) -> Result<(), ApplyError> {
        let is_frozen = kind == ConfigKind::ServiceIntentions && self.is_legacy();
        if is_frozen { Err(ApplyError::IntentionsReadOnly) } else { Ok(()) }
    }

    pub(super) fn edit_legacy(
        &mut self,
        delete: &[String],
        put: Vec<Intention>,
    ) -> Result<(), ApplyError> {
        let entries = || self.queries().config_entries(ConfigKind::ServiceIntentions).value;
        // They would be hidden, and then removed by the migration.
        if !self.is_legacy() && !entries().is_empty() {
            return Err(ApplyError::IntentionsMigrated);
        }
        self.enter_legacy()?;
        let mut changed = Vec::new();
        for id in delete {
            self.delete_legacy(id);
        }
        // All go before any returns, so that two can trade names.
        for mut row in put {
            let old = self.view().get(&LEGACY, &row.id).map(Arc::as_ref);
            row.created_at = old.and_then(|old| old.created_at).or(row.created_at);
            if self.stamp(&mut row, old) {
                self.delete_legacy(&row.id);
                changed.push(row);
            }
        }
        changed.into_iter().try_for_each(|row| self.insert_legacy(row))
    }

    pub(super) fn federate(&mut self, operation: FederationOp) -> Result<(), ApplyError> {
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
                written(self.txn.delete_all(&LEGACY, |view| view.all(&LEGACY)));
                // One index for both, so that a secondary can compare the two.
                self.raise(HOME, [Counted::LegacyIntentions, Counted::ConfigEntries]);
                self.set_format(IntentionFormat::ConfigEntry)?;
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
        let missing = view.all(&LEGACY).find(is_missing);
        missing.map_or(Ok(()), |row| Err(refused(row, "it is in no entry yet".to_owned())))
    }

    fn edit_entry(&mut self, edit: EntryEdit) {
        match edit {
            EntryEdit::Delete(kind, name) => self.delete_entry(kind, &name),
            EntryEdit::Put(entry) => self.put_entry(entry),
        }
    }

    fn enter_legacy(&mut self) -> Result<(), ApplyError> {
        if self.queries().has_switched() {
            return Err(ApplyError::IntentionsMigrated);
        }
        self.set_format(IntentionFormat::Legacy)
    }

    fn set_format(&mut self, format: IntentionFormat) -> Result<(), ApplyError> {
        self.put_metadata(IntentionFormat::KEY.to_owned(), format.as_str().to_owned())
    }

    fn insert_legacy(&mut self, row: Intention) -> Result<(), ApplyError> {
        let names = (
            &*row.destination_name,
            &*row.source_name,
            &*row.destination_namespace,
            &*row.source_namespace,
        );
        let rival = self.view().get(&LEGACY, &row.id).or(self.view().get(&LEGACY_BY_NAMES, names));
        if let Some(rival) = rival {
            return Err(refused(&row, format!("it duplicates {}", rival.describe())));
        }
        written(self.txn.put(&LEGACY, Arc::new(row)));
        self.raise(HOME, [Counted::LegacyIntentions]);
        Ok(())
    }

    fn delete_legacy(&mut self, id: &str) {
        if written(self.txn.delete(&LEGACY, id)).is_some() {
            self.raise(HOME, [Counted::LegacyIntentions]);
        }
    }

    fn is_legacy(&self) -> bool {
        self.queries().intention_format().value == IntentionFormat::Legacy
    }

    fn queries(&self) -> CatalogView<'_, 'static> {
        CatalogView::new(self.view())
    }
}
