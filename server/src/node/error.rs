//! Why the server did not do what it was asked. Each way in gives these its own codes.

use tokio::task::JoinError;
use watchpost::ApplyError;
use watchpost::acl::AclError;

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error(transparent)]
    Acl(#[from] AclError),
    #[error(transparent)]
    Apply(#[from] ApplyError),
    /// The request is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The same request may succeed later.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Internal(#[from] JoinError),
}
