//! Reading through a set that is already being waited on, and waiting on a large set again.

use std::time::Duration;

use watchpost_store::{Rows, WatchSet};

use crate::support::*;
use crate::task::Task;

/// Whether writing `number` fires an armed set that read through `read`, be the write after the
/// read, or between the snapshot and the read.
fn fires(read: impl Fn(Rows<'_, '_, u32>), number: u32) -> bool {
    let outcomes = [false, true].map(|is_stale| {
        let store = store_of([]);
        let (watch, snapshot) = (WatchSet::new(), put(&store, &NUMBERS, [10, 20, 30, 40]));
        let task = Task::waiting(watch.changed());
        if is_stale {
            put(&store, &NUMBERS, [number]);
        }
        read(snapshot.watching(&watch).range(&NUMBERS, 5..50));
        put(&store, &NUMBERS, [number]);
        task.wakes() == 1
    });
    assert_eq!(outcomes[0], outcomes[1], "{number}");
    outcomes[0]
}

#[track_caller]
fn assert_fires_only_for(read: impl Fn(Rows<'_, '_, u32>), expected: &[u32]) {
    let numbers = [4, 5, 15, 25, 35, 45, 50].into_iter();
    assert_eq!(Vec::from_iter(numbers.filter(|number| fires(&read, *number))), expected);
}

#[test]
fn an_armed_set_never_fires_for_rows_beyond_where_an_iterator_stops() {
    assert_fires_only_for(|rows| _ = rows.first(), &[5]);
    assert_fires_only_for(|rows| _ = rows.stored().first(), &[5]);
    assert_fires_only_for(|rows| _ = rows.last(), &[45]);
    assert_fires_only_for(|rows| rows.take(3).for_each(drop), &[5, 15, 25]);
    assert_fires_only_for(|mut rows| _ = rows.rfind(|it| **it == 30), &[35, 45]);
    assert_fires_only_for(
        |mut rows| _ = (rows.next(), rows.next_back(), rows.next()),
        &[5, 15, 45],
    );
    assert_fires_only_for(|rows| drop(rows), &[]);
}

#[test]
fn an_armed_set_watches_the_whole_span_of_an_iterator_that_ends() {
    let all = [5, 15, 25, 35, 45];
    assert_fires_only_for(|rows| _ = rows.count(), &all);
    assert_fires_only_for(|rows| _ = rows.sum::<u32>(), &all);
    assert_fires_only_for(|rows| _ = Vec::from_iter(rows.rev()), &all);
}

#[test]
fn an_armed_set_counts_each_row_as_it_is_read_and_keeps_one_read_for_them_all() {
    let store = store_of([]);
    let (watch, snapshot) = (WatchSet::new(), put(&store, &NUMBERS, 0..1000));
    let task = Task::waiting(watch.changed());
    let mut rows = snapshot.watching(&watch).all(&NUMBERS);
    rows.nth(499);
    assert_eq!((watch.len(), armed(&store)), (1, (1, 1)));
    delete(&store, &NUMBERS, 500);
    assert_eq!(task.wakes(), 0);
    rows.next();
    assert_eq!(task.wakes(), 1);
}

#[test]
fn a_large_set_stays_registered_between_waits_and_misses_nothing() {
    let store = store_of([]);
    let mut watch = watching(&store, |view| (0..1000).for_each(|n| _ = view.get(&NUMBERS, n)));
    for _ in 0..3 {
        drop(Task::waiting(watch.changed()));
        assert_eq!(watch.wait_timeout(Duration::from_nanos(1)), None);
        let stats = store.stats();
        assert_eq!((stats.armed_sets, stats.armed_spans, stats.registered_spans), (0, 0, 1000));
    }

    // A read that is added between waits is not registered before its iterator has narrowed it.
    let snapshot = put(&store, &NUMBERS, [2000]);
    put(&store, &NUMBERS, [2001]);
    snapshot.watching(&watch).range(&NUMBERS, 1500..).first();
    assert_eq!(watch.fired(), None);
    let task = Task::waiting(watch.changed());
    put(&store, &NUMBERS, [1999]);
    task.woken();

    watch.clear();
    assert_eq!(armed(&store), (0, 0));
}

#[test]
fn a_commit_between_two_waits_fires_a_large_set() {
    let store = store_of([]);
    let watch = watching(&store, |view| (0..1000).for_each(|n| _ = view.get(&NUMBERS, n)));
    drop(Task::waiting(watch.changed()));
    put(&store, &NUMBERS, [999]);
    assert!(watch.selectable().try_recv().is_ok());
}

#[test]
fn a_bulk_write_to_one_table_keeps_what_is_known_of_the_others() {
    let store = store_of([]);
    let watch = watching(&store, |view| value(view, "a"));
    // Only the store's memory of recent keys can know of a row that came and went.
    put(&store, &ITEMS, [("a", 1)]);
    delete(&store, &ITEMS, "a");
    put(&store, &NUMBERS, 0..10_000);
    assert!(watch.fired().is_some());
}
