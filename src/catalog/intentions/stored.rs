//! The only code that reads intentions from where they are stored. Matching and deciding go
//! through it, and do not know which format is in use.

use std::sync::Arc;

use super::legacy_table::IntentionFormat;
use super::{
    ENTRIES_BY_LEGACY_ID, ENTRIES_BY_SOURCE, LEGACY_BY_NAMES, LEGACY_BY_SOURCE, LEGACY_TABLE,
};
use crate::catalog::config::ENTRIES;
use crate::catalog::{CatalogView, HOME, Indexed, weight};
use crate::model::config::{
    ConfigEntry, ConfigKind, Entry, Intention, IntentionSource, ServiceIntentions,
};
use crate::model::same_name;

/// Which intentions to read. Names are taken as written: `*` finds only `*`.
#[derive(Clone, Copy)]
pub(super) enum Lookup<'a> {
    All,
    Id(&'a str),
    Destination(&'a str),
    /// A source that is not a peer's.
    Source(&'a str),
    Between {
        source: &'a str,
        peer: &'a str,
        destination: &'a str,
    },
}

impl Lookup<'_> {
    fn wants(self, it: &IntentionSource) -> bool {
        match self {
            Self::All | Self::Destination(_) => true,
            Self::Id(id) => same_name(&it.legacy_id, id),
            Self::Source(source) => it.peer.is_empty() && same_name(&it.name, source),
            Self::Between { source, peer, .. } => {
                same_name(&it.peer, peer) && same_name(&it.name, source)
            }
        }
    }
}

impl CatalogView<'_, '_> {
    /// The rows of the legacy table by precedence, whichever format is in use.
    pub fn legacy_intentions(self) -> Indexed<Vec<Intention>> {
        let mut rows = self.legacy_rows(Lookup::All);
        rows.sort_by(Intention::cmp_precedence);
        Indexed { index: self.intention_indexes().0, value: rows }
    }

    /// By precedence.
    pub(super) fn stored_intentions(self, lookup: Lookup<'_>) -> Indexed<Vec<Intention>> {
        self.intention_format().zip(self.among_entries(())).map(|(format, ())| {
            let mut found = match format {
                IntentionFormat::Legacy => self.legacy_rows(lookup),
                IntentionFormat::ConfigEntry => self.sources(lookup),
            };
            found.sort_by(Intention::cmp_precedence);
            found
        })
    }

    fn sources(self, lookup: Lookup<'_>) -> Vec<Intention> {
        let kind = ConfigKind::ServiceIntentions.as_str();
        let entries: Vec<&ConfigEntry> = match lookup {
            Lookup::All => self.view.under(&ENTRIES, (HOME, kind)).collect(),
            Lookup::Id(id) => self.view.list(&ENTRIES_BY_LEGACY_ID, id).collect(),
            Lookup::Source(source) => self.view.list(&ENTRIES_BY_SOURCE, (HOME, source)).collect(),
            Lookup::Destination(destination) | Lookup::Between { destination, .. } => {
                Vec::from_iter(self.view.get(&ENTRIES, (HOME, kind, destination)))
            }
        };
        let found = entries.into_iter().filter_map(ServiceIntentions::of).flat_map(|entry| {
            // Each intention gets a copy of the entry's meta.
            let meta: usize = entry.meta.iter().map(|(key, value)| key.len() + value.len()).sum();
            let wanted = entry
                .sources
                .iter()
                .take_while(move |it| {
                    self.spend(weight(it.permissions.len(), meta + it.description.len()))
                })
                .filter(|source| lookup.wants(source));
            wanted.map(|source| entry.intention(source))
        });
        found.collect()
    }

    /// A lookup by name leaves out the rows of other namespaces.
    fn legacy_rows(self, lookup: Lookup<'_>) -> Vec<Intention> {
        let view = self.view;
        let mut rows: Vec<&Arc<Intention>> = match lookup {
            Lookup::All => view.all(&LEGACY_TABLE).take_while(|_| self.spend(1)).collect(),
            Lookup::Id(id) => Vec::from_iter(view.get(&LEGACY_TABLE, id)),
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
