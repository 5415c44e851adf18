//! Followers and work queues against commits, each other and the store's drop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use shuttle::future::block_on;
use shuttle::thread;
use watchpost_store_shuttle::{ManualClock, Store, WorkQueue};

use crate::support::*;

fn queue_on(store: &Store, time: &ManualClock) -> WorkQueue<(u32, u32)> {
    store.work_queue(&CELLS).with_clock(time.clock())
}

#[test]
fn a_follower_misses_no_commit_and_no_replace() {
    for replaces in [false, true] {
        exhaust(2, move || {
            let store = store_of([(1, 1)]);
            let mut follower = store.follow(&CELLS);
            follower.recv().unwrap();
            let writer = spawn(&store, move |store| {
                let mut txn = if replaces { store.replace() } else { store.write() };
                txn.delete(&CELLS, 1).unwrap();
                txn.commit();
            });
            assert!(follower.recv().unwrap()[0].is_deleted());
            join(writer);
            assert_nothing_armed(&store);
        });
    }
}

#[test]
fn a_follower_and_a_worker_end_with_the_store() {
    sample(|| {
        let store = store_of([]);
        let (mut follower, queue) = (store.follow(&CELLS), queue_on(&store, &ManualClock::new()));
        let follower = thread::spawn(move || while block_on(follower.recv_async()).is_ok() {});
        let worker = thread::spawn(move || assert!(queue.recv().is_err()));
        drop(store);
        [follower, worker].into_iter().for_each(join);
    });
}

#[test]
fn two_workers_never_share_a_row_and_the_last_change_is_worked_on() {
    sample(|| {
        let store = store_of([(1, 0)]);
        let queue = queue_on(&store, &ManualClock::new());
        let (is_held, applied) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU32::new(0)));
        let (finished, has_finished) = shuttle::sync::mpsc::channel();
        let workers = [false, true].map(|awaits| {
            let (queue, finished) = (queue.clone(), finished.clone());
            let (is_held, applied) = (Arc::clone(&is_held), Arc::clone(&applied));
            thread::spawn(move || {
                while let Ok(job) = if awaits { block_on(queue.recv_async()) } else { queue.recv() }
                {
                    assert!(!is_held.swap(true, SeqCst), "two workers hold one row");
                    thread::yield_now();
                    assert!(applied.swap(job.row().1, SeqCst) <= job.row().1);
                    is_held.store(false, SeqCst);
                    finished.send(job.row().1).unwrap();
                    job.done();
                }
            })
        });
        (1..=2).for_each(|value| put(&store, [(1, value)]));
        while has_finished.recv().unwrap() != 2 {}
        drop(store);
        workers.into_iter().for_each(join);
    });
}

#[test]
fn a_change_to_what_a_job_read_queues_its_row_however_it_falls() {
    exhaust(2, || {
        let store = store_of([(1, 0), (2, 0)]);
        let queue = queue_on(&store, &ManualClock::new());
        let [job, other] = [(); 2].map(|()| queue.recv().unwrap());
        assert_eq!(job.view().get(&CELLS, 2), Some(other.row()));
        let writer = spawn_put(&store, 2, 1);
        job.done();
        assert_eq!(queue.recv().unwrap().row().0, 1);
        join(writer);
        other.done();
    });
}

#[test]
fn a_waiting_worker_learns_of_another_workers_backoff() {
    sample(|| {
        let (store, time) = (store_of([(1, 0)]), ManualClock::new());
        let queue = queue_on(&store, &time).with_backoff(Duration::ZERO, Duration::ZERO);
        let job = queue.recv().unwrap();
        let waiting = thread::spawn(move || queue.recv().unwrap().failures());
        job.fail("it broke");
        assert_eq!(join(waiting), 1);
    });
}

#[test]
fn a_pause_waits_for_the_jobs_under_way_and_holds_back_the_rest() {
    sample(|| {
        let store = store_of([(1, 0), (2, 0)]);
        let (queue, is_working) =
            (queue_on(&store, &ManualClock::new()), Arc::new(AtomicBool::new(false)));
        let worker = thread::spawn({
            let (queue, is_working) = (queue.clone(), Arc::clone(&is_working));
            move || {
                for job in (0..2).map(|_| queue.recv().unwrap()) {
                    is_working.store(true, SeqCst);
                    thread::yield_now();
                    is_working.store(false, SeqCst);
                    job.done();
                }
            }
        });
        let pause = queue.pause_to_prune().unwrap();
        for _ in 0..3 {
            assert!(!is_working.load(SeqCst));
            thread::yield_now();
        }
        drop(pause);
        join(worker);
    });
}

#[test]
fn a_set_that_has_not_fired_inside_a_transaction_validates_it() {
    exhaust(2, || {
        let store = store_of([(1, 0)]);
        let add_one = |store: &Store| loop {
            let watch = watchpost_store_shuttle::WatchSet::new();
            let seen = store.read().watching(&watch).get(&CELLS, 1).unwrap().1;
            let mut txn = store.write();
            if watch.fired().is_none() {
                txn.put(&CELLS, (1, seen + 1)).unwrap();
                return drop(txn.commit());
            }
        };
        let rival = spawn(&store, add_one);
        add_one(&store);
        join(rival);
        assert_eq!(value(&store, 1), Some(2));
    });
}
