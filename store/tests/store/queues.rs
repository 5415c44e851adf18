//! Work queues: time, failures and pruning.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use watchpost_store::{Job, ManualClock, Signal, Store, WatchSet, WorkQueue};

use crate::support::*;
use crate::task::Task;

const SECOND: Duration = Duration::from_secs(1);

fn queue_of(store: &Store, time: &ManualClock) -> WorkQueue<u32> {
    store.work_queue(&NUMBERS).with_clock(time.clock()).with_backoff(SECOND, 8 * SECOND)
}

fn next(queue: &WorkQueue<u32>) -> Option<Job<u32>> {
    queue.recv_timeout(Duration::ZERO).expect("the store is open")
}

#[test]
fn a_backoff_doubles_up_to_its_limit_with_jitter_and_wakes_a_waiting_worker() {
    let (store, time) = (store_of([]), ManualClock::new());
    put(&store, &NUMBERS, [1]);
    let queue = queue_of(&store, &time);
    let (mut job, mut capped) = (next(&queue).unwrap(), BTreeSet::new());
    for failures in 0..100 {
        assert_eq!(job.failures(), failures);
        job.fail("it broke");
        let task = Task::waiting(queue.recv_async());
        let (backoff, whole) = (time.until_next_timer().unwrap(), SECOND * (1 << failures.min(3)));
        assert!((whole / 2..=whole).contains(&backoff), "{backoff:?} after {failures}");
        capped.insert(backoff);
        time.advance(backoff);
        job = task.woken().unwrap();
    }
    assert!(capped.len() > 90);
}

#[test]
fn failures_can_be_read_until_the_row_is_done() {
    let (store, time) = (store_of([]), ManualClock::new());
    put(&store, &NUMBERS, [1, 2]);
    let queue = queue_of(&store, &time);
    let [first, second] = [(); 2].map(|()| next(&queue).unwrap());
    panic_message(move || panic!("{}", first.row()));
    second.fail("no route");
    let failures =
        Vec::from_iter(queue.failures().into_iter().map(|it| (*it.row, it.failures, it.error)));
    let panicked = "the job was not done: its worker panicked";
    assert_eq!(failures, [(1, 1, panicked.to_owned()), (2, 1, "no route".to_owned())]);

    // A change does not wait out the backoff.
    delete(&store, &NUMBERS, 2);
    let job = next(&queue).unwrap();
    assert_eq!((*job.row(), job.is_deleted(), job.failures()), (2, true, 0));
    job.done();
    let status = queue.status();
    assert_eq!(
        (status.pending, status.failing, status.last_error.as_deref()),
        (0, 1, Some("no route"))
    );
}

#[test]
fn a_pause_awaits_readiness_while_jobs_go_on_and_a_cancelled_one_holds_nothing_back() {
    let store = Store::builder().table(&NUMBERS).awaits(&NUMBERS, "list").build().unwrap();
    put(&store, &NUMBERS, [1, 2]);
    let queue = queue_of(&store, &ManualClock::new());
    let mut pausing = Task::waiting(queue.pause_to_prune_async());
    let job = next(&queue).unwrap();

    let mut txn = store.write();
    txn.mark_ready(&NUMBERS, "list").unwrap();
    txn.commit();
    assert_eq!((pausing.wakes(), pausing.poll().is_none()), (1, true));
    let worker = Task::waiting(queue.recv_async());
    drop(pausing);
    worker.woken().unwrap().done();

    let pausing = Task::waiting(queue.pause_to_prune_async());
    job.done();
    assert_eq!(pausing.woken().unwrap().view().all(&NUMBERS).count(), 2);
}

#[test]
fn a_dropped_queue_leaves_no_watch_behind() {
    let store = store_of([]);
    put(&store, &NUMBERS, 0..100);
    let queue = store.work_queue(&NUMBERS);
    while let Some(job) = next(&queue) {
        value(job.view(), "config");
        job.done();
    }
    assert_eq!(armed(&store), (100, 100));
    drop(queue);
    assert_eq!(armed(&store), (0, 0));
}

#[test]
fn a_job_may_depend_on_another_store_or_a_signal() {
    let (store, other, signal) = (store_of([]), store_of([]), Signal::new());
    put(&store, &NUMBERS, [1, 2]);
    let queue = queue_of(&store, &ManualClock::new());
    let [first, second] = [(); 2].map(|()| next(&queue).unwrap());
    assert!(other.read().watching(first.watch()).get(&NUMBERS, 7).is_none());
    second.watch().add_signal(&signal);
    first.done();
    second.done();
    put(&other, &NUMBERS, [8]);
    assert!(next(&queue).is_none());

    put(&other, &NUMBERS, [7]);
    signal.fire();
    assert_eq!([(); 2].map(|()| *next(&queue).unwrap().row()), [1, 2]);
}

#[test]
fn a_commit_queues_all_its_jobs_before_it_wakes_anybody() {
    struct Onlooker(WorkQueue<u32>, AtomicUsize);
    impl Wake for Onlooker {
        fn wake(self: Arc<Self>) {
            self.1.store(self.0.status().pending, Ordering::SeqCst);
        }
    }
    let (store, other) = (store_of([]), store_of([]));
    put(&store, &NUMBERS, [1, 3]);
    let queue = queue_of(&store, &ManualClock::new());
    while let Some(job) = next(&queue) {
        other.read().watching(job.watch()).get(&NUMBERS, *job.row());
        job.done();
    }
    // Its key lies between the two jobs', and so does its turn to be woken.
    let (onlooker, watch) = (Arc::new(Onlooker(queue, AtomicUsize::new(0))), WatchSet::new());
    other.read().watching(&watch).get(&NUMBERS, 2);
    let (mut changed, waker) = (pin!(watch.changed()), Waker::from(Arc::clone(&onlooker)));
    assert!(changed.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());

    put(&other, &NUMBERS, [1, 2, 3]);
    assert_eq!(onlooker.1.load(Ordering::SeqCst), 2);
}
