//! The legacy table of intentions, and the changes that lead away from it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use watchpost_store::{Folded, Index, Table, UniqueIndex};

use super::Command;
use crate::model::entry::{ConfigEntry, ConfigKind, Intention};

pub(super) static LEGACY: Table<Arc<Intention>, Folded> =
    Table::new("legacy-intentions", |it| &it.id);

/// By the destination's name, the source's, and then their namespaces.
pub(super) static LEGACY_BY_NAMES: UniqueIndex<Arc<Intention>, (Folded, Folded, Folded, Folded)> =
    UniqueIndex::new(&LEGACY, "names", |it| {
        (&*it.destination_name, &*it.source_name, &*it.destination_namespace, &*it.source_namespace)
    });

pub(super) static LEGACY_BY_SOURCE: Index<Arc<Intention>, Folded> =
    Index::new(&LEGACY, "source", |it| &it.source_name);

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

impl From<FederationOp> for Command {
    fn from(operation: FederationOp) -> Self {
        Self::Federation(Box::new(FederationChange(operation)))
    }
}
