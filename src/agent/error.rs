//! Why an agent refuses a request, and why the catalog refuses an agent.

use crate::acl::AclError;
use crate::catalog::ApplyError;
use crate::model::{InvalidRecord, clip};

/// Why an [`Agent`](super::Agent) did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AgentError {
    /// A service's definition breaks the given rule.
    #[error("Invalid service: {0}")]
    InvalidService(String),
    /// A check's definition breaks the given rule.
    #[error("Invalid check: {0}")]
    InvalidCheck(String),
    /// No catalog would take the records.
    #[error(transparent)]
    Refused(ApplyError),
    /// The agent would take the records, but its catalog does not.
    #[error(transparent)]
    Link(LinkError),
    /// The caller may not.
    #[error(transparent)]
    Acl(#[from] AclError),
    /// The agent has no instance with the given ID.
    #[error("Unknown service ID {0:?}")]
    UnknownService(String),
    /// The agent has no check with the given ID.
    #[error("Unknown check ID {0:?}")]
    UnknownCheck(String),
    /// A status was reported for the given check, which the agent runs itself.
    #[error("CheckID {0:?} does not have associated TTL: only a TTL check takes a report")]
    NotTtl(String),
    /// Every port of the range is taken, and the definition gives none.
    #[error("no port from {0} to {1} is left: give one in the definition")]
    NoPortLeft(u16, u16),
    /// The storage failed with the given cause, or holds what this release cannot read.
    #[error("the agent's storage: {0}")]
    Storage(String),
}

impl AgentError {
    pub(super) fn unknown_service(id: &str) -> Self {
        Self::UnknownService(clip(id))
    }

    pub(super) fn unknown_check(id: &str) -> Self {
        Self::UnknownCheck(clip(id))
    }
}

impl From<ApplyError> for AgentError {
    /// The caller sent no transaction, so a position in ours would tell them nothing.
    fn from(error: ApplyError) -> Self {
        let first = error.failed_operations().first().map(|(_, cause)| ApplyError::clone(cause));
        Self::Refused(first.unwrap_or(error))
    }
}

impl From<InvalidRecord> for AgentError {
    fn from(error: InvalidRecord) -> Self {
        Self::Refused(error.into())
    }
}

/// Why a [`Link`](super::Link) did not write. Each holds the cause in words, which is logged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// The credential is not good for these changes.
    #[error("{0}")]
    Denied(String),
    /// The catalog does not take these changes, though it may take others.
    #[error("{0}")]
    Refused(String),
    /// The catalog cannot be reached now.
    #[error("{0}")]
    Unavailable(String),
}

impl From<ApplyError> for LinkError {
    fn from(error: ApplyError) -> Self {
        match AgentError::from(error) {
            AgentError::Refused(ApplyError::Unavailable(cause)) => Self::Unavailable(cause),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl From<AclError> for LinkError {
    fn from(error: AclError) -> Self {
        Self::Denied(error.to_string())
    }
}
