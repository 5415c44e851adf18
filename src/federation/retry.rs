//! Keeps loops from running faster than they should.

use std::time::Duration;

use crate::runtime::{Backoff, Clock, Timer};

/// Lets `burst` through at once, and then one in each `interval`.
pub(super) struct Rate {
    interval: Duration,
    burst: u32,
    /// By the clock's uptime, when the whole burst will be available again.
    full_at: Duration,
}

impl Rate {
    pub(super) const fn new(interval: Duration, burst: u32) -> Self {
        Self { interval, burst, full_at: Duration::ZERO }
    }

    /// Takes a turn, and says when it is.
    pub(super) fn take(&mut self, now: Duration) -> Duration {
        self.full_at = self.full_at.max(now) + self.interval;
        self.full_at.saturating_sub(self.interval * self.burst).max(now)
    }

    pub(super) async fn turn(&mut self, clock: &Clock) {
        clock.timer_at(self.take(clock.uptime())).elapsed().await;
    }
}

/// The pace of a loop that is tried again: each round takes a turn, and a failure a growing pause.
pub(super) struct Retry {
    pub(super) rounds: Rate,
    pauses: Backoff,
    has_turn: bool,
}

impl Retry {
    pub(super) const MIGRATION: Self = Self {
        rounds: Rate::new(Duration::from_secs(5), 5),
        pauses: Backoff::new(Duration::from_secs(2), Duration::from_secs(256)),
        has_turn: false,
    };

    pub(super) const REPLICATION: Self = Self {
        rounds: Rate::new(Duration::from_secs(1), 5),
        pauses: Backoff::new(Duration::from_secs(1), Duration::from_secs(120)),
        has_turn: false,
    };

    /// Uses up the turn, if there is one in hand. Otherwise it waits for one and gives `false`, since
    /// what to write must be worked out again after a wait.
    pub(super) async fn may_write(&mut self, clock: &Clock) -> bool {
        let had_turn = self.has_turn;
        if !had_turn {
            self.rounds.turn(clock).await;
        }
        self.has_turn = !had_turn;
        had_turn
    }

    /// The pause that a round's outcome calls for, which is running when this returns.
    pub(super) fn after<T, E>(&mut self, outcome: &Result<T, E>, clock: &Clock) -> Timer {
        if outcome.is_ok() {
            self.pauses.reset();
            return clock.timer(Duration::ZERO);
        }
        clock.pause(self.pauses.fail())
    }
}
