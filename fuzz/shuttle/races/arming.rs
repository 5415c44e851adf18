//! A commit against each thing that a waiter does.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use shuttle::future::block_on;
use shuttle::thread;
use watchpost_store_shuttle::{Fired, WatchSet};

use crate::support::*;

/// Under shuttle, this passes whenever the waiter is next scheduled.
const TIMEOUT: Duration = Duration::from_secs(1);

#[test]
fn a_commit_wakes_a_set_that_is_being_armed_and_is_then_visible() {
    exhaust(3, || {
        let store = store_of([]);
        let watch = watching(&store, 1);
        let writer = spawn_put(&store, 1, 1);
        assert!(matches!(watch.wait(), Fired::Changed(_)));
        assert_eq!(value(&store, 1), Some(1));
        join(writer);
        assert_nothing_armed(&store);
    });
}

#[test]
fn a_commit_wakes_every_waiter_of_one_set() {
    sample(|| {
        let store = store_of([]);
        let watch = Arc::new(watching(&store, 1));
        let other = Arc::clone(&watch);
        let awaiting = thread::spawn(move || block_on(other.changed()));
        let other = Arc::clone(&watch);
        let impatient = thread::spawn(move || other.wait_timeout(TIMEOUT));
        let writer = spawn_put(&store, 1, 1);
        let fired = watch.wait();
        assert_eq!(join(awaiting), fired);
        assert!(join(impatient).is_none_or(|also| also == fired));
        join(writer);
        assert_nothing_armed(&store);
    });
}

#[test]
fn a_commit_during_a_timeout_reaches_the_next_wait() {
    exhaust(2, || {
        let store = store_of([]);
        let watch = watching(&store, 1);
        let writer = spawn_put(&store, 1, 1);
        watch.wait_timeout(TIMEOUT);
        watch.wait();
        assert_eq!(value(&store, 1), Some(1));
        join(writer);
        assert_nothing_armed(&store);
    });
}

#[test]
fn a_commit_during_a_poll_is_seen_by_it_or_by_the_next() {
    exhaust(3, || {
        let store = store_of([]);
        let watch = watching(&store, 1);
        let writer = spawn_put(&store, 1, 1);
        watch.fired();
        join(writer);
        assert!(watch.fired().is_some());
    });
}

#[test]
fn an_armed_set_has_fired_once_its_commit_is_visible() {
    exhaust(2, || {
        let store = store_of([]);
        let watch = watching(&store, 1);
        let _armed = watch.selectable();
        let writer = spawn_put(&store, 1, 1);
        let is_visible = value(&store, 1).is_some();
        assert!(watch.fired().is_some() || !is_visible);
        join(writer);
    });
}

#[test]
fn a_commit_during_the_drop_of_a_future_is_not_lost() {
    exhaust(2, || {
        let store = store_of([]);
        let watch = watching(&store, 1);
        let writer = spawn_put(&store, 1, 1);
        let _ = pin!(watch.changed()).poll(&mut Context::from_waker(Waker::noop()));
        join(writer);
        assert_nothing_armed(&store);
        assert!(watch.fired().is_some());
    });
}

#[test]
fn a_commit_during_the_drop_or_clearing_of_a_registered_set_leaves_nothing() {
    for clear in [false, true] {
        exhaust(2, move || {
            let store = store_of([]);
            let mut watch = watching(&store, 1);
            store.read().watching(&watch).range(&CELLS, 0..5).count();
            // Only a leaked waiter leaves a small set registered when it is dropped.
            std::mem::forget(watch.selectable());
            let writer = spawn_put(&store, 1, 1);
            let cleared = clear.then(move || {
                watch.clear();
                watch
            });
            join(writer);
            assert_eq!(cleared.and_then(|watch| watch.fired()), None);
            assert_nothing_armed(&store);
        });
    }
}

#[test]
fn a_read_added_while_armed_catches_a_racing_commit() {
    sample(|| {
        let store = store_of([]);
        let (watch, before) = (Arc::new(watching(&store, 1)), store.read());
        let other = Arc::clone(&watch);
        let reader = thread::spawn(move || before.watching(&other).get(&CELLS, 2).is_none());
        let writer = spawn_put(&store, 2, 1);
        assert!(matches!(watch.wait(), Fired::Changed(read) if read.position() == 1));
        assert!(join(reader));
        join(writer);
        assert_nothing_armed(&store);
    });
}

#[test]
fn narrowing_keeps_a_racing_commit_to_a_consumed_row() {
    for (key, is_armed_first) in [(10, false), (10, true), (30, false), (30, true)] {
        exhaust(2, move || {
            let store = store_of([(10, 0), (20, 0), (30, 0)]);
            let (watch, snapshot) = (WatchSet::new(), store.read());
            let armed = is_armed_first.then(|| watch.selectable());
            let mut rows = snapshot.watching(&watch).all(&CELLS);
            let armed = armed.unwrap_or_else(|| watch.selectable());
            assert_eq!((rows.next(), rows.next_back()), (Some(&(10, 0)), Some(&(30, 0))));
            let writer = spawn_put(&store, key, 1);
            drop(rows);
            assert!(matches!(watch.wait(), Fired::Changed(read) if read.position() == 0));
            join(writer);
            drop(armed);
            assert_nothing_armed(&store);
        });
    }
}

#[test]
fn narrowing_during_arming_spares_the_rest_of_the_span() {
    exhaust(2, || {
        let store = store_of([(10, 0), (20, 0)]);
        let watch = Arc::new(WatchSet::new());
        let other = Arc::clone(&watch);
        let reader =
            spawn(&store, move |store| store.read().watching(&other).all(&CELLS).first().copied());
        let armed = watch.selectable();
        assert_eq!(join(reader), Some((10, 0)));
        put(&store, [(20, 1)]);
        assert!(armed.is_empty());
        put(&store, [(10, 1)]);
        assert!(!armed.is_empty());
        drop(armed);
        assert_nothing_armed(&store);
    });
}

#[test]
fn the_commit_that_a_snapshot_holds_does_not_fire_its_reads() {
    exhaust(2, || {
        let store = store_of([]);
        let writer = spawn_put(&store, 1, 1);
        let watch = WatchSet::new();
        let saw_it = store.read().watching(&watch).get(&CELLS, 1).is_some();
        let armed = watch.selectable();
        join(writer);
        assert_eq!(armed.is_empty(), saw_it);
    });
}

#[test]
fn commits_to_neighbours_never_fire_a_set() {
    sample(|| {
        let store = store_of([]);
        let watch = watching(&store, 1);
        let writers = [spawn_put(&store, 0, 1), spawn_put(&store, 2, 1)];
        assert_eq!(watch.wait_timeout(TIMEOUT), None);
        writers.into_iter().for_each(join);
        assert_eq!(watch.fired(), None);
        assert_eq!((value(&store, 0), value(&store, 2)), (Some(1), Some(1)));
        assert_nothing_armed(&store);
    });
}

#[test]
fn a_commit_between_the_batches_in_which_a_large_set_registers_is_caught() {
    for key in [0, 129] {
        sample(move || {
            let store = store_of([]);
            let (watch, snapshot) = (WatchSet::new(), store.read());
            assert!((0..130).all(|key| snapshot.watching(&watch).get(&CELLS, key).is_none()));
            let writer = spawn_put(&store, key, 1);
            assert!(
                matches!(watch.wait(), Fired::Changed(read) if read.position() == key as usize)
            );
            join(writer);
            drop(watch);
            assert_nothing_armed(&store);
        });
    }
}
