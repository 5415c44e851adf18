//! Live queries: one evaluation for each change, shared by any number of readers.

mod nesting;

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;
use watchpost_internals::sync::Mutex;
use watchpost_watch::Signal;

pub(crate) use self::nesting::run_derivations;
use self::nesting::{Maker, Run};
use crate::error::Closed;
use crate::receive::{self, Attempt, Name, Receiving, Sets};
use crate::snapshot::Snapshot;
use crate::state::State;
use crate::store::Shared;
use crate::view::View;

/// A reader of a query that keeps its result up to date. Made by [`Store::live`](crate::Store::live).
///
/// Clone it for each reader. When something that the query read has changed, the first reader to
/// ask runs it again, and all get the same `Arc`. Nothing runs while nobody asks, so a slow reader
/// skips to the latest result.
///
/// A query may [`get`](Self::get) the result of another live query, and then follows that too. A
/// reader that the query clones counts as the query's on any thread, until the run ends.
///
/// It is a [`Stream`] of what [`recv_async`](Self::recv_async) gives, which ends with the store.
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
    receiving: Receiving,
    /// For [`Query::refresh`], while the stream is waiting.
    stream_asked_after: Option<u64>,
    maker: Maker,
}

type Function<T> = dyn Fn(View<'_, '_>) -> T + Send + Sync;

struct Query<T> {
    shared: Arc<Shared>,
    run: Box<Function<T>>,
    name: Mutex<Name>,
    progress: Mutex<Progress<T>>,
}

struct Progress<T> {
    runs_started: u64,
    /// The last run to finish.
    latest: Option<Arc<Outcome<T>>>,
    /// What the reader that is running the query fires when it stops.
    running: Option<Signal>,
    /// For [`Live::outdated`], if a reader has asked for it since the latest result came.
    outdated: Option<Signal>,
    earlier: Vec<Earlier<T>>,
}

/// A run that was made for another live query, on that one's snapshot.
type Earlier<T> = (Weak<State>, Arc<Outcome<T>>);

struct Outcome<T> {
    run: u64,
    result: Versioned<T>,
    /// That of the snapshot which the run read.
    revision: u64,
    /// The run's own reads, and those of the live queries that it read.
    reads: Sets,
}

/// A result, and how many different ones came before it.
type Versioned<T> = (Arc<T>, u64);

impl<T: PartialEq> Live<T> {
    pub(crate) fn new(shared: Arc<Shared>, run: Box<Function<T>>) -> Self {
        let (latest, running, outdated, earlier) = Default::default();
        let progress = Mutex::new(Progress { runs_started: 0, latest, running, outdated, earlier });
        Self {
            query: Arc::new(Query { shared, run, name: Mutex::default(), progress }),
            seen: None,
            receiving: Receiving::default(),
            stream_asked_after: None,
            maker: Maker::default().passed_on(),
        }
    }

    /// Gives the query a name in [`Store::waiters`](crate::Store::waiters), from its next run.
    #[must_use]
    pub fn named(self, name: impl Into<Arc<str>>) -> Self {
        *self.query.name.lock() = Some(name.into());
        self
    }

