//! Pauses that grow while something keeps failing.

use std::time::Duration;

/// Doubles with each failure, up to a limit.
#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    pub(crate) const OF_SOURCES: Self =
        Self::new(Duration::from_millis(250), Duration::from_secs(30));

    pub(crate) const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first }
    }

    /// The pause to take after this failure, with [`Clock::pause`](super::Clock::pause).
    pub(crate) fn fail(&mut self) -> Duration {
        let pause = self.next;
        self.next = pause.saturating_mul(2).min(self.longest);
        pause
    }

    pub(crate) fn reset(&mut self) {
        self.next = self.first;
    }
}
