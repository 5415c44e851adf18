//! Queries for the catalog's identity, and for the certificates that the mesh trusts.

use std::sync::Arc;

use super::{AUTHORITY, TRUST_BUNDLES};
use crate::catalog::{CatalogView, Counted, Indexed};
use crate::model::{Authority, CaRoots, TrustBundle};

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

    /// The roots of the built-in certificate authority, once it has made any.
    pub fn ca_roots(self) -> Indexed<Option<CaRoots>> {
        self.authority().map(|authority| authority.map(|it| it.roots.clone()))
    }

    pub(crate) fn authority(self) -> Indexed<Option<Arc<Authority>>> {
        self.counted(Counted::Authority, self.view.get(&AUTHORITY, "").cloned())
    }

    /// The roots that a peer has sent.
    pub fn trust_bundle(self, peer: &str) -> Indexed<Option<Arc<TrustBundle>>> {
        self.counted(Counted::TrustBundles, self.view.get(&TRUST_BUNDLES, ("", peer)).cloned())
    }

    /// The roots of every peer, by peer.
    pub fn trust_bundles(self) -> Indexed<Vec<Arc<TrustBundle>>> {
        self.counted(Counted::TrustBundles, self.view.all(&TRUST_BUNDLES).cloned().collect())
    }
}
