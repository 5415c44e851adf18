//! Criterion benchmarks of diffs, derived tables, forks and work queues, and the memory that tracked
//! reads, followers and feeds hold.

#[allow(unused_imports, dead_code, reason = "the workloads use the rest")]
#[path = "workloads/footprint.rs"]
mod footprint;
mod timing;

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use watchpost_benches::{
    BY_NODE, BY_SERVICE, Fixture, Random, Row, SERVICES, make_rows, new_store, put,
};
use watchpost_store::{Store, StoreBuilder, Table, View, WatchSet};

use self::footprint::heap_bytes;

type Total = (String, u64);
type Copied = (String, String, u64);

static NODES: Table<Total, String> = Table::new("nodes", |node| &node.0);
/// For each node, the sum of its ten instances' ports.
static PORTS: Table<Total, String> = Table::new("ports", |total| &total.0);
/// For each instance, its port joined with its node's number.
static JOINED: Table<Copied, (String, String)> = Table::new("joined", |it| (&it.0, &it.1));

fn main() {
    let mut criterion = timing::criterion();
    for rows in [100_000, 1_000_000] {
        memory(rows);
        let mut fixture = Fixture::new(rows);
        diffs_and_forks(&mut criterion, &mut fixture);
        queues(&mut criterion, &fixture);
        derived(&mut criterion, &mut fixture);
    }
    criterion.final_summary();
}

fn sum_of_ports(view: View<'_, '_>, (node, _): &Total) -> Option<Total> {
    Some((node.clone(), view.list(&BY_NODE, node).map(|row| u64::from(row.port)).sum()))
}

fn joined(view: View<'_, '_>, row: &Row) -> Option<Copied> {
    Some((row.node.clone(), row.id.clone(), view.get(&NODES, &row.node)?.1 + u64::from(row.port)))
}

fn loaded(rows: usize, derive: impl FnOnce(StoreBuilder) -> StoreBuilder) -> Store {
    let builder = Store::builder().table(&SERVICES).index(&BY_SERVICE).index(&BY_NODE);
    let store = derive(builder.table(&NODES).table(&PORTS).table(&JOINED)).build();
    let (store, rows) = (store.expect("the schema is valid"), make_rows(rows));
    let mut txn = store.write();
    txn.sync(&NODES, rows.iter().step_by(10).map(|row| (row.node.clone(), 0)))
        .expect("they differ");
    txn.sync(&SERVICES, rows).expect("they differ");
    txn.commit();
    store
}

fn diffs_and_forks(criterion: &mut Criterion, fixture: &mut Fixture) {
    const DIFFS: usize = 200;
    let (rows, mut random) = (fixture.rows.len(), Random::new());
    let mut after_ten_commits = |_| {
        (0..10).for_each(|_| fixture.change(random.below(rows)));
        fixture.store.read()
    };
    let snapshots = Vec::from_iter((0..=DIFFS).map(&mut after_ten_commits));
    let mut pairs = snapshots.windows(2).cycle();
    criterion.bench_function(&format!("diff_of_10/{rows}"), |b| {
        b.iter(|| pairs.next().map(|pair| pair[1].changes_since(&pair[0], &SERVICES)));
    });
    criterion.bench_function(&format!("fork/{rows}"), |b| b.iter(|| snapshots[0].fork()));
}

/// Each commits one changed instance, to the same tables with or without a derivation.
fn derived(criterion: &mut Criterion, fixture: &mut Fixture) {
    let (rows, mut random) = (fixture.rows.len(), Random::new());
    let stores = [
        ("plain", loaded(rows, |builder| builder)),
        ("join", loaded(rows, |builder| builder.derive(&JOINED, &SERVICES, joined))),
        ("sum_of_10", loaded(rows, |builder| builder.derive(&PORTS, &NODES, sum_of_ports))),
    ];
    let mut commit = |store: &Store| put(store, [fixture.changed(random.below(rows))]);
    let mut group = criterion.benchmark_group("commit");
    for (name, store) in &stores {
        group.bench_function(BenchmarkId::new(*name, rows), |b| b.iter(|| commit(store)));
    }
    group.finish();

    // The machine drifts between criterion's runs, so the ratios come from taking turns.
    let mut times = [Duration::ZERO; 3];
    for _ in 0..50 {
        for (time, (_, store)) in times.iter_mut().zip(&stores) {
            let start = Instant::now();
            (0..2000).for_each(|_| commit(store));
            *time += start.elapsed();
        }
    }
    for (time, (name, _)) in times.iter().zip(&stores).skip(1) {
        println!("{name}/{rows}: {:.2} times the plain commit", time.div_duration_f64(times[0]));
    }
}

/// From making the queue until one worker has done every row's job.
fn queues(criterion: &mut Criterion, fixture: &Fixture) {
    let rows = fixture.rows.len();
    let mut group = criterion.benchmark_group("queue");
    group
        .sampling_mode(SamplingMode::Flat)
        .sample_size(10)
        .throughput(Throughput::Elements(rows as u64));
    for (name, reads) in [("no_reads", 0), ("one_read", 1)] {
        group.bench_function(BenchmarkId::new(name, rows), |b| b.iter(|| drain(fixture, reads)));
    }
    group.finish();
}

fn drain(fixture: &Fixture, reads: usize) -> impl Sized + use<> {
    let (queue, mut random) = (fixture.store.work_queue(&SERVICES), Random::new());
    for _ in 0..fixture.rows.len() {
        let job = queue.recv().expect("the store is open");
        for _ in 0..reads {
            job.view().get(&SERVICES, fixture.rows[random.below(fixture.rows.len())].key());
        }
        job.done();
    }
    queue
}

/// The heap that `make`'s result holds.
fn held_by<T>(make: impl FnOnce() -> T) -> f64 {
    let before = heap_bytes();
    let _held = make();
    heap_bytes() - before
}

/// The heap that dropping `value` frees.
fn freed_with<T>(value: T) -> f64 {
    -held_by(|| drop(value))
}

fn memory(rows: usize) {
    let show = |what: &str, bytes: f64, each: usize| {
        println!("{what}/{rows}: {:.0} B", bytes / each as f64);
    };
    let unread = |_: View<'_, '_>, row: &Row| Some((row.node.clone(), row.id.clone(), 0));
    let without = held_by(|| loaded(rows, |builder| builder.derive(&JOINED, &SERVICES, unread)));
    let with = held_by(|| loaded(rows, |builder| builder.derive(&JOINED, &SERVICES, joined)));
    show("a derived row's read", with - without, rows);

    let mut fixture = Fixture::new(rows);
    let [one, five] = [1, 5].map(|reads| held_by(|| drain(&fixture, reads)));
    show("a done job with one read", one, rows);
    show("each further read of a job", five - one, 4 * rows);
    let watch = WatchSet::new();
    let keys = fixture.random_keys(rows);
    let armed = || (keys.read(fixture.store.read().watching(&watch), 0..rows), watch.selectable());
    show("a read in an armed set", held_by(armed), rows);
    drop(watch);

    let mut random = Random::new();
    let (_, feed) = fixture.store.feed(100_000);
    (0..100_000).for_each(|_| fixture.change(random.below(rows)));
    show("a commit in an unread feed, with its old row", freed_with(feed), 100_000);

    let mut follower = fixture.store.follow(&SERVICES);
    follower.recv().expect("the store is open");
    (0..1_000_000).for_each(|_| fixture.change(random.below(rows)));
    show("a follower after a million commits, for each row", freed_with(follower), rows);
    let table = held_by(|| Some(new_store()).inspect(|store| put(store, make_rows(rows))));
    show("one version of its table, for each row", table, rows);
}
