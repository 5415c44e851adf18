//! Work queues: a reconciler's loop.
//!
//! A queue has no thread. Whichever worker asks for a job first compares the table with what the
//! queue last saw, and looks at the time.

mod inbox;
mod job;
mod pause;
mod schedule;
mod state;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;
use watchpost_internals::sync::Mutex;

pub use self::job::Job;
pub use self::pause::Pause;
use self::schedule::{Schedule, Timing};
use self::state::{Queue, QueueState};
use crate::clock::Clock;
use crate::error::Closed;
use crate::handle::Identity;
use crate::receive::{self, Attempt, Receiving};
use crate::slots::Slots;
use crate::snapshot::Snapshot;
use crate::store::Shared;
use crate::stored::Stored;

const DEFAULT_TIMING: Timing = Timing {
    first_backoff: Duration::from_millis(100),
    longest_backoff: Duration::from_secs(60),
    refresh: None,
};

/// Gives workers a [`Job`] for each row of a table that needs reconciling. Made by
/// [`Store::work_queue`](crate::Store::work_queue). Clones are the same queue.
///
/// It starts with every row. A row is queued again when it changes or is deleted, when something that
/// its last job read changes, and after a failure. It is queued once however often that happens, and
/// is with one worker at a time.
///
/// It is a [`Stream`] of jobs, which ends with the store.
///
/// ```
/// use std::time::Duration;
/// use watchpost_store::{Store, Table};
///
/// // A site's name, and that of its certificate.
/// static SITES: Table<(&str, &str), String> = Table::new("sites", |site| site.0);
/// static CERTIFICATES: Table<&str, String> = Table::new("certificates", |name| name);
///
/// let store = Store::builder().table(&SITES).table(&CERTIFICATES).build()?;
/// let queue = store.work_queue(&SITES);
/// let mut txn = store.write();
/// txn.put(&SITES, ("shop", "wildcard"))?;
/// txn.commit();
///
/// let job = queue.recv()?;
/// assert!(job.view().get(&CERTIFICATES, job.row().1).is_none());
/// job.done();
/// assert!(queue.recv_timeout(Duration::ZERO)?.is_none());
///
/// // The job looked for this certificate, so its site comes again.
/// let mut txn = store.write();
/// txn.put(&CERTIFICATES, "wildcard")?;
/// txn.commit();
/// assert_eq!(queue.recv()?.row().0, "shop");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct WorkQueue<R> {
    queue: Arc<Queue<R>>,
    /// This handle's own.
    receiving: Mutex<Receiving>,
}

/// How a queue is doing, from [`WorkQueue::status`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueStatus {
    /// Rows that are waiting for a worker. Those that wait out a backoff are not among them.
    pub pending: usize,
    /// Rows that workers hold.
    pub running: usize,
    /// Rows whose last job failed.
    pub failing: usize,
    /// Why the latest failure happened, even if that row has since been done.
    pub last_error: Option<String>,
    /// Whether the table is [ready](crate::View::is_ready).
    pub is_ready: bool,
}

/// A row whose last job failed, from [`WorkQueue::failures`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure<R> {
    /// The row, or what it last was.
    pub row: Stored<R>,
    /// Whether it has been deleted.
    pub is_deleted: bool,
    /// How many jobs have failed since it last changed.
    pub failures: u32,
    /// What the last one said.
    pub error: String,
}

