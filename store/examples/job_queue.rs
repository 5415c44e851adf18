//! A job queue whose worker sleeps until the earliest deadline, or until a more urgent job arrives.
//!
//! Run it with `cargo run -p watchpost-store --example job_queue`.

use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use watchpost_store::{Fired, Index, Signal, Store, Table, WatchSet, WriteError};

#[derive(PartialEq)]
struct Job {
    name: String,
    due: Instant,
}

static JOBS: Table<Job, String> = Table::new("jobs", |job| &job.name);
static BY_DUE: Index<Job, Instant> = Index::new(&JOBS, "due", |job| job.due);

fn work(store: &Store, shutdown: &Signal) -> Result<(), WriteError> {
    loop {
        let watch = WatchSet::new();
        watch.add_signal(shutdown);
        // Only the rows that we take are watched, so adding a later job does not wake us.
        let next = store.read().watching(&watch).all(&BY_DUE).stored().next().cloned();
        let fired = match &next {
            Some(job) => watch.wait_timeout(job.due.saturating_duration_since(Instant::now())),
            None => Some(watch.wait()),
        };
        match (fired, next) {
            (Some(Fired::Signal(_)), _) => return Ok(()),
            (None, Some(job)) => {
                let mut txn = store.write();
                // The job may have been moved or taken since we read it.
                match txn.compare_and_delete(&JOBS, job.revision(), &job.name) {
                    Err(WriteError::Stale { .. }) => continue,
                    claimed => claimed?,
                }
                txn.commit();
                println!("running: {}", job.name);
            }
            _ => println!("the front of the queue changed"),
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let store = Store::builder().table(&JOBS).index(&BY_DUE).build()?;
    let shutdown = Signal::new();
    let worker = thread::spawn({
        let (store, shutdown) = (store.clone(), shutdown.clone());
        move || work(&store, &shutdown)
    });

    let start = Instant::now();
    for (name, millis) in [("rotate logs", 200), ("back up", 300), ("page the on-call", 100)] {
        let mut txn = store.write();
        txn.insert(&JOBS, Job { name: name.into(), due: start + Duration::from_millis(millis) })?;
        txn.commit();
    }

    let mut pending = store.live(|view| view.all(&JOBS).count());
    while *pending.recv()? > 0 {}
    shutdown.fire();
    Ok(worker.join().map_err(|_| "the worker panicked")??)
}
