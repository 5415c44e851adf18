//! The change feed.

use std::time::Duration;

use watchpost_store::{Commit, Feed, FeedError, WatchSet};

use crate::support::*;
use crate::task::Task;

fn added(commit: &Commit) -> Vec<u32> {
    commit.changes(&NUMBERS).iter().filter_map(|change| change.after()).map(|row| **row).collect()
}

/// What the next commit added, if there is one yet.
fn next(feed: &mut Feed) -> Result<Option<Vec<u32>>, FeedError> {
    Ok(feed.recv_timeout(Duration::ZERO)?.as_ref().map(added))
}

#[test]
fn a_commit_lists_only_its_net_changes() {
    let store = store_of([("cfg", 1)]);
    let (_, mut feed) = store.feed(10);
    let mut txn = store.write();
    txn.put(&ITEMS, ("tmp-1", 0)).unwrap();
    txn.delete(&ITEMS, "tmp-1").unwrap();
    txn.put(&ITEMS, ("cfg", 2)).unwrap();
    txn.put(&ITEMS, ("cfg", 3)).unwrap();
    txn.commit();

    let commit = feed.recv().unwrap();
    let [change] = commit.changes(&ITEMS) else { panic!("{:?}", commit.changes(&ITEMS)) };
    assert_eq!((**change.before().unwrap(), **change.after().unwrap()), (("cfg", 1), ("cfg", 3)));
    assert!(commit.changes(&NUMBERS).is_empty());
}

#[test]
fn a_feed_waits_only_when_it_is_drained() {
    let store = store_of([]);
    let (_, mut feed) = store.feed(10);
    (1..=3).for_each(|number| drop(put(&store, &NUMBERS, [number])));
    let is_ready = |feed: &Feed| {
        let watch = WatchSet::new();
        watch.add_signal(&feed.ready());
        watch.fired().is_some()
    };
    for number in 1..=3 {
        assert!(is_ready(&feed));
        assert_eq!(added(&feed.recv().unwrap()), [number]);
    }
    assert!(!is_ready(&feed));

    let task = Task::waiting(feed.recv_async());
    assert_eq!(task.wakes(), 0);
    put(&store, &NUMBERS, [4]);
    assert_eq!(added(&task.woken().unwrap()), [4]);
}

#[test]
fn dropping_a_woken_future_loses_no_commit() {
    let store = store_of([]);
    let (_, mut feed) = store.feed(10);
    let task = Task::waiting(feed.recv_async());
    put(&store, &NUMBERS, [1]);
    drop(task);
    assert_eq!(next(&mut feed), Ok(Some(vec![1])));
}

#[test]
fn a_feed_holds_its_capacity_or_one_larger_commit() {
    let store = store_of([]);
    let (_, mut feed) = store.feed(3);
    put(&store, &NUMBERS, [1, 2]);
    put(&store, &NUMBERS, [3]);
    assert_eq!([next(&mut feed), next(&mut feed)], [Ok(Some(vec![1, 2])), Ok(Some(vec![3]))]);
    put(&store, &NUMBERS, 4..9);
    assert_eq!(next(&mut feed), Ok(Some(vec![4, 5, 6, 7, 8])));
}

#[test]
fn a_reader_that_falls_behind_is_told_so_and_can_restart() {
    let store = store_of([]);
    let [(_, mut slow), (_, mut roomy)] = [3, 4].map(|capacity| store.feed(capacity));
    (1..=4).for_each(|number| drop(put(&store, &NUMBERS, [number])));
    assert_eq!(next(&mut roomy), Ok(Some(vec![1])));
    assert_eq!(next(&mut slow), Err(FeedError::Lagged));
    put(&store, &NUMBERS, [5]);
    assert_eq!(next(&mut slow), Err(FeedError::Lagged));

    assert_eq!(slow.restart().unwrap().view().all(&NUMBERS).count(), 5);
    put(&store, &NUMBERS, [6]);
    assert_eq!([next(&mut slow), next(&mut slow)], [Ok(Some(vec![6])), Ok(None)]);
}

#[test]
fn a_replace_resets_a_feed() {
    let store = store_of([]);
    let (_, mut behind) = store.feed(10);
    put(&store, &NUMBERS, [1]);
    let (_, mut drained) = store.feed(10);
    let task = Task::waiting(drained.recv_async());
    store.replace().commit();
    assert_eq!(task.woken().err(), Some(FeedError::Replaced));
    assert_eq!(next(&mut behind), Err(FeedError::Replaced));

    assert_eq!(behind.restart().unwrap().view().all(&NUMBERS).count(), 0);
    put(&store, &NUMBERS, [2]);
    assert_eq!(next(&mut behind), Ok(Some(vec![2])));
}

#[test]
fn dropping_the_store_closes_a_feed_after_what_it_is_owed() {
    let store = store_of([]);
    let [(_, mut behind), (_, mut lagged)] = [10, 0].map(|capacity| store.feed(capacity));
    (1..=2).for_each(|number| drop(put(&store, &NUMBERS, [number])));
    let (_, mut drained) = store.feed(10);
    let task = Task::waiting(drained.recv_async());
    drop(store);

    assert_eq!(task.woken().err(), Some(FeedError::Closed));
    assert_eq!(next(&mut lagged), Err(FeedError::Lagged));
    let rest = [(); 3].map(|()| next(&mut behind));
    assert_eq!(rest, [Ok(Some(vec![1])), Ok(Some(vec![2])), Err(FeedError::Closed)]);
    assert!(behind.restart().is_err());
}
