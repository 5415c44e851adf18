//! The handle of a topic.

use std::fmt;
use std::sync::Arc;

use super::dispatcher::Dispatcher;
use super::router::Router;
use super::{Payload, StreamError, Subscribe, Subscription, TopicError};
use crate::runtime::Wakes;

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
        Subscription::start(&self.router, &self.dispatcher, request)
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
        Wakes::after(|wakes| self.route(index, payloads, wakes))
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

    /// Ends the topic's subscriptions for good, and frees its name.
    pub(crate) fn retire(&self) {
        self.dispatcher.retire(&*self.router);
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
