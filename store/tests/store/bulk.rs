//! Large commits and long scans, which take paths of their own.

use watchpost_store::{Index, Store, Table, UniqueIndex, WriteError};

use crate::support::{BY_VALUE, ITEMS, NUMBERS, put, store_of, watching};

const MANY: u32 = 10_000;

#[test]
fn an_old_snapshot_gets_its_own_rows_after_their_places_have_gone_to_others() {
    static PAIRS: Table<(u32, u32), u32> = Table::new("pairs", |pair| pair.0);
    let store = Store::builder().table(&PAIRS).build().unwrap();
    let mut snapshots = Vec::new();
    // Each round moves half the keys to other places, and some rounds change the table's size.
    for (round, keys) in (0..).zip([0..900, 450..1350, 0..900, 800..3000, 2990..3000, 0..900]) {
        let mut txn = store.write();
        txn.delete_all(&PAIRS, |view| view.all(&PAIRS)).unwrap();
        keys.clone().for_each(|key| txn.insert(&PAIRS, (key, round)).unwrap());
        snapshots.push((txn.commit(), round, keys));

        let mut aborted = store.write();
        aborted.delete_where(&PAIRS, |view| view.all(&PAIRS), |pair| pair.0 % 2 == 0).unwrap();
        aborted.put(&PAIRS, (3000, round)).unwrap();
    }
    for (snapshot, round, keys) in snapshots {
        for key in 0..=3000 {
            let expected = keys.contains(&key).then_some((key, round));
            assert_eq!(snapshot.view().get(&PAIRS, key), expected.as_ref());
        }
    }
}

#[test]
fn a_bulk_commit_fires_exactly_the_sets_that_it_affects_whether_or_not_any_is_armed() {
    for armed in [false, true] {
        let store = store_of([("moved", 1), ("kept", 2)]);
        let sets = [
            (watching(&store, |view| view.get(&NUMBERS, 0).is_some()), true),
            (watching(&store, |view| view.range(&NUMBERS, MANY - 1..).count()), true),
            (watching(&store, |view| view.list(&BY_VALUE, 1).count()), true),
            (watching(&store, |view| view.list(&BY_VALUE, 2).count()), false),
            (watching(&store, |view| view.range(&NUMBERS, MANY..).count()), false),
        ];
        let _armed = armed.then(|| Vec::from_iter(sets.iter().map(|(set, _)| set.selectable())));

        let mut txn = store.write();
        (0..MANY).for_each(|number| txn.insert(&NUMBERS, number).unwrap());
        txn.put(&ITEMS, ("moved", 3)).unwrap();
        txn.commit();

        assert_eq!(store.stats().wakeups, if armed { 3 } else { 0 });
        for (number, (set, must_fire)) in sets.iter().enumerate() {
            assert_eq!(set.fired().is_some(), *must_fire, "set {number}, armed: {armed}");
        }
    }
}

#[test]
fn a_long_scan_from_both_ends_meets_each_row_once_wherever_it_turns() {
    let snapshot = put(&store_of([]), &NUMBERS, 0..150);
    for from_front in 0..=150 {
        let mut rows = snapshot.view().all(&NUMBERS).copied();
        assert!(rows.by_ref().take(from_front as usize).eq(0..from_front));
        assert!(rows.by_ref().rev().eq((from_front..150).rev()));
        assert_eq!(rows.next(), None);
    }
}

#[test]
fn rows_that_a_scan_fetched_ahead_are_not_watched() {
    let store = store_of([]);
    put(&store, &NUMBERS, (0..200).map(|number| number * 2));
    let watch = watching(&store, |view| view.all(&NUMBERS).take(10).count());
    put(&store, &NUMBERS, [19]);
    assert!(watch.fired().is_none());
    put(&store, &NUMBERS, [17]);
    assert!(watch.fired().is_some());
}

#[test]
fn a_long_run_of_scattered_inserts_is_seen_by_its_own_reads_checks_and_deletes() {
    static CODES: Table<(u32, u32), u32> = Table::new("codes", |(id, _)| *id);
    static BY_CODE: UniqueIndex<(u32, u32), u32> = UniqueIndex::new(&CODES, "code", |row| row.1);
    static BY_GROUP: Index<(u32, u32), u32> = Index::new(&CODES, "group", |row| row.0 % 100);

    let store = Store::builder().table(&CODES).index(&BY_CODE).index(&BY_GROUP).build().unwrap();
    let watch = watching(&store, |view| view.list(&BY_GROUP, 7).count());
    let mut txn = store.write();
    for step in 0..5000 {
        let id = step * 7919 % 5000;
        txn.insert(&CODES, (id, id)).unwrap();
        assert!(matches!(txn.insert(&CODES, (id, 9999)), Err(WriteError::Exists { .. })));
        assert!(matches!(txn.put(&CODES, (9999, id)), Err(WriteError::NotUnique { .. })));
        if step % 1100 == 0 {
            assert_eq!(txn.view().all(&BY_GROUP).count(), step as usize + usize::from(step < 4000));
        }
        if step == 4000 {
            assert!(txn.delete(&CODES, id).unwrap().is_some());
        }
    }
    assert_eq!((store.read().view().all(&BY_GROUP).count(), watch.fired()), (0, None));

    let mut expected = Vec::from_iter((0..5000).filter(|id| *id != 4000 * 7919 % 5000));
    expected.sort_by_key(|id| (id % 100, *id));
    assert_eq!(Vec::from_iter(txn.commit().view().all(&BY_GROUP).map(|row| row.0)), expected);
    assert!(watch.fired().is_some());
}
