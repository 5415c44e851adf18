//! Criterion benchmarks of watch sets, on the store that records into them.
//!
//! Sets are armed by polling with a waker that does nothing, so no scheduler is in these figures.

mod timing;

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Instant;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use watchpost_benches::{Fixture, IdleRange, Random, count_and_ports, put};
use watchpost_store::{Changed, View, WatchSet};

const ROWS: usize = 100_000;
const SET_SIZES: [usize; 4] = [1, 32, 1000, 10_000];

fn main() {
    let mut criterion = timing::criterion();
    let mut fixture = Fixture::new(ROWS);
    record(&mut criterion, &fixture);
    arm_and_disarm(&mut criterion, &fixture);
    late_check(&mut criterion, &mut fixture);
    idle_commit(&mut criterion, &mut fixture);
    fan_out(&mut criterion, &mut fixture);
    criterion.final_summary();
}

/// The set stays armed until the result is dropped.
fn arm(watch: &WatchSet) -> Changed<'_> {
    let mut changed = watch.changed();
    let poll = Pin::new(&mut changed).poll(&mut Context::from_waker(Waker::noop()));
    assert!(poll.is_pending(), "a set fired without a write");
    changed
}

/// `count` sets, each with what `query` reads for its number.
fn sets(fixture: &Fixture, count: usize, query: impl Fn(usize, View<'_, '_>)) -> Vec<WatchSet> {
    let snapshot = fixture.store.read();
    let set = |i| {
        let watch = WatchSet::new();
        query(i, snapshot.watching(&watch));
        watch
    };
    (0..count).map(set).collect()
}

/// The unwatched twin does the same lookups, so the difference is the cost of recording.
fn record(criterion: &mut Criterion, fixture: &Fixture) {
    let (snapshot, mut watch) = (fixture.store.read(), WatchSet::new());
    let mut group = criterion.benchmark_group("record");
    for size in SET_SIZES {
        let keys = fixture.random_keys(size);
        group.throughput(Throughput::Elements(size as u64));
        group.bench_function(BenchmarkId::new("unwatched", size), |b| {
            b.iter(|| keys.read(snapshot.view(), 0..size));
        });
        group.bench_function(BenchmarkId::new("watched", size), |b| {
            b.iter(|| {
                watch.clear();
                keys.read(snapshot.watching(&watch), 0..size);
            });
        });
    }
    group.finish();
}

fn arm_and_disarm(criterion: &mut Criterion, fixture: &Fixture) {
    let snapshot = fixture.store.read();
    let mut group = criterion.benchmark_group("arm_and_disarm");
    group.sampling_mode(SamplingMode::Flat);
    for size in SET_SIZES {
        let (points, ranges) = (WatchSet::new(), WatchSet::new());
        fixture.random_keys(size).read(snapshot.watching(&points), 0..size);
        for range in IdleRange::spread(fixture, size) {
            range.count(snapshot.watching(&ranges));
        }
        group.throughput(Throughput::Elements(size as u64));
        for (name, watch) in [("points", points), ("ranges", ranges)] {
            group.bench_function(BenchmarkId::new(name, size), |b| b.iter(|| drop(arm(&watch))));
        }
    }
    group.finish();
}

/// Checks reads of an old snapshot. The store's ring of recent changes covers a few commits; after
/// many, each read is compared with the newest state.
fn late_check(criterion: &mut Criterion, fixture: &mut Fixture) {
    const READS: usize = 1000;
    let (keys, mut random) = (fixture.odd_keys(READS), Random::new());
    let mut group = criterion.benchmark_group("late_check");
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(READS as u64));
    for (name, commits) in [("in_ring", 1), ("in_ring", 100), ("past_ring", 10_000)] {
        let (old, mut watch) = (fixture.store.read(), WatchSet::new());
        (0..commits).for_each(|_| fixture.change(random.below(ROWS) & !1));
        let mut check = |_| {
            // A set remembers how far it has checked, so each check needs new reads.
            watch.clear();
            keys.read(old.watching(&watch), 0..READS);
            let start = Instant::now();
            assert!(watch.fired().is_none(), "a write to an even row fired the set");
            start.elapsed()
        };
        group.bench_function(BenchmarkId::new(name, commits), |b| {
            b.iter_custom(|iterations| (0..iterations).map(&mut check).sum());
        });
    }
    group.finish();
}

fn idle_commit(criterion: &mut Criterion, fixture: &mut Fixture) {
    const WATCHERS: usize = 100_000;
    let (keys, ranges) = (fixture.odd_keys(WATCHERS), IdleRange::spread(fixture, WATCHERS));
    let points = sets(fixture, WATCHERS, |i, view| keys.read(view, i..i + 1));
    let ranges = sets(fixture, WATCHERS, |i, view| {
        ranges[i].count(view);
    });
    let mut random = Random::new();
    let mut group = criterion.benchmark_group("idle_commit");
    for (name, sets) in [("none", Vec::new()), ("points", points), ("ranges", ranges)] {
        let _armed: Vec<_> = sets.iter().map(arm).collect();
        let wakeups = fixture.store.stats().wakeups;
        group.bench_function(BenchmarkId::new(name, sets.len()), |b| {
            b.iter(|| fixture.change(random.below(ROWS) & !1));
        });
        assert!(fixture.store.stats().wakeups == wakeups, "an idle watcher fired");
    }
    group.finish();
}

/// Times one commit that fires every set.
fn fan_out(criterion: &mut Criterion, fixture: &mut Fixture) {
    let service = fixture.rows[0].service.clone();
    let mut group = criterion.benchmark_group("fan_out");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    for watchers in [1, 100, 10_000] {
        let mut round = |_| {
            let sets = sets(fixture, watchers, |_, view| {
                count_and_ports(view, &service);
            });
            let _armed: Vec<_> = sets.iter().map(arm).collect();
            let (row, wakeups) = (fixture.changed(0), fixture.store.stats().wakeups);
            let start = Instant::now();
            put(&fixture.store, [row]);
            let elapsed = start.elapsed();
            assert!(fixture.store.stats().wakeups - wakeups == watchers as u64, "a set slept on");
            elapsed
        };
        group.throughput(Throughput::Elements(watchers as u64));
        group.bench_function(BenchmarkId::from_parameter(watchers), |b| {
            b.iter_custom(|iterations| (0..iterations).map(&mut round).sum());
        });
    }
    group.finish();
}
