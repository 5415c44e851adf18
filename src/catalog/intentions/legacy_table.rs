//! Writing the legacy table, and knowing whether it or the config entries are in use.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{LEGACY_BY_NAMES, LEGACY_TABLE};
use crate::catalog::{ApplyError, CatalogView, Counted, HOME, Indexed, Writer, written};
use crate::model::config::{ConfigKind, Intention};

/// Where a catalog's intentions are read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum IntentionFormat {
    /// The legacy table. Clients cannot write intentions until it has been migrated.
    Legacy,
    /// `service-intentions` entries.
    ConfigEntry,
}

impl IntentionFormat {
    /// The key of the system metadata that records the format.
    pub const KEY: &str = "intention-format";

    /// The value under that key.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Legacy => "legacy",
            Self::ConfigEntry => "config-entry",
        }
    }
}

pub(super) fn refused(row: &Intention, cause: String) -> ApplyError {
    ApplyError::LegacyIntention { intention: row.describe(), cause }
}

pub(crate) fn prepare_row(row: &mut Intention) -> Result<(), ApplyError> {
    row.prepare_for_legacy_table().map_err(|cause| refused(row, cause))
}

impl Writer<'_> {
    /// Clients' edits would be lost, or not be seen, while the legacy table answers.
    pub(crate) fn require_writable(&self, kind: ConfigKind) -> Result<(), ApplyError> {
        let is_frozen = kind == ConfigKind::ServiceIntentions && self.is_legacy();
        if is_frozen { Err(ApplyError::IntentionsReadOnly) } else { Ok(()) }
    }

    pub(crate) fn edit_legacy(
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
            self.delete_record(&LEGACY_TABLE, id, Counted::LegacyIntentions);
        }
        // All go before any returns, so that two can trade names.
        for mut row in put {
            let old = self.view().get(&LEGACY_TABLE, &row.id).map(Arc::as_ref);
            row.created_at = old.and_then(|old| old.created_at).or(row.created_at);
            if self.stamp(&mut row, old) {
                self.delete_record(&LEGACY_TABLE, &row.id, Counted::LegacyIntentions);
                changed.push(row);
            }
        }
        changed.into_iter().try_for_each(|row| self.insert_legacy(row))
    }

    pub(super) fn enter_legacy(&mut self) -> Result<(), ApplyError> {
        if self.queries().has_switched() {
            return Err(ApplyError::IntentionsMigrated);
        }
        self.set_format(IntentionFormat::Legacy);
        Ok(())
    }

    pub(super) fn set_format(&mut self, format: IntentionFormat) {
        self.put_metadata(IntentionFormat::KEY.to_owned(), format.as_str().to_owned());
    }

    fn insert_legacy(&mut self, row: Intention) -> Result<(), ApplyError> {
        let names = (
            &*row.destination_name,
            &*row.source_name,
            &*row.destination_namespace,
            &*row.source_namespace,
        );
        let rival =
            self.view().get(&LEGACY_TABLE, &row.id).or(self.view().get(&LEGACY_BY_NAMES, names));
        if let Some(rival) = rival {
            return Err(refused(&row, format!("it duplicates {}", rival.describe())));
        }
        written(self.txn.put(&LEGACY_TABLE, Arc::new(row)));
        self.raise(HOME, &[Counted::LegacyIntentions]);
        Ok(())
    }

    pub(super) fn is_legacy(&self) -> bool {
        self.queries().intention_format().value == IntentionFormat::Legacy
    }
}

impl CatalogView<'_, '_> {
    /// Where intentions are read from. A catalog is in the legacy format only from when legacy
    /// intentions are written to it until they are migrated.
    pub fn intention_format(self) -> Indexed<IntentionFormat> {
        let recorded = self.system_metadata(IntentionFormat::KEY);
        let is_legacy = match &recorded.value {
            Some(format) => format.value != IntentionFormat::ConfigEntry.as_str(),
            None => self.view.all(&LEGACY_TABLE).first().is_some(),
        };
        let value = if is_legacy { IntentionFormat::Legacy } else { IntentionFormat::ConfigEntry };
        Indexed { index: recorded.index.max(self.intention_indexes().0), value }
    }

    /// Whether the switch is on record, which a new catalog's format is not.
    pub(crate) fn has_switched(self) -> bool {
        let recorded = self.system_metadata(IntentionFormat::KEY).value;
        recorded.is_some_and(|format| format.value == IntentionFormat::ConfigEntry.as_str())
    }

    /// The legacy table's, and the config entries'.
    pub(crate) fn intention_indexes(self) -> (u64, u64) {
        (self.highest(HOME, &[Counted::LegacyIntentions]), self.among_entries(()).index)
    }
}
