//! Swapping in a whole state, and dropping the store.

use watchpost_store::{Fired, Store, WatchSet};

use crate::support::*;
use crate::task::Task;

fn assert_abandons(end: impl FnOnce(Store) -> Option<Store>) {
    let store = store_of([("a", 1)]);
    let old = store.read();
    let [waited_on, armed_later] = [(); 2].map(|()| watching(&store, |view| value(view, "a")));
    let read_later = WatchSet::new();
    let tasks = [&waited_on, &read_later].map(|watch| Task::waiting(watch.changed()));
    let _store = end(store);

    assert_eq!(tasks.each_ref().map(Task::wakes), [1, 0]);
    assert_eq!(value(old.watching(&read_later), "a"), Some(1));
    assert_eq!(tasks.map(Task::woken), [Fired::Abandoned, Fired::Abandoned]);
    assert_eq!(Task::new(armed_later.changed(), || ()).poll(), Some(Fired::Abandoned));
}

#[test]
fn a_replace_abandons_every_reader_of_the_old_state_even_if_its_rows_are_equal() {
    assert_abandons(|store| {
        let mut txn = store.replace();
        txn.put(&ITEMS, ("a", 1)).unwrap();
        txn.commit();
        Some(store)
    });
}

#[test]
fn dropping_the_store_abandons_every_reader() {
    assert_abandons(|_| None);
}

#[test]
fn an_aborted_replace_or_a_dropped_clone_changes_nothing() {
    let store = store_of([("a", 1)]);
    let watch = watching(&store, |view| value(view, "a"));
    store.replace().put(&ITEMS, ("b", 1)).unwrap();
    drop(Store::clone(&store));
    assert_eq!(watch.fired(), None);
    assert_eq!(names(store.read().view().all(&ITEMS)), ["a"]);
}

#[test]
fn a_replace_empties_every_table_and_its_state_is_watched_like_any_other() {
    let store = store_of([("a", 1)]);
    put(&store, &NUMBERS, [1]);
    let mut txn = store.replace();
    txn.put(&ITEMS, ("b", 1)).unwrap();
    let (restored, watch) = (txn.commit(), WatchSet::new());
    assert_eq!(restored.view().all(&NUMBERS).count(), 0);
    assert_eq!(names(restored.watching(&watch).list(&BY_VALUE, 1)), ["b"]);

    let task = Task::waiting(watch.changed());
    delete(&store, &ITEMS, "b");
    assert!(matches!(task.woken(), Fired::Changed(_)));
}
