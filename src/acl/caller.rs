//! What the rules ask of a caller, and how they refuse one.

use crate::model::{Access, Resource};

/// The part of an [`Authorizer`](super::Authorizer) that its other methods are built on.
pub(crate) trait Caller {
    fn has(&self, resource: Resource<'_>) -> Access;
    fn needs(&self, resource: Resource<'_>, needed: Access) -> Verdict;
}

pub(super) type Verdict = Result<(), AclError>;

/// Why a caller is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AclError {
    /// No token has the secret that was presented.
    #[error("ACL not found: no token has this secret")]
    UnknownToken,
    /// The caller lacks some access.
    #[error("Permission denied: this needs {needed} access to {resource}")]
    #[non_exhaustive]
    Denied {
        /// The access.
        needed: Access,
        /// What it is needed for, in words. It gives no name that the caller did not.
        resource: String,
    },
}
