//! Live queries that read other live queries.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Barrier, OnceLock};
use std::thread;
use std::time::Duration;

use watchpost_store::{Live, Store};

use crate::support::*;
use crate::task::Task;

fn ten_times(store: &Store, inner: Live<i64>) -> Live<i64> {
    store.live(move |_| 10 * *inner.clone().get().expect("the store is open"))
}

fn value_of_a(store: &Store) -> Live<i64> {
    store.live(|view| value(view, "a").unwrap_or(0))
}

#[test]
fn an_outer_query_follows_the_inner_at_any_depth_and_in_any_store() {
    let (store, other) = (store_of([("a", 1)]), store_of([]));
    let mut inner = value_of_a(&store);
    let mut outer = ten_times(&store, inner.clone());
    let mut outermost = ten_times(&other, outer.clone());
    assert_eq!((*inner.get().unwrap(), *outermost.get().unwrap()), (1, 100));

    let task = Task::waiting(outermost.recv_async());
    put(&store, &ITEMS, [("b", 2)]);
    assert_eq!(task.wakes(), 0);
    put(&store, &ITEMS, [("a", 2)]);
    assert_eq!(*task.woken().unwrap(), 200);

    put(&store, &ITEMS, [("a", 3)]);
    assert_eq!((*inner.get().unwrap(), *outer.get().unwrap()), (3, 30));
    assert_eq!(outermost.recv_timeout(Duration::ZERO).unwrap(), Some(Arc::new(300)));
    assert_eq!(armed(&store), (0, 0));
}

#[test]
fn an_inner_query_that_is_received_is_followed_too() {
    let store = store_of([("a", 1)]);
    let inner = value_of_a(&store);
    let mut outer = store.live(move |_| *inner.clone().recv().unwrap());
    outer.get().unwrap();
    put(&store, &ITEMS, [("a", 2)]);
    assert_eq!(*outer.get().unwrap(), 2);
}

#[test]
fn the_two_see_one_snapshot_even_if_a_commit_comes_between() {
    let store = store_of([("a", 1)]);
    let (inner, writer) = (value_of_a(&store), store.clone());
    let mut outer = store.live(move |view| {
        put(&writer, &ITEMS, [("a", 2)]);
        (value(view, "a").unwrap(), *inner.clone().get().unwrap())
    });
    assert_eq!([(); 2].map(|()| *outer.get().unwrap()), [(1, 1), (2, 2)]);
}

#[test]
fn a_panic_in_one_run_is_not_held_against_the_next() {
    let store = store_of([("a", 0)]);
    let inner = store.live(|view| 10 / value(view, "a").unwrap());
    let mut outer = ten_times(&store, inner);
    assert!(panic_message(|| outer.get()).contains("divide by zero"));
    put(&store, &ITEMS, [("a", 5)]);
    assert_eq!(*outer.get().unwrap(), 20);
}

#[test]
fn each_query_of_a_diamond_runs_once_although_commits_overtake_them_all() {
    let (store, runs) = (store_of([("a", 1)]), Arc::new(AtomicI64::new(0)));
    let mut top = value_of_a(&store);
    for _ in 0..12 {
        let (below, writer, runs) = (top, store.clone(), Arc::clone(&runs));
        top = store.live(move |_| {
            put(&writer, &ITEMS, [("a", 2 + runs.fetch_add(1, Ordering::Relaxed))]);
            *below.clone().get().unwrap() + *below.clone().get().unwrap()
        });
    }
    assert_eq!((*top.get().unwrap(), runs.load(Ordering::Relaxed)), (1 << 12, 12));
}

#[test]
fn a_reader_that_the_query_sends_to_another_thread_is_followed_in_the_same_snapshot() {
    let store = store_of([("a", 1)]);
    let (inner, writer) = (value_of_a(&store), store.clone());
    let mut outer = store.live(move |_| {
        put(&writer, &ITEMS, [("a", 2)]);
        let sent = inner.clone();
        #[expect(
            clippy::redundant_clone,
            reason = "a clone made on the other thread must count too"
        )]
        thread::spawn(move || *sent.clone().get().unwrap()).join().unwrap()
    });
    assert_eq!([(); 2].map(|()| *outer.get().unwrap()), [1, 2]);
}

/// Two queries that are first run at once, on two threads. Each reads the other if `reads` says so.
fn read_each_other(reads: impl Fn(usize) -> bool + Copy + Send + Sync + 'static) -> [String; 2] {
    let (store, pair) = (store_of([]), Arc::new(OnceLock::<[Live<i64>; 2]>::new()));
    let (both_run, runs) = (Arc::new(Barrier::new(2)), Arc::new(AtomicI64::new(0)));
    let queries = [1, 0].map(|other| {
        let (pair, both_run, runs) = (Arc::downgrade(&pair), both_run.clone(), runs.clone());
        store.live(move |_| {
            let run = runs.fetch_add(1, Ordering::SeqCst) as usize;
            if run < 2 {
                both_run.wait();
            }
            let mut other =
                pair.upgrade().expect("it is held").get().expect("it is set")[other].clone();
            if reads(run) { 1 + *other.get().expect("it is open") } else { 0 }
        })
    });
    let threads =
        pair.get_or_init(|| queries).clone().map(|mut it| thread::spawn(move || it.get()));
    let mut outcomes = threads.map(|thread| match thread.join() {
        Ok(value) => value.expect("it is open").to_string(),
        Err(panic) => panic.downcast_ref::<&str>().expect("it is text").to_string(),
    });
    outcomes.sort();
    outcomes
}

#[test]
fn queries_that_read_each_other_on_two_threads_never_wait_for_each_other() {
    assert_eq!(read_each_other(|_| true), ["a live query may not read its own result"; 2]);
    assert_eq!(read_each_other(|run| run < 2), ["1", "2"]);
}
