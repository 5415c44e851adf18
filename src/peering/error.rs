//! Why a peering cannot be set up or removed.

use super::{Code, PeeringRefusal, Status};
use crate::catalog::ApplyError;

/// Why a call on [`Peerings`](super::Peerings) failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PeeringError {
    /// It does not fit the peerings that there are.
    #[error(transparent)]
    Refused(#[from] PeeringRefusal),
    /// The token cannot be read, for the given reason.
    #[error("the peering token is invalid: {0}")]
    InvalidToken(String),
    /// An address for the token is not `host:port`.
    #[error("server address {0:?} is not of the form host:port")]
    InvalidAddress(String),
    /// The token would have no address to dial.
    #[error("no server address is known to put in the token: give one")]
    NoAddress,
    /// The peer could not be reached, or refused the token.
    #[error("the peer did not take the token: {0}")]
    Peer(Status),
    /// The write failed.
    #[error(transparent)]
    Apply(ApplyError),
    /// The system has no randomness to make a secret from.
    #[error("a secret could not be made: {0}")]
    NoRandomness(String),
}

impl From<ApplyError> for PeeringError {
    fn from(error: ApplyError) -> Self {
        match error {
            ApplyError::Peering(refusal) => Self::Refused(refusal),
            other => Self::Apply(other),
        }
    }
}

impl PeeringError {
    /// What the other cluster is told.
    pub(super) fn into_status(self) -> Status {
        let code = match &self {
            Self::Refused(PeeringRefusal::WrongSecret) => Code::PERMISSION_DENIED,
            Self::Refused(PeeringRefusal::Ended(_)) => Code::ABORTED,
            Self::Refused(_) => Code::INVALID_ARGUMENT,
            Self::Apply(ApplyError::Unavailable(_)) => Code::UNAVAILABLE,
            _ => Code::INTERNAL,
        };
        Status::new(code, self)
    }
}
