//! Queries for the system metadata.

use std::sync::Arc;

use super::{CatalogView, Indexed};
use crate::catalog::counters::Counted;
use crate::catalog::tables::{SYSTEM_METADATA, SystemMetadata};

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