impl<R: PartialEq + Send + Sync + 'static> WorkQueue<R> {
    #[track_caller]
    pub(crate) fn new(store: Arc<Shared>, now: &Snapshot, table: &'static Identity) -> Self {
        let (place, schedule) = (now.0.schema.expect_place(table), Schedule::new(DEFAULT_TIMING));
        let (clock, seen, generation) = (Clock::system(), Slots::new(), now.generation());
        let state = Mutex::new(QueueState {
            schedule,
            clock,
            seen,
            generation,
            pauses: 0,
            news: None,
            name: None,
        });
        let queue = Queue { store, table, place, inbox: Arc::default(), state };
        // A row that is here now gets a job even if it is deleted before a worker asks.
        queue.catch_up(|_| ()).expect("the caller holds the store");
        Self { queue: Arc::new(queue), receiving: Mutex::default() }
    }

    /// Waits `first` after a row's first failure, and twice as long after each further one, up to
    /// `longest`. Up to half of each wait is taken off at random. The defaults are 100 ms and 60 s.
    #[must_use]
    pub fn with_backoff(self, first: Duration, longest: Duration) -> Self {
        self.queue.edit(|state| {
            let timing = &mut state.schedule.timing;
            (timing.first_backoff, timing.longest_backoff) = (first, longest);
        });
        self
    }

    /// Queues each row again this long after its job is done, to undo drift in the outside world.
    #[must_use]
    pub fn with_refresh(self, period: Duration) -> Self {
        self.queue.edit(|state| state.schedule.timing.refresh = Some(period));
        self
    }

    /// Takes backoffs and refreshes from `clock`, as a test may want. Set it before the first job.
    #[must_use]
    pub fn with_clock(self, clock: Clock) -> Self {
        self.queue.edit(|state| state.clock = clock);
        self
    }

    /// Gives the queue, and what its jobs read, a name in [`Store::waiters`](crate::Store::waiters).
    #[must_use]
    pub fn named(self, name: impl Into<Arc<str>>) -> Self {
        let name = name.into();
        self.queue.edit(|state| state.name = Some(name));
        self
    }

    /// Blocks until there is a job.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn recv(&self) -> Result<Job<R>, Closed> {
        receive::block(|| self.attempt())
    }

    /// The next job, or `None` after `timeout`, which may be zero.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<Option<Job<R>>, Closed> {
        receive::block_for(timeout, || self.attempt())
    }

    /// Awaits the next job, on any executor. Dropping the future loses nothing.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub async fn recv_async(&self) -> Result<Job<R>, Closed> {
        let mut budget = std::mem::take(&mut self.receiving.lock().budget);
        let result = receive::wait(&mut budget, || self.attempt()).await;
        self.receiving.lock().budget = budget;
        result
    }

    /// How the queue is doing, as of the latest commit. Once the store is dropped, it stays as it was.
    #[must_use]
    pub fn status(&self) -> QueueStatus {
        let newest = self.queue.catch_up(|_| ());
        let is_ready =
            newest.is_ok_and(|((), it)| it.view().is_table_ready(self.queue.place.table));
        let schedule = &self.queue.state.lock().schedule;
        QueueStatus {
            pending: schedule.queued(),
            running: schedule.held,
            failing: schedule.failing,
            last_error: schedule.last_error.as_deref().map(str::to_owned),
            is_ready,
        }
    }

    /// The rows whose last job failed, by primary key.
    #[must_use]
    pub fn failures(&self) -> Vec<Failure<R>> {
        let failure = |(row, is_deleted, failures, error): (&Stored<R>, _, _, &Arc<str>)| Failure {
            row: row.clone(),
            is_deleted,
            failures,
            error: error.to_string(),
        };
        let mut failures = Vec::from_iter(self.queue.state.lock().schedule.failures().map(failure));
        failures.sort_unstable_by(|left, right| left.row.key().cmp(right.row.key()));
        failures
    }

    fn attempt(&self) -> Result<Attempt<Job<R>>, Closed> {
        let mut name = None;
        let (next, snapshot) = self.queue.catch_up(|state| {
            name.clone_from(&state.name);
            let is_paused = state.pauses > 0;
            let taken = if is_paused { None } else { state.schedule.take() };
            let timer = state.schedule.next_timer().filter(|_| !is_paused);
            let timer = || timer.map(|at| (state.clock.clone(), at));
            taken
                .ok_or_else(|| (timer(), state.schedule.is_withholding))
                .map_err(|it| (it, state.news()))
        })?;
        let watch = receive::set_named(name.as_ref());
        let mut taken = match next {
            Ok(taken) => taken,
            Err(((timer, is_withholding), news)) => {
                [news, self.queue.inbox.next_note()]
                    .iter()
                    .for_each(|signal| watch.add_signal(signal));
                let view = snapshot.watching(&watch);
                view.whole_table::<R>(self.queue.table);
                if is_withholding {
                    view.is_table_ready(self.queue.place.table);
                }
                return Ok(Attempt::after_set(watch, timer.map(|(clock, at)| clock.timer_at(at))));
            }
        };
        // A row that was changed and changed back is equal to the queue's, but has a new revision.
        if let Some((_, row)) =
            snapshot.0.table::<R>(self.queue.place.table).find_primary(taken.row.key())
        {
            taken.row = row.clone();
        }
        Ok(Attempt::Ready(Job::new(Arc::clone(&self.queue), taken, snapshot, watch)))
    }
}

impl<R: PartialEq + Send + Sync + 'static> Stream for WorkQueue<R> {
    type Item = Job<R>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Job<R>>> {
        let mut receiving = std::mem::take(self.receiving.get_mut());
        let next = receiving.poll(context, || self.attempt());
        *self.receiving.get_mut() = receiving;
        next.map(Result::ok)
    }
}

impl<R> Clone for WorkQueue<R> {
    fn clone(&self) -> Self {
        Self { queue: Arc::clone(&self.queue), receiving: Mutex::default() }
    }
}

impl<R> fmt::Debug for WorkQueue<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WorkQueue").field(self.queue.table).finish()
    }
}
