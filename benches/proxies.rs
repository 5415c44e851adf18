//! What many watched proxies cost in threads, memory and idle CPU, and how soon one endpoint's
//! change reaches those that use it.

#[path = "workloads/footprint.rs"]
mod footprint;

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use tokio::runtime::Runtime;
use watchpost::certificates::BuiltinCa;
use watchpost::mesh::{Proxy, Upstream};
use watchpost::proxy::{ConfigSource, Manager, ManagerOptions, ProxySnapshot, SourceOptions};
use watchpost::{Catalog, Check, CheckStatus, Node, Registration, Service};
use watchpost_benches::{Random, service_name};

const PROXIES_PER_SERVICE: usize = 10;
const UPSTREAMS: usize = 5;
const WATCHER_THREADS: usize = 2;
/// Longer than the default burst window, so that each change is the first after a quiet spell.
const QUIET_SPELL: Duration = Duration::from_millis(30);
const PATIENCE: Duration = Duration::from_secs(120);

/// Proxy number `n` is alone on its node, and stands for service `n % services`.
struct Fleet {
    catalog: Catalog,
    manager: Manager,
    source: ConfigSource,
    runtime: Runtime,
    inbox: Arc<Inbox>,
    /// By service, the proxies that have it as an upstream.
    users: Vec<BTreeSet<usize>>,
    /// By proxy, the status of its check.
    statuses: Vec<CheckStatus>,
    random: Random,
}

/// Wakes the measuring thread only for the last delivery, so that it takes no core before then.
#[derive(Default)]
struct Inbox {
    round: Mutex<Round>,
    is_full: Condvar,
}

#[derive(Default)]
struct Round {
    awaited: usize,
    deliveries: Vec<Delivery>,
}

struct Delivery {
    proxy: usize,
    at: Instant,
    snapshot: Arc<ProxySnapshot>,
}

fn main() {
    // Under `cargo test` each measurement only shows that it works.
    let is_measuring = std::env::args().any(|argument| argument == "--bench");
    let (services, changes, idle_ms) =
        if is_measuring { (1_000, 1_000, 10_000) } else { (20, 5, 1) };
    let mut fleet = Fleet::new(services);
    fleet.watch_all();
    fleet.idle(Duration::from_millis(idle_ms));
    fleet.change_endpoints("after a quiet spell", changes, QUIET_SPELL);
    fleet.change_endpoints("back to back", changes, Duration::ZERO);
}

impl Fleet {
    fn new(services: usize) -> Self {
        let (catalog, mut random) = (Catalog::new(), Random::new());
        let statuses = vec![CheckStatus::Passing; services * PROXIES_PER_SERVICE];
        let mut users = vec![BTreeSet::new(); services];
        for (number, &status) in statuses.iter().enumerate() {
            let name = service_name(number % services);
            let mut proxy = Proxy::new(&name).with_local_service_port(8080);
            while proxy.upstreams.len() < UPSTREAMS {
                let called = random.below(services);
                if called != number % services && users[called].insert(number) {
                    let port = 9000 + proxy.upstreams.len() as u16;
                    let upstream = Upstream::new(service_name(called)).with_local_bind_port(port);
                    proxy = proxy.with_upstream(upstream);
                }
            }
            let sidecar = Service::connect_proxy(format!("{name}-proxy"), &name).with_id("sidecar");
            let sidecar =
                with_check(number, status).with_service(sidecar.with_port(21000).with_proxy(proxy));
            let service = Registration::new(node(number)).with_service(Service::new(name));
            for registration in [sidecar, service] {
                catalog.apply(registration).expect("the registration is valid");
            }
        }
        let options = ManagerOptions::new("dc1", Arc::new(BuiltinCa::new(&catalog)));
        let manager = Manager::new(&catalog, options);
        let source = ConfigSource::new(&manager, SourceOptions::new());
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(WATCHER_THREADS).build();
        let runtime = runtime.expect("the runtime starts");
        Self { catalog, manager, source, runtime, inbox: Arc::default(), users, statuses, random }
    }

    fn watch_all(&self) {
        let (heap, resident) = (footprint::heap_bytes(), footprint::resident_bytes());
        let (start, all) = (Instant::now(), self.statuses.len());
        for batch in [0..all / 10, all / 10..all] {
            self.inbox.expect(batch.len());
            batch.clone().for_each(|proxy| self.watch(proxy));
            for Delivery { snapshot, .. } in self.inbox.collect() {
                let targets = snapshot.upstreams.iter().flat_map(|it| &it.targets);
                let endpoints = targets.flat_map(|it| it.endpoints.as_deref().unwrap_or_default());
                assert_eq!(endpoints.count(), UPSTREAMS * PROXIES_PER_SERVICE);
            }
            println!("threads with {} proxies: {}", batch.end, threads());
        }
        let queries = self.manager.stats().queries;
        println!("all had a snapshot after {:.2?}, from {queries} queries", start.elapsed());
        let [heap, resident] =
            [footprint::heap_bytes() - heap, footprint::resident_bytes() - resident]
                .map(|bytes| bytes / all as f64 / 1000.0);
        println!("a proxy: {heap:.1} KB of heap, {resident:.1} KB resident");
    }

