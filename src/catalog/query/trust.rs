//! Queries for the certificates that the mesh trusts.

use std::sync::Arc;

use super::{CatalogView, Indexed};
use crate::catalog::counters::Counted;
use crate::catalog::tables::{AUTHORITY, TRUST_BUNDLES};
use crate::model::{Authority, CaRoots, TrustBundle};

impl CatalogView<'_, '_> {
    /// The roots of the built-in certificate authority, once it has made any.
    pub fn ca_roots(self) -> Indexed<Option<CaRoots>> {
        self.authority().map(|authority| Some(authority?.roots.clone()))
    }

    pub(crate) fn authority(self) -> Indexed<Option<Arc<Authority>>> {
        self.counted(Counted::Authority, self.view.get(&AUTHORITY, "").cloned())
    }

    /// The roots that a peer has sent.
    pub fn trust_bundle(self, peer: &str) -> Indexed<Option<Arc<TrustBundle>>> {
        self.counted(Counted::TrustBundles, self.view.get(&TRUST_BUNDLES, ("", peer)).cloned())
    }
}
