//! The tables of peerings, and the changes that can be made to them and to their imports.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use watchpost_store::{Folded, Table, UniqueIndex};

use super::Command;
use crate::model::{
    Peering, PeeringSecrets, Secret, SecretHash, ServiceHealth, Timestamp, TrustBundle,
};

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
