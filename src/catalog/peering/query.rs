//! Queries for peerings.

use std::sync::Arc;

use watchpost_store::View;

use super::{PEERING_BY_ID, PEERING_SECRETS, PEERINGS};
use crate::catalog::services::NODES;
use crate::catalog::{CatalogView, Counted, Indexed, PLACES, Placed};
use crate::model::{Node, Peering, PeeringSecrets};

impl CatalogView<'_, '_> {
    /// Every peering, by name.
    pub fn peerings(self) -> Indexed<Vec<Arc<Peering>>> {
        self.counted(Counted::Peerings, self.view.all(&PEERINGS).cloned().collect())
    }

    /// The peering with this name.
    pub fn peering(self, name: &str) -> Indexed<Option<Arc<Peering>>> {
        self.counted(Counted::Peerings, self.view.get(&PEERINGS, ("", name)).cloned())
    }

    pub(crate) fn peering_by_id(self, id: &str) -> Option<Arc<Peering>> {
        self.view.get(&PEERING_BY_ID, id).cloned()
    }

    pub(crate) fn peering_secrets(self, id: &str) -> PeeringSecrets {
        self.view.get(&PEERING_SECRETS, id).cloned().unwrap_or_default()
    }

    /// The deleted peerings whose peers may not know it.
    pub(crate) fn untold_peerings(self) -> Vec<Peering> {
        self.view.all(&PEERING_SECRETS).filter_map(|it| it.untold.as_deref().cloned()).collect()
    }

    pub(crate) fn has_imports_from(self, peer: &str) -> bool {
        self.trust_bundle(peer).value.is_some() || nodes_of_peer(self.view, peer).next().is_some()
    }
}

/// In all partitions.
pub(super) fn nodes_of_peer<'s>(
    view: View<'s, '_>,
    peer: &str,
) -> impl Iterator<Item = &'s Arc<Node>> {
    let partitions = view.under(&PLACES, (peer,)).filter(|it| it.namespace.is_empty());
    partitions.flat_map(move |it| view.under(&NODES, (it.place(),)))
}
