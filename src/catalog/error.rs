//! Why a command is refused.

use crate::model::{InvalidRecord, NodeId};

/// Why a command was refused. It changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ApplyError {
    /// A record breaks a rule, whatever the catalog holds.
    #[error(transparent)]
    Invalid(#[from] InvalidRecord),
    /// An import names no peer.
    #[error("PeerName is empty: an import must name the peer that it comes from")]
    MissingPeer,
    /// An entry of the system metadata has no name.
    #[error("Key is empty: system metadata needs a key")]
    MissingMetadataKey,
    /// A token has no name.
    #[error("Name is empty: a token needs a name")]
    MissingTokenName,
    /// Two of the new tokens have the given name.
    #[error("two tokens are named {0:?}")]
    DuplicateToken(String),
    /// The named token has the secret of another, or both have none.
    #[error("token {0:?} has the same secret as another")]
    SecretTaken(String),
    /// The named node does not exist.
    #[error("Missing node registration: there is no node {0:?}")]
    MissingNode(String),
    /// The instance does not exist.
    #[error("Missing service registration: node {node:?} has no service with ID {id:?}")]
    #[non_exhaustive]
    MissingService {
        /// The node's name.
        node: String,
        /// The instance's ID.
        id: String,
    },
    /// The check does not exist.
    #[error("Missing check: node {node:?} has no check with ID {id:?}")]
    #[non_exhaustive]
    MissingCheck {
        /// The node's name.
        node: String,
        /// The check's ID.
        id: String,
    },
    /// Another node holds the given name, and its `serfHealth` check says that it is alive.
    #[error("node name {0:?} is reserved by another node, whose serfHealth check is not critical")]
    NameReserved(String),
    /// A node in another partition has the given ID.
    #[error("node ID {0} belongs to a node in another partition")]
    NodeIdTaken(NodeId),
    /// Every address of 240.0.0.0/4 stands for a service.
    #[error("there is no virtual IP left to give out")]
    NoVirtualIpLeft,
    /// A compare-and-swap lost. An index of 0 stands for no record.
    #[error("index is stale: expected ModifyIndex {expected}, but it is {found} (0 is no record)")]
    #[non_exhaustive]
    Stale {
        /// The index in the operation.
        expected: u64,
        /// The stored record's.
        found: u64,
    },
    /// An operation of a transaction failed.
    #[error("operation {position} failed: {cause}")]
    #[non_exhaustive]
    Operation {
        /// Which one, counted from 0.
        position: usize,
        /// Why.
        cause: Box<ApplyError>,
    },
    /// The index to apply at is not above the catalog's last.
    #[error("cannot apply at index {index}: it must be above the last index, {last}")]
    #[non_exhaustive]
    IndexNotAhead {
        /// The index that was asked for.
        index: u64,
        /// The catalog's last index.
        last: u64,
    },
    /// An [`Apply`](crate::Apply) other than the catalog's own could not deliver the command, for
    /// the given reason. Unlike the other errors, this leaves open whether it was applied.
    #[error("the catalog is unavailable: {0}")]
    Unavailable(String),
}
