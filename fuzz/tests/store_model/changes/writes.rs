//! One operation, on a transaction and on the model.

use std::collections::BTreeSet;

use watchpost_fuzz::Reached;
use watchpost_store::{Synced, Txn, WriteError};

use super::schema::*;
use super::steps::Op;

/// `committed` is the store's newest version.
pub fn apply(op: &Op, txn: &mut Txn<'_>, model: &mut Model, committed: &Model, reached: &Reached) {
    match op {
        Op::Put(table, row) => {
            let mut others = model.written[0].values().filter(|node| node.id != row.id);
            let clashes = *table == 0 && others.any(|node| node.value == row.value);
            assert_eq!(txn.put(TABLES[*table], *row).is_err(), clashes);
            model.written[*table].extend((!clashes).then_some((row.id, *row)));
        }
        Op::Delete(table, id) => {
            let old = txn.delete(TABLES[*table], *id).expect("the table is written");
            assert_eq!(old.map(|row| *row), model.written[*table].remove(id));
        }
        Op::Sync(table, rows) => {
            let outcome = txn.sync(TABLES[*table], rows.clone());
            follow_sync(outcome, model, *table, Rows::new(), rows, reached);
        }
        Op::SyncNode(node, rows) => {
            let outcome = txn.sync_part(&TASKS, |view| view.list(&BY_NODE, *node), rows.clone());
            let mut kept = model.written[1].clone();
            kept.retain(|_, task| task.link != *node);
            follow_sync(outcome, model, 1, kept, rows, reached);
        }
        Op::Rotate => {
            let nodes = model.written[0].values();
            let pairs = nodes.clone().zip(nodes.cycle().skip(1));
            let rows = Vec::from_iter(pairs.map(|(node, next)| Row { value: next.value, ..*node }));
            reached.note_if("unique keys traded", rows.len() > 1);
            follow_sync(txn.sync(&NODES, rows.clone()), model, 0, Rows::new(), &rows, reached);
        }
        Op::Relist => {
            txn.delete_all(&NODES, |view| view.all(&NODES)).expect("the table is written");
            model.written[0]
                .values()
                .rev()
                .for_each(|it| txn.insert(&NODES, *it).expect("it fits"));
            reached.note_if("source row moved", model.written[0].len() > 2);
        }
        Op::Flood => {
            let task = |id| Op::Put(1, Row { id, link: id % 16, value: u32::from(id % 3) });
            (20..60).for_each(|id| apply(&task(id), txn, model, committed, reached));
        }
        Op::MarkReady(source) => {
            let (table, name) = SOURCES[*source];
            txn.mark_ready(TABLES[table], name).expect("the source is awaited");
            model.loaded.insert(*source);
        }
        Op::ReadDerived => {
            let (before, now) = (committed.tables(), model.tables());
            for (at, table) in TABLES.into_iter().enumerate() {
                assert_eq!(plain(&txn.changes(table)), diff(&before[at], &now[at]), "{table:?}");
                assert!(txn.view().all(table).eq(now[at].values()), "{table:?}");
            }
            assert_eq!(TABLES.map(|table| txn.view().is_ready(table)), model.readiness());
            assert!(matches!(txn.delete(&USED, 0), Err(WriteError::Derived { .. })));
            reached.note_if("derived rows read in the transaction", before[2] != now[2]);
        }
    }
}

fn follow_sync(
    outcome: Result<Synced, WriteError>,
    model: &mut Model,
    table: usize,
    mut wanted: Rows,
    rows: &[Row],
    reached: &Reached,
) {
    let distinct =
        |part: fn(&Row) -> u32| BTreeSet::from_iter(rows.iter().map(part)).len() == rows.len();
    reached.note_if("sync refused", outcome.is_err());
    if !distinct(|row| row.id.into()) {
        return assert!(matches!(outcome, Err(WriteError::RepeatedKey { .. })));
    }
    if table == 0 && !distinct(|row| row.value) {
        return assert!(matches!(outcome, Err(WriteError::NotUnique { .. })));
    }
    wanted.extend(rows.iter().map(|row| (row.id, *row)));
    let changes = diff(&model.written[table], &wanted);
    let count =
        |sides| changes.iter().filter(|it| (it.0.is_some(), it.1.is_some()) == sides).count();
    let Synced { inserted, updated, deleted, .. } = outcome.expect("the rows fit");
    assert_eq!(
        [inserted, updated, deleted],
        [(false, true), (true, true), (true, false)].map(count)
    );
    model.written[table] = wanted;
}
