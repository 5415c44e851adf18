//! What the log holds, and the names of openraft's types for it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use watchpost::acl::SecretHash;

openraft::declare_raft_types!(pub Types: D = Proposal, R = ());

pub type Raft = openraft::Raft<Types, super::storage::Machine>;
pub type Entry = openraft::type_config::alias::EntryOf<Types>;
pub type LogId = openraft::type_config::alias::LogIdOf<Types>;
pub type Vote = openraft::type_config::alias::VoteOf<Types>;
pub type Membership = openraft::type_config::alias::StoredMembershipOf<Types>;
pub type SnapshotMeta = openraft::type_config::alias::SnapshotMetaOf<Types>;
pub type Snapshot = openraft::type_config::alias::SnapshotOf<Types, super::storage::Image>;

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
    /// The next piece of a catalog's snapshot, in base64.
    Upload { upload: u64, piece: Arc<str> },
    /// Replaces the catalog with an upload. A seed does so only if nothing has been written yet.
    Restore { upload: u64, is_seed: bool },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Caller {
    /// The server itself, which may do anything.
    Server,
    Client(Option<SecretHash>),
}

impl Proposal {
    pub fn size(&self) -> usize {
        match &self.action {
            Action::Apply { command, .. } => command.get().len(),
            Action::Upload { piece, .. } => piece.len(),
            Action::Restore { .. } => 0,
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
