//! The workloads of `baseline/tasks.go`: a table with random 36-byte primary keys and three
//! secondary indexes, whose writes add and remove index entries.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use watchpost_benches::Random;
use watchpost_store::{Index, Store, Table};

use crate::measure::{Meter, Timings, median, nanos};

const STATES: [&str; 4] = ["pending", "running", "stopping", "stopped"];
const BATCH: usize = 50;
const LOOKUPS: usize = 1_000_000;
const COMMITS: usize = 50_000;

#[derive(Clone, PartialEq)]
struct Task {
    id: String,
    node: String,
    job: String,
    state: usize,
    cpu: u64,
}

static TASKS: Table<Task, String> = Table::new("tasks", |task| &task.id);
static BY_NODE: Index<Task, String> = Index::new(&TASKS, "node", |task| &task.node);
static BY_JOB: Index<Task, String> = Index::new(&TASKS, "job", |task| &task.job);
static BY_STATE: Index<Task, String> = Index::new(&TASKS, "state", |task| STATES[task.state]);

/// A store, copies of its rows, and the stream that goes on after theirs.
pub struct Tasks {
    store: Store,
    rows: Vec<Task>,
    random: Random,
    nodes: Vec<String>,
    jobs: Vec<String>,
}

/// Keys of one length in one buffer, in order of use.
struct Keys(String, usize);

impl Keys {
    fn new(count: usize, next: impl FnMut() -> String) -> Self {
        let text = String::from_iter(std::iter::repeat_with(next).take(count));
        let width = text.len() / count;
        Self(text, width)
    }

    fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.0.len() / self.1).map(|at| &self.0[at * self.1..][..self.1])
    }
}

fn new_store() -> Store {
    let builder = Store::builder().table(&TASKS).index(&BY_NODE).index(&BY_JOB).index(&BY_STATE);
    builder.build().expect("the names are distinct")
}

fn put(store: &Store, rows: impl IntoIterator<Item = Task>) {
    let mut txn = store.write();
    for row in rows {
        txn.put(&TASKS, row).expect("the table is registered and has no unique index");
    }
    txn.commit();
}

/// 32 random hexadecimal digits, grouped as in a UUID.
fn new_id(random: &mut Random) -> String {
    let (mut text, mut bits) = (*b"00000000-0000-0000-0000-000000000000", 0);
    for (at, digit) in text.iter_mut().filter(|byte| **byte != b'-').enumerate() {
        bits = if at % 8 == 0 { random.below(1 << 32) } else { bits >> 4 };
        *digit = b"0123456789abcdef"[bits & 15];
    }
    String::from_utf8(text.into()).expect("the digits are ASCII")
}

impl Tasks {
    fn unloaded(count: usize) -> Self {
        let mut tasks = Self {
            store: new_store(),
            rows: Vec::new(),
            random: Random::new(),
            nodes: (0..count / 10).map(|i| format!("node-{i:06}")).collect(),
            jobs: (0..count / 100).map(|i| format!("job-{i:05}")).collect(),
        };
        tasks.rows = (0..count).map(|i| tasks.new_task(i)).collect();
        tasks
    }

    pub fn loaded(count: usize) -> Self {
        let tasks = Self::unloaded(count);
        tasks.rows.chunks(BATCH).for_each(|rows| put(&tasks.store, rows.iter().cloned()));
        tasks
    }

    /// A row with a new ID, and the index keys of row number `i`.
    fn new_task(&mut self, i: usize) -> Task {
        Task {
            id: new_id(&mut self.random),
            node: self.nodes[i * 7919 % self.nodes.len()].clone(),
            job: self.jobs[i * 7907 % self.jobs.len()].clone(),
            state: i % 4,
            cpu: i as u64,
        }
    }

    fn present_ids(&mut self) -> Keys {
        Keys::new(LOOKUPS, || self.rows[self.random.below(self.rows.len())].id.clone())
    }

    /// Moves a random row to the next state.
    fn change_state(&mut self) {
        let i = self.random.below(self.rows.len());
        self.rows[i].state = (self.rows[i].state + 1) % 4;
        put(&self.store, [self.rows[i].clone()]);
    }
}

