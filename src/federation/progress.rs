//! How far the migration and replication have come. A new leader starts over.

use serde::Serialize;

use crate::model::clip;

/// What a [`Federation`](super::Federation) is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Progress {
    /// Where the migration of intentions is.
    pub stage: Stage,
    /// Why its last attempt failed, until one succeeds.
    pub last_error: Option<String>,
    /// In the primary, how many entries the present attempt has yet to write.
    pub entries_to_write: usize,
    /// In the primary, the IDs of legacy intentions that the migration leaves out. Each is of
    /// another namespace, or has a wildcard namespace and is wholly hidden by another intention.
    pub left_out: Vec<String>,
    /// In a secondary, the primary's index of the config entries that it has; 0 at first, and
    /// after a failure.
    pub replicated_index: u64,
    /// In a secondary, why config entries last could not be copied, until they can.
    pub replication_error: Option<String>,
    /// In a secondary, set while it keeps its data and waits for its primary to be restored or
    /// [accepted](super::Federation::accept_primary).
    pub unknown_primary: Option<UnknownPrimary>,
}

/// A step of the migration of intentions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stage {
    /// This server does not lead.
    #[default]
    NotLeading,
    /// Some server of this datacenter cannot read the new format.
    WaitingForServers,
    /// The primary is writing the entries.
    WritingEntries,
    /// A secondary is copying the legacy table, and not all of its servers can read the new format.
    ReplicatingLegacy,
    /// A secondary is ready, and goes on copying the legacy table until the primary has switched.
    WaitingForPrimary,
    /// A secondary is waiting until it has the entries that the primary had when it switched.
    WaitingForEntries,
    /// The legacy table is being emptied, and the format switched.
    CleaningUp,
    /// Intentions are config entries.
    Done,
}

/// A primary that is not the one that a secondary's data came from, or cannot be shown to be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "PascalCase")]
#[error(
    "the primary's identity is {}, and the data here came from {}: it may have lost its state, so \
     nothing is copied until its snapshot is restored or an operator accepts it",
    describe(.offered), describe(.followed)
)]
#[non_exhaustive]
pub struct UnknownPrimary {
    /// The identity that the secondary followed, if it has one on record.
    pub followed: Option<String>,
    /// The identity that the primary has now, if it has one.
    pub offered: Option<String>,
}

fn describe(identity: &Option<String>) -> String {
    identity.as_ref().map_or_else(|| "an unnamed one".to_owned(), |it| format!("{:?}", clip(it)))
}