    fn watch(&self, proxy: usize) {
        let watch = self.source.watch(&node(proxy).name, "sidecar", None);
        let (mut watch, inbox) = (watch.expect("it is a proxy"), Arc::clone(&self.inbox));
        self.runtime.spawn(async move {
            while let Ok(snapshot) = watch.recv_async().await {
                inbox.deliver(Delivery { proxy, at: Instant::now(), snapshot });
            }
        });
    }

    fn idle(&self, spell: Duration) {
        self.let_jobs_finish();
        let (passes, start) = (self.manager.stats().passes, ProcessTime::now());
        std::thread::sleep(spell);
        let (cpu, passes) = (start.elapsed(), self.manager.stats().passes - passes);
        println!("idle for {spell:?}: {cpu:.2?} of CPU, {passes} passes");
    }

    fn change_endpoints(&mut self, pace: &str, changes: usize, pause: Duration) {
        self.let_jobs_finish();
        let (before, cpu) = (self.manager.stats(), ProcessTime::now());
        let (mut delays, mut users) = (Vec::new(), 0);
        for _ in 0..changes {
            let changed = self.random.below(self.statuses.len());
            users += self.users[changed % self.users.len()].len();
            delays.push(self.flip_check(changed));
            std::thread::sleep(pause);
        }
        self.let_jobs_finish();
        let (after, cpu) = (self.manager.stats(), cpu.elapsed() / changes as u32);
        let (passes, published) =
            (after.passes - before.passes, after.published - before.published);
        let deliveries = users + self.inbox.lock().deliveries.len();
        delays.sort();
        let [median, p99] = [50, 99].map(|percent| delays[changes * percent / 100]);
        println!("{changes} endpoint changes, {pace}:");
        println!(
            "  {users} users, {passes} passes, {published} snapshots, {deliveries} deliveries"
        );
        println!("  until the last user has it: median {median:.2?}, p99 {p99:.2?}");
        println!("  CPU for a change: {cpu:.2?}");
    }

    /// The time from before the write until the last of the endpoint's users has its snapshot.
    fn flip_check(&mut self, changed: usize) -> Duration {
        let status = match self.statuses[changed] {
            CheckStatus::Passing => CheckStatus::Critical,
            _ => CheckStatus::Passing,
        };
        self.statuses[changed] = status;
        let users = &self.users[changed % self.users.len()];
        let (registration, node) = (with_check(changed, status), node(changed));
        self.inbox.expect(users.len());
        let start = Instant::now();
        self.catalog.apply(registration).expect("the registration is valid");
        let deliveries = self.inbox.collect();

        assert_eq!(deliveries.len(), users.len());
        assert_eq!(&BTreeSet::from_iter(deliveries.iter().map(|it| it.proxy)), users);
        for Delivery { snapshot, .. } in &deliveries {
            let targets = snapshot.upstreams.iter().flat_map(|it| &it.targets);
            let mut rows = targets.flat_map(|it| it.endpoints.as_deref().unwrap_or_default());
            assert_eq!(
                rows.find(|it| it.node.name == node.name).map(|it| it.status()),
                Some(status)
            );
        }
        deliveries.iter().map(|it| it.at).max().expect("every service has users") - start
    }

    /// Waits until passes have stopped.
    fn let_jobs_finish(&self) {
        let mut last = None;
        while last.replace(self.manager.stats().passes) != Some(self.manager.stats().passes) {
            std::thread::sleep(QUIET_SPELL * 5);
        }
    }
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, Round> {
        self.round.lock().expect("no watcher panics")
    }

    fn expect(&self, deliveries: usize) {
        self.lock().awaited = deliveries;
    }

    fn deliver(&self, delivery: Delivery) {
        let mut round = self.lock();
        round.deliveries.push(delivery);
        if round.deliveries.len() == round.awaited {
            self.is_full.notify_one();
        }
    }

    fn collect(&self) -> Vec<Delivery> {
        let is_short = |round: &mut Round| round.deliveries.len() < round.awaited;
        let waited = self.is_full.wait_timeout_while(self.lock(), PATIENCE, is_short);
        let (mut round, waited) = waited.expect("no watcher panics");
        assert!(!waited.timed_out(), "a watcher got no snapshot");
        std::mem::take(&mut round.deliveries)
    }
}

fn node(number: usize) -> Node {
    Node::new(format!("node-{number}"), format!("10.0.{}.{}", number / 250, number % 250 + 1))
}

fn with_check(number: usize, status: CheckStatus) -> Registration {
    Registration::new(node(number)).with_check(Check::new("alive", status).for_service("sidecar"))
}

fn threads() -> String {
    let tasks = std::fs::read_dir("/proc/self/task");
    tasks.map_or_else(|_| "unknown".to_owned(), |tasks| tasks.count().to_string())
}
