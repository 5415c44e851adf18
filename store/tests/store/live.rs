//! Live queries.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_channel::bounded;
use watchpost_store::{Live, Store};

use crate::support::*;
use crate::task::Task;

/// A query for half of `a`, so that some changes leave its result alone, and a count of its runs.
fn half_of_a(store: &Store) -> (Live<Option<i64>>, impl Fn() -> usize + use<>) {
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&runs);
    let live = store.live(move |view| {
        counted.fetch_add(1, Ordering::Relaxed);
        value(view, "a").map(|value| value / 2)
    });
    (live, move || runs.load(Ordering::Relaxed))
}

fn news<T: Copy + PartialEq>(live: &mut Live<T>) -> Option<T> {
    live.recv_timeout(Duration::ZERO).expect("the store is open").map(|result| *result)
}

#[test]
fn a_query_runs_only_when_asked_after_a_change_and_all_readers_share_the_result() {
    let store = store_of([]);
    let (mut first, runs) = half_of_a(&store);
    let mut second = first.clone();
    assert_eq!(runs(), 0);
    assert!(Arc::ptr_eq(&first.get().unwrap(), &second.get().unwrap()));

    put(&store, &ITEMS, [("b", 1)]);
    assert_eq!((news(&mut first), runs()), (None, 1));
    put(&store, &ITEMS, [("a", 2)]);
    put(&store, &ITEMS, [("a", 4)]);
    assert_eq!(runs(), 1);
    let results = [&mut second, &mut first]
        .map(|reader| reader.recv_timeout(Duration::ZERO).unwrap().unwrap());
    assert!(Arc::ptr_eq(&results[0], &results[1]));
    assert_eq!((*results[0], runs()), (Some(2), 2));
}

#[test]
fn an_equal_result_is_not_news_and_the_query_goes_on_watching() {
    let store = store_of([("a", 2)]);
    let (mut live, runs) = half_of_a(&store);
    let before = live.get().unwrap();
    put(&store, &ITEMS, [("a", 3)]);
    assert_eq!((news(&mut live), runs()), (None, 2));
    assert!(Arc::ptr_eq(&before, &live.get().unwrap()));
    put(&store, &ITEMS, [("a", 4)]);
    assert_eq!(news(&mut live), Some(Some(2)));
}

#[test]
fn a_reader_that_missed_a_round_trip_gets_no_news() {
    let store = store_of([("a", 2)]);
    let (mut quick, _) = half_of_a(&store);
    let mut slow = quick.clone();
    assert_eq!(news(&mut slow), Some(Some(1)));
    for value in [4, 2] {
        put(&store, &ITEMS, [("a", value)]);
        assert_eq!(news(&mut quick), Some(Some(value / 2)));
    }
    assert_eq!(news(&mut slow), None);
}

#[test]
fn each_reader_has_its_own_waker() {
    let store = store_of([]);
    let (live, runs) = half_of_a(&store);
    let mut readers = [(); 3].map(|()| live.clone());
    let [cancelled, tasks @ ..] = readers.each_mut().map(|reader| {
        reader.get().unwrap();
        Task::waiting(reader.recv_async())
    });
    drop(cancelled);
    put(&store, &ITEMS, [("a", 2)]);
    assert_eq!(tasks.map(|task| *task.woken().unwrap()), [Some(1); 2]);
    assert_eq!((news(&mut readers[0]), runs()), (Some(Some(1)), 2));
    assert_eq!(armed(&store), (0, 0));
}

#[test]
fn a_panic_reaches_the_reader_that_ran_the_query_and_wakes_the_next() {
    let store = store_of([("a", 1)]);
    let ((started, has_started), (fail, may_fail)) = (bounded(0), bounded(0));
    let runs = AtomicUsize::new(0);
    let mut first = store.live(move |view| {
        if runs.fetch_add(1, Ordering::Relaxed) == 0 {
            started.send(()).unwrap();
            let () = may_fail.recv().unwrap();
            panic!("faulty query");
        }
        value(view, "a")
    });
    let mut second = first.clone();
    let runner = thread::spawn(move || panic_message(|| first.get()));
    has_started.recv().unwrap();
    let task = Task::waiting(second.recv_async());
    fail.send(()).unwrap();
    assert_eq!(runner.join().unwrap(), "faulty query");
    assert_eq!(*task.woken().unwrap(), Some(1));
}

#[test]
fn a_panic_leaves_the_query_dirty() {
    let store = store_of([("a", 1)]);
    let mut live = store.live(|view| 10 / value(view, "a").unwrap());
    assert_eq!(news(&mut live), Some(10));
    put(&store, &ITEMS, [("a", 0)]);
    for _ in 0..2 {
        assert!(panic_message(|| live.get()).contains("divide by zero"));
    }
    put(&store, &ITEMS, [("a", 5)]);
    assert_eq!(news(&mut live), Some(2));
}

#[test]
fn a_query_follows_a_replace() {
    let store = store_of([("a", 2)]);
    let (mut live, _) = half_of_a(&store);
    live.get().unwrap();
    let task = Task::waiting(live.recv_async());
    store.replace().commit();
    assert_eq!(*task.woken().unwrap(), None);
}

#[test]
fn even_a_query_that_reads_nothing_ends_with_the_store() {
    let store = store_of([]);
    let mut live = store.live(|_| ());
    live.get().unwrap();
    let task = Task::waiting(live.recv_async());
    drop(store);
    assert!(task.woken().is_err());
    assert!(live.get().is_err());
}

#[test]
fn a_result_is_outdated_by_another_or_a_panic_even_if_it_then_comes_back() {
    let store = store_of([("a", 1)]);
    let mut live = store.live(|view| 10 / value(view, "a").unwrap());
    let mut other = live.clone();
    assert!(live.outdated().is_fired(), "it has seen nothing");
    live.get().unwrap();
    let first = live.outdated();
    for divisor in [2, 1] {
        put(&store, &ITEMS, [("a", divisor)]);
        other.get().unwrap();
    }
    assert!(first.is_fired() && live.outdated().is_fired());

    live.get().unwrap();
    let second = live.outdated();
    assert!(second == other.outdated() && !second.is_fired());
    put(&store, &ITEMS, [("a", 0)]);
    panic_message(|| other.get());
    assert!(second.is_fired());
}
