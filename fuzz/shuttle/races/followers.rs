//! Feeds and live queries against commits, replaces and the store's drop.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use shuttle::future::block_on;
use shuttle::thread;
use watchpost_store_shuttle::{FeedError, View, WatchSet};

use crate::support::*;

fn counter(view: View<'_, '_>) -> u32 {
    view.get(&CELLS, 1).map_or(0, |(_, value)| *value)
}

#[test]
fn a_feed_opened_during_commits_starts_exactly_after_its_snapshot() {
    sample(|| {
        let store = store_of([(1, 0)]);
        let writers = [(); 2].map(|()| {
            spawn(&store, |store| {
                let mut txn = store.write();
                txn.update(&CELLS, 1, |(_, value)| *value += 1).unwrap();
                txn.commit();
            })
        });
        let (start, mut feed) = store.feed(10);
        for expected in counter(start.view()) + 1..=2 {
            assert_eq!(counter(feed.recv().unwrap().snapshot().view()), expected);
            assert!(counter(store.read().view()) >= expected);
        }
        writers.into_iter().for_each(join);
        assert!(feed.recv_timeout(Duration::ZERO).unwrap().is_none());
    });
}

#[test]
fn a_feed_opened_during_a_replace_ends_only_if_it_began_before() {
    exhaust(3, || {
        let store = store_of([(1, 1)]);
        let restorer = spawn(&store, |store| drop(store.replace().commit()));
        let (start, mut feed) = store.feed(10);
        join(restorer);
        let was_old = counter(start.view()) == 1;
        assert_eq!(feed.recv_timeout(Duration::ZERO).err(), was_old.then_some(FeedError::Replaced));
    });
}

#[test]
fn a_feed_added_to_a_set_during_a_commit_fires_it() {
    exhaust(2, || {
        let store = store_of([]);
        let (_, mut feed) = store.feed(10);
        let writer = spawn_put(&store, 1, 1);
        let watch = WatchSet::new();
        watch.add_signal(&feed.ready());
        watch.wait();
        assert!(feed.recv_timeout(Duration::ZERO).unwrap().is_some());
        join(writer);
    });
}

#[test]
fn a_feed_gives_the_last_commit_before_it_closes() {
    exhaust(2, || {
        let store = store_of([]);
        let (_, mut feed) = store.feed(10);
        let writer = thread::spawn(move || put(&store, [(1, 1)]));
        assert_eq!(counter(feed.recv().unwrap().snapshot().view()), 1);
        assert_eq!(feed.recv().err(), Some(FeedError::Closed));
        join(writer);
    });
}

#[test]
fn live_readers_share_one_run_for_each_commit() {
    sample(|| {
        let store = store_of([]);
        let runs = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&runs);
        let live = store.live(move |view| {
            counted.fetch_add(1, Ordering::Relaxed);
            counter(view)
        });
        let readers = [false, true].map(|awaits| {
            let mut live = live.clone();
            thread::spawn(move || {
                let mut last = None;
                while last.as_deref() != Some(&2) {
                    let next = if awaits { block_on(live.recv_async()) } else { live.recv() };
                    assert!(last < next.clone().ok(), "{next:?} came after {last:?}");
                    last = next.ok();
                }
                last.unwrap()
            })
        });
        put(&store, [(1, 1)]);
        put(&store, [(1, 2)]);
        let [left, right] = readers.map(join);
        assert!(Arc::ptr_eq(&left, &right));
        assert!(runs.load(Ordering::Relaxed) <= 3);
        assert_nothing_armed(&store);
    });
}

#[test]
fn a_live_query_shows_its_asker_every_commit_that_it_has_seen() {
    sample(|| {
        let store = store_of([]);
        let mut live = store.live(counter);
        let mut other = live.clone();
        let waiter = thread::spawn(move || while *other.recv().unwrap() == 0 {});
        let writer = spawn_put(&store, 1, 1);
        let seen = counter(store.read().view());
        assert!(*live.get().unwrap() >= seen);
        [waiter, writer].into_iter().for_each(join);
    });
}

#[test]
fn live_readers_end_when_the_store_is_dropped() {
    sample(|| {
        let store = store_of([]);
        let live = store.live(counter);
        let readers = [live.clone(), live]
            .map(|mut live| thread::spawn(move || std::iter::from_fn(|| live.recv().ok()).count()));
        drop(store);
        assert!(readers.map(join).iter().all(|&results| results <= 1));
    });
}
