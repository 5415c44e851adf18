//! From a commit to its waiters: `wake1` and `fanout`.
//!
//! Go's writer is a goroutine, which can hand its thread to a waiter. So the writer here is a task.
//! The `_thread` figures repeat the measurement with a writer outside the runtime, whose wake-ups
//! must all cross to a sleeping thread.

use std::future::poll_fn;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{mem, thread};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use watchpost_benches::{Fixture, Random, Row, count_and_ports, put};
use watchpost_store::{Store, View, WatchSet};

use crate::measure::{Meter, median, nanos, quantile};
use crate::reads::refill;
use crate::waiters::{PATIENCE, RUNTIME, SETTLE, Waiters, until_armed};

const WAITERS: usize = 10_000;

#[derive(Clone, Copy)]
enum Writer {
    Task,
    Thread,
}

impl Writer {
    fn run<T: Send + 'static>(self, work: impl Future<Output = T> + Send + 'static) -> T {
        match self {
            Self::Task => RUNTIME.block_on(RUNTIME.spawn(work)).expect("the writer finishes"),
            Self::Thread => RUNTIME.block_on(work),
        }
    }

    fn name(self, workload: &str) -> String {
        match self {
            Self::Task => workload.to_owned(),
            Self::Thread => format!("{workload}_thread"),
        }
    }
}

async fn next<T>(from: &mut UnboundedReceiver<T>) -> T {
    let received = tokio::time::timeout(PATIENCE, from.recv()).await;
    received.ok().flatten().expect("the waiters answer")
}

/// Commits `row`, and returns the time until that returned and until `woke` says that waiters ran.
async fn time_wakeup(store: &Store, row: Row, woke: &mut UnboundedReceiver<Instant>) -> (f64, f64) {
    let start = Instant::now();
    put(store, [row]);
    let committed = start.elapsed();
    let woken = next(woke).await.checked_duration_since(start);
    (nanos(committed), nanos(woken.expect("waiters wake after the write")))
}

pub fn wake1(meter: Meter, fixture: &mut Fixture) {
    wake(meter, fixture, Writer::Task, 1, 1000, 20_000);
    wake(meter, fixture, Writer::Task, 1000, 500, 500);
    wake(meter, fixture, Writer::Task, 10_000, 200, 50);
    wake(meter, fixture, Writer::Thread, 10_000, 200, 50);
}

/// The writer's side of `wake1`.
struct Cycles {
    fixture: Fixture,
    random: Random,
    watched: Vec<usize>,
    read: UnboundedReceiver<()>,
    woke: UnboundedReceiver<Instant>,
}

impl Cycles {
    /// Returns each cycle's latency.
    async fn run(mut self, count: usize, pause: Option<Duration>) -> (Self, Vec<f64>) {
        let mut latencies = Vec::with_capacity(count);
        for _ in 0..count {
            next(&mut self.read).await;
            if let Some(pause) = pause {
                tokio::time::sleep(pause).await;
                until_armed(&self.fixture.store, 1);
            }
            let row = self.fixture.changed(self.watched[self.random.below(self.watched.len())]);
            latencies.push(time_wakeup(&self.fixture.store, row, &mut self.woke).await.1);
        }
        (self, latencies)
    }
}

