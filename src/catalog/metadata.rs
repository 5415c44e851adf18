//! System metadata: settings of the whole catalog, which other topics keep their switches in.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use watchpost_store::{Folded, Table};

use super::{CatalogView, Counted, Indexed, Schema, Writer, stamped, written};

/// A setting of the whole catalog, such as a flag that a migration has finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct SystemMetadata {
    /// The name, which is unique when case is ignored.
    pub key: String,
    /// The value.
    pub value: String,
    /// The index of the write that created the record.
    pub create_index: u64,
    /// The index of the last write that changed the record.
    pub modify_index: u64,
}

stamped!(SystemMetadata);

pub(super) static SYSTEM_METADATA: Table<Arc<SystemMetadata>, Folded> =
    Table::new("system-metadata", |entry| &entry.key);

pub(super) static SCHEMA: Schema = Schema { tables: &[&SYSTEM_METADATA], indexes: &[] };

impl Writer<'_> {
    /// Returns whether that changed anything.
    pub(super) fn put_metadata(&mut self, key: String, value: String) -> bool {
        let entry = SystemMetadata { key, value, create_index: 0, modify_index: 0 };
        written(self.put_record(&SYSTEM_METADATA, entry, Counted::SystemMetadata))
    }

    pub(super) fn delete_metadata(&mut self, key: &str) {
        self.delete_record(&SYSTEM_METADATA, key, Counted::SystemMetadata);
    }
}

impl CatalogView<'_, '_> {
    /// One entry of the system metadata, which has no scope.
    pub fn system_metadata(self, key: &str) -> Indexed<Option<Arc<SystemMetadata>>> {
        self.counted(Counted::SystemMetadata, self.view.get(&SYSTEM_METADATA, key).cloned())
    }

    /// All the system metadata, by key.
    pub fn all_system_metadata(self) -> Indexed<Vec<Arc<SystemMetadata>>> {
        self.counted(Counted::SystemMetadata, self.view.all(&SYSTEM_METADATA).cloned().collect())
    }
}
