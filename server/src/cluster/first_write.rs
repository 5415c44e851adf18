//! Telling a catalog that has yet to get its first contents.

use watchpost::{Catalog, WatchSet};

/// Whether nothing has ever been written. Such a catalog has no tokens, so it must not be served.
pub fn is_blank(catalog: &Catalog) -> bool {
    catalog.read().last_index() == 1
}

/// The first write is a whole catalog, which has a root certificate.
pub async fn until_seeded(catalog: &Catalog) {
    while is_blank(catalog) {
        let watch = WatchSet::new();
        catalog.read().watching(&watch).ca_roots();
        if is_blank(catalog) {
            watch.changed().await;
        }
    }
}
