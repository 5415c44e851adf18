//! Queries for the system metadata.

use std::sync::Arc;

use super::{CatalogView, Indexed};
use crate::catalog::counters::Counted;
use crate::catalog::tables::{SYSTEM_METADATA, SystemMetadata};

impl CatalogView<'_, '_> {
    pub(crate) const IDENTITY_KEY: &'static str = "catalog-identity";

    /// What tells this catalog, and those restored from its snapshots, from all others.
    ///
    /// A primary's [`Federation`](crate::federation::Federation) gives one to a catalog that has
    /// none. Otherwise it is the built-in authority's trust domain, which is random and never changes.
    pub fn identity(self) -> Indexed<Option<String>> {
        let given = self.system_metadata(Self::IDENTITY_KEY);
        given.zip(self.authority()).map(|(given, authority)| {
            let of_authority = authority.map(|it| it.roots.trust_domain.clone());
            given.map(|it| it.value.clone()).or(of_authority)
        })
    }

    /// One entry of the system metadata, which has no scope.
    pub fn system_metadata(self, key: &str) -> Indexed<Option<Arc<SystemMetadata>>> {
        self.counted(Counted::SystemMetadata, self.view.get(&SYSTEM_METADATA, key).cloned())
    }

    /// All the system metadata, by key.
    pub fn all_system_metadata(self) -> Indexed<Vec<Arc<SystemMetadata>>> {
        self.counted(Counted::SystemMetadata, self.view.all(&SYSTEM_METADATA).cloned().collect())
    }
}
