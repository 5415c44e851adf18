//! Derived tables: how they are declared, and the cases that the model does not reach.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use watchpost_store::{BuildError, Store, StoreBuilder, Table, UniqueIndex, View, WriteError};

use crate::support::*;

type Cell = (u32, u32);

static A: Table<Cell, u32> = Table::new("a", |cell| cell.0);
static B: Table<Cell, u32> = Table::new("b", |cell| cell.0);
static C: Table<Cell, u32> = Table::new("c", |cell| cell.0);
static B_VALUE: UniqueIndex<Cell, u32> = UniqueIndex::new(&B, "value", |cell| cell.1);

fn tables() -> StoreBuilder {
    Store::builder().table(&A).table(&B).table(&C).table(&NUMBERS)
}

fn copy(_: View<'_, '_>, cell: &Cell) -> Option<Cell> {
    Some(*cell)
}

fn cells(store: &Store, table: &Table<Cell, u32>) -> Vec<Cell> {
    store.read().view().all(table).copied().collect()
}

#[test]
fn a_bad_declaration_is_refused_by_name() {
    let error = |builder: StoreBuilder| builder.build().unwrap_err();
    let hanging = tables().derive(&C, &A, copy).derive(&A, &B, copy).derive(&B, &A, copy);
    assert!(matches!(error(hanging), BuildError::Cycle { table: "a" | "b", .. }));
    assert!(matches!(error(tables().derive(&A, &A, copy)), BuildError::Cycle { table: "a", .. }));
    let twice = tables().derive(&B, &A, copy).derive(&B, &C, copy);
    assert!(matches!(error(twice), BuildError::DerivedTwice { table: "b", .. }));
    let unique = tables().index(&B_VALUE).derive(&B, &A, copy);
    assert!(matches!(error(unique), BuildError::UniqueIndexOnDerived { index: "value", .. }));
    let missing = Store::builder().table(&A).derive(&B, &A, copy);
    assert!(matches!(error(missing), BuildError::Unregistered { table: "b", .. }));
    assert!(matches!(
        error(Store::builder().awaits(&A, "x")),
        BuildError::Unregistered { table: "a", .. }
    ));
}

#[test]
fn no_write_reaches_a_derived_table() {
    let store = tables().derive(&B, &A, copy).build().unwrap();
    for mut txn in
        [false, true].into_iter().map(|it| if it { store.replace() } else { store.write() })
    {
        let errors = [
            txn.put(&B, (1, 1)).err(),
            txn.delete_all(&B, |view| view.all(&B)).err(),
            txn.sync(&B, []).err(),
            txn.apply(&B, &[]).err(),
        ];
        assert!(errors.iter().all(|it| matches!(it, Some(WriteError::Derived { table: "b", .. }))));
    }
}

#[test]
fn a_row_under_another_key_aborts_the_commit() {
    let store = tables().derive(&B, &A, |_, cell| Some((cell.1, cell.0))).build().unwrap();
    assert!(panic_message(|| put(&store, &A, [(1, 2)])).contains("must have the primary key"));
    put(&store, &A, [(3, 3)]);
    assert_eq!([cells(&store, &A), cells(&store, &B)], [[(3, 3)]; 2]);
}

/// Each cell names another, and its derived row is one more than that one's.
fn depths() -> Store {
    let depth = |view: View<'_, '_>, cell: &Cell| {
        Some((cell.0, view.get(&B, cell.1).map_or(0, |it| it.1 + 1)))
    };
    tables().derive(&B, &A, depth).build().expect("the schema is valid")
}

#[test]
fn rows_may_read_their_own_table_in_any_order_but_not_in_a_circle() {
    let store = depths();
    put(&store, &A, (0..60).map(|n| (n, n + 1)));
    let expected = Vec::from_iter((0..60).map(|n| (n, 59 - n)));
    assert_eq!(cells(&store, &B), expected);
    assert!(
        panic_message(|| put(&store, &A, [(59, 0)]))
            .contains("`b` depend on each other in a circle")
    );
    assert_eq!(cells(&store, &B), expected);
}

#[test]
fn a_function_may_count_on_a_table_that_is_declared_after_it() {
    let builder =
        tables().derive(&B, &A, |view, cell| Some(*view.get(&C, cell.0).expect("it is there")));
    let store = builder.derive(&C, &A, |_, cell| (cell.1 > 0).then_some(*cell)).build().unwrap();
    put(&store, &A, [(1, 5)]);
    assert_eq!(cells(&store, &B), [(1, 5)]);
    assert!(panic_message(|| put(&store, &A, [(1, 0)])).contains("it is there"));
}

