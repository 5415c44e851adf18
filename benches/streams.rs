//! What one update costs among many waiting subscribers, and the heap while one stops reading.

#[allow(dead_code, unused_imports, reason = "the workloads use the rest")]
#[path = "workloads/footprint.rs"]
mod footprint;

mod timing;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use criterion::BenchmarkId;
use watchpost::stream::{Event, HealthEvent, Publisher, Subscribe, Subscription};
use watchpost::{Catalog, Node, Registration, Service};
use watchpost_benches::service_name;

const SERVICES: usize = 1_000;
const PER_SERVICE: usize = 10;

/// A catalog of every service, of which some have waiting subscribers. The first is updated.
struct Crowd {
    catalog: Catalog,
    _publisher: Publisher,
    subscribers: Vec<Pin<Box<dyn Future<Output = ()>>>>,
    waker: Waker,
    woken: Arc<Count>,
    received: Arc<Count>,
    updates: usize,
}

#[derive(Default)]
struct Count(AtomicUsize);

impl Wake for Count {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

fn main() {
    let mut criterion = timing::criterion();
    let mut crowds = [1, SERVICES].map(Crowd::new);
    for crowd in &mut crowds {
        let id = BenchmarkId::new("subscribers", crowd.subscribers.len());
        criterion.benchmark_group("update").bench_function(id, |b| b.iter(|| crowd.update()));
    }
    criterion.final_summary();
    // Under `cargo test` each measurement only shows that it works.
    let is_measuring = std::env::args().any(|argument| argument == "--bench");
    compare(&mut crowds, if is_measuring { 1_000 } else { 1 });
    drop(crowds);
    stop_reading(if is_measuring { 1_000_000 } else { 2_000 });
}

/// Alternates between the two, so that a drift in the machine's speed hits both.
fn compare(crowds: &mut [Crowd; 2], updates: u32) {
    let mut phases = [Vec::new(), Vec::new()];
    for _ in 0..41 {
        for (crowd, phases) in crowds.iter_mut().zip(&mut phases) {
            let start = Instant::now();
            (0..updates).for_each(|_| crowd.update());
            phases.push(start.elapsed() / updates);
        }
    }
    let [few, many] = phases.map(|mut phases| {
        phases.sort();
        phases[phases.len() / 2]
    });
    let percent = (many.div_duration_f64(few) - 1.0) * 100.0;
    println!("one update: {few:?} with 10 subscribers, {many:?} with 10,000: {percent:+.1}%");
}

fn stop_reading(events: usize) {
    let catalog = Catalog::new();
    let publisher = Publisher::new(&catalog);
    let [mut stopped, mut reading] = [(); 2].map(|()| subscribe(&publisher, 0));
    for done in 1..=events {
        catalog.apply(registration(0, done)).expect("the registration is valid");
        // This also shows that every event was made, and none skipped by a reset.
        assert!(matches!(reading.recv_timeout(Duration::ZERO), Ok(Some(Event::Batch { .. }))));
        if done == 1 || done == 1_000 || done % (events / 5) == 0 {
            println!("heap after {done:>7} events: {:.0} KiB", footprint::heap_bytes() / 1024.0);
        }
    }
    assert_eq!(stopped.recv(), Ok(Event::NewSnapshotToFollow));
}

/// Consecutive versions differ.
fn registration(service: usize, version: usize) -> Registration {
    let instance = Service::new(service_name(service)).with_port(80 + (version % 2) as u16);
    Registration::new(Node::new(format!("node-{service}"), "10.0.0.1")).with_service(instance)
}

/// A subscription that is past its snapshot.
fn subscribe(publisher: &Publisher, service: usize) -> Subscription<HealthEvent> {
    let request = Subscribe::to(service_name(service).as_str().into());
    let mut subscription = publisher.health().subscribe(request).expect("it is accepted");
    while !matches!(subscription.recv().expect("it is open"), Event::EndOfSnapshot { .. }) {}
    subscription
}

impl Crowd {
    fn new(watched_services: usize) -> Self {
        let catalog = Catalog::new();
        for service in 0..SERVICES {
            catalog.apply(registration(service, 0)).expect("the registration is valid");
        }
        let publisher = Publisher::new(&catalog);
        let [woken, received] = [(); 2].map(|()| Arc::<Count>::default());
        let subscriber = |number| {
            let mut subscription = subscribe(&publisher, number / PER_SERVICE);
            let received = Arc::clone(&received);
            Box::pin(async move {
                while let Ok(Event::Batch { .. }) = subscription.recv_async().await {
                    received.0.fetch_add(1, SeqCst);
                }
            }) as _
        };
        let subscribers = (0..watched_services * PER_SERVICE).map(subscriber).collect();
        let waker = Waker::from(Arc::clone(&woken));
        let mut crowd = Self {
            catalog,
            _publisher: publisher,
            subscribers,
            waker,
            woken,
            received,
            updates: 0,
        };
        crowd.run_first(crowd.subscribers.len());
        crowd
    }

    /// From the command until its subscribers have the event and wait again.
    fn update(&mut self) {
        self.updates += 1;
        self.catalog.apply(registration(0, self.updates)).expect("the registration is valid");
        let expected = self.updates * PER_SERVICE;
        while self.woken.0.load(SeqCst) < expected {
            std::thread::yield_now();
        }
        self.run_first(PER_SERVICE);
        assert_eq!([&self.woken, &self.received].map(|count| count.0.load(SeqCst)), [expected; 2]);
    }

    fn run_first(&mut self, count: usize) {
        for subscriber in &mut self.subscribers[..count] {
            assert!(subscriber.as_mut().poll(&mut Context::from_waker(&self.waker)).is_pending());
        }
    }
}
