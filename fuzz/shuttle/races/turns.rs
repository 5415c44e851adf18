//! Threads and tasks that want to write at once.

use futures_lite::future::poll_once;
use shuttle::future::block_on;
use watchpost_store_shuttle::{Store, Txn};

use crate::support::*;

fn add_one(mut txn: Txn<'_>) {
    txn.update(&CELLS, 1, |cell| cell.1 += 1).expect("the cell is there");
    txn.commit();
}

fn as_task(store: &Store) {
    add_one(block_on(store.write_async()));
}

fn as_thread(store: &Store) {
    add_one(store.write());
}

#[test]
fn a_task_misses_no_release() {
    exhaust(2, || {
        let store = store_of([(1, 0)]);
        let other = spawn(&store, as_thread);
        as_task(&store);
        join(other);
        assert_eq!(value(&store, 1), Some(2));
    });
}

#[test]
fn every_writer_gets_a_turn_although_one_gives_up() {
    sample(|| {
        let store = store_of([(1, 0)]);
        let writers = [as_task, as_thread, as_task].map(|write| spawn(&store, write));
        drop(block_on(poll_once(store.write_async())));
        writers.into_iter().for_each(join);
        assert_eq!((value(&store, 1), store.writer_stats().waiting), (Some(3), 0));
    });
}
