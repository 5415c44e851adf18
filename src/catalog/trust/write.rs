//! Writing the certificate authority's record, and peers' trust bundles.

use super::{AUTHORITY, TRUST_BUNDLES};
use crate::catalog::{ApplyError, CatalogView, Counted, Edition, Writer, compare, written};
use crate::model::{Authority, TrustBundle, Verb, same_name};

impl Writer<'_> {
    /// Whether a write of the system metadata under `key` is to be passed over: a late one from a
    /// former leader must not change who the catalog is.
    pub(crate) fn keeps_identity(&self, key: &str) -> bool {
        self.edition >= Edition::V2
            && same_name(key, CatalogView::IDENTITY_KEY)
            && self.queries().identity().value.is_some()
    }

    pub(crate) fn put_authority(&mut self, authority: Authority) -> Result<(), ApplyError> {
        let stored = self.view().get(&AUTHORITY, "");
        compare(Verb::Cas, authority.modify_index, stored.map(|it| it.modify_index))?;
        written(self.put_record(&AUTHORITY, authority, Counted::Authority));
        Ok(())
    }

    pub(crate) fn put_trust_bundle(&mut self, bundle: TrustBundle) {
        written(self.put_record(&TRUST_BUNDLES, bundle, Counted::TrustBundles));
    }

    pub(crate) fn delete_trust_bundle(&mut self, peer: &str) {
        self.delete_record(&TRUST_BUNDLES, ("", peer), Counted::TrustBundles);
    }
}
