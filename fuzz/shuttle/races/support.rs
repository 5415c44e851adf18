//! The schedulers, and a store of numbered cells.

use shuttle::scheduler::{
    DfsScheduler, PctScheduler, RandomScheduler, Schedule, Scheduler, Task, TaskId,
};
use shuttle::thread::{self, JoinHandle};
use shuttle::{Config, Runner};
use watchpost_store_shuttle::{Store, Table, WatchSet};

/// Keys and values.
pub static CELLS: Table<(u32, u32), u32> = Table::new("cells", |(key, _)| *key);

const SEED: u64 = 1;
const SAMPLES: usize = 200;

fn run(scheduler: impl Scheduler + 'static, race: impl Fn() + Send + Sync + 'static) -> usize {
    let mut config = Config::new();
    config.stack_size = 1 << 18;
    Runner::new(scheduler, config).run(race)
}

/// Tries every schedule that interrupts a running thread at most `preemptions` times.
pub fn exhaust(preemptions: usize, race: impl Fn() + Send + Sync + 'static) {
    let search = DfsScheduler::new(None, false);
    let schedules = run(Bounded { search, preemptions, used: 0 }, race);
    assert!(schedules > 1, "nothing raced");
}

/// The number of schedules grows exponentially without a bound, and most races need few preemptions.
struct Bounded {
    search: DfsScheduler,
    preemptions: usize,
    used: usize,
}

impl Scheduler for Bounded {
    fn new_execution(&mut self) -> Option<Schedule> {
        self.used = 0;
        self.search.new_execution()
    }

    fn next_task(
        &mut self,
        runnable: &[&Task],
        current: Option<TaskId>,
        is_yielding: bool,
    ) -> Option<TaskId> {
        let running = runnable.iter().find(|task| !is_yielding && Some(task.id()) == current);
        let choices = match running {
            Some(task) if self.used == self.preemptions => std::slice::from_ref(task),
            _ => runnable,
        };
        let next = self.search.next_task(choices, current, is_yielding);
        self.used += usize::from(running.is_some() && next != current);
        next
    }

    fn next_u64(&mut self) -> u64 {
        self.search.next_u64()
    }
}

/// Tries random schedules, and ones with a few well-placed preemptions.
pub fn sample(race: impl Fn() + Clone + Send + Sync + 'static) {
    run(RandomScheduler::new_from_seed(SEED, SAMPLES), race.clone());
    run(PctScheduler::new_from_seed(SEED, 3, 2 * SAMPLES), race);
}

pub fn store_of(cells: impl IntoIterator<Item = (u32, u32)>) -> Store {
    let store = Store::builder().table(&CELLS).build().expect("one table is a valid schema");
    put(&store, cells);
    store
}

pub fn put(store: &Store, cells: impl IntoIterator<Item = (u32, u32)>) {
    let mut txn = store.write();
    for cell in cells {
        txn.put(&CELLS, cell).expect("the table is registered");
    }
    txn.commit();
}

pub fn spawn<T: Send + 'static>(
    store: &Store,
    work: impl FnOnce(&Store) -> T + Send + 'static,
) -> JoinHandle<T> {
    let store = store.clone();
    thread::spawn(move || work(&store))
}

pub fn spawn_put(store: &Store, key: u32, value: u32) -> JoinHandle<()> {
    spawn(store, move |store| put(store, [(key, value)]))
}

pub fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().expect("the thread panicked")
}

pub fn value(store: &Store, key: u32) -> Option<u32> {
    store.read().view().get(&CELLS, key).map(|(_, value)| *value)
}

/// A set that has read `key`.
pub fn watching(store: &Store, key: u32) -> WatchSet {
    let watch = WatchSet::new();
    store.read().watching(&watch).get(&CELLS, key);
    watch
}

#[track_caller]
pub fn assert_nothing_armed(store: &Store) {
    let stats = store.stats();
    assert_eq!((stats.armed_sets, stats.armed_spans, stats.registered_spans), (0, 0, 0));
}
