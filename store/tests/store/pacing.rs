//! A future gives way however its runs and the commits overlap.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use watchpost_store::{Live, Store};

use crate::support::*;
use crate::task::Task;

/// Each run is overlapped by a commit, keeps its thread for `busy`, and gives the same result.
fn never_settled(store: &Store, busy: Duration) -> (Live<()>, Arc<AtomicI64>) {
    let (writer, runs) = (store.clone(), Arc::new(AtomicI64::new(0)));
    let counted = Arc::clone(&runs);
    let mut live = store.live(move |view| {
        let (start, run) = (Instant::now(), counted.fetch_add(1, Ordering::Relaxed));
        assert!(run < 1000, "the future does not give way");
        value(view, "a");
        put(&writer, &ITEMS, [("a", run)]);
        while start.elapsed() < busy {}
    });
    live.get().expect("the store is open");
    (live, runs)
}

#[test]
fn a_poll_runs_the_query_at_most_once() {
    let (mut live, runs) = never_settled(&store_of([]), Duration::ZERO);
    let mut task = Task::waiting(live.recv_async());
    assert_eq!((task.wakes(), runs.load(Ordering::Relaxed)), (1, 2));
    assert!(task.poll().is_none());
    assert_eq!(runs.load(Ordering::Relaxed), 3);
}

/// Tokio polls a task that only yields 61 times before it looks at its timers.
#[tokio::test]
async fn a_spawned_task_does_not_stop_its_runtimes_timers() {
    let (mut live, runs) = never_settled(&store_of([]), Duration::from_millis(5));
    let limited =
        async move { tokio::time::timeout(Duration::from_millis(5), live.recv_async()).await };
    assert!(tokio::spawn(limited).await.unwrap().is_err());
    assert!(runs.load(Ordering::Relaxed) < 30, "{runs:?}");
}

#[test]
fn a_loop_gives_way_although_a_result_is_always_ready() {
    let store = store_of([]);
    let (_, mut feed) = store.feed(10_000);
    (0..300).for_each(|number| drop(put(&store, &NUMBERS, [number])));
    let queue = store.work_queue(&NUMBERS);
    let (mut follower, mut live) = (store.follow(&ITEMS), store.live(|view| value(view, "a")));
    let write = |turn| drop(put(&store, &ITEMS, [("a", turn)]));

    Task::waiting(async {
        for _ in 0..300 {
            feed.recv_async().await.unwrap();
        }
    });
    Task::waiting(async {
        for _ in 0..300 {
            queue.recv_async().await.unwrap().done();
        }
    });
    Task::waiting(async {
        for turn in 0..300 {
            write(turn);
            follower.recv_async().await.unwrap();
        }
    });
    Task::waiting(async {
        for turn in 0..300 {
            write(turn);
            live.recv_async().await.unwrap();
        }
    });
}
