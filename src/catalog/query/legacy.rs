//! Queries for the legacy table of intentions, and for which format is in use.

use std::sync::Arc;

use super::stored_intentions::Lookup;
use super::{CatalogView, Indexed};
use crate::catalog::IntentionFormat;
use crate::catalog::counters::Counted;
use crate::catalog::entries::HOME;
use crate::catalog::legacy::{LEGACY, LEGACY_BY_NAMES, LEGACY_BY_SOURCE};
use crate::model::entry::Intention;

impl CatalogView<'_, '_> {
    /// Where intentions are read from. A catalog is in the legacy format only from when legacy
    /// intentions are written to it until they are migrated.
    pub fn intention_format(self) -> Indexed<IntentionFormat> {
        let recorded = self.system_metadata(IntentionFormat::KEY);
        let is_legacy = match &recorded.value {
            Some(format) => format.value != IntentionFormat::ConfigEntry.as_str(),
            None => self.view.all(&LEGACY).first().is_some(),
        };
        let value = if is_legacy { IntentionFormat::Legacy } else { IntentionFormat::ConfigEntry };
        Indexed { index: recorded.index.max(self.intention_indexes().0), value }
    }

    /// The rows of the legacy table by precedence, whichever format is in use.
    pub fn legacy_intentions(self) -> Indexed<Vec<Intention>> {
        let mut rows = self.legacy_rows(Lookup::All);
        rows.sort_by(Intention::cmp_precedence);
        Indexed { index: self.intention_indexes().0, value: rows }
    }

    /// Whether the switch is on record, which a new catalog's format is not.
    pub(crate) fn has_switched(self) -> bool {
        let recorded = self.system_metadata(IntentionFormat::KEY).value;
        recorded.is_some_and(|format| format.value == IntentionFormat::ConfigEntry.as_str())
    }

    /// The legacy table's, and the config entries'.
    pub(crate) fn intention_indexes(self) -> (u64, u64) {
        (self.highest(HOME, [Counted::LegacyIntentions]), self.among_entries(()).index)
    }

    /// A lookup by name leaves out the rows of other namespaces.
    pub(super) fn legacy_rows(self, lookup: Lookup<'_>) -> Vec<Intention> {
        let view = self.view;
        let mut rows: Vec<&Arc<Intention>> = match lookup {
            Lookup::All => view.all(&LEGACY).take_while(|_| self.spend(1)).collect(),
            Lookup::Id(id) => Vec::from_iter(view.get(&LEGACY, id)),
            Lookup::Source(source) => view.list(&LEGACY_BY_SOURCE, source).collect(),
            Lookup::Destination(destination) => {
                view.under(&LEGACY_BY_NAMES, (destination,)).collect()
            }
            Lookup::Between { source, peer: "", destination } => {
                view.under(&LEGACY_BY_NAMES, (destination, source)).collect()
            }
            Lookup::Between { .. } => Vec::new(),
        };
        if !matches!(lookup, Lookup::All | Lookup::Id(_)) {
            rows.retain(|row| row.reaches_default_namespace());
        }
        rows.into_iter().map(|row| Intention::clone(row)).collect()
    }
}
