//! Commits to the even rows among waiters that they never concern: `idle` and `idle_ranges`.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use watchpost_benches::{Fixture, IdleRange, Random};
use watchpost_store::{Store, View};

use crate::footprint::heap_bytes;
use crate::measure::{Meter, median, nanos};
use crate::waiters::{RUNTIME, Waiters};
use crate::writes::commits;

const WAITERS: usize = 100_000;
const COMMITS: usize = 50_000;

pub fn idle(meter: Meter, fixture: &mut Fixture) {
    let keys = fixture.odd_keys(WAITERS);
    // The runtime is no part of a waiter. A task is, and lives on the heap.
    LazyLock::force(&RUNTIME);
    let heap = heap_bytes();
    let waiters = block(&fixture.store, move |i, view| keys.read(view, i..i + 1));
    meter.report("idle_memory", (heap_bytes() - heap) / WAITERS as f64, "bytes/waiter");
    let mut random = Random::new();
    commits(meter, fixture, "idle", COMMITS, || random.below(meter.rows) & !1);
    stop(&fixture.store, waiters);
}

/// Quiet and watched phases alternate, so that a drift in the machine's speed reaches both.
pub fn idle_ranges(meter: Meter, fixture: &mut Fixture) {
    let ranges: Arc<[_]> = IdleRange::spread(fixture, WAITERS).into();
    let mut random = Random::new();
    let mut phase = |fixture: &mut Fixture| {
        let start = Instant::now();
        for _ in 0..COMMITS {
            fixture.change(random.below(meter.rows) & !1);
        }
        nanos(start.elapsed()) / COMMITS as f64
    };
    let (mut quiet, mut watched) = (Vec::new(), Vec::new());
    for _ in 0..2 * meter.runs + 1 {
        quiet.push(phase(fixture));
        let ranges = Arc::clone(&ranges);
        let waiters = block(&fixture.store, move |i, view| {
            ranges[i].count(view);
        });
        watched.push(phase(fixture));
        stop(&fixture.store, waiters);
    }
    let (quiet, watched) = (median(&mut quiet), median(&mut watched));
    meter.report("idle_ranges_quiet", quiet, "ns/op");
    meter.report("idle_ranges_watched", watched, "ns/op");
    meter.report("idle_ranges_slowdown", (watched / quiet - 1.0) * 100.0, "%");
}

fn block(store: &Store, query: impl Fn(usize, View<'_, '_>) + Send + Sync + 'static) -> Waiters {
    Waiters::block(store, WAITERS, query, || panic!("an idle waiter woke"))
}

fn stop(store: &Store, waiters: Waiters) {
    assert!(store.stats().armed_sets == WAITERS, "an idle waiter stopped waiting");
    waiters.stop();
}
