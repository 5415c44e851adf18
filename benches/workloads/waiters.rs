//! Tokio tasks that wait on watch sets, where Go has goroutines.

use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use watchpost_store::{Store, View, WatchSet};

/// Long enough for every worker to go to sleep.
pub const SETTLE: Duration = Duration::from_millis(50);
/// Turns a lost wake-up into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Has a worker for each core, and starts when first used.
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new().expect("the runtime starts"));

/// Returns once exactly `sets` sets are armed.
pub fn until_armed(store: &Store, sets: usize) {
    let start = Instant::now();
    while store.stats().armed_sets != sets {
        assert!(start.elapsed() < PATIENCE, "expected {sets} armed sets in {:?}", store.stats());
        thread::sleep(Duration::from_millis(1));
    }
}

/// Tasks that each have their own set, and can each be cancelled alone.
#[must_use = "the tasks wait until they are stopped"]
pub struct Waiters(Vec<JoinHandle<()>>);

impl Waiters {
    /// Starts `count` tasks, and returns once they wait on their queries.
    pub fn block(
        store: &Store,
        count: usize,
        query: impl Fn(usize, View<'_, '_>) + Send + Sync + 'static,
        fired: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        assert!(store.stats().armed_sets == 0, "earlier waiters are still armed");
        let shared = Arc::new((store.clone(), query, fired));
        let spawn = |i| {
            let shared = Arc::clone(&shared);
            RUNTIME.spawn(async move {
                let (store, query, fired) = &*shared;
                let watch = WatchSet::new();
                query(i, store.read().watching(&watch));
                watch.changed().await;
                fired();
            })
        };
        let tasks = (0..count).map(spawn).collect();
        until_armed(store, count);
        thread::sleep(SETTLE);
        Self(tasks)
    }

    /// Cancels the tasks, and returns once they have dropped their sets.
    pub fn stop(self) {
        self.0.iter().for_each(JoinHandle::abort);
        RUNTIME.block_on(async {
            for task in self.0 {
                let _finished_or_cancelled = task.await;
            }
        });
    }
}
