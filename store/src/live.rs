//! Live queries: one evaluation for each change, shared by any number of readers.

use std::cell::RefCell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use watchpost_internals::sync::{Mutex, thread_id, thread_local};
use watchpost_watch::{Signal, WatchSet};

use crate::error::Closed;
use crate::receive::{self, Attempt, Sets};
use crate::snapshot::Snapshot;
use crate::state::StoreId;
use crate::store::Shared;
use crate::view::View;

/// A reader of a query that keeps its result up to date. Made by [`Store::live`](crate::Store::live).
///
/// Clone it for each reader. When something that the query read has changed, the first reader to
/// ask runs it again, and all get the same `Arc`. Nothing runs while nobody asks, so a slow reader
/// skips to the latest result.
///
/// A query may [`get`](Self::get) the result of another live query, and then follows that too.
///
/// If the query panics, the panic reaches the reader that ran it, and the next reader tries again.
///
/// ```
/// use std::time::Duration;
/// use watchpost_store::{Store, Table};
///
/// static SCORES: Table<u32, u32> = Table::new("scores", |score| *score);
///
/// let store = Store::builder().table(&SCORES).build()?;
/// let mut best = store.live(|view| view.all(&SCORES).last().copied());
/// assert_eq!(*best.recv()?, None);
///
/// for (score, news) in [(7, Some(Some(7))), (3, None)] {
///     let mut txn = store.write();
///     txn.put(&SCORES, score)?;
///     txn.commit();
///     assert_eq!(best.recv_timeout(Duration::ZERO)?.map(|best| *best), news);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Live<T> {
    query: Arc<Query<T>>,
    /// What this reader was last given.
    seen: Option<Versioned<T>>,
}

type Run<T> = dyn Fn(View<'_, '_>) -> T + Send + Sync;

struct Query<T> {
    shared: Arc<Shared>,
    run: Box<Run<T>>,
    progress: Mutex<Progress<T>>,
}

struct Progress<T> {
    runs_started: u64,
    /// The last run to finish.
    latest: Option<Arc<Outcome<T>>>,
    /// The thread that is running the query, and what it fires when it stops.
    running: Option<(usize, Signal)>,
}

struct Outcome<T> {
    run: u64,
    result: Versioned<T>,
    /// The store and the revision that the run read.
    version: (StoreId, u64),
    /// The run's own reads, and those of the live queries that it read.
    reads: Sets,
}

/// A run that is under way.
struct Running {
    snapshot: Snapshot,
    reads: Arc<WatchSet>,
    /// The reads of the live queries that it has read.
    inherited: Sets,
}

thread_local! {
    /// This thread's runs, each inside the one before.
    static RUNNING: RefCell<Vec<Running>> = const { RefCell::new(Vec::new()) };
}

/// A result, and how many different ones came before it.
type Versioned<T> = (Arc<T>, u64);

impl<T: PartialEq> Live<T> {
    pub(crate) fn new(shared: Arc<Shared>, run: Box<Run<T>>) -> Self {
        let progress = Mutex::new(Progress { runs_started: 0, latest: None, running: None });
        Self { query: Arc::new(Query { shared, run, progress }), seen: None }
    }

    /// The result as of now, which this reader has then seen. It waits only for the query to run.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn get(&mut self) -> Result<Arc<T>, Closed> {
        let mut asked_after = None;
        let outcome = receive::block(|| self.query.refresh(&mut asked_after))?;
        // A query that reads this one must not be given a result from a later commit than its own.
        if let Some((snapshot, reads)) = outcome.outer_run_if_earlier() {
            return Ok(Arc::new((self.query.run)(snapshot.watching(&reads))));
        }
        outcome.pass_reads_to_outer_run();
        Ok(Arc::clone(&self.seen.insert(outcome.result.clone()).0))
    }

    /// Blocks until the result differs from the last one that this reader saw, if it has seen any.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn recv(&mut self) -> Result<Arc<T>, Closed> {
        receive::block(self.attempts())
    }

    /// As [`recv`](Self::recv), but gives `None` after `timeout`, which may be zero.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Arc<T>>, Closed> {
        receive::block_for(timeout, self.attempts())
    }

    /// As [`recv`](Self::recv), but awaits. The query may run inside the future's `poll`.
    /// Dropping the future loses nothing.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub async fn recv_async(&mut self) -> Result<Arc<T>, Closed> {
        receive::wait(self.attempts()).await
    }

    fn attempts(&mut self) -> impl FnMut() -> Result<Attempt<Arc<T>>, Closed> {
        let mut asked_after = None;
        move || {
            let outcome = match self.query.refresh(&mut asked_after)? {
                Attempt::Ready(outcome) => outcome,
                Attempt::After(running) => return Ok(Attempt::After(running)),
            };
            asked_after = None;
            outcome.pass_reads_to_outer_run();
            let (value, version) = &outcome.result;
            // Neighbouring versions differ, but a reader that skipped some may be back where it was.
            let is_news = self.seen.as_ref().is_none_or(|(seen, at)| match version - at {
                0 => false,
                1 => true,
                _ => seen != value,
            });
            self.seen = Some(outcome.result.clone());
            Ok(if is_news {
                Attempt::Ready(Arc::clone(value))
            } else {
                Attempt::after_any(outcome.reads.clone())
            })
        }
    }
}

