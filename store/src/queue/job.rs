//! One row, in a worker's hands.

use std::fmt;
use std::sync::Arc;

use watchpost_watch::WatchSet;

use super::schedule::{Outcome, Taken};
use super::state::{Queue, Requeue};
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
}

impl<R> Job<R> {
    pub(super) fn new(queue: Arc<Queue<R>>, taken: Taken<R>, snapshot: Snapshot) -> Self {
        Self { queue, taken, snapshot, reads: Some(Box::default()) }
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

    /// Ends the job as a success.
    pub fn done(mut self)
    where
        R: Send + Sync + 'static,
    {
        let reads = self.reads.take().filter(|reads| !self.is_deleted() && !reads.is_empty());
        // While the row is still held, so that no later job can have begun.
        if let Some(reads) = &reads {
            Requeue::when_fired(reads, &self.queue, self.taken.row.key().clone(), self.taken.turn);
        }
        self.end(Outcome::Done(reads));
    }

    /// Ends the job as a failure. The row comes again after a backoff, or as soon as it changes.
    pub fn fail(mut self, error: impl fmt::Display) {
        let error = error.to_string().into();
        self.reads = None;
        self.end(Outcome::Failed(error));
    }

    fn end(&self, outcome: Outcome) {
        self.queue.edit(|state| {
            let clock = &state.clock;
            state.schedule.finish(self.taken.row.key(), outcome, || clock.uptime());
        });
    }
}

impl<R> Drop for Job<R> {
    fn drop(&mut self) {
        if self.reads.is_some() {
            let cause =
                if std::thread::panicking() { "its worker panicked" } else { "it was dropped" };
            self.end(Outcome::Failed(format!("the job was not done: {cause}").into()));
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
