//! What ends a watch, and what only leaves a gap in a snapshot.

use serde::Serialize;

use crate::acl::AclError;
use crate::model::InvalidRecord;

/// Why a proxy cannot be watched, or is no longer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProxyError {
    /// The instance with the given ID is an ordinary service.
    #[error("service {0:?} must be a sidecar proxy or a gateway")]
    NotAProxy(String),
    /// A local proxy breaks a rule of registrations.
    #[error(transparent)]
    Invalid(#[from] InvalidRecord),
    /// The token is unknown, or may not write the service that the proxy stands for.
    #[error(transparent)]
    Acl(#[from] AclError),
    /// As many watches are open as the given limit allows.
    #[error("no capacity: the limit of {0} proxy watches has been reached")]
    AtCapacity(usize),
    /// The limit was lowered, and this watch was picked to go.
    #[error("the watch was ended to get under a lower limit")]
    Evicted,
    /// The source or the manager has shut down.
    #[error("the proxy configuration has shut down")]
    Shutdown,
    /// Merging the central configuration would pass its limit, as the given text explains.
    #[error("{0}")]
    TooLarge(String),
    /// Reading the proxy's registration panicked, with the given message. A new watch starts afresh.
    #[error("{0}")]
    Panicked(String),
    /// There are no certificates yet, for the given reason. The watch goes on, and they are asked
    /// for again.
    #[error("the proxy has no certificates yet: {0}")]
    NotReady(String),
}

impl ProxyError {
    /// Whether the watch is over, and will only repeat this error.
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::NotReady(_))
    }
}

/// Why a part of a snapshot is missing or out of date. Each holds the cause in words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(tag = "Kind", content = "Cause", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Fault {
    /// The registration asks for something that is not implemented.
    #[error("unsupported: {0}")]
    Unsupported(String),
    /// The token may not read it, or another datacenter withheld some of it.
    #[error("{0}")]
    Denied(String),
    /// A setting makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// Its source fails, or making it panicked. The last good data stays, and it is tried again.
    #[error("{0}")]
    Unavailable(String),
}
