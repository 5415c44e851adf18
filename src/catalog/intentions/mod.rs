//! Intentions. Each is a source in the config entry of its destination, or a row of the legacy
//! table in a catalog that has not been migrated.

pub(super) mod admit;
mod federation;
mod legacy_table;
mod query;
mod stored;
mod write;

use std::sync::Arc;

use watchpost_store::{Folded, Index, Table, UniqueIndex};

pub use self::federation::FederationChange;
pub(super) use self::federation::prepare_step;
pub(crate) use self::federation::{EntryEdit, FederationOp, prepare_edit};
pub use self::legacy_table::IntentionFormat;
pub(crate) use self::legacy_table::prepare_row;
pub use self::query::{Decision, IntentionCheck};
pub use self::write::IntentionOp;
pub(super) use self::write::prepare_operation;
use super::config::ENTRIES;
use super::{HOME, PlaceKey, Schema, stamped};
use crate::model::config::{ConfigEntry, Intention, IntentionSource};

stamped!(Intention);

/// By each source that is not a peer's.
static ENTRIES_BY_SOURCE: Index<ConfigEntry, (PlaceKey, Folded)> =
    Index::multi(&ENTRIES, "source", |entry, keys| {
        let local = sources(entry).iter().filter(|source| source.peer.is_empty());
        local.for_each(|source| keys.add((HOME, &source.name)));
    });

static ENTRIES_BY_LEGACY_ID: Index<ConfigEntry, Folded> =
    Index::multi(&ENTRIES, "legacy-id", |entry, keys| {
        let ids = sources(entry).iter().map(|source| &source.legacy_id);
        ids.filter(|id| !id.is_empty()).for_each(|id| keys.add(id));
    });

static LEGACY_TABLE: Table<Arc<Intention>, Folded> = Table::new("legacy-intentions", |it| &it.id);

/// By the destination's name, the source's, and then their namespaces.
static LEGACY_BY_NAMES: UniqueIndex<Arc<Intention>, (Folded, Folded, Folded, Folded)> =
    UniqueIndex::new(&LEGACY_TABLE, "names", |it| {
        (&*it.destination_name, &*it.source_name, &*it.destination_namespace, &*it.source_namespace)
    });

static LEGACY_BY_SOURCE: Index<Arc<Intention>, Folded> =
    Index::new(&LEGACY_TABLE, "source", |it| &it.source_name);

pub(super) static SCHEMA: Schema = Schema {
    tables: &[&LEGACY_TABLE],
    indexes: &[&ENTRIES_BY_SOURCE, &ENTRIES_BY_LEGACY_ID, &LEGACY_BY_NAMES, &LEGACY_BY_SOURCE],
};

fn sources(entry: &ConfigEntry) -> &[IntentionSource] {
    match entry {
        ConfigEntry::ServiceIntentions(intentions) => &intentions.sources,
        _ => &[],
    }
}
