//! Blocking queries: run a query until its index passes the caller's, or time is up.
//!
//! [`Wait::block`] is the one loop that waits. Each kind of blocking query gives it a stream of
//! results, and says which of them is the answer.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::{block_on, or};
use futures_lite::{Stream, StreamExt, stream};
use watchpost_store::{Pace, Signal, View, WatchSet};

use super::counters::Counted;
use super::place::Place;
use super::{Catalog, CatalogView, Indexed, counters};
use crate::runtime::Clock;

const DEFAULT_WAIT: Duration = Duration::from_secs(300);
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// Up to this fraction is added at random, so that clients that started together drift apart.
const JITTER_DIVISOR: u32 = 16;

/// What a [blocking query](Catalog::blocking_query) waits for, and for how long.
#[derive(Clone, Debug)]
pub struct Wait {
    min_index: u64,
    limit: Duration,
    stop: Vec<Signal>,
}

impl Wait {
    /// Waits for a result whose index is above `index`, for five minutes. With 0 it does not wait.
    pub fn after(index: u64) -> Self {
        Self { min_index: index, limit: DEFAULT_WAIT, stop: Vec::new() }
    }

    /// Gives up after `limit`, plus up to a sixteenth of it at random. Zero does not wait, and
    /// more than ten minutes stands for ten.
    #[must_use]
    pub fn at_most(mut self, limit: Duration) -> Self {
        self.limit = limit.min(LONGEST_WAIT);
        self
    }

    /// The index that the caller has.
    pub fn index(&self) -> u64 {
        self.min_index
    }

    /// How long it waits, before the random part.
    pub fn limit(&self) -> Duration {
        self.limit
    }

    /// Also gives up when `signal` fires, as on shutdown.
    #[must_use]
    pub fn until(mut self, signal: &Signal) -> Self {
        self.stop.push(signal.clone());
        self
    }

    pub(super) fn returns_at_once(&self) -> bool {
        self.min_index == 0
    }

    /// Gives the first of `results` that is the answer, or the latest once the wait is over.
    /// `is_answer` is also shown the result before. The stream must start at once, and never end.
    pub(crate) async fn block<T>(
        &self,
        clock: &Clock,
        results: impl Stream<Item = T>,
        mut is_answer: impl FnMut(Option<&T>, &T) -> bool,
    ) -> T {
        let mut results = pin!(results);
        let mut last = results.next().await.expect("there is a first result");
        if is_answer(None, &last) {
            return last;
        }
        let jitter = (self.limit / JITTER_DIVISOR).mul_f64(fastrand::f64());
        let deadline = clock.timer(self.limit + jitter);
        let ends = WatchSet::new();
        self.stop.iter().chain([deadline.signal()]).for_each(|signal| ends.add_signal(signal));
        let mut over = pin!(async {
            ends.changed().await;
            None
        });
        let mut pace = Pace::new();
        // The end is checked after each result, or constant writes could keep a caller past it. A
        // change that comes together with the end is still taken.
        while ends.fired().is_none()
            && let Some(result) = pace.wait(or(results.next(), &mut over)).await
        {
            if is_answer(Some(&last), &result) {
                return result;
            }
            last = result;
        }
        last
    }
}

/// What `read` gives now, and again each time that the set which it filled fires.
pub(crate) fn reruns<T>(read: impl FnMut(&WatchSet) -> T) -> impl Stream<Item = T> {
    stream::unfold((read, None::<WatchSet>), |(mut read, earlier)| async move {
        if let Some(watch) = earlier {
            watch.changed().await;
        }
        let watch = WatchSet::new();
        let result = read(&watch);
        Some((result, (read, Some(watch))))
    })
}

/// What a blocking query may return: an [`Indexed`] value, or a `Result` of one. An error ends
/// the wait at once. This trait is sealed.
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait QueryResult: HasIndex {}

impl<T: PartialEq> QueryResult for Indexed<T> {}
impl<T: PartialEq, E> QueryResult for Result<Indexed<T>, E> {}

pub(super) trait HasIndex {
    type Value: PartialEq;

    fn indexed(&self) -> Option<&Indexed<Self::Value>>;
}

impl<T: PartialEq> HasIndex for Indexed<T> {
    type Value = T;

    fn indexed(&self) -> Option<&Self> {
        Some(self)
    }
}

impl<T: PartialEq, E> HasIndex for Result<Indexed<T>, E> {
    type Value = T;

    fn indexed(&self) -> Option<&Indexed<T>> {
        self.as_ref().ok()
    }
}

impl<R: HasIndex> HasIndex for Arc<R> {
    type Value = R::Value;

    fn indexed(&self) -> Option<&Indexed<R::Value>> {
        R::indexed(self)
    }
}

/// How far a catalog has come. A restore may lower the index, so the generation is compared first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    generation: u64,
    last_index: u64,
}

impl Moment {
    fn of(view: View<'_, '_>) -> Self {
        Self { generation: view.generation(), last_index: counters::last_index(view) }
    }
}

/// A query's result, and the moment that it was read at.
#[derive(Clone)]
pub(super) struct Run<R> {
    pub(super) at: Moment,
    pub(super) result: R,
}

impl<R> Run<R> {
    pub(super) fn on(view: View<'_, '_>, query: impl FnOnce(CatalogView<'_, '_>) -> R) -> Self {
        counters::watch_for_restore(view);
        Self { at: Moment::of(view), result: query(CatalogView::new(view)) }
    }
}