#[test]
fn even_an_untracked_read_or_a_leaked_iterator_keeps_its_row_true() {
    let builder = tables().derive(&B, &A, |view, cell| {
        let mut numbers = std::mem::ManuallyDrop::new(view.untracked().all(&NUMBERS));
        Some((cell.0, *numbers.next()?))
    });
    let store = builder.build().unwrap();
    put(&store, &A, [(1, 0)]);
    put(&store, &NUMBERS, [7]);
    assert_eq!(cells(&store, &B), [(1, 7)]);
}

#[test]
fn among_many_ranges_only_those_that_hold_a_written_row_run_again() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&runs);
    let builder = tables().derive(&B, &A, move |view, &(from, to)| {
        counted.fetch_add(1, Ordering::Relaxed);
        Some((from, view.range(&NUMBERS, from..to).count() as u32))
    });
    let store = builder.build().unwrap();
    put(&store, &A, (0..2000).map(|n| (n, n + 10)));
    for (numbers, expected) in [(vec![1024], 10), (vec![255, 257, 5000], 12), (vec![2008], 1)] {
        runs.store(0, Ordering::Relaxed);
        put(&store, &NUMBERS, numbers);
        assert_eq!(runs.load(Ordering::Relaxed), expected);
    }
    assert_eq!(cells(&store, &B).iter().map(|cell| cell.1).sum::<u32>(), 31);
}

#[test]
fn readiness_names_what_is_awaited_and_refuses_other_names() {
    let store = tables().awaits(&A, "west").awaits(&A, "east").build().unwrap();
    let stats = store.stats();
    assert_eq!((stats.tables.len(), stats.commits), (4, 0));
    let watch = watching(&store, |view| assert!(!view.is_ready(&A) && view.is_ready(&B)));

    let mut txn = store.write();
    assert!(matches!(txn.mark_ready(&A, "East"), Err(WriteError::NotAwaited { .. })));
    assert!(matches!(txn.mark_ready(&B, "east"), Err(WriteError::NotAwaited { .. })));
    txn.mark_ready(&A, "east").unwrap();
    assert_eq!((txn.commit().view().awaited(&A), watch.fired()), (vec!["west"], None));
    assert_eq!(store.replace().commit().view().awaited(&A), ["east", "west"]);
}

#[test]
fn rows_that_would_hold_each_other_up_are_refused_even_if_they_settle() {
    let reachable = |view: View<'_, '_>, cell: &Cell| {
        let is_root = view.get(&NUMBERS, cell.0).is_some();
        (is_root | view.get(&B, cell.1).is_some()).then_some(*cell)
    };
    let store = tables().derive(&B, &A, reachable).build().unwrap();
    put(&store, &NUMBERS, [1]);
    put(&store, &A, [(1, 0), (2, 1)]);
    assert!(panic_message(|| put(&store, &A, [(1, 2)])).contains("in a circle"));
    // A chain may turn round in one commit.
    put(&store, &A, [(1, 2), (2, 0)]);
    assert_eq!(cells(&store, &B), [(1, 2)]);
}

#[test]
fn a_long_chain_takes_a_few_runs_for_each_row_whichever_way_it_points() {
    for step in [1, u32::MAX] {
        let runs = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&runs);
        let builder = tables().derive(&B, &A, move |view, cell| {
            counted.fetch_add(1, Ordering::Relaxed);
            Some((cell.0, view.get(&B, cell.1).map_or(0, |it| it.1 + 1)))
        });
        let store = builder.build().unwrap();
        put(&store, &A, (1..=500_u32).map(|n| (n, n.wrapping_add(step))));
        assert_eq!(cells(&store, &B).iter().map(|cell| cell.1).max(), Some(499));
        assert!(runs.load(Ordering::Relaxed) <= 6 * 500, "{runs:?}");
    }
}

#[test]
fn a_panic_that_comes_of_a_table_yet_to_be_derived_does_not_count() {
    static D: Table<Cell, u32> = Table::new("d", |cell| cell.0);
    let builder = tables().table(&D).derive(&B, &A, |view, cell| view.get(&C, cell.0).copied());
    let builder = builder
        .derive(&C, &A, copy)
        .derive(&D, &A, |view, cell| Some(*view.get(&B, cell.0).unwrap()));
    let store = builder.build().unwrap();
    put(&store, &A, [(1, 5)]);
    assert_eq!(cells(&store, &D), [(1, 5)]);
}

#[test]
fn a_function_may_not_read_a_live_query() {
    let live = store_of([]).live(|_| 1);
    let store = tables().derive(&B, &A, move |_, cell| Some((cell.0, *live.clone().get().ok()?)));
    let store = store.build().unwrap();
    assert!(panic_message(|| put(&store, &A, [(1, 1)])).contains("may not read a live query"));
}
