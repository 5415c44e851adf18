//! Mistakes are reported in words that say what to fix.

use std::sync::{Arc, Mutex};

use watchpost_store::{Index, Live, Store, StoreBuilder, Table};

use crate::support::*;

/// Named like a registered table, which must not be mistaken for it.
static IMPOSTOR: Table<Item, String> = Table::new("items", |(name, _)| name);
static SECOND_BY_VALUE: Index<Item, i64> = Index::new(&ITEMS, "value", |(_, value)| -value);

#[test]
fn reading_an_unregistered_handle_panics_with_its_name() {
    let snapshot = store_of([]).read();
    assert_eq!(
        panic_message(|| snapshot.view().get(&IMPOSTOR, "a")),
        "table `items` is not registered in this store; pass it to the `StoreBuilder`",
    );
    assert!(
        panic_message(|| snapshot.view().all(&SECOND_BY_VALUE))
            .starts_with("index `value` of table `items` is not registered"),
    );
}

#[test]
fn writing_an_unregistered_table_fails_and_the_transaction_goes_on() {
    let store = store_of([]);
    let mut txn = store.write();
    let errors = [
        txn.put(&IMPOSTOR, ("a", 1)).unwrap_err(),
        txn.delete(&IMPOSTOR, "a").unwrap_err(),
        txn.delete_all(&IMPOSTOR, |view| view.all(&IMPOSTOR)).unwrap_err(),
    ];
    let message = "table `items` is not registered in this store; pass it to `StoreBuilder::table`";
    assert_eq!(errors.map(|error| error.to_string()), [message; 3]);
    txn.put(&ITEMS, ("b", 1)).unwrap();
    assert_eq!(names(txn.commit().view().all(&ITEMS)), ["b"]);
}

#[test]
fn a_bad_schema_is_refused_with_the_names_at_fault() {
    let error = |builder: StoreBuilder| builder.build().unwrap_err().to_string();
    let items = || Store::builder().table(&ITEMS);
    assert_eq!(
        error(items().table(&IMPOSTOR)),
        "two tables are named `items`, or one was added twice"
    );
    assert_eq!(
        error(items().table(&ITEMS)),
        "two tables are named `items`, or one was added twice"
    );
    assert_eq!(
        error(items().index(&BY_VALUE).index(&SECOND_BY_VALUE)),
        "table `items` has two indexes named `value`",
    );
    for builder in [Store::builder(), Store::builder().table(&IMPOSTOR)] {
        assert_eq!(
            error(builder.index(&BY_VALUE)),
            "index `value` belongs to table `items`, which is not registered",
        );
    }
}

#[test]
fn a_second_transaction_on_one_thread_panics_instead_of_hanging() {
    let store = store_of([]);
    let mut txn = store.write();
    let message =
        "this thread already has a write transaction on this store; commit or drop it first";
    assert_eq!([panic_message(|| store.write()), panic_message(|| store.replace())], [message; 2]);

    txn.put(&ITEMS, ("a", 1)).unwrap();
    assert_eq!(value(store_of([("a", 2)]).read().view(), "a"), Some(2));
    assert_eq!(value(txn.commit().view(), "a"), Some(1));
}

#[test]
fn a_live_query_that_reads_itself_panics_instead_of_hanging() {
    let store = store_of([]);
    let slot = Arc::new(Mutex::new(None::<Live<bool>>));
    let itself = Arc::clone(&slot);
    let mut live = store.live(move |_| itself.lock().unwrap().take().unwrap().get().is_ok());
    *slot.lock().unwrap() = Some(live.clone());
    assert_eq!(panic_message(|| live.get()), "a live query may not read its own result");
}
