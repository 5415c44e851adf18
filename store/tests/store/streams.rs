//! Live queries, feeds, followers and work queues as streams.

use futures_lite::future::block_on;
use futures_lite::{Stream, StreamExt, stream};
use watchpost_store::{FeedError, Store};

use crate::support::*;
use crate::task::Task;

/// `open` must give a stream that yields the value of "a" once for each change.
fn assert_follows_and_ends<S>(open: impl FnOnce(&Store) -> S)
where
    S: Stream<Item = i64> + Send + Unpin,
{
    let store = store_of([]);
    let mut values = open(&store);
    put(&store, &ITEMS, [("a", 1)]);
    assert_eq!(block_on(values.next()), Some(1));

    drop(Task::waiting(values.next()));
    let next = Task::waiting(values.next());
    put(&store, &ITEMS, [("a", 2)]);
    assert_eq!(next.woken(), Some(2));

    drop(Task::waiting(values.next()));
    put(&store, &ITEMS, [("a", 3)]);
    assert_eq!(block_on(values.next()), Some(3));

    let end = Task::waiting(values.next());
    drop(store);
    assert_eq!(end.woken(), None);
    assert_eq!(block_on(values.next()), None);
}

#[test]
fn each_yields_every_change_through_cancelled_waits_and_ends_with_the_store() {
    assert_follows_and_ends(|store| store.live(|view| value(view, "a")).filter_map(|it| *it));
    assert_follows_and_ends(|store| store.follow(&ITEMS).map(|changes| changes[0].row().1));
    assert_follows_and_ends(|store| {
        store.feed(9).1.map(|it| it.unwrap().changes(&ITEMS)[0].row().1)
    });
    assert_follows_and_ends(|store| {
        store.work_queue(&ITEMS).map(|job| (job.row().1, job.done()).0)
    });
}

#[test]
fn a_lagged_feed_says_so_once_and_goes_on_after_a_restart() {
    let store = store_of([]);
    let (_, mut feed) = store.feed(1);
    (0..3).for_each(|number| _ = put(&store, &NUMBERS, [number]));
    let errors = Vec::from_iter(stream::block_on(&mut feed).filter_map(Result::err));
    assert_eq!(errors, [FeedError::Lagged]);

    feed.restart().unwrap();
    put(&store, &NUMBERS, [7]);
    assert_eq!(**block_on(feed.next()).unwrap().unwrap().changes(&NUMBERS)[0].row(), 7);
}

#[test]
fn a_stream_that_is_always_ready_gives_way() {
    let store = store_of([]);
    put(&store, &NUMBERS, 0..1000);
    let queue = store.work_queue(&NUMBERS);
    let _worker = Task::waiting(queue.clone().for_each(|job| job.done()));
    assert!(queue.status().pending > 0);
}

#[test]
fn a_dropped_stream_leaves_nothing_armed() {
    let store = store_of([]);
    let mut follower = store.follow(&ITEMS);
    follower.recv().unwrap();
    drop(Task::waiting(follower.next()));
    drop(follower);
    assert_eq!(armed(&store), (0, 0));
}