/// Grows a table from nothing, as often as it takes to insert 100,000 rows.
pub fn fill(meter: Meter) {
    let (rows, mut timings) = (Tasks::unloaded(meter.rows).rows, Timings::default());
    let mut slowest = Vec::new();
    for _ in 0..meter.runs {
        let mut inputs = vec![rows.clone(); 100_000_usize.div_ceil(meter.rows)];
        // Each store but the last is freed on the clock, as Go collects those.
        let (mut longest, mut store) = (Duration::ZERO, None);
        timings.add(|| {
            for input in &mut inputs {
                let (store, mut rest) = (store.insert(new_store()), input.drain(..));
                while rest.len() > 0 {
                    let start = Instant::now();
                    put(store, rest.by_ref().take(BATCH));
                    longest = longest.max(start.elapsed());
                }
            }
            inputs.len() * meter.rows
        });
        slowest.push(nanos(longest));
    }
    timings.report(meter, "fill", "ns/row");
    meter.report("fill_max", median(&mut slowest), "ns");
}

/// Looks up each key in a snapshot of its own.
fn get_all(store: &Store, keys: &Keys, are_present: bool) -> usize {
    let mut sum = 0;
    for key in keys.iter() {
        let cpu = store.read().view().get(&TASKS, key).map(|task| task.cpu);
        assert!(cpu.is_some() == are_present, "a lookup gave the wrong answer");
        sum += cpu.unwrap_or(0);
    }
    black_box(sum);
    keys.iter().len()
}

pub fn hit(meter: Meter, tasks: &mut Tasks) {
    let keys = tasks.present_ids();
    meter.measure("hit", "ns/op", || get_all(&tasks.store, &keys, true));
}

pub fn miss(meter: Meter, tasks: &mut Tasks) {
    let keys = Keys::new(LOOKUPS, || new_id(&mut tasks.random));
    meter.measure("miss", "ns/op", || get_all(&tasks.store, &keys, false));
}

pub fn list10(meter: Meter, Tasks { store, random, nodes, .. }: &mut Tasks) {
    list(meter, store, &BY_NODE, 10, || nodes[random.below(nodes.len())].clone());
}

pub fn list100(meter: Meter, Tasks { store, random, jobs, .. }: &mut Tasks) {
    list(meter, store, &BY_JOB, 100, || jobs[random.below(jobs.len())].clone());
}

fn list(
    meter: Meter,
    store: &Store,
    index: &Index<Task, String>,
    size: usize,
    key: impl FnMut() -> String,
) {
    let keys = Keys::new(2_000_000 / size, key);
    meter.measure(&format!("list{size}"), "ns/query", || {
        for key in keys.iter() {
            let (mut count, mut cpu) = (0, 0);
            for task in store.read().view().list(index, key) {
                (count, cpu) = (count + 1, cpu + task.cpu);
            }
            assert!(count == size, "a key has the wrong number of rows");
            black_box(cpu);
        }
        keys.iter().len()
    });
}

pub fn hit2(meter: Meter, tasks: &mut Tasks) {
    readers(meter, tasks, "hit2", false);
}

pub fn hit2_writer(meter: Meter, tasks: &mut Tasks) {
    readers(meter, tasks, "hit2_writer", true);
}

/// Two threads look up present keys, while a third may write.
fn readers(meter: Meter, tasks: &mut Tasks, name: &str, writes: bool) {
    let (keys, store) = ([tasks.present_ids(), tasks.present_ids()], tasks.store.clone());
    meter.measure(name, "ns/op", || {
        thread::scope(|scope| {
            let readers = keys.each_ref().map(|own| scope.spawn(|| get_all(&store, own, true)));
            while writes && !readers.iter().all(|reader| reader.is_finished()) {
                tasks.change_state();
            }
        });
        2 * LOOKUPS
    });
}

pub fn rekey(meter: Meter, tasks: &mut Tasks) {
    meter.measure("rekey", "ns/op", || {
        (0..COMMITS).for_each(|_| tasks.change_state());
        COMMITS
    });
}

/// Deletes a random row in one commit, and in the next inserts a row with a new ID and random index keys.
pub fn churn(meter: Meter, tasks: &mut Tasks) {
    meter.measure("churn", "ns/op", || {
        for _ in 0..COMMITS / 2 {
            let (i, mut txn) = (tasks.random.below(meter.rows), tasks.store.write());
            txn.delete(&TASKS, &tasks.rows[i].id).ok().flatten().expect("the row exists");
            txn.commit();
            let keys_of = tasks.random.below(meter.rows);
            tasks.rows[i] = tasks.new_task(keys_of);
            put(&tasks.store, [tasks.rows[i].clone()]);
        }
        COMMITS
    });
}