    /// The result as of now, which this reader has then seen. It waits only for the query to run.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn get(&mut self) -> Result<Arc<T>, Closed> {
        let (query, mut asked_after) = (&self.query, None);
        let outcome = match self.maker.asking_for(query.address()) {
            Some(outer) => query.outcome_for(&outer)?,
            None => receive::block(|| query.refresh(None, &mut asked_after))?,
        };
        if outcome.is_shared() {
            self.seen = Some(outcome.result.clone());
        }
        Ok(Arc::clone(&outcome.result.0))
    }

    /// A signal that fires once a run gives another result than this reader last saw, or panics.
    /// Readers of one result get equal signals, and a reader that has seen none gets a fired one.
    ///
    /// With it, one [`WatchSet`](crate::WatchSet) can wait on many live queries, and sleep through
    /// runs that change nothing. Only readers run the query, so one of them must keep receiving.
    ///
    /// ```
    /// use watchpost_store::{Store, Table};
    ///
    /// static SCORES: Table<u32, u32> = Table::new("scores", |score| *score);
    ///
    /// let store = Store::builder().table(&SCORES).build()?;
    /// let mut best = store.live(|view| view.all(&SCORES).last().copied());
    /// for (score, is_news) in [(7, true), (3, false)] {
    ///     best.get()?;
    ///     let outdated = best.outdated();
    ///     let mut txn = store.write();
    ///     txn.put(&SCORES, score)?;
    ///     txn.commit();
    ///     best.clone().get()?;
    ///     assert_eq!(outdated.is_fired(), is_news);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn outdated(&self) -> Signal {
        let mut progress = self.query.progress.lock();
        match (&self.seen, &progress.latest) {
            (Some((_, seen)), Some(latest)) if *seen == latest.result.1 => {
                progress.outdated.get_or_insert_default().clone()
            }
            _ => receive::fired_signal(),
        }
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
        let mut budget = std::mem::take(&mut self.receiving.budget);
        let result = receive::wait(&mut budget, self.attempts()).await;
        self.receiving.budget = budget;
        result
    }

    fn attempts(&mut self) -> impl FnMut() -> Result<Attempt<Arc<T>>, Closed> {
        let mut asked_after = None;
        move || self.attempt(&mut asked_after)
    }

    fn attempt(&mut self, asked_after: &mut Option<u64>) -> Result<Attempt<Arc<T>>, Closed> {
        let outcome = match self.maker.asking_for(self.query.address()) {
            Some(outer) => {
                let outcome = self.query.newest_for(&outer)?;
                outer.inherit(&outcome.reads);
                if !outcome.is_shared() {
                    return Ok(Attempt::Ready(Arc::clone(&outcome.result.0)));
                }
                outcome
            }
            None => match self.query.refresh(None, asked_after)? {
                Attempt::Ready(outcome) => outcome,
                Attempt::After(running) => return Ok(Attempt::After(running)),
            },
        };
        *asked_after = None;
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

impl View<'_, '_> {
    /// As [`Snapshot::generation`]. A live query that puts this in its result, and reads any table,
    /// tells its readers of every replace.
    pub fn generation(self) -> u64 {
        self.state.replaced_at
    }
}

impl<T: PartialEq> Stream for Live<T> {
    type Item = Arc<T>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Arc<T>>> {
        let (mut receiving, mut asked_after) =
            (std::mem::take(&mut self.receiving), self.stream_asked_after);
        let next = receiving.poll(context, || self.attempt(&mut asked_after));
        (self.receiving, self.stream_asked_after) = (receiving, asked_after);
        next.map(Result::ok)
    }
}

impl<T: PartialEq> Query<T> {
    /// An outcome that was current at some moment since the first call with this `asked_after`.
    /// Accepting any run that started later keeps a reader from starving under constant writes.
    fn refresh(
        &self,
        outer: Option<&Arc<Run>>,
        asked_after: &mut Option<u64>,
    ) -> Result<Attempt<Arc<Outcome<T>>>, Closed> {
        loop {
            let progress = self.progress.lock();
            let (started, latest) = (progress.runs_started, progress.latest.clone());
            let running = progress.running.clone();
            drop(progress);

            let asked_after = *asked_after.get_or_insert(started);
            if let Some(latest) = &latest
                && (latest.run > asked_after || latest.holds())
            {
                return Ok(Attempt::Ready(Arc::clone(latest)));
            }
            if let Some(stopped) = running {
                return Ok(Attempt::after(&stopped));
            }
            if let Some(claim) = Claim::after(self, started) {
                return claim.run(outer, latest.as_deref()).map(Attempt::Ready);
            }
        }
    }

    /// The result for another live query, which must not get one from a later commit than its own.
    fn outcome_for(&self, outer: &Arc<Run>) -> Result<Arc<Outcome<T>>, Closed> {
        let own = &outer.snapshot.0;
        let is_left_behind = || {
            let newest = self.shared.newest();
            newest.is_ok_and(|it| it.0.schema.id == own.schema.id && own.revision < it.0.revision)
        };
        let newest = (!is_left_behind()).then(|| self.newest_for(outer)).transpose()?;
        let outcome = newest
            .filter(|_| !is_left_behind())
            .unwrap_or_else(|| self.outcome_in(outer, &outer.snapshot));
        outer.inherit(&outcome.reads);
        Ok(outcome)
    }

    fn newest_for(&self, outer: &Arc<Run>) -> Result<Arc<Outcome<T>>, Closed> {
        let mut asked_after = None;
        loop {
            let running = match self.refresh(Some(outer), &mut asked_after)? {
                Attempt::Ready(outcome) => return Ok(outcome),
                Attempt::After(running) => running,
            };
            match outer.wait_for(self.address()) {
                Some(_waiting) => running.block(),
                // A run on this thread ends, or finds that the queries do read each other.
                None => return Ok(self.outcome_in(outer, &self.shared.newest()?)),
            }
        }
    }
}

impl<T> Query<T> {
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn run_on(&self, outer: Option<&Arc<Run>>, snapshot: &Snapshot) -> (T, Sets) {
        let reads = receive::set_named(self.name.lock().as_ref());
        // A query that reads nothing must still end with the store.
        reads.add_signal(&self.shared.closed);
        nesting::run_query(self.address(), outer, snapshot, reads, &self.run)
    }

    /// The result in one snapshot, without waiting for another reader's run.
    fn outcome_in(&self, outer: &Arc<Run>, snapshot: &Snapshot) -> Arc<Outcome<T>> {
        let (revision, progress) = (snapshot.0.revision, self.progress.lock());
        let known = progress.latest.iter().chain(progress.earlier.iter().map(|(_, it)| it));
        let known = Vec::from_iter(known.cloned());
        drop(progress);
        let holds =
            |it: &Arc<Outcome<T>>| it.revision == revision || it.revision < revision && it.holds();
        known.into_iter().find(holds).unwrap_or_else(|| {
            let (value, reads) = self.run_on(Some(outer), snapshot);
            let outcome =
                Arc::new(Outcome { run: 0, result: (Arc::new(value), 0), revision, reads });
            let mut progress = self.progress.lock();
            let _unused = progress.take_unused();
            progress.earlier.push((Arc::downgrade(&snapshot.0), Arc::clone(&outcome)));
            drop(progress);
            outcome
        })
    }
}

impl<T> Progress<T> {
    /// Takes out the outcomes whose snapshots nobody reads any more.
    fn take_unused(&mut self) -> Vec<Earlier<T>> {
        self.earlier.extract_if(.., |(snapshot, _)| snapshot.strong_count() == 0).collect()
    }
}

impl<T> Outcome<T> {
    /// Whether it has a place among the results that all readers get.
    fn is_shared(&self) -> bool {
        self.run > 0
    }

    fn holds(&self) -> bool {
        self.reads.iter().all(|set| set.fired().is_none())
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
            progress.running = Some(Signal::new());
            Self { query, run: started + 1 }
        })
    }

    fn run(
        self,
        outer: Option<&Arc<Run>>,
        previous: Option<&Outcome<T>>,
    ) -> Result<Arc<Outcome<T>>, Closed> {
        let snapshot = self.query.shared.newest()?;
        let (value, reads) = self.query.run_on(outer, &snapshot);
        let result = match previous.map(|previous| &previous.result) {
            Some(same) if *same.0 == value => same.clone(),
            other => (Arc::new(value), other.map_or(0, |(_, version)| version + 1)),
        };
        let is_news = previous.is_none_or(|previous| previous.result.1 != result.1);
        let revision = snapshot.0.revision;
        let outcome = Arc::new(Outcome { run: self.run, result, revision, reads });
        let mut progress = self.query.progress.lock();
        let _replaced = (progress.latest.replace(Arc::clone(&outcome)), progress.take_unused());
        let outdated = progress.outdated.take_if(|_| is_news);
        drop(progress);
        if let Some(outdated) = outdated {
            outdated.fire();
        }
        Ok(outcome)
    }
}

impl<T> Drop for Claim<'_, T> {
    fn drop(&mut self) {
        let mut progress = self.query.progress.lock();
        let has_failed = progress.latest.as_ref().is_none_or(|latest| latest.run != self.run);
        let signals = [progress.running.take(), progress.outdated.take_if(|_| has_failed)];
        drop(progress);
        Signal::fire_all(signals.iter().flatten());
    }
}

impl<T> Clone for Live<T> {
    /// Another reader, which has seen nothing yet.
    fn clone(&self) -> Self {
        Self {
            query: Arc::clone(&self.query),
            seen: None,
            receiving: Receiving::default(),
            stream_asked_after: None,
            maker: self.maker.passed_on(),
        }
    }
}

/// The result may hold a secret, so it is left out.
impl<T> fmt::Debug for Live<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Live").field("name", &*self.query.name.lock()).finish_non_exhaustive()
    }
}
