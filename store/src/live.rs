//! Live queries: one evaluation for each change, shared by any number of readers.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use watchpost_watch::hook::{Mutex, ThreadId, thread_id};
use watchpost_watch::{Signal, WatchSet};

use crate::error::Closed;
use crate::receive::{self, Attempt};
use crate::store::Shared;
use crate::view::View;

/// A reader of a query that keeps its result up to date. Made by [`Store::live`](crate::Store::live).
///
/// Clone it for each reader. When something that the query read has changed, the first reader to
/// ask runs it again, and all get the same `Arc`. Nothing runs while nobody asks, so a slow reader
/// skips to the latest result.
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
    running: Option<(ThreadId, Signal)>,
}

struct Outcome<T> {
    run: u64,
    result: Versioned<T>,
    reads: Arc<WatchSet>,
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
                Attempt::After(Arc::clone(&outcome.reads))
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
                && (latest.run > asked_after || latest.reads.fired().is_none())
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
        let state = shared.current.load().ok_or(Closed)?;
        let reads = WatchSet::new();
        // A query that reads nothing must still end with the store.
        reads.add_signal(&shared.closed);
        let value = run(View::watched(&state, &reads));
        let result = match previous.map(|previous| &previous.result) {
            Some(same) if *same.0 == value => same.clone(),
            other => (Arc::new(value), other.map_or(0, |(_, version)| version + 1)),
        };
        let outcome = Arc::new(Outcome { run: self.run, result, reads: Arc::new(reads) });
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
