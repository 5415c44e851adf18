//! The handle of a topic, and its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::publisher::Dispatcher;
use super::router::Router;
use super::{Payload, StreamError, Subscribe, Subscription, TopicError};
use crate::runtime::Wakes;

/// How a topic treats its subscribers.
#[derive(Clone, Debug)]
pub struct TopicOptions {
    pub(super) wildcard: bool,
    pub(super) capacity: usize,
    pub(super) snapshot_ttl: Duration,
    pub(crate) built_in: bool,
}

impl TopicOptions {
    /// No wildcard subscribers, 1,024 payloads for each subscriber, and snapshots kept for 10 seconds.
    pub fn new() -> Self {
        Self {
            wildcard: false,
            capacity: 1024,
            snapshot_ttl: Duration::from_secs(10),
            built_in: false,
        }
    }

    /// Lets subscribers ask for every subject at once.
    #[must_use]
    pub fn allow_wildcard(mut self) -> Self {
        self.wildcard = true;
        self
    }

    /// How many payloads may wait for one subscriber, or one batch if that is larger. Past that
    /// they are dropped, and it gets a new snapshot instead.
    #[must_use]
    pub fn with_capacity(mut self, payloads: usize) -> Self {
        self.capacity = payloads;
        self
    }

    /// How long a subject's snapshot also serves later subscribers. Zero turns that off.
    #[must_use]
    pub fn with_snapshot_ttl(mut self, ttl: Duration) -> Self {
        self.snapshot_ttl = ttl;
        self
    }
}

impl Default for TopicOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// A stream of payloads `P`, divided by subject. Made by [`Publisher::topic`](crate::stream::Publisher::topic);
/// clones are the same topic.
pub struct Topic<P: Payload> {
    pub(super) router: Arc<Router<P>>,
    pub(super) dispatcher: Arc<Dispatcher>,
}

impl<P: Payload> Topic<P> {
    /// Starts a subscription. Its snapshot, with the batches after it, shows everything applied so far.
    ///
    /// # Errors
    ///
    /// If the token is unknown, a wildcard is not allowed, the snapshot fails, or the publisher has shut down.
    pub fn subscribe(
        &self,
        request: Subscribe<P::Subject>,
    ) -> Result<Subscription<P>, StreamError> {
        Subscription::start(self, request)
    }

    /// Sends `payloads` to the subscribers of their subjects, as one batch for each. It never
    /// waits for a subscriber, and an empty list is ignored.
    ///
    /// Change what the snapshot handler gives first, and publish afterwards, in the order of the indexes.
    ///
    /// # Errors
    ///
    /// If the index is below 2 or has not risen, or the topic is one of the library's.
    pub fn publish(&self, index: u64, payloads: Vec<P>) -> Result<(), TopicError> {
        if self.router.options.built_in {
            return Err(TopicError::BuiltIn(self.router.name.clone()));
        }
        self.route(index, payloads, &mut Wakes::default())
    }

    /// How many subscriptions are open.
    pub fn subscribers(&self) -> usize {
        self.router.subscribers()
    }

    /// For the library's own topics, whose publishers hold locks of their own.
    pub(crate) fn route(
        &self,
        index: u64,
        payloads: Vec<P>,
        wakes: &mut Wakes,
    ) -> Result<(), TopicError> {
        self.router.route(index, self.dispatcher.catalog.read().last_index(), payloads, wakes)
    }
}

impl<P: Payload> Clone for Topic<P> {
    fn clone(&self) -> Self {
        Self { router: Arc::clone(&self.router), dispatcher: Arc::clone(&self.dispatcher) }
    }
}

impl<P: Payload> fmt::Debug for Topic<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.router.name).finish()
    }
}
