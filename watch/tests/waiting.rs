//! Waiting on a set, with signals as the only cause.

#[path = "support/task.rs"]
mod task;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crossbeam_channel::{select, unbounded};
use futures_lite::future::block_on;
use task::Task;
use watchpost_watch::{Fired, Signal, WatchSet};

fn holding(signal: &Signal) -> WatchSet {
    let watch = WatchSet::new();
    watch.add_signal(signal);
    watch
}

#[test]
fn an_empty_set_waits_until_its_timeout() {
    let watch = WatchSet::new();
    assert_eq!(watch.wait_timeout(Duration::ZERO), None);
    assert_eq!(watch.wait_timeout(Duration::from_nanos(1)), None);
}

#[test]
fn firing_wakes_every_waiter_once_and_sticks_to_its_first_reason() {
    let (first, second) = (Signal::new(), Signal::new());
    let watch = holding(&second);
    let (tasks, channel) = ([(); 3].map(|()| Task::waiting(watch.changed())), watch.selectable());
    watch.add_signal(&first);
    first.fire();
    second.fire();

    let fired = Fired::Signal(first);
    assert!(tasks.into_iter().all(|task| task.woken() == fired));
    assert_eq!(channel.try_recv(), Ok(()));
    assert_eq!(watch.wait(), fired);
    assert_eq!(watch.wait_timeout(Duration::MAX), Some(fired));
}

#[test]
fn adding_a_fired_signal_wakes_a_waiter() {
    let (watch, signal) = (WatchSet::new(), Signal::new());
    let task = Task::waiting(watch.changed());
    signal.fire();
    watch.add_signal(&signal);
    assert_eq!(task.woken(), Fired::Signal(signal));
}

#[test]
fn a_dropped_future_is_not_woken_and_loses_nothing() {
    let signal = Signal::new();
    let watch = holding(&signal);
    let stays = Task::waiting(watch.changed());
    drop(Task::new(watch.changed(), || panic!("woken after its drop")).pending());
    signal.fire();
    // Woken, and dropped before it could say so.
    assert_eq!(stays.wakes(), 1);
    drop(stays);
    assert_eq!(block_on(watch.changed()), Fired::Signal(signal));
}

#[test]
fn a_future_that_moves_to_another_task_wakes_only_that_one() {
    let signal = Signal::new();
    let watch = holding(&signal);
    let mut future = watch.changed();
    drop(Task::new(&mut future, || panic!("the old task was woken")).pending());
    let task = Task::waiting(future);
    signal.fire();
    assert_eq!(task.woken(), Fired::Signal(signal));
}

#[test]
fn a_set_joins_a_select_and_stays_ready() {
    let signal = Signal::new();
    let watch = holding(&signal);
    let (sender, jobs) = unbounded();
    let woken = watch.selectable();
    let next = || {
        select! {
            recv(woken) -> _ => "fired",
            recv(jobs) -> job => job.unwrap(),
            default => "idle",
        }
    };
    sender.send("job").unwrap();
    assert_eq!([next(), next()], ["job", "idle"]);
    signal.fire();
    assert_eq!([next(), next()], ["fired", "fired"]);
    assert_eq!(watch.selectable().try_recv(), Ok(()));
}

#[test]
fn a_cleared_set_is_as_new() {
    let (old, new) = (Signal::new(), Signal::new());
    let mut watch = holding(&old);
    old.fire();
    watch.wait();
    watch.clear();
    watch.add_signal(&new);
    let task = Task::waiting(watch.changed());
    new.fire();
    assert_eq!(task.woken(), Fired::Signal(new));
}

#[test]
fn any_number_of_wakers_may_panic_without_losing_a_wake_up() {
    let signal = Signal::new();
    let watch = holding(&signal);
    let faulty = || Task::new(watch.changed(), || panic!("faulty waker")).pending();
    let tasks = [faulty(), faulty(), Task::waiting(watch.changed()), faulty()];

    let panic = catch_unwind(AssertUnwindSafe(|| signal.fire())).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"faulty waker"));
    assert_eq!(tasks.each_ref().map(Task::wakes), [1; 4]);
}

#[test]
fn a_waker_that_panics_during_another_panic_does_not_abort() {
    struct FireOnDrop(Signal);

    impl Drop for FireOnDrop {
        fn drop(&mut self) {
            self.0.fire();
        }
    }

    let signal = Signal::new();
    let watch = holding(&signal);
    let task = Task::new(watch.changed(), || panic!("faulty waker")).pending();
    let panic = catch_unwind(AssertUnwindSafe(|| {
        let _guard = FireOnDrop(signal);
        panic!("first");
    }));
    assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"first"));
    assert_eq!(task.wakes(), 1);
}
