//! What fires a set, and what does not.

use std::time::Duration;

use crossbeam_channel::{never, select};
use watchpost_store::{Fired, Store, View, WatchSet};

use crate::support::*;
use crate::task::Task;

/// Overruns the store's memory of recently written keys in `NUMBERS`.
fn churn(store: &Store) {
    put(store, &NUMBERS, 10_000..10_500);
}

/// Asserts that `read` survives `quiet` and is fired by `loud`, whether it is armed throughout, or
/// checked just after the commits, or long after.
#[track_caller]
fn assert_fires_only_for(
    numbers: &[u32],
    read: impl Fn(View<'_, '_>),
    quiet: impl Fn(&Store),
    loud: impl Fn(&Store),
) {
    for is_stale in [false, true] {
        let store = store_of([]);
        put(&store, &NUMBERS, numbers.iter().copied());
        let [waited_on, checked_twice, checked_once] = [(); 3].map(|()| watching(&store, &read));
        let task = Task::waiting(waited_on.changed());
        quiet(&store);
        if is_stale {
            churn(&store);
        }
        assert_eq!((task.wakes(), checked_twice.fired()), (0, None));
        loud(&store);
        assert!(matches!(task.woken(), Fired::Changed(_)));
        assert!(checked_twice.fired().is_some() && checked_once.fired().is_some());
    }
}

fn putting(numbers: &[u32]) -> impl Fn(&Store) {
    move |store| drop(put(store, &NUMBERS, numbers.iter().copied()))
}

fn deleting(number: u32) -> impl Fn(&Store) {
    move |store| delete(store, &NUMBERS, number)
}

#[test]
fn an_absent_key_fires_at_its_creation_and_for_no_neighbour() {
    let others = |store: &Store| (0..=100).filter(|&n| n != 50).for_each(|n| putting(&[n])(store));
    assert_fires_only_for(&[], |view| _ = view.get(&NUMBERS, 50), others, putting(&[50]));
}

#[test]
fn a_range_fires_only_for_rows_within_it() {
    let read = |view: View<'_, '_>| _ = view.range(&NUMBERS, 10..20).count();
    assert_fires_only_for(&[], read, putting(&[9, 20, 25]), putting(&[15]));
    assert_fires_only_for(&[9, 10, 11], read, deleting(9), deleting(11));
    let swap = |store: &Store| (deleting(11)(store), putting(&[12])(store)).1;
    assert_fires_only_for(&[9, 10, 11], read, deleting(9), swap);
}

#[test]
fn first_and_last_watch_from_their_bound_through_the_row_found() {
    let first = |view: View<'_, '_>| _ = view.range(&NUMBERS, 5..50).first();
    assert_fires_only_for(&[10, 20], first, putting(&[4, 11]), putting(&[5]));
    assert_fires_only_for(&[10, 20], first, deleting(20), deleting(10));
    let last = |view: View<'_, '_>| _ = view.range(&NUMBERS, 5..50).last();
    assert_fires_only_for(&[10, 20], last, putting(&[19, 50]), putting(&[49]));
    assert_fires_only_for(&[10, 20], last, deleting(10), deleting(20));
}

#[test]
fn an_iterator_used_from_both_ends_does_not_watch_its_middle() {
    let read = |view: View<'_, '_>| {
        let mut rows = view.range(&NUMBERS, ..100);
        assert_eq!((rows.nth(1), rows.next_back()), (Some(&20), Some(&40)));
    };
    for loud in [19, 41] {
        assert_fires_only_for(&[10, 20, 30, 40], read, putting(&[21, 39]), putting(&[loud]));
    }
}

#[test]
fn untracked_reads_and_untouched_iterators_watch_nothing() {
    let read = |view: View<'_, '_>| {
        view.untracked().get(&NUMBERS, 1);
        drop(view.all(&NUMBERS));
        view.get(&NUMBERS, 2);
    };
    assert_fires_only_for(&[], read, putting(&[1]), putting(&[2]));
}

#[test]
fn an_iterator_watches_its_whole_span_while_it_lives() {
    let store = store_of([("a", 0), ("b", 0)]);
    let (watch, snapshot) = (WatchSet::new(), store.read());
    let mut rows = snapshot.watching(&watch).all(&ITEMS);
    rows.next();
    put(&store, &ITEMS, [("b", 1)]);
    assert!(watch.fired().is_some());
    assert_eq!(rows.next(), Some(&("b", 0)));
}

#[test]
fn a_longest_prefix_watches_its_match_and_the_longer_prefixes() {
    for (row, fires) in
        [("/", false), ("/a/c", false), ("/a/bc", false), ("/a", true), ("/a/b", true)]
    {
        let store = store_of([("/", 0), ("/a", 0)]);
        let watch = watching(&store, |view| names(view.longest_prefix(&ITEMS, "/a/b")));
        put(&store, &ITEMS, [(row, 1)]);
        assert_eq!(watch.fired().is_some(), fires, "{row}");
    }
}

#[test]
fn a_row_that_leaves_an_index_key_fires_its_readers_and_the_set_names_the_read() {
    let store = store_of([("a", 1)]);
    let watch = watching(&store, |view| (value(view, "b"), view.list(&BY_VALUE, 1).count()));
    let task = Task::waiting(watch.changed());
    put(&store, &ITEMS, [("a", 2)]);
    let Fired::Changed(read) = task.woken() else { panic!("the store is still there") };
    assert_eq!((read.table(), read.index(), read.position()), ("items", Some("value"), 1));
    assert_eq!(read.to_string(), "items.value (read 1)");
}

