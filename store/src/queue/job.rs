//! One row, in a worker's hands.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use watchpost_watch::WatchSet;

use super::schedule::{Outcome, Taken};
use super::state::Queue;
use crate::snapshot::Snapshot;
use crate::stored::{Revision, Stored};
use crate::view::View;

/// A row that needs reconciling. No other worker gets that row until the job has ended.
///
/// End it with [`done`](Self::done) or [`fail`](Self::fail). A job that is dropped, as in a panic or
/// a cancelled task, has failed.
#[must_use = "a job has failed unless `done` is called"]
pub struct Job<R> {
    queue: Arc<Queue<R>>,
    taken: Taken<R>,
    snapshot: Snapshot,
    /// `None` once the job has ended.
    reads: Option<Box<WatchSet>>,
    /// Whether the worker has had the set, which may then hold signals and no reads.
    has_lent_reads: AtomicBool,
}

impl<R> Job<R> {
    pub(super) fn new(
        queue: Arc<Queue<R>>,
        taken: Taken<R>,
        snapshot: Snapshot,
        reads: WatchSet,
    ) -> Self {
        Self {
            queue,
            taken,
            snapshot,
            reads: Some(Box::new(reads)),
            has_lent_reads: AtomicBool::new(false),
        }
    }

    /// The row as [`view`](Self::view) has it, or as the queue last saw it if it has been deleted.
    pub fn row(&self) -> &R {
        &self.taken.row
    }

    /// That row's revision, for a [compare-and-swap](crate::Txn::compare_and_swap).
    pub fn revision(&self) -> Revision {
        Stored::revision(&self.taken.row)
    }

    /// Whether the row has been deleted.
    pub fn is_deleted(&self) -> bool {
        self.taken.is_deleted
    }

    /// How many jobs for this row have failed since it last changed or one was done.
    pub fn failures(&self) -> u32 {
        self.taken.failures
    }

    /// The store as it was when the job was given out. Once the job is done, a change to anything
    /// that was read through this queues the row again, unless the row has been deleted.
    pub fn view(&self) -> View<'_, '_> {
        self.reads.as_ref().map_or(self.snapshot.view(), |reads| self.snapshot.watching(reads))
    }

    /// The set that records what is read through [`view`](Self::view). Read another store through
    /// it, or add a [`Signal`](crate::Signal), and a change to that queues the row again too.
    pub fn watch(&self) -> &WatchSet {
        self.has_lent_reads.store(true, Ordering::Relaxed);
        self.reads.as_ref().expect("ending a job consumes it")
    }

    /// Ends the job as a success.
    pub fn done(mut self) {
        self.end(None);
    }

    /// Ends the job as a failure. The row comes again after a backoff, or as soon as it changes, or
    /// something that the job read does.
    pub fn fail(mut self, error: impl fmt::Display) {
        self.end(Some(error.to_string().into()));
    }

    fn end(&mut self, error: Option<Arc<str>>) {
        let (key, turn) = (self.taken.row.key(), self.taken.turn);
        let mut reads = self.reads.take();
        let may_hold_signals = self.has_lent_reads.load(Ordering::Relaxed);
        reads.take_if(|reads| {
            reads.is_empty() && !may_hold_signals || self.is_deleted() && error.is_none()
        });
        // While the row is still held, so that no later job can have begun.
        let has_fired =
            reads.take_if(|it| !self.queue.inbox.expect(it, (key.clone(), turn))).is_some();
        // A failing job may itself have written what it read, and must not spin.
        let outcome = Outcome { is_outdated: has_fired && error.is_none(), error, reads };
        self.queue.edit(|state| state.schedule.finish(key, outcome, || state.clock.uptime()));
    }
}

impl<R> Drop for Job<R> {
    fn drop(&mut self) {
        if self.reads.is_some() {
            let cause =
                if std::thread::panicking() { "its worker panicked" } else { "it was dropped" };
            self.end(Some(format!("the job was not done: {cause}").into()));
        }
    }
}

/// The row may hold a secret, so it is left out.
impl<R> fmt::Debug for Job<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Job");
        fields.field("is_deleted", &self.is_deleted()).field("failures", &self.failures());
        fields.finish_non_exhaustive()
    }
}
