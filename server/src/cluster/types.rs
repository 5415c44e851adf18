//! What the log holds, and the names of openraft's types for it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use watchpost::Edition;
use watchpost::acl::SecretHash;

openraft::declare_raft_types!(pub Types: D = Proposal, R = ());

pub type Entry = openraft::type_config::alias::EntryOf<Types>;
pub type LogId = openraft::type_config::alias::LogIdOf<Types>;
/// One leader's time in office.
pub type Term = openraft::type_config::alias::CommittedLeaderIdOf<Types>;
pub type Vote = openraft::type_config::alias::VoteOf<Types>;
pub type Membership = openraft::type_config::alias::StoredMembershipOf<Types>;
pub type SnapshotMeta = openraft::type_config::alias::SnapshotMetaOf<Types>;

/// One write. Every server works out its outcome, and the one that proposed it answers with its own.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Proposal {
    /// Random, so that the proposer knows it again.
    #[serde(rename = "ID")]
    pub id: u64,
    pub action: Action,
}

#[expect(missing_debug_implementations, reason = "a command may hold a secret")]
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
pub enum Action {
    /// A `Command`, which stays JSON until it is applied.
    Apply { caller: Caller, command: Arc<RawValue> },
    /// As `Apply`, from edition 2 on, for JSON with the one key that a `RawValue` cannot hold.
    ApplyText { caller: Caller, command: Arc<str> },
    /// The next piece of a catalog's snapshot, in base64.
    Upload { upload: u64, piece: Arc<str> },
    /// Replaces the catalog with an upload. A seed does so only if nothing has been written yet.
    Restore { upload: u64, is_seed: bool },
    /// Stamped, it starts an edition.
    Nothing,
    /// Every action from edition 2 on. A release that lacks the edition cannot read the entry, and
    /// so cannot apply it wrongly. In the log of another term, it is void.
    Stamped { edition: Edition, term: Term, action: Box<Action> },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Caller {
    /// The server itself, which may do anything.
    Server,
    Client(Option<SecretHash>),
}

impl Proposal {
    pub fn new(edition: Edition, term: Term, mut action: Action) -> Self {
        if edition > Edition::V1 {
            action = Action::Stamped { edition, term, action: Box::new(action) };
        }
        Self { id: fastrand::u64(..), action }
    }

    pub fn is_stamped(&self) -> bool {
        matches!(self.action, Action::Stamped { .. })
    }

    pub fn size(&self) -> usize {
        self.action.size()
    }
}

impl Action {
    fn size(&self) -> usize {
        match self {
            Self::Apply { command, .. } => command.get().len(),
            Self::ApplyText { command: text, .. } | Self::Upload { piece: text, .. } => text.len(),
            Self::Restore { .. } | Self::Nothing => 0,
            Self::Stamped { action, .. } => action.size(),
        }
    }
}

/// Raft logs its entries, and a command may hold a secret.
impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "proposal {:x} of {} bytes", self.id, self.size())
    }
}

impl fmt::Debug for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
