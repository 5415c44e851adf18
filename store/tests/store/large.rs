//! Tables that are large enough for the hints to be sharded, with keys that the indexes cut short.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use watchpost_store::{Index, Snapshot, Store, Table};

use crate::support::*;

type Row = (String, u8);
type Model = BTreeMap<String, u8>;

static ROWS: Table<Row, String> = Table::new("rows", |row| &row.0);
static BY_GROUP: Index<Row, u8> = Index::new(&ROWS, "group", |row| row.1);

const IDS: u32 = 12_000;

fn new_store() -> Store {
    Store::builder().table(&ROWS).index(&BY_GROUP).build().expect("the schema is valid")
}

/// IDs come in threes that differ only in their last byte.
fn id(number: u32) -> String {
    format!("{:032x}-{}", fastrand::Rng::with_seed((number / 3).into()).u128(..), number % 3)
}

fn assert_holds(snapshot: &Snapshot, model: &Model, ids: &[String]) {
    let view = snapshot.view();
    assert!(ids.iter().all(|id| view.get(&ROWS, id).map(|row| &row.1) == model.get(id)));
    assert!(view.all(&ROWS).map(|row| (&row.0, &row.1)).eq(model));
    let group = || model.iter().filter(|(_, group)| **group == 1).map(|(id, _)| id);
    assert!(view.list(&BY_GROUP, 1).rev().map(|row| &row.0).eq(group().rev()));
    assert_eq!(view.list(&BY_GROUP, 1).count(), group().count());
}

#[test]
fn every_version_stays_right_as_a_table_grows_and_shrinks_through_aborts_and_forks() {
    let (mut random, ids) = (fastrand::Rng::with_seed(1), Vec::from_iter((0..IDS).map(id)));
    let (mut store, mut model, mut versions) = (new_store(), Model::new(), Vec::new());
    let phases =
        [(0.9, 40), (0.9, 4000), (0.5, 7), (0.02, 900), (0.02, 6000), (0.0, 6000), (0.8, 300)];
    for (phase, (share_of_puts, size)) in phases.into_iter().enumerate() {
        for round in 0..6 {
            let (mut txn, mut drafted) = (store.write(), model.clone());
            for _ in 0..size {
                let (id, group) = (&ids[random.usize(..ids.len())], random.u8(..3));
                let (old, expected) = match random.f32() < share_of_puts {
                    true => {
                        (txn.put(&ROWS, (id.clone(), group)), drafted.insert(id.clone(), group))
                    }
                    false => (txn.delete(&ROWS, id), drafted.remove(id)),
                };
                assert_eq!(old.unwrap().map(|row| row.1), expected);
            }
            if round != 2 {
                (_, model) = (txn.commit(), drafted);
            }
        }
        assert_holds(&store.read(), &model, &ids);
        versions.push((store.clone(), store.read(), model.clone()));
        if phase % 3 == 1 {
            store = store.read().fork();
        }
    }
    versions.iter().for_each(|(_, snapshot, model)| assert_holds(snapshot, model, &ids));
}

#[test]
fn a_reader_finds_all_its_rows_while_a_writer_moves_their_hints() {
    let (store, ids) = (new_store(), Vec::from_iter((0..300).map(id)));
    let ((kept, churned), is_done) = (ids.split_at(100), AtomicBool::new(false));
    put(&store, &ROWS, ids.iter().map(|id| (id.clone(), 0)));
    thread::scope(|scope| {
        scope.spawn(|| {
            for id in churned.iter().cycle().take(6000) {
                delete(&store, &ROWS, id);
                put(&store, &ROWS, [(id.clone(), 0)]);
            }
            is_done.store(true, Ordering::Relaxed);
        });
        while !is_done.load(Ordering::Relaxed) {
            let snapshot = store.read();
            let found =
                |ids: &[String]| ids.iter().filter_map(|id| snapshot.view().get(&ROWS, id)).count();
            assert_eq!(
                (found(kept), found(churned) + kept.len()),
                (100, snapshot.view().len(&ROWS))
            );
        }
    });
}
