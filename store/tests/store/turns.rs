//! Taking turns to write, as threads and as tasks.

use std::sync::mpsc;
use std::thread;

use watchpost_store::Store;

use crate::support::*;
use crate::task::Task;

/// Appends `label` to the table of numbers, as `position * 10 + label`.
fn append(mut txn: watchpost_store::Txn<'_>, label: u32) {
    let position = txn.view().len(&NUMBERS) as u32;
    txn.insert(&NUMBERS, position * 10 + label).expect("the position is free");
    txn.commit();
}

fn appending(store: &Store, label: u32) -> Task<'_, ()> {
    Task::waiting(async move { append(store.write_async().await, label) })
}

fn order(store: &Store) -> Vec<u32> {
    store.read().view().all(&NUMBERS).map(|number| number % 10).collect()
}

#[test]
fn trying_fails_while_a_transaction_is_open_or_a_task_is_next() {
    let store = store_of([]);
    let open = store.try_write().unwrap();
    assert!(store.try_write().is_none());
    let next = appending(&store, 1);
    drop(open);
    assert!(store.try_write().is_none());
    next.woken();
    assert!(store.try_write().is_some());
}

#[test]
fn tasks_write_in_the_order_in_which_they_came_however_they_are_polled() {
    let store = store_of([]);
    let open = store.write();
    let [first, mut second] = [1, 2].map(|label| appending(&store, label));
    drop(open);
    let third = appending(&store, 3);
    assert!(second.poll().is_none() && second.wakes() + third.wakes() == 0);
    [first, second, third].into_iter().for_each(Task::woken);
    assert_eq!(order(&store), [1, 2, 3]);
}

#[test]
fn a_cancelled_task_passes_its_turn_on() {
    let store = store_of([]);
    let open = store.write();
    let [first, second, third] = [1, 2, 3].map(|label| appending(&store, label));
    drop((second, open));
    assert_eq!((first.wakes(), store.writer_stats().waiting), (1, 2));
    drop(first);
    third.woken();
    assert_eq!((order(&store), store.writer_stats().waiting), (vec![3], 0));
}

#[test]
fn a_thread_does_not_wait_for_ever_for_a_task_that_only_it_could_poll() {
    let store = store_of([]);
    let open = store.write();
    let task = appending(&store, 1);
    drop(open);
    append(store.write(), 2);
    append(store.write(), 3);
    task.woken();
    assert_eq!(order(&store), [2, 3, 1]);
}

#[test]
fn a_thread_that_never_stops_writing_does_not_starve_a_task() {
    let (store, (stop, stopped)) = (store_of([]), mpsc::channel::<()>());
    thread::scope(|scope| {
        let store = &store;
        scope.spawn(move || {
            while stopped.try_recv() == Err(mpsc::TryRecvError::Empty) {
                append(store.write(), 0);
            }
        });
        (0..200).for_each(|_| append(futures_lite::future::block_on(store.write_async()), 1));
        drop(stop);
    });
    assert_eq!(order(&store).iter().sum::<u32>(), 200);
}

#[test]
fn a_loop_of_writes_gives_way_although_it_never_has_to_wait() {
    let store = store_of([]);
    let writes = Task::waiting(async {
        for _ in 0..1000 {
            drop(store.write_async().await);
        }
    });
    assert_eq!(writes.wakes(), 1);
}

#[test]
fn waits_and_holds_are_counted() {
    let store = store_of([]);
    let (before, open) = (store.writer_stats(), store.write());
    let task = appending(&store, 1);
    let during = store.writer_stats();
    assert!(before.open_for.is_none() && before.waited.is_zero() && during.waiting == 1);
    drop(open);
    task.woken();

    let after = store.writer_stats();
    assert_eq!((after.transactions - before.transactions, after.open_for), (2, None));
    assert!(!after.waited.is_zero() && after.waited == after.longest_wait);
    assert!(after.held > after.longest_hold && Some(after.longest_hold) >= during.open_for);
}
