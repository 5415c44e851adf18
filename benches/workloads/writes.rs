//! Writing with no watchers: `commit1`, `batch` and `mixed`.
//!
//! Go writes on until a garbage collection ends. Here each commit frees what it replaced, so a run
//! is just Go's minimum count.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use watchpost_benches::{Fixture, Random, put};

use crate::footprint::resident_bytes;
use crate::measure::{Meter, median, nanos, quantile};
use crate::reads::get_all;

/// Times single-row commits to the rows that `pick` chooses.
pub fn commits(
    meter: Meter,
    fixture: &mut Fixture,
    name: &str,
    count: usize,
    mut pick: impl FnMut() -> usize,
) {
    let mut latencies = Vec::with_capacity(count * meter.runs);
    meter.measure(name, "ns/op", || {
        let (start, mut last) = (Instant::now(), Duration::ZERO);
        for _ in 0..count {
            fixture.change(pick());
            let now = start.elapsed();
            latencies.push(nanos(now - last));
            last = now;
        }
        count
    });
    for (suffix, q) in [("p50", 0.5), ("p99", 0.99), ("max", 1.0)] {
        meter.report(&format!("{name}_{suffix}"), quantile(&mut latencies, q), "ns");
    }
}

pub fn commit1(meter: Meter, fixture: &mut Fixture) {
    let mut random = Random::new();
    commits(meter, fixture, "commit1", 200_000, || random.below(meter.rows));
    // This includes the fixture's own copy of the rows.
    meter.report("commit1_rss", resident_bytes() / meter.rows as f64, "bytes/row");
}

pub fn batch(meter: Meter, fixture: &mut Fixture) {
    const ROWS: usize = 200_000;
    const BATCH: usize = 1000;
    let (mut random, mut rows) = (Random::new(), Vec::with_capacity(BATCH));
    meter.measure("batch", "ns/row", || {
        for _ in 0..ROWS / BATCH {
            rows.extend((0..BATCH).map(|_| fixture.changed(random.below(meter.rows))));
            put(&fixture.store, rows.drain(..));
        }
        ROWS
    });
}

pub fn mixed(meter: Meter, fixture: &mut Fixture) {
    const KEYS: usize = 1_000_000;
    const COMMITS: usize = 50_000;
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    let (mut random, keys) = (Random::new(), fixture.random_keys(KEYS));
    let store = fixture.store.clone();
    for _ in 0..meter.runs {
        let (stop, start) = (AtomicBool::new(false), Instant::now());
        thread::scope(|scope| {
            // A thread and not a task, because it never waits.
            let reader = scope.spawn(|| {
                let mut gets = 0;
                while !stop.load(Ordering::Relaxed) {
                    get_all(&store, &keys, gets % KEYS..gets % KEYS + 100);
                    gets += 100;
                }
                gets
            });
            for _ in 0..COMMITS {
                fixture.change(random.below(meter.rows));
            }
            stop.store(true, Ordering::Relaxed);
            let seconds = start.elapsed().as_secs_f64();
            reads.push(reader.join().expect("the reader finishes") as f64 / seconds);
            writes.push(COMMITS as f64 / seconds);
        });
    }
    meter.report("mixed_reads", median(&mut reads), "ops/s");
    meter.report("mixed_writes", median(&mut writes), "ops/s");
}
