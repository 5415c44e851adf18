//! The changes that can be made to peerings and to their imports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{
    Hold, Peering, PeeringSecrets, Secret, SecretHash, ServiceHealth, Timestamp, TrustBundle,
};

/// A write that [`Peerings`](crate::peering::Peerings) makes. An [`Apply`](crate::Apply) only
/// carries it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PeeringChange(pub(crate) PeeringOp);

/// All but the first two name the peering by ID, so that a late one cannot reach a successor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
pub(crate) enum PeeringOp {
    /// `id` is used only if the peering is new.
    Invite {
        id: String,
        name: String,
        meta: BTreeMap<String, String>,
        secret: SecretHash,
    },
    /// The ID in `peering` is used only if the peering is new.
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
pub(crate) enum Import {
    /// All its instances.
    Service {
        name: String,
        rows: Vec<ServiceHealth>,
    },
    /// What `Service` becomes once it has been compared with what is stored. It is never logged.
    #[serde(skip)]
    Difference {
        /// All the rows of each node on which any differs.
        rows: Vec<ServiceHealth>,
        /// The stored instances that the update lacks: each one's node and ID.
        gone: Vec<(String, String)>,
    },
    List(Vec<String>),
    TrustBundle(TrustBundle),
    Addresses(Vec<String>),
}

impl PeeringChange {
    /// Whether the first edition of the rules lacks it.
    pub(in crate::catalog) fn is_new(&self) -> bool {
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
