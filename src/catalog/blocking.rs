//! Blocking queries: run a query until its index passes the caller's, or time is up.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering;
use std::time::Duration;

use watchpost_store::{Fired, Pace, Signal, WatchSet};

use super::counters::Counted;
use super::place::Place;
use super::{Catalog, CatalogView, Indexed, counters};
use crate::runtime::{Clock, Timer};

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

    /// Whether the caller has the result with this index.
    pub(crate) fn has_seen(&self, index: u64) -> bool {
        self.min_index == index
    }

    pub(crate) fn deadline(&self, clock: &Clock) -> Timer {
        clock.timer(self.limit + (self.limit / JITTER_DIVISOR).mul_f64(fastrand::f64()))
    }

    /// Makes `watch` fire when the caller should give up.
    pub(crate) fn add_ends(&self, deadline: &Timer, watch: &WatchSet) {
        self.stop.iter().chain([deadline.signal()]).for_each(|signal| watch.add_signal(signal));
    }
}

/// What a blocking query may return: an [`Indexed`] value, or a `Result` of one. An error ends
/// the wait at once. This trait is sealed.
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait QueryResult: HasIndex {}

impl<T: PartialEq> QueryResult for Indexed<T> {}
impl<T: PartialEq, E> QueryResult for Result<Indexed<T>, E> {}

trait HasIndex {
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

impl Catalog {
    /// Runs `query`, and again whenever what it read changes, until it has something newer than
    /// the index in `wait`, or its value changes.
    ///
    /// A run that gives the same value as the one before keeps waiting, even under a higher index.
    /// A timeout, a signal and a restore are not errors: each returns the last result. If a
    /// restore before the call has left the query's index below the one in `wait`, it returns at once.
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
        let (mut rounds, mut fired) = (Rounds::new(self, wait, query), None);
        loop {
            match rounds.run(fired) {
                ControlFlow::Break(result) => return result,
                ControlFlow::Continue(watch) => fired = Some(watch.wait()),
            }
        }
    }

    /// As [`blocking_query`](Self::blocking_query), on any executor. Dropping the future frees
    /// its watch and its timer.
    pub async fn blocking_query_async<R: QueryResult>(
        &self,
        wait: &Wait,
        query: impl FnMut(CatalogView<'_, '_>) -> R,
    ) -> R {
        let (mut rounds, mut fired) = (Rounds::new(self, wait, query), None);
        let mut pace = Pace::new();
        loop {
            match rounds.run(fired) {
                ControlFlow::Break(result) => return result,
                ControlFlow::Continue(watch) => fired = Some(pace.wait(watch.changed()).await),
            }
        }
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

    /// Whether the caller's index can only have come from contents that a restore or a start has replaced.
    /// It was between two calls then, so nothing has told it.
    pub(super) fn has_fallen(&self, result: &impl QueryResult, wait: &Wait) -> bool {
        wait.min_index <= self.abandoned_index.load(Ordering::SeqCst)
            && result.indexed().is_some_and(|now| now.index < wait.min_index)
    }
}

/// Decides, run by run, when a caller has its answer.
pub(super) struct Progress {
    min_index: u64,
    /// The last run read a catalog that had reached `min_index`, so its result is the caller's.
    caller_has_last: bool,
}

impl Progress {
    pub(super) fn new(wait: &Wait) -> Self {
        Self { min_index: wait.min_index, caller_has_last: false }
    }

    /// `catalog_index` is a last index of the catalog at which `result` held.
    pub(super) fn is_answer<R: QueryResult>(
        &mut self,
        last: Option<&R>,
        result: &R,
        catalog_index: u64,
    ) -> bool {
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

/// All of a blocking query but the waiting, which its two forms each do in their own way.
struct Rounds<'a, Q, R> {
    catalog: &'a Catalog,
    wait: &'a Wait,
    query: Q,
    last: Option<R>,
    progress: Progress,
    deadline: Option<Timer>,
    /// The store's generation in the first round.
    generation: Option<u64>,
}

impl<'a, Q: FnMut(CatalogView<'_, '_>) -> R, R: QueryResult> Rounds<'a, Q, R> {
    fn new(catalog: &'a Catalog, wait: &'a Wait, query: Q) -> Self {
        Self {
            catalog,
            wait,
            query,
            last: None,
            progress: Progress::new(wait),
            deadline: None,
            generation: None,
        }
    }

    /// Gives the answer, or the set to wait on. `fired` is what ended the wait before.
    fn run(&mut self, fired: Option<Fired>) -> ControlFlow<R, WatchSet> {
        let snapshot = self.catalog.read();
        if self.wait.returns_at_once() {
            return ControlFlow::Break((self.query)(snapshot.view()));
        }
        // A restore between two rounds fires no set of ours.
        let restored =
            *self.generation.get_or_insert(snapshot.0.generation()) != snapshot.0.generation();
        let is_over = restored || !matches!(fired, Some(Fired::Changed(_)));
        if let Some(last) = self.last.take_if(|_| is_over) {
            return ControlFlow::Break(last);
        }
        let watch = WatchSet::new();
        counters::watch_for_restore(snapshot.0.watching(&watch));
        let result = (self.query)(snapshot.watching(&watch));
        if self.progress.is_answer(self.last.as_ref(), &result, snapshot.last_index())
            || self.catalog.has_fallen(&result, self.wait)
        {
            return ControlFlow::Break(result);
        }
        let deadline = self.deadline.get_or_insert_with(|| self.wait.deadline(&self.catalog.clock));
        self.wait.add_ends(deadline, &watch);
        self.last = Some(result);
        ControlFlow::Continue(watch)
    }
}
