//! What a transaction does, and what it leaves when it fails.

use std::thread;

use watchpost_store::{Index, Store, Table, Txn, WriteError};

use crate::support::*;

#[test]
fn collected_rows_can_be_deleted_after_an_earlier_delete() {
    let store = store_of([("job-1", 1), ("job-2", 1), ("job-3", 1)]);
    let mut txn = store.write();
    txn.delete(&ITEMS, "job-1").unwrap();
    let rest = names(txn.view().list(&BY_VALUE, 1));
    assert_eq!(rest, ["job-2", "job-3"]);
    for job in rest {
        assert!(txn.delete(&ITEMS, job).unwrap().is_some());
    }
    assert_eq!(txn.commit().view().all(&BY_VALUE).count(), 0);
}

#[test]
fn an_update_refiles_a_copy_and_leaves_snapshots_alone() {
    let store = store_of([("task-4", 1)]);
    let before = store.read();
    let mut txn = store.write();
    txn.update(&ITEMS, "task-4", |(_, owner)| *owner = 2).unwrap();
    let after = txn.commit();

    assert!(before.view().all(&BY_VALUE).eq(&[("task-4", 1)]));
    assert_eq!(after.view().list(&BY_VALUE, 1).count(), 0);
    assert_eq!(names(after.view().list(&BY_VALUE, 2)), ["task-4"]);
}

#[test]
fn a_read_does_not_wait_for_an_open_transaction_or_see_its_writes() {
    let store = store_of([("a", 1)]);
    let mut txn = store.write();
    txn.put(&ITEMS, ("a", 2)).unwrap();
    let elsewhere = thread::scope(|scope| scope.spawn(|| store.read()).join().unwrap());
    assert_eq!((value(elsewhere.view(), "a"), value(txn.view(), "a")), (Some(1), Some(2)));
}

#[test]
fn a_panic_aborts_the_transaction_and_frees_the_writer() {
    let store = store_of([("a", 1)]);
    let watch = watching(&store, |view| view.all(&ITEMS).count());
    let message = panic_message(|| {
        let mut txn = store.write();
        txn.put(&ITEMS, ("b", 1)).unwrap();
        txn.update(&ITEMS, "a", |_| panic!("midway"))
    });
    assert_eq!(message, "midway");
    assert_eq!(watch.fired(), None);
    assert_eq!(names(put(&store, &ITEMS, [("c", 1)]).view().all(&ITEMS)), ["a", "c"]);
}

#[test]
fn a_key_function_that_panics_leaves_the_transaction_as_it_was() {
    static ROWS: Table<(u8, u8), u8> = Table::new("rows", |row| row.0);
    static PLAIN: Index<(u8, u8), u8> = Index::new(&ROWS, "plain", |row| row.1);
    static INVERSE: Index<(u8, u8), u8> = Index::new(&ROWS, "inverse", |row| 100 / row.1);
    let store = Store::builder().table(&ROWS).index(&PLAIN).index(&INVERSE).build().unwrap();
    let mut txn = store.write();
    txn.put(&ROWS, (1, 5)).unwrap();
    assert!(panic_message(|| txn.put(&ROWS, (1, 0))).contains("divide by zero"));

    let snapshot = txn.commit();
    let view = snapshot.view();
    for rows in [view.all(&ROWS), view.all(&PLAIN), view.all(&INVERSE)] {
        assert!(rows.eq(&[(1, 5)]));
    }
}

#[test]
fn revisions_never_repeat_across_an_abort_or_a_replace() {
    let store = store_of([]);
    let write = |txn: &mut Txn<'_>| {
        txn.put(&ITEMS, ("a", 1)).unwrap();
        txn.view().stored(&ITEMS, "a").unwrap().revision()
    };
    let commit = |mut txn: Txn<'_>| (write(&mut txn), txn.commit()).0;
    let aborted = write(&mut store.write());
    let committed = commit(store.write());
    let aborted_replace = write(&mut store.replace());
    let restored = commit(store.replace());
    assert!([aborted, committed, aborted_replace, restored].is_sorted_by(|old, new| old < new));

    assert!(matches!(
        store.write().compare_and_swap(&ITEMS, committed, ("a", 2)),
        Err(WriteError::Stale { table: "items", expected, found, .. })
            if expected == committed && found == Some(restored),
    ));
}

#[test]
fn a_row_that_ends_as_it_began_keeps_its_revision_and_wakes_nobody() {
    let store = store_of([("a", 1)]);
    let revision = || store.read().view().stored(&ITEMS, "a").unwrap().revision();
    let (before, commits) = (revision(), store.stats().commits);
    let watch = watching(&store, |view| view.all(&BY_VALUE).count());
    let woken = watch.selectable();

    put(&store, &ITEMS, [("a", 1)]);
    put(&store, &ITEMS, [("a", 2), ("a", 1)]);
    assert_eq!((revision(), store.stats().commits), (before, commits));
    assert!(woken.is_empty());
}