#[test]
fn a_fired_set_shows_no_key_since_a_key_may_be_a_secret() {
    let store = store_of([("hunter2", 1)]);
    let watch = watching(&store, |view| value(view, "hunter2"));
    put(&store, &ITEMS, [("hunter2", 2)]);
    let fired = watch.wait();
    let shown = format!("{fired} {fired:?} {watch:?} {store:?}");
    assert!(shown.contains("items") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn an_aborted_transaction_wakes_nobody() {
    let abort = |store: &Store| drop(store.write().put(&NUMBERS, 1));
    assert_fires_only_for(&[], |view| _ = view.get(&NUMBERS, 1), abort, putting(&[1]));
}

#[test]
fn a_prefix_delete_after_a_write_under_that_prefix_fires_and_counts_right() {
    let store = store_of([("q/1", 0), ("q/2", 0), ("r", 0)]);
    let watch = watching(&store, |view| value(view, "q/2"));
    let task = Task::waiting(watch.changed());
    let mut txn = store.write();
    txn.put(&ITEMS, ("q/3", 0)).unwrap();
    assert_eq!(txn.delete_all(&ITEMS, |view| view.prefix(&ITEMS, "q/")), Ok(3));
    assert_eq!(names(txn.commit().view().all(&ITEMS)), ["r"]);
    assert_eq!(store.stats().tables[0].rows, 1);
    assert!(matches!(task.woken(), Fired::Changed(_)));
}

#[test]
fn a_watch_holds_whatever_happens_to_the_shape_of_the_tree() {
    fn delete_where(store: &Store, doomed: impl Fn(u32) -> bool, then_put: Option<u32>) {
        let mut txn = store.write();
        (0..2000).filter(|&n| doomed(n)).for_each(|n| drop(txn.delete(&NUMBERS, n)));
        then_put.into_iter().for_each(|n| drop(txn.put(&NUMBERS, n)));
        txn.commit();
    }
    let evens = Vec::from_iter((0..2000).step_by(2));
    let read = |view: View<'_, '_>| _ = view.range(&NUMBERS, 1000..1100).count();
    let below = |store: &Store| delete_where(store, |n| n < 1000, None);
    assert_fires_only_for(&evens, read, below, |store| delete_where(store, |n| n < 1100, None));
    assert_fires_only_for(&evens, read, below, |store| {
        delete_where(store, |n| n >= 1100, Some(1099));
    });
}

#[test]
fn a_commit_wakes_only_the_sets_that_read_its_rows() {
    let store = store_of([]);
    let sets = Vec::from_iter((0..2000).map(|n| match n % 2 {
        0 => watching(&store, |view| view.list(&NUMBERS, n).count()),
        _ => watching(&store, |view| view.range(&NUMBERS, n..n + 4).count()),
    }));
    let tasks = Vec::from_iter(sets.iter().map(|watch| Task::waiting(watch.changed())));
    put(&store, &NUMBERS, [500]);
    assert_eq!(Vec::from_iter((0..2000).filter(|&n| tasks[n].wakes() > 0)), [497, 499, 500]);
    assert_eq!(store.stats().wakeups, 3);
}

#[test]
fn a_wait_loop_leaves_no_registrations_behind() {
    const ROWS: u32 = 5000;
    let store = store_of([]);
    let mut watch = WatchSet::new();
    for pass in 0..=20 {
        watch.clear();
        let snapshot = store.read();
        (0..ROWS).for_each(|n| _ = snapshot.watching(&watch).get(&NUMBERS, n));
        let task = Task::waiting(watch.changed());
        assert_eq!(armed(&store), (1, ROWS as usize));
        if pass < 20 {
            put(&store, &NUMBERS, [pass]);
            task.woken();
        }
    }
    watch.clear();
    assert_eq!(armed(&store), (0, 0));
}

#[test]
fn a_waiter_that_times_out_or_is_dropped_leaves_nothing_and_loses_nothing() {
    let store = store_of([]);
    let watch = watching(&store, |view| (value(view, "a"), view.all(&NUMBERS).count()));
    assert_eq!(watch.wait_timeout(Duration::from_nanos(1)), None);
    assert_eq!(armed(&store), (0, 0));
    let task = Task::waiting(watch.changed());
    assert_eq!(armed(&store), (1, 2));
    drop(task);
    assert_eq!(armed(&store), (0, 0));

    put(&store, &NUMBERS, [1]);
    let woken = watch.selectable();
    select! {
        recv(woken) -> _ => assert!(matches!(watch.fired(), Some(Fired::Changed(_)))),
        recv(never::<()>()) -> _ => unreachable!(),
        default => panic!("the commit was lost"),
    }
}

#[test]
fn one_set_holds_a_million_reads_of_several_snapshots_and_stores() {
    const EACH: u32 = 250_000;
    let stores = [store_of([]), store_of([])];
    let watch = WatchSet::new();
    for part in 0..4 {
        let snapshot = put(&stores[part as usize % 2], &ITEMS, [("version", part.into())]);
        let view = snapshot.watching(&watch);
        (part * EACH..(part + 1) * EACH).for_each(|n| _ = view.get(&NUMBERS, n));
    }
    let task = Task::waiting(watch.changed());
    assert_eq!(stores.each_ref().map(armed), [(1, 500_000); 2]);

    put(&stores[0], &NUMBERS, [999_999]);
    assert_eq!(task.wakes(), 0);
    put(&stores[1], &NUMBERS, [999_999]);
    assert!(matches!(task.woken(), Fired::Changed(read) if read.position() == 999_999));
    drop(watch);
    assert_eq!(stores.each_ref().map(armed), [(0, 0); 2]);
}
