//! The tables of peerings, and the changes that can be made to them and to their imports.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use watchpost_store::{Folded, Signal, Table, UniqueIndex, View};

use super::{CatalogView, Command};
use crate::model::{
    Hold, Peering, PeeringSecrets, Secret, SecretHash, ServiceHealth, Timestamp, TrustBundle,
};
use crate::runtime::Watched;

/// What follows a service's name in that of its stand-in for the mesh.
pub(crate) const SIDECAR_SUFFIX: &str = "-sidecar-proxy";

/// By partition, which is always the default one, and name.
pub(super) static PEERINGS: Table<Arc<Peering>, (Folded, Folded)> =
    Table::new("peerings", |peering| ("", &peering.name));

pub(super) static PEERING_BY_ID: UniqueIndex<Arc<Peering>, Folded> =
    UniqueIndex::new(&PEERINGS, "id", |peering| &*peering.id);

/// By the peering's ID.
pub(super) static PEERING_SECRETS: Table<PeeringSecrets, Folded> =
    Table::new("peering-secrets", |secrets| &secrets.peering);

/// A write that [`Peerings`](crate::peering::Peerings) makes. An [`Apply`](crate::Apply) only
/// carries it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PeeringChange(pub(crate) PeeringOp);

/// All but the first two name the peering by ID, so that a late one cannot reach a successor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
pub(crate) enum PeeringOp {
    /// `id` is used only if the peering is new. So for the next.
    Invite {
        id: String,
        name: String,
        meta: BTreeMap<String, String>,
        secret: SecretHash,
    },
    Establish {
        peering: Peering,
        secret: Secret,
    },
    Exchange {
        id: String,
        presented: SecretHash,
        issued: SecretHash,
    },
    /// A stream was opened with a pending secret.
    Activate {
        id: String,
        presented: SecretHash,
        datacenter: String,
    },
    Import {
        id: String,
        import: Import,
    },
    Delete {
        id: String,
        at: Timestamp,
    },
    Terminate {
        id: String,
    },
    /// Removes a batch of an ended peering's imports, and with the last batch all else.
    Purge {
        id: String,
    },
    /// As `Delete`, and keeps what it takes to tell a peer that is away.
    Leave {
        id: String,
        at: Timestamp,
    },
    /// The peer knows of the delete, or is given up on.
    Forget {
        id: String,
    },
    Suspend {
        id: String,
    },
    Resume {
        id: String,
    },
    /// Records who the peer is, and whether its updates are held back.
    Identify {
        id: String,
        dialler: String,
        hold: Option<Hold>,
    },
    /// In a snapshot that is about to be restored, puts a peering as the cluster now runs it.
    CarryOver {
        peering: Peering,
        secrets: PeeringSecrets,
    },
}

impl PeeringChange {
    /// Whether the first edition of the rules lacks it.
    pub(super) fn is_new(&self) -> bool {
        use PeeringOp::{CarryOver, Forget, Identify, Leave, Resume, Suspend};
        matches!(
            self.0,
            CarryOver { .. }
                | Leave { .. }
                | Forget { .. }
                | Suspend { .. }
                | Resume { .. }
                | Identify { .. }
        )
    }
}

/// Whether any row has a field that the first edition would drop.
pub(super) fn has_new_fields(view: View<'_, '_>) -> bool {
    view.all(&PEERINGS).any(|it| it.suspended)
        || view
            .all(&PEERING_SECRETS)
            .any(|it| !it.dialler.is_empty() || it.hold.is_some() || it.untold.is_some())
}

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
    pub(super) fn note(&self, current: CatalogView<'_, '_>, incoming: CatalogView<'_, '_>) {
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
pub(crate) enum Import {
    /// All its instances.
    Service {
        name: String,
        rows: Vec<ServiceHealth>,
    },
    List(Vec<String>),
    TrustBundle(TrustBundle),
    Addresses(Vec<String>),
}

impl From<PeeringOp> for Command {
    fn from(operation: PeeringOp) -> Self {
        Self::Peering(Box::new(PeeringChange(operation)))
    }
}

/// Why a change to a peering or its imports was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PeeringRefusal {
    /// The given name is not a DNS label.
    #[error("peer name {0:?} is invalid: use 1 to 63 of a-z, 0-9 and -, with no - at either end")]
    InvalidName(String),
    /// There is no such peering.
    #[error("there is no such peering")]
    Unknown,
    /// The named peering is being deleted, or was terminated.
    #[error("peering {0:?} has ended, or is being deleted")]
    Ended(String),
    /// The named peering exists, with this side in the other role.
    #[error("peering {0:?} exists in the other direction: delete it first, or use another name")]
    OtherDirection(String),
    /// The named peering came in a snapshot, and has not been resumed.
    #[error("peering {0:?} came in a snapshot and is suspended: resume it, or delete it")]
    Suspended(String),
    /// The token comes from this very cluster.
    #[error("a cluster cannot peer with itself: the token was generated here")]
    OwnToken,
    /// The secret is wrong, or was used before.
    #[error("the peering secret is wrong, or has been used")]
    WrongSecret,
    /// Something has more items than its limit.
    #[error("{what}: {found} is more than the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// What is counted.
        what: &'static str,
        /// How many there are.
        found: usize,
        /// How many there may be.
        limit: usize,
    },
    /// The parts of an import contradict each other, in the given way.
    #[error("{0}")]
    Inconsistent(String),
}