/// Errors cannot be compared, so each counts as new.
impl<R: HasIndex> PartialEq for Run<R> {
    fn eq(&self, other: &Self) -> bool {
        self.at == other.at
            && self.result.indexed().is_some_and(|own| other.result.indexed() == Some(own))
    }
}

impl Catalog {
    /// Runs `query`, and again whenever what it read changes, until it has something newer than
    /// the index in `wait`, or its value changes.
    ///
    /// A run that gives the same value as the one before keeps waiting, even under a higher index.
    /// A timeout or a signal is no error, and returns the last result. A restore returns the
    /// restored data, whose index may be lower. If a restore before the call has left the query's
    /// index below the one in `wait`, it returns at once.
    ///
    /// ```
    /// use watchpost::{Catalog, Node, Registration, Service, Wait};
    ///
    /// let catalog = Catalog::new();
    /// let seen = catalog.read().view().health("web").index;
    ///
    /// std::thread::scope(|scope| {
    ///     let node = Node::new("host-1", "10.0.0.1");
    ///     scope.spawn(|| catalog.apply(Registration::new(node).with_service(Service::new("web"))));
    ///
    ///     let web = catalog.blocking_query(&Wait::after(seen), |view| view.health("web"));
    ///     assert_eq!(web.value.len(), 1);
    /// });
    /// ```
    pub fn blocking_query<R: QueryResult>(
        &self,
        wait: &Wait,
        query: impl FnMut(CatalogView<'_, '_>) -> R,
    ) -> R {
        block_on(self.blocking_query_async(wait, query))
    }

    /// As [`blocking_query`](Self::blocking_query), on any executor. Dropping the future frees
    /// its watch and its timer.
    pub async fn blocking_query_async<R: QueryResult>(
        &self,
        wait: &Wait,
        mut query: impl FnMut(CatalogView<'_, '_>) -> R,
    ) -> R {
        if !wait.returns_at_once() {
            let runs = reruns(|watch| Run::on(self.store.read().watching(watch), &mut query));
            if let Some(answer) = self.await_answer(wait, self.moment(), runs).await {
                return answer;
            }
        }
        query(self.read().view())
    }

    /// Raises the [last index](super::CatalogSnapshot::last_index) to `index`, unless it is higher.
    /// No row and no query's index changes.
    ///
    /// A host with a log calls it on a catalog that is to be [restored](Self::restore) over another,
    /// with that one's last index or more. No [replayed](Self::replay) write then gets an index that a
    /// client holds for other rows.
    pub fn skip_to(&self, index: u64) {
        let mut txn = self.store.write();
        if index > counters::last_index(txn.view()) {
            Counted::Everything
                .raise(&mut txn, Place::default(), index)
                .expect("the catalog's own writes are valid");
            txn.commit();
        }
    }

    pub(super) fn moment(&self) -> Moment {
        Moment::of(self.store.read().view())
    }

    /// Waits until one of `runs` answers a caller who came at `arrival`. Gives `None` if that run
    /// is too old to be returned, and the query must run once more.
    pub(super) async fn await_answer<R: HasIndex>(
        &self,
        wait: &Wait,
        arrival: Moment,
        runs: impl Stream<Item = Run<R>>,
    ) -> Option<R> {
        let mut progress = Progress { min_index: wait.min_index, caller_has_last: false };
        let is_answer = |last: Option<&Run<R>>, run: &Run<R>| {
            // A shared run may be older than the call, and then still held when the call came.
            let held_at = run.at.max(arrival);
            held_at.generation != arrival.generation
                || progress.is_answer(last.map(|it| &it.result), &run.result, held_at.last_index)
                || self.has_fallen(&run.result, wait)
        };
        let patience = self.past.patience(wait.min_index, || self.clock.uptime());
        let shorter = patience.map(|limit| wait.clone().at_most(limit.min(wait.limit)));
        let run = shorter.as_ref().unwrap_or(wait).block(&self.clock, runs, is_answer).await;
        // An index can rise without the rows changing, so a run from before the call may hold a
        // lower one than the caller has seen. And a restore may have come together with a timeout.
        let is_current = run.at >= arrival && run.at.generation == self.store.read().generation();
        is_current.then_some(run.result)
    }

    /// Whether the caller's index can only have come from contents that a restore or a start has replaced.
    /// It was between two calls then, so nothing has told it.
    pub(super) fn has_fallen(&self, result: &impl HasIndex, wait: &Wait) -> bool {
        wait.min_index <= self.past.abandoned_index()
            && result.indexed().is_some_and(|now| now.index < wait.min_index)
    }
}

/// Decides, run by run, when a caller has its answer.
struct Progress {
    min_index: u64,
    /// The last run read a catalog that had reached `min_index`, so its result is the caller's.
    caller_has_last: bool,
}

impl Progress {
    /// `catalog_index` is a last index of the catalog at which `result` held.
    fn is_answer<R: HasIndex>(&mut self, last: Option<&R>, result: &R, catalog_index: u64) -> bool {
        let Some(now) = result.indexed() else { return true };
        let before = last.and_then(R::indexed);
        match before.map(|before| before.value == now.value) {
            // Even under a low index: the caller's may be one that this catalog never gave out.
            Some(false) => return true,
            Some(true) if self.caller_has_last => self.min_index = self.min_index.max(now.index),
            _ => {}
        }
        self.caller_has_last = catalog_index >= self.min_index;
        now.index > self.min_index
    }
}
