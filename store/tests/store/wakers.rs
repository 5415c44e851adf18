//! Wakers are users' code, and may do anything.

use std::sync::mpsc;

use crate::support::*;
use crate::task::Task;

#[test]
fn a_waker_that_reads_at_once_sees_the_whole_commit() {
    let store = store_of([]);
    let watch = watching(&store, |view| value(view, "host"));
    let ((sender, seen), reader) = (mpsc::channel(), store.clone());
    let read = move || sender.send(reader.read()).unwrap();
    let _task = Task::new(watch.changed(), read).pending();

    let mut txn = store.write();
    txn.put(&ITEMS, ("host", 1)).unwrap();
    txn.put(&NUMBERS, 80).unwrap();
    txn.commit();
    let seen = seen.try_recv().unwrap();
    assert_eq!((value(seen.view(), "host"), seen.view().get(&NUMBERS, 80)), (Some(1), Some(&80)));
}

#[test]
fn a_waker_may_write_to_the_store() {
    let store = store_of([]);
    let (_, mut feed) = store.feed(10);
    let sets = [1, 1, 2].map(|number| watching(&store, |view| _ = view.get(&NUMBERS, number)));
    let writer = store.clone();
    let tasks = [
        Task::new(sets[0].changed(), move || drop(put(&writer, &NUMBERS, [2]))).pending(),
        Task::waiting(sets[1].changed()),
        Task::waiting(sets[2].changed()),
    ];
    put(&store, &NUMBERS, [1]);
    assert_eq!(tasks.each_ref().map(Task::wakes), [1; 3]);
    for number in [1, 2] {
        assert_eq!(**feed.recv().unwrap().changes(&NUMBERS)[0].after().unwrap(), number);
    }
}

#[test]
fn panicking_wakers_cost_no_other_reader_its_wake_up() {
    fn faulty<'f>(future: impl Future + Send + 'f) -> Task<'f, ()> {
        Task::new(async { drop(future.await) }, || panic!("faulty waker")).pending()
    }

    for ending in ["commit", "replace", "drop"] {
        for (faulty_sets, faulty_feeds) in [(1, 0), (0, 1), (2, 2)] {
            let store = store_of([]);
            let sets = [(); 3].map(|()| watching(&store, |view| value(view, "a")));
            let mut feeds = [(); 3].map(|()| store.feed(10).1);
            let mut tasks = Vec::new();
            for (at, (watch, feed)) in sets.iter().zip(&mut feeds).enumerate() {
                let (changed, commit) = (watch.changed(), feed.recv_async());
                tasks.push(if at < faulty_sets {
                    faulty(changed)
                } else {
                    Task::waiting(async { drop(changed.await) })
                });
                tasks.push(if at < faulty_feeds {
                    faulty(commit)
                } else {
                    Task::waiting(async { drop(commit.await) })
                });
            }

            let mut store = Some(store);
            let message = panic_message(|| match (ending, &store) {
                ("commit", Some(store)) => drop(put(store, &ITEMS, [("a", 1)])),
                ("replace", Some(store)) => drop(store.replace().commit()),
                _ => store = None,
            });
            assert_eq!(message, "faulty waker");
            assert_eq!(Vec::from_iter(tasks.iter().map(Task::wakes)), [1; 6], "{ending}");
            if let Some(store) = store {
                assert_eq!(value(put(&store, &ITEMS, [("b", 1)]).view(), "b"), Some(1));
            }
        }
    }
}
