//! Why a command is refused.

use crate::chain::ChainError;
use crate::filter::FilterError;
use crate::model::config::InvalidEntry;
use crate::model::{InvalidRecord, NodeId};

pub(super) type Verdict = Result<(), ApplyError>;

/// Why a command was refused. It changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ApplyError {
    /// A record breaks a rule, whatever the catalog holds.
    #[error(transparent)]
    Invalid(#[from] InvalidRecord),
    /// The command is past a [limit](crate::Catalog::admit).
    #[error("{what}: {found} is more than the limit of {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// What is counted, in words.
        what: String,
        /// How many there would be.
        found: usize,
        /// How many there may be.
        limit: usize,
    },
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
    /// A token to be created has the name of one that exists.
    #[error("there is a token named {0:?} already")]
    TokenExists(String),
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
    /// An agent has the ID of a node with another name, whose agent is alive.
    #[error("another node that is alive has this node's ID: do not copy an agent's data folder")]
    IdReserved,
    /// An agent's changes reach beyond its node.
    #[error(
        "an agent may only set and delete its own node's instances and checks, in the default partition"
    )]
    NotOfAgent,
    /// A node in another partition has the given ID.
    #[error("node ID {0} belongs to a node in another partition")]
    NodeIdTaken(NodeId),
    /// A change to a peering or its imports does not fit.
    #[error(transparent)]
    Peering(#[from] PeeringRefusal),
    /// A legacy intention breaks a rule, or duplicates another.
    #[error("{intention}: {cause}")]
    #[non_exhaustive]
    LegacyIntention {
        /// Its ID, source and destination, in words.
        intention: String,
        /// What is wrong.
        cause: String,
    },
    /// The catalog is in the legacy format.
    #[error("intentions are read-only while they are being migrated to config entries")]
    IntentionsReadOnly,
    /// The catalog has left the legacy format, or holds intentions in the new one.
    #[error("the legacy table cannot be written: intentions are config entries")]
    IntentionsMigrated,
    /// Every address of 240.0.0.0/4 stands for a service.
    #[error("there is no virtual IP left to give out")]
    NoVirtualIpLeft,
    /// A config entry or an intention breaks a rule, whatever the catalog holds.
    #[error(transparent)]
    InvalidEntry(#[from] InvalidEntry),
    /// The filter of a resolver's subset does not parse.
    #[error("Filter for subset {subset:?} is not a valid expression: {cause}")]
    #[non_exhaustive]
    SubsetFilter {
        /// The subset's name.
        subset: String,
        /// What is wrong.
        cause: FilterError,
    },
    /// Some service's discovery chain would no longer compile.
    #[error(transparent)]
    Chain(#[from] ChainError),
    /// A service would not speak the protocol of an ingress listener that names it.
    #[error(
        "service {service:?} has protocol {protocol:?}, which does not match defined listener \
         protocol {expected:?} on port {port} of ingress gateway {gateway:?}"
    )]
    #[non_exhaustive]
    ListenerProtocol {
        /// The gateway's name.
        gateway: String,
        /// The listener's port.
        port: u16,
        /// The service.
        service: String,
        /// The protocol of its chain.
        protocol: String,
        /// The listener's.
        expected: String,
    },
    /// An intention would have L7 permissions for a destination that does not speak HTTP.
    #[error(
        "service {service:?} has protocol {protocol:?}, which is incompatible with L7 intentions: \
         Permissions need http, http2 or grpc"
    )]
    #[non_exhaustive]
    PermissionsNeedHttp {
        /// The destination.
        service: String,
        /// The protocol of its chain.
        protocol: String,
    },
    /// The chain of an exported service would lead to another datacenter, or redirect to a peer.
    #[error("peer exported service {service:?} contains {by}, in the resolver of {resolver:?}")]
    #[non_exhaustive]
    ExportLeaves {
        /// The exported service.
        service: String,
        /// The name of the resolver that leads away.
        resolver: String,
        /// How it does, in words.
        by: &'static str,
    },
    /// The chain of an exported service that does not speak HTTP would reach one more service.
    #[error(
        "peer exported service {service:?} does not speak HTTP, so it cannot introduce new \
         discovery chain targets such as {target:?}"
    )]
    #[non_exhaustive]
    ExportGainsTarget {
        /// The exported service.
        service: String,
        /// The service that it would now reach.
        target: String,
    },
    /// An entry turns on permissive mutual TLS, which the mesh entry does not allow.
    #[error(
        "cannot set MutualTLSMode to permissive: the mesh entry does not set \
         AllowEnablingPermissiveMutualTLS"
    )]
    PermissiveMutualTls,
    /// An intention names the given namespace.
    #[error("namespace {0:?} is not supported: intentions exist only in the default namespace")]
    UnsupportedNamespace(String),
    /// No intention has the given ID.
    #[error("Intention not found: there is none with ID {0:?}")]
    MissingIntention(String),
    /// A new intention has the given ID, which another has.
    #[error("there is already an intention with ID {0:?}")]
    IntentionIdTaken(String),
    /// Another intention has the same source and destination.
    #[error("duplicate intention found: there is already one from {from:?} to {to:?}")]
    #[non_exhaustive]
    DuplicateIntention {
        /// The source.
        from: String,
        /// The destination.
        to: String,
    },
    /// The intentions of the given destination were written by name or as a config entry.
    #[error(
        "cannot edit the intentions of {0:?} by ID: they were written by name or as a \
         service-intentions entry, and must be edited in one of those ways"
    )]
    IntentionsHaveNoIds(String),
    /// An intention that is written by name has meta other than its entry's.
    #[error("Meta cannot be set on an intention by name: set it on the service-intentions entry")]
    IntentionMeta,
    /// A compare-and-swap lost. An index of 0 stands for no record.
    #[error("index is stale: expected ModifyIndex {expected}, but it is {found} (0 is no record)")]
    #[non_exhaustive]
    Stale {
        /// The index in the operation.
        expected: u64,
        /// The stored record's.
        found: u64,
    },
    /// A [`CheckNotExists`](crate::Verb::CheckNotExists) found its record.
    #[error("the record exists")]
    Exists,
    /// A [`Prune`](crate::Verb::Prune) would have removed more than it names, or an agent's record.
    #[error("{0:?} is still in use: an instance or a check is on it, or an agent keeps it")]
    InUse(String),
    /// An operation of a transaction failed. This is the first, and
    /// [`failed_operations`](Self::failed_operations) gives them all.
    #[error("operation {position} failed: {cause}")]
    #[non_exhaustive]
    Operation {
        /// Which one, counted from 0.
        position: usize,
        /// Why.
        cause: Box<ApplyError>,
        /// The positions and causes of the later ones that failed.
        later: Vec<(usize, ApplyError)>,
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

impl ApplyError {
    /// The position and cause of each operation of a transaction that failed, in order. Any other
    /// error has none.
    pub fn failed_operations(&self) -> Vec<(usize, &Self)> {
        let Self::Operation { position, cause, later } = self else { return Vec::new() };
        let later = later.iter().map(|(position, cause)| (*position, cause));
        [(*position, &**cause)].into_iter().chain(later).collect()
    }

    /// Runs `step` on every operation, even after one has failed.
    pub(super) fn for_each_operation<T>(
        operations: impl IntoIterator<Item = T>,
        mut step: impl FnMut(T) -> Result<(), Self>,
    ) -> Result<(), Self> {
        let mut failures = Vec::new();
        for (position, operation) in operations.into_iter().enumerate() {
            if let Err(cause) = step(operation) {
                failures.push((position, cause));
            }
        }
        if failures.is_empty() {
            return Ok(());
        }
        let (position, cause) = failures.remove(0);
        Err(Self::Operation { position, cause: Box::new(cause), later: failures })
    }

    /// Whether a compare-and-swap or another condition lost, alone or in a transaction. If so, read again and retry.
    pub fn is_stale(&self) -> bool {
        match self {
            Self::Operation { cause, .. } => cause.is_stale(),
            other => matches!(other, Self::Stale { .. } | Self::Exists | Self::InUse(_)),
        }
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
