//! What keeps rows in memory, and what may cross threads.

use std::sync::{Arc, Weak};

use watchpost_store::{Commit, Feed, Live, Signal, Snapshot, Store, Stored, Table, WatchSet};

use crate::support::*;
use crate::task::Task;

/// One row, whose weak pointer tells whether anything still holds it.
static SLOT: Table<Arc<u32>, ()> = Table::new("slot", |_| ());

fn new_store() -> Store {
    Store::builder().table(&SLOT).build().expect("the schema is valid")
}

fn write(store: &Store, value: u32) -> Weak<u32> {
    let row = Arc::new(value);
    let weak = Arc::downgrade(&row);
    put(store, &SLOT, [row]);
    weak
}

fn alive<const N: usize>(rows: [&Weak<u32>; N]) -> [bool; N] {
    rows.map(|row| row.strong_count() > 0)
}

#[test]
fn a_snapshot_pins_its_own_version_and_no_other() {
    let store = new_store();
    let (earlier, pinned) = (write(&store, 1), write(&store, 2));
    let snapshot = store.read();
    let (later, newest) = (write(&store, 3), write(&store, 4));
    assert_eq!(alive([&earlier, &pinned, &later, &newest]), [false, true, false, true]);
    drop(store);
    assert_eq!(alive([&pinned, &newest]), [true, false]);
    assert_eq!(snapshot.view().get(&SLOT, ()), Some(&Arc::new(2)));
    drop(snapshot);
    assert_eq!(alive([&pinned]), [false]);
}

#[test]
fn no_set_keeps_a_snapshot_or_a_dropped_store_alive() {
    let store = new_store();
    let read = write(&store, 1);
    let [waited_on, _idle] = [(); 2].map(|()| watching(&store, |view| view.all(&SLOT).count()));
    let _task = Task::waiting(waited_on.changed());
    let newest = write(&store, 2);
    assert_eq!(alive([&read, &newest]), [false, true]);
    drop(store);
    assert_eq!(alive([&newest]), [false]);
}

#[test]
fn a_live_query_and_a_lagged_feed_keep_no_rows_alive() {
    let store = new_store();
    let (_, _feed) = store.feed(1);
    let first = write(&store, 1);
    let mut live = store.live(|view| view.all(&SLOT).count());
    assert_eq!(*live.get().unwrap(), 1);
    let (second, newest) = (write(&store, 2), write(&store, 3));
    assert_eq!(alive([&first, &second]), [false, false]);
    drop(store);
    assert_eq!(alive([&newest]), [false]);
}

/// `Task` already demands that the futures are `Send`.
const _: () = {
    const fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Store, Snapshot, Stored<u32>, WatchSet, Signal, Feed, Commit, Live<u32>)>();
};
