//! A replace, a drop of the store, or a signal, against arming.

use std::sync::Arc;

use shuttle::thread;
use watchpost_store_shuttle::{Fired, Signal, WatchSet};

use crate::support::*;

#[test]
fn a_replace_abandons_a_set_that_is_being_armed_and_is_then_visible() {
    exhaust(3, || {
        let store = store_of([(1, 1)]);
        let watch = watching(&store, 1);
        let restorer = spawn(&store, |store| drop(store.replace().commit()));
        assert_eq!(watch.wait(), Fired::Abandoned);
        assert_eq!(value(&store, 1), None);
        join(restorer);
        assert_nothing_armed(&store);
    });
}

#[test]
fn a_replace_abandons_exactly_the_reads_of_the_old_state() {
    exhaust(2, || {
        let store = store_of([(1, 1)]);
        let restorer = spawn(&store, |store| drop(store.replace().commit()));
        let watch = WatchSet::new();
        let was_old = store.read().watching(&watch).get(&CELLS, 1).is_some();
        let _armed = watch.selectable();
        join(restorer);
        assert_eq!(watch.fired(), was_old.then_some(Fired::Abandoned));
    });
}

#[test]
fn dropping_the_store_abandons_a_set_that_is_being_armed() {
    exhaust(3, || {
        let store = store_of([]);
        let watch = watching(&store, 1);
        let dropper = thread::spawn(move || drop(store));
        assert_eq!(watch.wait(), Fired::Abandoned);
        join(dropper);
    });
}

#[test]
fn a_signal_wakes_a_set_that_is_being_armed() {
    exhaust(usize::MAX, || {
        let (watch, signal) = (WatchSet::new(), Signal::new());
        watch.add_signal(&signal);
        let other = signal.clone();
        let firer = thread::spawn(move || other.fire());
        assert_eq!(watch.wait(), Fired::Signal(signal));
        join(firer);
    });
}

#[test]
fn a_signal_added_while_armed_catches_a_racing_fire() {
    exhaust(2, || {
        let (watch, signal) = (Arc::new(WatchSet::new()), Signal::new());
        let (set, added, fired) = (Arc::clone(&watch), signal.clone(), signal.clone());
        let threads =
            [thread::spawn(move || set.add_signal(&added)), thread::spawn(move || fired.fire())];
        assert_eq!(watch.wait(), Fired::Signal(signal));
        threads.into_iter().for_each(join);
    });
}

#[test]
fn a_signal_and_a_commit_together_give_one_lasting_reason() {
    sample(|| {
        let store = store_of([]);
        let (watch, signal) = (watching(&store, 1), Signal::new());
        watch.add_signal(&signal);
        let threads = [spawn_put(&store, 1, 1), thread::spawn(move || signal.fire())];
        let fired = watch.wait();
        threads.into_iter().for_each(join);
        assert_eq!(watch.fired(), Some(fired));
        assert_nothing_armed(&store);
    });
}