/// One waiter watches `k` rows while a writer changes one at a time. For the latency samples the
/// writer first pauses, so that the waiter is fully blocked. For the cycle time it writes as soon
/// as the waiter has re-read.
fn wake(
    meter: Meter,
    fixture: &mut Fixture,
    writer: Writer,
    k: usize,
    samples: usize,
    cycles: usize,
) {
    let (keys, store) = (fixture.random_keys(k), fixture.store.clone());
    let mut random = Random::new();
    let watched = (0..k).map(|_| random.below(meter.rows)).collect();
    let ((send_read, read), (send_woke, woke)) = (unbounded_channel(), unbounded_channel());
    let waiter = RUNTIME.spawn(async move {
        let mut watch = WatchSet::new();
        for _ in 0..samples + cycles * meter.runs {
            refill(&mut watch, &store, &keys, 0..k);
            send_read.send(()).expect("the writer listens");
            watch.changed().await;
            send_woke.send(Instant::now()).expect("the writer listens");
        }
    });

    // A task cannot borrow, so the rows go with the writer and come back.
    let lent = Fixture { store: fixture.store.clone(), rows: mem::take(&mut fixture.rows) };
    let mut idle = Some(Cycles { fixture: lent, random, watched, read, woke });
    let mut run = |count, pause| {
        let (back, latencies) = writer.run(idle.take().expect("it came back").run(count, pause));
        idle = Some(back);
        latencies
    };
    let name = writer.name(&format!("wake1_k{k}"));
    let mut latencies = run(samples, Some(Duration::from_micros(1000 + k as u64)));
    meter.report(&format!("{name}_p50"), median(&mut latencies), "ns");
    meter.report(&format!("{name}_p99"), quantile(&mut latencies, 0.99), "ns");
    meter.measure(&format!("{name}_cycle"), "ns/cycle", || run(cycles, None).len());
    *fixture = idle.expect("it came back").fixture;
    RUNTIME.block_on(waiter).expect("the waiter finishes");
}

pub fn fanout(meter: Meter, fixture: &mut Fixture) {
    const ROUNDS: usize = 9;
    for writer in [Writer::Task, Writer::Thread] {
        let (mut commit, mut total): (Vec<_>, Vec<_>) =
            (0..ROUNDS).map(|_| wake_all(fixture, writer)).unzip();
        let name = writer.name("fanout");
        meter.report(&name, median(&mut total), "ns");
        meter.report(&format!("{name}_commit"), median(&mut commit), "ns");
    }
    let mut floor = Vec::from_iter((0..ROUNDS).map(|_| wake_bare_tasks()));
    meter.report("fanout_floor", median(&mut floor), "ns");
}

/// What a woken waiter does. The last one reports the time.
fn count_waiters() -> (impl Fn() + Send + Sync + 'static, UnboundedReceiver<Instant>) {
    let (running, (send_last, last)) = (AtomicUsize::new(0), unbounded_channel());
    let count = move || {
        if running.fetch_add(1, Ordering::SeqCst) + 1 == WAITERS {
            send_last.send(Instant::now()).expect("the writer listens");
        }
    };
    (count, last)
}

/// The runtime's own share of `fanout`: the same tasks, woken from a plain list with no store.
fn wake_bare_tasks() -> f64 {
    let ((count, mut last), (send_waker, wakers)) = (count_waiters(), mpsc::channel());
    let count = Arc::new(count);
    let spawn = |_| {
        let (count, mut send_waker) = (Arc::clone(&count), Some(send_waker.clone()));
        RUNTIME.spawn(poll_fn(move |context| match send_waker.take() {
            Some(send) => {
                send.send(context.waker().clone()).expect("the writer listens");
                Poll::Pending
            }
            None => {
                count();
                Poll::Ready(())
            }
        }))
    };
    let _tasks = Vec::from_iter((0..WAITERS).map(spawn));
    let wakers = Vec::from_iter(wakers.iter().take(WAITERS));
    thread::sleep(SETTLE);
    Writer::Task.run(async move {
        let start = Instant::now();
        wakers.into_iter().for_each(Waker::wake);
        nanos(next(&mut last).await - start)
    })
}

fn wake_all(fixture: &mut Fixture, writer: Writer) -> (f64, f64) {
    let service = fixture.rows[0].service.clone();
    let query = move |_, view: View<'_, '_>| {
        black_box(count_and_ports(view, &service));
    };
    let (count, mut last) = count_waiters();
    let waiters = Waiters::block(&fixture.store, WAITERS, query, count);
    let (store, row) = (fixture.store.clone(), fixture.changed(0));
    let times = writer.run(async move { time_wakeup(&store, row, &mut last).await });
    waiters.stop();
    times
}
