//! Which rows need a job, now or later. It takes no lock, reads no clock and wakes nobody.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use watchpost_internals::KeyBytes;
use watchpost_watch::WatchSet;

use crate::change::Change;
use crate::stored::Stored;

pub(super) struct Schedule<R> {
    pub(super) timing: Timing,
    /// Only the rows of which there is something to remember.
    rows: HashMap<KeyBytes, Tracked<R>, RandomState>,
    queued: VecDeque<KeyBytes>,
    /// Retries and refreshes, by the clock's uptime.
    timers: BTreeSet<(Duration, KeyBytes)>,
    pub(super) held: usize,
    pub(super) failing: usize,
    pub(super) last_error: Option<Arc<str>>,
    turns: u64,
    /// What is no longer needed, for the caller to drop outside its lock.
    pub(super) spent: Spent<R>,
}

pub(super) type Spent<R> = (Vec<WatchSet>, Vec<Stored<R>>);

#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) first_backoff: Duration,
    pub(super) longest_backoff: Duration,
    pub(super) refresh: Option<Duration>,
}

struct Tracked<R> {
    row: Stored<R>,
    is_deleted: bool,
    stage: Stage,
    /// The number of its latest job.
    turn: u64,
    /// Since the row last changed.
    failures: u32,
    /// Why its last job failed, until one succeeds.
    error: Option<Arc<str>>,
}

enum Stage {
    Queued,
    Held {
        is_queued_again: bool,
    },
    /// Until the time comes, or something that its last job read changes.
    Resting {
        until: Option<Duration>,
        reads: Option<Box<WatchSet>>,
    },
}

/// A row that has been handed to a worker.
pub(super) struct Taken<R> {
    pub(super) row: Stored<R>,
    pub(super) is_deleted: bool,
    pub(super) turn: u64,
    pub(super) failures: u32,
}

pub(super) enum Outcome {
    /// With the job's reads, if it made any.
    Done(Option<Box<WatchSet>>),
    Failed(Arc<str>),
}

impl<R> Schedule<R> {
    pub(super) fn new(timing: Timing) -> Self {
        let (rows, queued, timers, spent) = Default::default();
        Self {
            timing,
            rows,
            queued,
            timers,
            held: 0,
            failing: 0,
            last_error: None,
            turns: 0,
            spent,
        }
    }

    pub(super) fn queued(&self) -> usize {
        self.queued.len()
    }

    pub(super) fn next_timer(&self) -> Option<Duration> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// Each row whose last job failed, whether it is deleted, how often it has failed, and why.
    pub(super) fn failures(&self) -> impl Iterator<Item = (&Stored<R>, bool, u32, &Arc<str>)> {
        self.rows
            .values()
            .filter_map(|it| Some((&it.row, it.is_deleted, it.failures, it.error.as_ref()?)))
    }

    pub(super) fn row_changed(&mut self, change: &Change<R>) {
        let (row, is_deleted) = (change.row().clone(), change.is_deleted());
        let key = row.key().clone();
        let Some(tracked) = self.rows.get_mut(&key) else {
            self.queued.push_back(key.clone());
            let new = Tracked {
                row,
                is_deleted,
                stage: Stage::Queued,
                turn: 0,
                failures: 0,
                error: None,
            };
            self.rows.insert(key, new);
            return;
        };
        self.spent.1.push(std::mem::replace(&mut tracked.row, row));
        (tracked.is_deleted, tracked.failures) = (is_deleted, 0);
        self.queue(key);
    }

    /// Does nothing if the row has had a later job than `turn`, which has read afresh.
    pub(super) fn read_changed(&mut self, key: &KeyBytes, turn: u64) {
        if self.rows.get(key).is_some_and(|tracked| tracked.turn == turn) {
            self.queue(key.clone());
        }
    }

    pub(super) fn time_passed(&mut self, now: Duration) {
        while self.next_timer().is_some_and(|at| at <= now)
            && let Some((_, key)) = self.timers.pop_first()
        {
            self.queue(key);
        }
    }

    pub(super) fn take(&mut self) -> Option<Taken<R>> {
        let tracked = self.rows.get_mut(&self.queued.pop_front()?)?;
        (self.turns, self.held) = (self.turns + 1, self.held + 1);
        (tracked.turn, tracked.stage) = (self.turns, Stage::Held { is_queued_again: false });
        let Tracked { is_deleted, turn, failures, .. } = *tracked;
        Some(Taken { row: tracked.row.clone(), is_deleted, turn, failures })
    }

    pub(super) fn finish(
        &mut self,
        key: &KeyBytes,
        outcome: Outcome,
        now: impl FnOnce() -> Duration,
    ) {
        let Some(tracked) = self.rows.get_mut(key) else { return };
        let (error, reads) = match outcome {
            Outcome::Done(reads) => (None, reads),
            Outcome::Failed(error) => (Some(error), None),
        };
        self.held -= 1;
        self.failing = self.failing + error.iter().count() - tracked.error.iter().count();
        self.last_error = error.clone().or(self.last_error.take());
        tracked.failures = if error.is_some() { tracked.failures.saturating_add(1) } else { 0 };
        tracked.error = error;

        let is_queued_again = matches!(tracked.stage, Stage::Held { is_queued_again: true });
        let rest = match tracked.error {
            _ if is_queued_again => None,
            Some(_) => Some(self.timing.backoff(tracked.failures)),
            None => self.timing.refresh.filter(|_| !tracked.is_deleted),
        };
        let until = rest.map(|rest| now().saturating_add(rest));
        let is_settled = until.is_none() && reads.is_none();
        tracked.stage = Stage::Resting { until, reads };
        if is_queued_again {
            self.queue(key.clone());
        } else if is_settled {
            self.forget(key);
        } else {
            self.timers.extend(until.map(|until| (until, key.clone())));
        }
    }

    fn queue(&mut self, key: KeyBytes) {
        let Some(Tracked { stage, .. }) = self.rows.get_mut(&key) else { return };
        match stage {
            Stage::Queued => {}
            Stage::Held { is_queued_again } => *is_queued_again = true,
            Stage::Resting { until, reads } => {
                until.inspect(|until| _ = self.timers.remove(&(*until, key.clone())));
                self.spent.0.extend(reads.take().map(|reads| *reads));
                *stage = Stage::Queued;
                self.queued.push_back(key);
            }
        }
    }

    fn forget(&mut self, key: &KeyBytes) {
        // The job that has just ended may not hold the same row.
        self.spent.1.extend(self.rows.remove(key).map(|tracked| tracked.row));
        if self.rows.capacity() > 8 * self.rows.len().max(128) {
            self.rows.shrink_to(2 * self.rows.len());
            self.queued.shrink_to(2 * self.queued.len());
        }
    }
}

impl Timing {
    /// Doubles up to the limit, less up to half at random, so that rows which failed together drift apart.
    fn backoff(self, failures: u32) -> Duration {
        let doubled =
            2_u32.checked_pow(failures - 1).and_then(|it| self.first_backoff.checked_mul(it));
        let whole = doubled.unwrap_or(Duration::MAX).min(self.longest_backoff);
        whole - (whole / 2).mul_f64(fastrand::f64())
    }
}
