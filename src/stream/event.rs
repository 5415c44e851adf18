//! What topics carry, and what subscribers get.

use std::hash::Hash;
use std::sync::Arc;

use crate::acl::Authorizer;

/// What a [`Topic`](super::Topic) carries.
pub trait Payload: Send + Sync + 'static {
    /// What subscribers choose by. A topic with no subdivision uses `()`.
    type Subject: Clone + Eq + Hash + Send + Sync + 'static;

    /// Whose subscribers get this payload, besides the wildcard ones.
    fn subject(&self) -> Self::Subject;

    /// Whether a subscriber may see it.
    fn is_readable_by(&self, caller: &dyn Authorizer) -> bool;
}

/// What a [`Subscription`](super::Subscription) yields.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<P> {
    /// One item of a snapshot, or all that one commit did to the subject. Never empty.
    #[non_exhaustive]
    Batch {
        /// The snapshot's index, or the commit's.
        index: u64,
        /// In order, less what the subscriber may not read.
        payloads: Vec<Arc<P>>,
    },
    /// The snapshot is complete. Every later batch has a higher index.
    #[non_exhaustive]
    EndOfSnapshot {
        /// The snapshot's index, which is at least 1.
        index: u64,
    },
    /// Discard your view: a whole snapshot follows.
    NewSnapshotToFollow,
}

/// Payloads are shared, so they need not be `Clone`.
impl<P> Clone for Event<P> {
    fn clone(&self) -> Self {
        match self {
            Self::Batch { index, payloads } => {
                Self::Batch { index: *index, payloads: payloads.clone() }
            }
            Self::EndOfSnapshot { index } => Self::EndOfSnapshot { index: *index },
            Self::NewSnapshotToFollow => Self::NewSnapshotToFollow,
        }
    }
}
