//! Keeps a copy of a cluster from speaking to that cluster's peers.

use watchpost_store::WatchSet;

use super::shared::Shared;
use super::{Code, Peering, PeeringError, PeeringRefusal, Status};
use crate::catalog::{ApplyError, Catalog, CatalogView, PeeringOp, foreign_peerings};

/// Readies `staged` to be restored over `current`: suspends each of its peerings that `current`
/// does not run. The mark is in the record, so it reaches every member and outlasts a restart.
/// Those that `current` runs keep their present secrets, so no used or replaced one is revived.
///
/// Only a host that gave [`with_own_snapshots`](super::PeeringOptions::with_own_snapshots) needs it.
///
/// # Errors
///
/// If `staged` cannot be written to.
pub fn suspend_foreign(staged: &Catalog, current: CatalogView<'_, '_>) -> Result<(), ApplyError> {
    for id in foreign_peerings(current, staged.read().view()) {
        if let Some(peering) = staged.read().view().peering_by_id(&id) {
            tracing::warn!(peer = ?peering.name, "a restored peering is suspended until it is resumed");
        }
        staged.apply(PeeringOp::Suspend { id })?;
    }
    for peering in current.peerings().value.iter().filter(|it| it.is_live() && !it.suspended) {
        if staged.read().view().peering_by_id(&peering.id).is_some_and(|saved| saved.is_live()) {
            let (peering, secrets) =
                (Peering::clone(peering), current.peering_secrets(&peering.id));
            staged.apply(PeeringOp::CarryOver { peering, secrets })?;
        }
    }
    Ok(())
}

impl Shared {
    /// `watch` fires on a resume that changes no row.
    pub(super) fn is_suspended(&self, peering: &Peering, watch: &WatchSet) -> bool {
        let restored = &self.catalog.restored_peerings;
        watch.add_signal(&restored.changed());
        peering.suspended || !self.options.owns_snapshots && restored.contains(&peering.id)
    }

    /// The peer takes the refusal for an outage, and keeps its imports.
    pub(super) fn refuse_if_suspended(&self, peering: &Peering) -> Result<(), Status> {
        if self.is_suspended(peering, &WatchSet::new()) {
            let cause =
                "the other side was restored from a snapshot, and has yet to resume the peering";
            return Err(Status::new(Code::UNAVAILABLE, cause));
        }
        Ok(())
    }

    pub(super) async fn resume(&self, peering: &Peering) -> Result<(), PeeringError> {
        if !peering.is_live() {
            return Err(PeeringRefusal::Ended(peering.name.clone()).into());
        }
        if peering.suspended {
            self.write(PeeringOp::Resume { id: peering.id.clone() }).await?;
        }
        self.catalog.restored_peerings.remove(&peering.id);
        Ok(())
    }
}
