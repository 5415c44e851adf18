//! Runs a blocking query on another thread, and tells when it is asleep without sleeping itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures_lite::future::block_on;
use watchpost::runtime::ManualClock;
use watchpost::{Catalog, CatalogView, QueryResult, Wait};

use crate::support::*;
use crate::waiting::eventually;

/// A catalog with `web` on node `a` at index 10, and a clock that stands still.
pub struct Rig {
    pub catalog: Catalog,
    pub time: ManualClock,
    use_future: bool,
}

pub struct Blocked<R> {
    catalog: Catalog,
    runs: Arc<AtomicUsize>,
    thread: JoinHandle<R>,
}

/// Runs a test on the blocking form and on the async one.
pub fn both_ways(test: impl Fn(Rig)) {
    for use_future in [false, true] {
        println!("async: {use_future}");
        test(Rig { use_future, ..Rig::new() });
    }
}

impl Rig {
    pub fn new() -> Self {
        let time = ManualClock::new();
        let catalog = Catalog::with_clock(time.clock());
        catalog.at(10, on("a", "web"));
        Self { catalog, time, use_future: false }
    }

    pub fn start<R: QueryResult + Send + 'static>(
        &self,
        wait: Wait,
        query: impl Fn(CatalogView<'_, '_>) -> R + Send + 'static,
    ) -> Blocked<R> {
        let runs = Arc::new(AtomicUsize::new(0));
        let (catalog, counted, use_future) =
            (self.catalog.clone(), Arc::clone(&runs), self.use_future);
        let thread = thread::spawn(move || {
            let query = |view: CatalogView<'_, '_>| {
                counted.fetch_add(1, Ordering::SeqCst);
                query(view)
            };
            if use_future {
                block_on(catalog.blocking_query_async(&wait, query))
            } else {
                catalog.blocking_query(&wait, query)
            }
        });
        Blocked { catalog: self.catalog.clone(), runs, thread }
    }

    /// Moves the clock to the query's deadline, and returns how far that was.
    pub fn time_out(&self) -> Duration {
        let left = self.time.until_next_timer().expect("a query is waiting");
        self.time.advance(left);
        left
    }
}

impl<R> Blocked<R> {
    /// Asserts that the query goes to sleep after exactly this many runs.
    #[track_caller]
    pub fn asleep_after(self, runs: usize) -> Self {
        let so_far = || self.runs.load(Ordering::SeqCst);
        // One round's set is gone before the next round runs.
        eventually("the query is asleep", || {
            self.thread.is_finished() || (so_far() >= runs && self.catalog.stats().armed_sets == 1)
        });
        assert_eq!((self.thread.is_finished(), so_far()), (false, runs), "(returned, runs)");
        self
    }

    /// Asserts that the query returns after exactly this many runs.
    #[track_caller]
    pub fn result_after(self, runs: usize) -> R {
        eventually("the query ends", || self.thread.is_finished());
        assert_eq!(self.runs.load(Ordering::SeqCst), runs, "runs");
        self.thread.join().expect("the query does not panic")
    }
}
