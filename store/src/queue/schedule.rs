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
    timers: Timers,
    pub(super) is_withholding: bool,
    pub(super) held: usize,
    pub(super) failing: usize,
    pub(super) last_error: Option<Arc<str>>,
    turns: u64,
    /// What is no longer needed, for the caller to drop outside its lock.
    pub(super) spent: Spent<R>,
}

/// Retries and refreshes, by the clock's uptime.
type Timers = BTreeSet<(Duration, KeyBytes)>;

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
    /// A replace has deleted it, and the table is not ready yet.
    is_withheld: bool,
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

pub(super) struct Outcome {
    pub(super) error: Option<Arc<str>>,
    /// The job's reads, if they are armed.
    pub(super) reads: Option<Box<WatchSet>>,
    /// Whether they have changed already.
    pub(super) is_outdated: bool,
}

const IDLE: Stage = Stage::Resting { until: None, reads: None };

impl<R> Tracked<R> {
    fn new(row: &Stored<R>) -> Self {
        let (row, (is_deleted, is_withheld, turn, failures, error)) =
            (row.clone(), Default::default());
        Self { row, is_deleted, is_withheld, stage: IDLE, turn, failures, error }
    }

    fn queue(
        &mut self,
        queued: &mut VecDeque<KeyBytes>,
        timers: &mut Timers,
        spent: &mut Spent<R>,
    ) {
        match &mut self.stage {
            _ if self.is_withheld => {}
            Stage::Queued => {}
            Stage::Held { is_queued_again } => *is_queued_again = true,
            Stage::Resting { until, reads } => {
                until.inspect(|until| _ = timers.remove(&(*until, self.row.key().clone())));
                spent.0.extend(reads.take().map(|reads| *reads));
                self.stage = Stage::Queued;
                queued.push_back(self.row.key().clone());
            }
        }
    }
}

impl<R> Schedule<R> {
    pub(super) fn new(timing: Timing) -> Self {
        let (rows, queued, timers, spent) = Default::default();
        Self {
            timing,
            rows,
            queued,
            timers,
            is_withholding: false,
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

    /// With `withholds`, the deleted rows get no jobs until [`release_deletes`](Self::release_deletes).
    pub(super) fn rows_changed(&mut self, changes: &[Change<R>], withholds: bool) {
        self.rows.reserve(changes.len().saturating_sub(self.rows.len()));
        for change in changes {
            let (key, is_deleted) = (change.row().key(), change.is_deleted());
            let tracked =
                self.rows.entry(key.clone()).or_insert_with(|| Tracked::new(change.row()));
            if !tracked.row.is(change.row()) {
                self.spent.1.push(std::mem::replace(&mut tracked.row, change.row().clone()));
            }
            (tracked.is_deleted, tracked.failures) = (is_deleted, 0);
            tracked.is_withheld = is_deleted && withholds;
            if tracked.is_withheld && matches!(tracked.stage, Stage::Queued) {
                tracked.stage = IDLE;
            }
            tracked.queue(&mut self.queued, &mut self.timers, &mut self.spent);
        }
        if withholds {
            self.is_withholding = true;
            self.queued.retain(|key| self.rows.get(key).is_some_and(|it| !it.is_withheld));
        }
    }

    pub(super) fn release_deletes(&mut self) {
        self.is_withholding = false;
        for tracked in self.rows.values_mut().filter(|tracked| tracked.is_withheld) {
            tracked.is_withheld = false;
            tracked.queue(&mut self.queued, &mut self.timers, &mut self.spent);
        }
    }

    /// Does nothing if the row has had a later job than `turn`, which has read afresh.
    pub(super) fn read_changed(&mut self, key: &KeyBytes, turn: u64) {
        if self.rows.get(key).is_some_and(|tracked| tracked.turn == turn) {
            self.queue(key);
        }
    }

    pub(super) fn time_passed(&mut self, now: Duration) {
        while self.next_timer().is_some_and(|at| at <= now)
            && let Some((_, key)) = self.timers.pop_first()
        {
            self.queue(&key);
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
        let Outcome { error, reads, is_outdated } = outcome;
        self.held -= 1;
        self.failing = self.failing + error.iter().count() - tracked.error.iter().count();
        self.last_error = error.clone().or(self.last_error.take());
        tracked.failures = if error.is_some() { tracked.failures.saturating_add(1) } else { 0 };
        tracked.error = error;

        let is_queued_again =
            is_outdated || matches!(tracked.stage, Stage::Held { is_queued_again: true });
        let rest = match tracked.error {
            _ if is_queued_again => None,
            Some(_) => Some(self.timing.backoff(tracked.failures)),
            None => self.timing.refresh.filter(|_| !tracked.is_deleted),
        };
        let until = rest.map(|rest| now().saturating_add(rest));
        let is_settled = until.is_none() && reads.is_none() && !tracked.is_withheld;
        tracked.stage = Stage::Resting { until, reads };
        if is_queued_again {
            self.queue(key);
        } else if is_settled {
            self.forget(key);
        } else {
            self.timers.extend(until.map(|until| (until, key.clone())));
        }
    }

    fn queue(&mut self, key: &KeyBytes) {
        if let Some(tracked) = self.rows.get_mut(key) {
            tracked.queue(&mut self.queued, &mut self.timers, &mut self.spent);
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
