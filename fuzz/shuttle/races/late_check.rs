//! A commit against the check of a read that is older than the keys that the store remembers.

use watchpost_store_shuttle::{Fired, Store, WatchSet};

use crate::support::*;

/// A set that read the rows below 100, long ago.
fn stale_set() -> (Store, WatchSet) {
    let store = store_of([(1, 0), (2, 0)]);
    let watch = WatchSet::new();
    assert_eq!(store.read().watching(&watch).range(&CELLS, ..100).count(), 2);
    put(&store, (100..230).map(|key| (key, 0)));
    (store, watch)
}

#[test]
fn a_racing_write_or_delete_wakes_a_stale_set() {
    for new in [Some(1), None] {
        sample(move || {
            let (store, watch) = stale_set();
            let writer = spawn(&store, move |store| {
                let mut txn = store.write();
                match new {
                    Some(value) => txn.put(&CELLS, (1, value)).unwrap(),
                    None => txn.delete(&CELLS, 1).unwrap(),
                };
                txn.commit();
            });
            watch.fired();
            assert!(matches!(watch.wait(), Fired::Changed(_)));
            assert_eq!(value(&store, 1), new);
            join(writer);
            assert_nothing_armed(&store);
        });
    }
}

#[test]
fn a_racing_commit_elsewhere_leaves_a_stale_set_quiet_and_armed() {
    sample(|| {
        let (store, watch) = stale_set();
        let writer = spawn_put(&store, 100, 1);
        let armed = watch.selectable();
        join(writer);
        assert!(armed.is_empty());
        put(&store, [(3, 0)]);
        assert!(!armed.is_empty());
    });
}

#[test]
fn a_racing_replace_abandons_a_stale_set() {
    sample(|| {
        let (store, watch) = stale_set();
        let restorer = spawn(&store, |store| drop(store.replace().commit()));
        assert_eq!(watch.wait(), Fired::Abandoned);
        join(restorer);
        assert_nothing_armed(&store);
    });
}
