//! Writing the certificate authority's record, and peers' trust bundles.

use std::sync::Arc;

use super::txn::compare;
use super::{Writer, written};
use crate::catalog::ApplyError;
use crate::catalog::counters::Counted;
use crate::catalog::place::Place;
use crate::catalog::tables::{AUTHORITY, TRUST_BUNDLES};
use crate::model::{Authority, TrustBundle, Verb};

impl Writer<'_> {
    pub(super) fn put_authority(&mut self, mut authority: Authority) -> Result<(), ApplyError> {
        let old = self.view().get(&AUTHORITY, "").map(Arc::as_ref);
        compare(Verb::Cas, authority.modify_index, old.map(|old| old.modify_index))?;
        if self.stamp(&mut authority, old) {
            written(self.txn.put(&AUTHORITY, Arc::new(authority)));
            self.raise(Place::default(), [Counted::Authority]);
        }
        Ok(())
    }

    pub(super) fn put_trust_bundle(&mut self, mut bundle: TrustBundle) {
        let old = self.view().get(&TRUST_BUNDLES, ("", &bundle.peer)).map(Arc::as_ref);
        if self.stamp(&mut bundle, old) {
            written(self.txn.put(&TRUST_BUNDLES, Arc::new(bundle)));
            self.raise(Place::default(), [Counted::TrustBundles]);
        }
    }

    pub(super) fn delete_trust_bundle(&mut self, peer: &str) {
        if written(self.txn.delete(&TRUST_BUNDLES, ("", peer))).is_some() {
            self.raise(Place::default(), [Counted::TrustBundles]);
        }
    }
}
