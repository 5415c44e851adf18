//! From a commit to its waiters: `wake1` and `fanout`.
//!
//! The writer is the main thread, so each wake-up crosses to a worker thread. Go's writer is a
//! goroutine, which can hand its own thread to the waiter.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use watchpost_benches::{Fixture, Random, count_and_ports, put};
use watchpost_store::{View, WatchSet};

use crate::measure::{Meter, median, nanos, quantile};
use crate::reads::refill;
use crate::waiters::{PATIENCE, RUNTIME, Waiters, until_armed};

pub fn wake1(meter: Meter, fixture: &mut Fixture) {
    wake(meter, fixture, 1, 1000, 20_000);
    wake(meter, fixture, 1000, 500, 500);
    wake(meter, fixture, 10_000, 200, 50);
}

/// One waiter watches `k` rows while a writer changes one at a time. For the latency samples the
/// writer first pauses, so that the waiter is fully blocked. For the cycle time it writes as soon
/// as the waiter has re-read.
fn wake(meter: Meter, fixture: &mut Fixture, k: usize, samples: usize, cycles: usize) {
    let (keys, store) = (fixture.random_keys(k), fixture.store.clone());
    let mut random = Random::new();
    let watched: Vec<_> = (0..k).map(|_| random.below(meter.rows)).collect();
    let ((send_read, read), (send_woke, woke)) = (mpsc::channel(), mpsc::channel());
    let waiter = RUNTIME.spawn(async move {
        let mut watch = WatchSet::new();
        for _ in 0..samples + cycles * meter.runs {
            refill(&mut watch, &store, &keys, 0..k);
            send_read.send(()).expect("the writer listens");
            watch.changed().await;
            send_woke.send(Instant::now()).expect("the writer listens");
        }
    });
    let mut cycle = |pause: Option<Duration>| {
        read.recv_timeout(PATIENCE).expect("the waiter reads");
        if let Some(pause) = pause {
            thread::sleep(pause);
            until_armed(&fixture.store, 1);
        }
        let row = fixture.changed(watched[random.below(k)]);
        let start = Instant::now();
        put(&fixture.store, [row]);
        let woke = woke.recv_timeout(PATIENCE).expect("the waiter wakes");
        nanos(woke.checked_duration_since(start).expect("the waiter wakes after the write"))
    };

    let name = format!("wake1_k{k}");
    let pause = Duration::from_micros(1000 + k as u64);
    let mut latencies: Vec<_> = (0..samples).map(|_| cycle(Some(pause))).collect();
    meter.report(&format!("{name}_p50"), median(&mut latencies), "ns");
    meter.report(&format!("{name}_p99"), quantile(&mut latencies, 0.99), "ns");
    meter.measure(&format!("{name}_cycle"), "ns/cycle", || {
        for _ in 0..cycles {
            cycle(None);
        }
        cycles
    });
    RUNTIME.block_on(waiter).expect("the waiter finishes");
}

pub fn fanout(meter: Meter, fixture: &mut Fixture) {
    const WAITERS: usize = 10_000;
    const ROUNDS: usize = 9;
    let (mut total, mut commit) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let service = fixture.rows[0].service.clone();
        let query = move |_, view: View<'_, '_>| {
            black_box(count_and_ports(view, &service));
        };
        let (running, (send_last, last)) = (AtomicUsize::new(0), mpsc::channel());
        let waiters = Waiters::block(&fixture.store, WAITERS, query, move || {
            if running.fetch_add(1, Ordering::SeqCst) + 1 == WAITERS {
                send_last.send(Instant::now()).expect("the writer listens");
            }
        });
        let row = fixture.changed(0);
        let start = Instant::now();
        put(&fixture.store, [row]);
        commit.push(nanos(start.elapsed()));
        total.push(nanos(last.recv_timeout(PATIENCE).expect("every waiter wakes") - start));
        waiters.stop();
    }
    meter.report("fanout", median(&mut total), "ns");
    meter.report("fanout_commit", median(&mut commit), "ns");
}
