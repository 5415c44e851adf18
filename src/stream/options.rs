//! A topic's settings.

use std::time::Duration;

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
    /// they are dropped, and it gets a new snapshot instead. From a snapshot until it has caught
    /// up, as many may wait as that snapshot has.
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
