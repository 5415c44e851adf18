//! Forks, followers and diffs: what the model does not reach.

use std::sync::Arc;

use watchpost_store::{Store, Table, UniqueIndex, WatchSet};

use crate::support::*;
use crate::task::Task;

#[test]
fn a_fork_and_its_parent_wake_only_their_own_watchers_and_outlive_each_other() {
    let store = store_of([("a", 1)]);
    let fork = store.read().fork();
    let [ours, theirs] = [&store, &fork].map(|store| watching(store, |view| value(view, "a")));
    put(&fork, &ITEMS, [("a", 2)]);
    assert_eq!((ours.fired().is_some(), theirs.fired().is_some()), (false, true));
    let theirs = watching(&fork, |view| value(view, "a"));
    put(&store, &ITEMS, [("a", 3)]);
    drop(store);
    assert_eq!((theirs.fired(), value(fork.read().view(), "a")), (None, Some(2)));
}

#[test]
fn a_plan_that_is_being_waited_on_still_depends_only_on_what_it_read() {
    let store = store_of([]);
    let reads = Arc::new(WatchSet::new());
    let fork = put(&store, &NUMBERS, [10, 20, 30]).fork_watching(&reads);
    let task = Task::waiting(reads.changed());
    delete(&fork, &NUMBERS, 10);
    // Too many for the store to remember, so the spans' rows are counted.
    put(&store, &NUMBERS, 21..500);
    assert_eq!((fork.read().view().all(&NUMBERS).first(), task.wakes()), (Some(&20), 0));
    put(&store, &NUMBERS, [15]);
    task.woken();
}

#[test]
fn a_diff_is_right_between_trees_of_any_heights() {
    let store = store_of([]);
    let sizes = [0, 5, 40, 1100];
    let snapshots = sizes.map(|size| put(&store, &NUMBERS, 0..size));
    for (older, was) in snapshots.iter().zip(sizes) {
        for (newer, is) in snapshots.iter().zip(sizes) {
            let changes = newer.changes_since(older, &NUMBERS);
            let expected = (was.min(is)..was.max(is)).map(|number| (number, is < was));
            assert!(changes.iter().map(|it| (**it.row(), it.is_deleted())).eq(expected));
        }
    }
}

#[test]
fn a_follower_holds_one_version_of_its_table_and_nothing_of_any_other() {
    static FOLLOWED: Table<Arc<u32>, ()> = Table::new("followed", |_| ());
    static OTHER: Table<Arc<u32>, ()> = Table::new("other", |_| ());
    let store = Store::builder().table(&FOLLOWED).table(&OTHER).build().unwrap();
    let write = |value| {
        [&FOLLOWED, &OTHER].map(|table| {
            let row = Arc::new(value);
            put(&store, table, [Arc::clone(&row)]);
            Arc::downgrade(&row)
        })
    };
    let (mut follower, seen) = (store.follow(&FOLLOWED), write(1));
    follower.recv().unwrap();
    let (slept_through, _newest) = (write(2), write(3));
    assert_eq!([seen, slept_through].map(|it| it.map(|row| row.strong_count())), [[1, 0], [0, 0]]);
    assert_eq!(armed(&store), (0, 0));
}

#[test]
fn a_follower_wakes_for_its_own_table_and_gives_the_snapshot_that_it_reached() {
    let store = store_of([]);
    let mut follower = store.follow(&NUMBERS);
    assert!(follower.recv().unwrap().is_empty());
    let task = Task::waiting(follower.recv_with_snapshot_async());
    put(&store, &ITEMS, [("a", 1)]);
    assert_eq!(task.wakes(), 0);
    put(&store, &NUMBERS, [1]);
    let (changes, snapshot) = task.woken().unwrap();
    assert_eq!((changes.len(), value(snapshot.view(), "a")), (1, Some(1)));
}

#[test]
fn a_plan_depends_on_the_unique_keys_that_it_wanted_and_on_what_its_own_forks_read() {
    static SEATS: Table<(u32, u32), u32> = Table::new("seats", |seat| seat.0);
    static BY_HOLDER: UniqueIndex<(u32, u32), u32> =
        UniqueIndex::new(&SEATS, "holder", |seat| seat.1);
    let plans: [fn(&Store); 3] = [
        |fork| _ = fork.write().put(&SEATS, (1, 7)),
        |fork| _ = fork.write().sync_part(&SEATS, |view| view.list(&SEATS, 1), [(1, 7)]),
        |fork| _ = fork.read().fork().read().view().get(&BY_HOLDER, 7),
    ];
    for (plan, holders) in plans.into_iter().flat_map(|plan| [(plan, [7, 8]), (plan, [8, 7])]) {
        let store = Store::builder().table(&SEATS).index(&BY_HOLDER).build().unwrap();
        let reads = Arc::new(WatchSet::new());
        plan(&put(&store, &SEATS, [(2, holders[0])]).fork_watching(&reads));
        put(&store, &SEATS, [(3, 9)]);
        assert_eq!(reads.fired(), None);
        put(&store, &SEATS, [(2, holders[1])]);
        assert!(reads.fired().is_some());
    }
}
