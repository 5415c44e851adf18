//! A small scheduler: it places jobs on nodes, and starts them on a runner that often fails.
//!
//! Run it with `cargo run -p watchpost-store --example scheduler`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use watchpost_store::{Index, Pace, Signal, Store, Table, WatchSet, WorkQueue};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(PartialEq)]
struct Node {
    name: &'static str,
    cpu: u32,
}
#[derive(PartialEq)]
struct Job {
    id: u32,
    cpu: u32,
    version: u32,
}
#[derive(Clone, PartialEq)]
struct Allocation {
    job: u32,
    node: &'static str,
    cpu: u32,
}
#[derive(PartialEq)]
struct Used {
    node: &'static str,
    cpu: u32,
}

static NODES: Table<Node, String> = Table::new("nodes", |node| node.name);
static JOBS: Table<Job, u32> = Table::new("jobs", |job| job.id);
static ALLOCATIONS: Table<Allocation, u32> = Table::new("allocations", |it| it.job);
static BY_NODE: Index<Allocation, String> = Index::new(&ALLOCATIONS, "node", |it| it.node);
static USED: Table<Used, String> = Table::new("used", |used| used.node);

fn new_store() -> Result<Store> {
    let builder = Store::builder().table(&NODES).table(&JOBS).table(&ALLOCATIONS).index(&BY_NODE);
    let builder = builder.table(&USED).derive(&USED, &NODES, |view, node| {
        Some(Used { node: node.name, cpu: view.list(&BY_NODE, node.name).map(|it| it.cpu).sum() })
    });
    Ok(builder.awaits(&JOBS, "list").awaits(&ALLOCATIONS, "first plan").build()?)
}

/// Plans on a private copy, so that other writers never wait for it.
fn plan(fork: &Store) -> Result<()> {
    let (before, mut txn) = (fork.read(), fork.write());
    let view = before.view();
    let is_stale = |it: &Allocation| {
        let capacity = view.get(&NODES, it.node).map(|node| node.cpu);
        view.get(&USED, it.node).is_none_or(|used| Some(used.cpu) > capacity)
            || view.get(&JOBS, it.job).is_none_or(|job| job.cpu != it.cpu)
    };
    txn.delete_where(&ALLOCATIONS, |view| view.all(&ALLOCATIONS), is_stale)?;
    for job in view.all(&JOBS) {
        // `USED` already counts the allocations that this transaction has made.
        let used = |node: &Node| txn.view().get(&USED, node.name).map_or(0, |used| used.cpu);
        if txn.view().get(&ALLOCATIONS, job.id).is_none()
            && let Some(node) = view.all(&NODES).find(|node| used(node) + job.cpu <= node.cpu)
        {
            txn.insert(&ALLOCATIONS, Allocation { job: job.id, node: node.name, cpu: job.cpu })?;
        }
    }
    txn.commit();
    Ok(())
}

/// Applies a plan only if nothing that it read has changed, and plans again when something has.
async fn schedule(store: Store) -> Result<()> {
    let mut pace = Pace::new();
    loop {
        let (base, reads) = (store.read(), Arc::new(WatchSet::new()));
        let fork = base.fork_watching(&reads);
        plan(&fork)?;
        {
            let mut txn = store.write();
            if reads.fired().is_none() {
                txn.apply(&ALLOCATIONS, &fork.read().changes_since(&base, &ALLOCATIONS))?;
                if fork.read().view().is_ready(&JOBS) {
                    txn.mark_ready(&ALLOCATIONS, "first plan")?;
                }
                txn.commit();
            }
        }
        pace.wait(reads.changed()).await;
    }
}

/// Each job's node and version.
type Running = BTreeMap<u32, (&'static str, u32)>;

/// The outside world. Every third call fails.
#[derive(Default)]
struct Runner {
    running: Running,
    calls: u32,
    changed: Signal,
}

impl Runner {
    fn set(&mut self, job: u32, wanted: Option<(&'static str, u32)>) -> Result<()> {
        self.calls += 1;
        if self.calls.is_multiple_of(3) {
            return Err("the runner timed out".into());
        }
        match wanted {
            Some(wanted) => self.running.insert(job, wanted),
            None => self.running.remove(&job),
        };
        std::mem::take(&mut self.changed).fire();
        Ok(())
    }
}

fn lock(runner: &Mutex<Runner>) -> std::sync::MutexGuard<'_, Runner> {
    runner.lock().expect("no worker has panicked")
}

async fn reconcile(queue: WorkQueue<Allocation>, runner: Arc<Mutex<Runner>>) {
    while let Ok(work) = queue.recv_async().await {
        let Allocation { job, node, .. } = *work.row();
        // Reading the job here is what brings this allocation back when its version changes.
        let wanted = work.view().get(&JOBS, job).filter(|_| !work.is_deleted());
        match lock(&runner).set(job, wanted.map(|job| (node, job.version))) {
            Ok(()) => work.done(),
            Err(error) => work.fail(error),
        }
    }
}

/// Waits until every job is placed, and the runner has exactly those.
async fn converged(store: &Store, runner: &Mutex<Runner>) -> Running {
    loop {
        let (snapshot, watch) = (store.read(), WatchSet::new());
        let view = snapshot.watching(&watch);
        let wanted = view.all(&JOBS).map(|job| {
            let node = view.get(&NODES, view.get(&ALLOCATIONS, job.id)?.node)?;
            Some((job.id, (node.name, job.version)))
        });
        watch.add_signal(&lock(runner).changed);
        match wanted.collect::<Option<Running>>() {
            Some(wanted) if wanted == lock(runner).running => return wanted,
            _ => watch.changed().await,
        };
    }
}

fn relist(store: &Store, nodes: &[&'static str], jobs: &[u32], version: u32) -> Result<()> {
    let mut txn = store.write();
    txn.sync(&NODES, nodes.iter().map(|&name| Node { name, cpu: 1000 }))?;
    txn.sync(&JOBS, jobs.iter().map(|&id| Job { id, cpu: 400, version }))?;
    txn.mark_ready(&JOBS, "list")?;
    txn.commit();
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let (store, runner) = (new_store()?, Arc::new(Mutex::new(Runner::default())));
    lock(&runner).running.insert(99, ("ash", 0)); // Left over from an earlier life.
    relist(&store, &["ash", "birch", "cedar"], &[1, 2, 3, 4], 1)?;

    let backoff = (Duration::from_millis(10), Duration::from_secs(1));
    let queue = store.work_queue(&ALLOCATIONS).with_backoff(backoff.0, backoff.1);
    tokio::spawn(schedule(store.clone()));
    for _ in 0..2 {
        tokio::spawn(reconcile(queue.clone(), Arc::clone(&runner)));
    }
    let pause = queue.pause_to_prune_async().await?;
    lock(&runner).running.retain(|job, _| pause.view().get(&ALLOCATIONS, *job).is_some());
    drop(pause);
    println!("started:      {:?}", converged(&store, &runner).await);

    relist(&store, &["birch", "cedar"], &[1, 2, 3, 4], 1)?;
    println!("ash is lost:  {:?}", converged(&store, &runner).await);
    relist(&store, &["birch", "cedar"], &[1, 2, 3], 2)?;
    println!("new versions: {:?}", converged(&store, &runner).await);
    println!("the runner's last error: {:?}", queue.status().last_error);
    Ok(())
}

#[test]
fn it_converges() {
    main().unwrap();
}
