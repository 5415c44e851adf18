//! Why a topic or a subscription is refused, or ends.

use crate::acl::AclError;
use crate::runtime::SourceError;

/// Why a topic cannot be made, or published to.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TopicError {
    /// The topic has no name.
    #[error("a topic needs a name")]
    Unnamed,
    /// The publisher has a topic with this name.
    #[error("there is already a topic named {0:?}")]
    Duplicate(String),
    /// The topic's events come from the catalog, or from the library, and from nowhere else.
    #[error("topic {0:?} is built in, and cannot be published to")]
    BuiltIn(String),
    /// Subscribers would take the batch for a repeat.
    #[error("cannot publish at index {index}: it must be above {last}")]
    #[non_exhaustive]
    IndexNotAhead {
        /// The batch's index.
        index: u64,
        /// The index of the batch before.
        last: u64,
    },
}

/// Why a subscription was refused or has ended. An ended one gives the same error from then on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// The subscriber's secret is not known.
    #[error(transparent)]
    Acl(#[from] AclError),
    /// The named topic takes no wildcard subscribers.
    #[error("topic {0:?} does not allow wildcard subscriptions")]
    WildcardNotAllowed(String),
    /// The topic's snapshot handler failed, for the given reason.
    #[error("could not take a snapshot: {0}")]
    Snapshot(SourceError),
    /// The subscriber's token was changed or removed. Subscribe again.
    #[error("the subscription was closed because its token changed; subscribe again")]
    TokenChanged,
    /// The catalog was restored. Subscribe again.
    #[error("the subscription was closed because the catalog was restored; subscribe again")]
    Restored,
    /// The publisher was shut down or dropped.
    #[error("the publisher has shut down")]
    Shutdown,
}

impl StreamError {
    /// Whether the subscriber should simply subscribe again.
    pub fn can_resubscribe(&self) -> bool {
        matches!(self, Self::TokenChanged | Self::Restored)
    }
}