impl<T: PartialEq> Query<T> {
    /// An outcome that was current at some moment since the first call with this `asked_after`.
    /// Accepting any run that started later keeps a reader from starving under constant writes.
    fn refresh(&self, asked_after: &mut Option<u64>) -> Result<Attempt<Arc<Outcome<T>>>, Closed> {
        loop {
            let progress = self.progress.lock();
            let (started, latest) = (progress.runs_started, progress.latest.clone());
            let running = progress.running.clone();
            drop(progress);

            let asked_after = *asked_after.get_or_insert(started);
            if let Some(latest) = &latest
                && (latest.run > asked_after || latest.reads.iter().all(|it| it.fired().is_none()))
            {
                return Ok(Attempt::Ready(Arc::clone(latest)));
            }
            if let Some((thread, stopped)) = running {
                assert!(thread != thread_id(), "a live query may not read its own result");
                return Ok(Attempt::after(&stopped));
            }
            if let Some(claim) = Claim::after(self, started) {
                return claim.run(latest.as_deref()).map(Attempt::Ready);
            }
        }
    }
}

impl<T> Outcome<T> {
    fn pass_reads_to_outer_run(&self) {
        RUNNING.with(|runs| {
            if let Some(outer) = runs.borrow_mut().last_mut() {
                outer.inherited.extend(self.reads.iter().cloned());
            }
        });
    }

    fn outer_run_if_earlier(&self) -> Option<(Snapshot, Arc<WatchSet>)> {
        RUNNING.with(|runs| {
            let runs = runs.borrow();
            let Running { snapshot, reads, .. } = runs.last()?;
            let is_earlier =
                snapshot.0.schema.id == self.version.0 && snapshot.0.revision < self.version.1;
            is_earlier.then(|| (snapshot.clone(), Arc::clone(reads)))
        })
    }
}

/// Runs `query` on a snapshot, and gives all that it read.
fn run_tracked<T>(query: &Run<T>, snapshot: &Snapshot, reads: Arc<WatchSet>) -> (T, Sets) {
    let running =
        Running { snapshot: snapshot.clone(), reads: Arc::clone(&reads), inherited: Sets::new() };
    RUNNING.with(|runs| runs.borrow_mut().push(running));
    let value = catch_unwind(AssertUnwindSafe(|| query(snapshot.watching(&reads))));
    let mut sets =
        RUNNING.with(|runs| runs.borrow_mut().pop()).map(|it| it.inherited).unwrap_or_default();
    sets.sort_unstable_by_key(Arc::as_ptr);
    sets.dedup_by_key(|set| Arc::as_ptr(set));
    sets.push(reads);
    (value.unwrap_or_else(|panic| resume_unwind(panic)), sets)
}

/// The right to run the query. Dropping it, in a panic too, lets the other readers go on.
struct Claim<'q, T> {
    query: &'q Query<T>,
    run: u64,
}

impl<'q, T: PartialEq> Claim<'q, T> {
    /// Fails if another reader has started a run since `started` was read.
    fn after(query: &'q Query<T>, started: u64) -> Option<Self> {
        let mut progress = query.progress.lock();
        (progress.runs_started == started).then(|| {
            progress.runs_started += 1;
            progress.running = Some((thread_id(), Signal::new()));
            Self { query, run: started + 1 }
        })
    }

    fn run(self, previous: Option<&Outcome<T>>) -> Result<Arc<Outcome<T>>, Closed> {
        let Query { shared, run, progress } = self.query;
        let snapshot = shared.newest()?;
        let reads = WatchSet::new();
        // A query that reads nothing must still end with the store.
        reads.add_signal(&shared.closed);
        let (value, reads) = run_tracked(&**run, &snapshot, Arc::new(reads));
        let result = match previous.map(|previous| &previous.result) {
            Some(same) if *same.0 == value => same.clone(),
            other => (Arc::new(value), other.map_or(0, |(_, version)| version + 1)),
        };
        let version = (snapshot.0.schema.id, snapshot.0.revision);
        let outcome = Arc::new(Outcome { run: self.run, result, version, reads });
        let _replaced = progress.lock().latest.replace(Arc::clone(&outcome));
        Ok(outcome)
    }
}

impl<T> Drop for Claim<'_, T> {
    fn drop(&mut self) {
        let running = self.query.progress.lock().running.take();
        if let Some((_, stopped)) = running {
            stopped.fire();
        }
    }
}

impl<T> Clone for Live<T> {
    /// Another reader, which has seen nothing yet.
    fn clone(&self) -> Self {
        Self { query: Arc::clone(&self.query), seen: None }
    }
}

impl<T: fmt::Debug> fmt::Debug for Live<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seen = self.seen.as_ref().map(|(value, _)| value);
        f.debug_struct("Live").field("seen", &seen).finish_non_exhaustive()
    }
}
