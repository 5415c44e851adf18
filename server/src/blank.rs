//! The server's catalog, and what it remembers of the restores that it has been through.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use watchpost::{Catalog, CatalogSnapshot, WatchSet};

#[derive(Clone, Default)]
pub struct Contents {
    pub catalog: Catalog,
    /// The highest index that the catalog had before any restore.
    abandoned_index: Arc<AtomicU64>,
}

impl Contents {
    pub fn new(catalog: Catalog) -> Self {
        Self { catalog, ..Self::default() }
    }

    /// It holds the writer's lock, so run it on a thread that may block.
    pub fn restore(&self, snapshot: &CatalogSnapshot) {
        self.abandoned_index.fetch_max(self.catalog.read().last_index(), Ordering::SeqCst);
        self.catalog.restore(snapshot);
    }

    /// A client that was between two requests during a restore would wait for an index that is gone.
    pub fn was_lost_in_a_restore(&self, index: u64) -> bool {
        index <= self.abandoned_index.load(Ordering::SeqCst)
            && index > self.catalog.read().last_index()
    }
}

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
