//! Criterion benchmarks of the store's queries, writes, feeds and live queries.

mod timing;

use std::hint::black_box;
use std::time::Duration;

use criterion::{BatchSize, Criterion, SamplingMode, Throughput};
use watchpost_benches::{
    BY_SERVICE, Fixture, Random, Row, SERVICES, count_and_ports, make_rows, new_store, put,
    service_name,
};

const ROWS: usize = 100_000;

fn main() {
    let mut criterion = timing::criterion();
    let mut fixture = Fixture::new(ROWS);
    // Reads come before the writes that scatter the heap.
    queries(&mut criterion, &fixture);
    writes(&mut criterion, &mut fixture);
    followers(&mut criterion, &mut fixture);
    criterion.final_summary();
}

/// Each query takes its own snapshot.
fn queries(criterion: &mut Criterion, fixture: &Fixture) {
    let (store, keys) = (&fixture.store, fixture.random_keys(ROWS));
    let mut keys = (0..ROWS).cycle().map(|i| keys.get(i));
    let mut key = || keys.next().expect("a cycle never ends");
    let services: Vec<_> = (0..ROWS / 100).map(service_name).collect();
    let paths: Vec<_> = services.iter().map(|service| format!("{service}/v1/health")).collect();
    let mut random = Random::new();
    let port = |row: &Row| u64::from(row.port);

    let mut group = criterion.benchmark_group("query");
    group.bench_function("get", |b| {
        b.iter(|| store.read().view().get(&SERVICES, key()).map(port).expect("the row exists"));
    });
    group.bench_function("list_100", |b| {
        b.iter(|| count_and_ports(store.read().view(), &services[random.below(services.len())]));
    });
    group.bench_function("range_10", |b| {
        b.iter(|| store.read().view().range(&SERVICES, key()..).take(10).map(port).sum::<u64>());
    });
    group.bench_function("prefix_100", |b| {
        b.iter(|| {
            // Ten nodes share all but their last digit.
            let (node, _) = key();
            let prefix = (&node[..node.len() - 1],);
            store.read().view().prefix(&SERVICES, prefix).map(port).sum::<u64>()
        });
    });
    group.bench_function("longest_prefix", |b| {
        b.iter(|| {
            let path = &paths[random.below(paths.len())];
            let found = store.read().view().longest_prefix(&BY_SERVICE, path).first().map(port);
            found.expect("a service's name begins the path")
        });
    });
    group.finish();
}

fn writes(criterion: &mut Criterion, fixture: &mut Fixture) {
    const BATCH: usize = 1000;
    let mut random = Random::new();
    let mut group = criterion.benchmark_group("write");
    group.bench_function("commit_1", |b| b.iter(|| fixture.change(random.below(ROWS))));

    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(BATCH as u64));
    group.bench_function("batch_1000", |b| {
        let store = fixture.store.clone();
        b.iter(|| put(&store, (0..BATCH).map(|_| fixture.changed(random.below(ROWS)))));
    });

    group.sample_size(10).measurement_time(Duration::from_secs(3));
    group.throughput(Throughput::Elements(ROWS as u64)).bench_function("load_100000", |b| {
        let load = |rows| {
            let store = new_store();
            put(&store, rows);
            // Criterion frees it after the clock stops.
            store
        };
        b.iter_batched(|| make_rows(ROWS), load, BatchSize::PerIteration);
    });
    group.finish();
}

/// Those that commit include the commit, so compare them with `write/commit_1`.
fn followers(criterion: &mut Criterion, fixture: &mut Fixture) {
    let mut random = Random::new();
    criterion.bench_function("feed/commit_and_receive", |b| {
        let (_, mut feed) = fixture.store.feed(1000);
        b.iter(|| {
            fixture.change(random.below(ROWS));
            black_box(feed.recv().expect("the feed keeps up").changes(&SERVICES));
        });
    });

    let service = fixture.rows[0].service.clone();
    let mut live = fixture.store.live(move |view| count_and_ports(view, &service));
    criterion.bench_function("live/unchanged", |b| {
        b.iter(|| live.get().expect("the store is open"));
    });
    criterion.bench_function("live/commit_and_receive", |b| {
        b.iter(|| {
            fixture.change(0);
            live.recv().expect("the store is open")
        });
    });
}
