//! Peerings that a snapshot brings from another cluster.

use std::collections::HashSet;
use std::sync::Arc;

use watchpost_store::Signal;

use crate::catalog::CatalogView;
use crate::runtime::Watched;

/// The IDs of the peerings through which `incoming` would speak to a peer, and `current` does not.
/// A peering's ID is random, so a catalog that runs it is the cluster that the peer knows.
pub(crate) fn foreign_peerings(
    current: CatalogView<'_, '_>,
    incoming: CatalogView<'_, '_>,
) -> Vec<String> {
    let speaking = |view: CatalogView<'_, '_>| {
        let running = view.peerings().value.into_iter().filter(|it| it.is_live() && !it.suspended);
        let untold = view.untold_peerings().into_iter().map(|it| it.id);
        Vec::from_iter(running.map(|it| it.id.clone()).chain(untold))
    };
    // One that was deleted here since the snapshot must not come back to life unasked.
    let is_own = |id: &String| match current.peering_by_id(id).filter(|it| it.is_live()) {
        Some(peering) => !peering.suspended,
        None => [current, incoming].iter().all(|it| it.peering_secrets(id).untold.is_some()),
    };
    speaking(incoming).into_iter().filter(|id| !is_own(id)).collect()
}

/// The foreign peerings that snapshots have brought into a catalog. They are kept beside its rows,
/// since a restore gives exactly those that were saved.
#[derive(Clone, Default)]
pub(crate) struct RestoredPeerings(Arc<Watched<HashSet<String>>>);

impl RestoredPeerings {
    pub(in crate::catalog) fn note(
        &self,
        current: CatalogView<'_, '_>,
        incoming: CatalogView<'_, '_>,
    ) {
        let foreign = foreign_peerings(current, incoming);
        // The restore itself wakes every reader.
        self.0.edit(|ids| {
            ids.extend(foreign);
            false
        });
    }

    pub(crate) fn contains(&self, id: &str) -> bool {
        self.0.look(|ids, _| ids.contains(id))
    }

    pub(crate) fn remove(&self, id: &str) {
        self.0.edit(|ids| ids.remove(id));
    }

    /// Fires when one is next removed.
    pub(crate) fn changed(&self) -> Signal {
        self.0.changed()
    }
}

impl std::fmt::Debug for RestoredPeerings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.look(|ids, _| ids.fmt(f))
    }
}
