//! A small schema, and shorthands for using it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use watchpost_store::{Index, Key, Rows, Snapshot, Store, Table, View, WatchSet};

pub type Item = (&'static str, i64);

pub static ITEMS: Table<Item, String> = Table::new("items", |(name, _)| name);
pub static BY_VALUE: Index<Item, i64> = Index::new(&ITEMS, "value", |(_, value)| *value);
pub static NUMBERS: Table<u32, u32> = Table::new("numbers", |number| *number);

pub fn store_of(items: impl IntoIterator<Item = Item>) -> Store {
    let builder = Store::builder().table(&ITEMS).index(&BY_VALUE).table(&NUMBERS);
    let store = builder.build().expect("the schema is valid");
    put(&store, &ITEMS, items);
    store
}

pub fn put<R, K: Key>(
    store: &Store,
    table: &Table<R, K>,
    rows: impl IntoIterator<Item = R>,
) -> Snapshot
where
    R: PartialEq + Send + Sync + 'static,
{
    let mut txn = store.write();
    for row in rows {
        txn.put(table, row).expect("the row is accepted");
    }
    txn.commit()
}

pub fn delete<R: Send + Sync + 'static, K: Key>(
    store: &Store,
    table: &Table<R, K>,
    key: K::Ref<'_>,
) {
    let mut txn = store.write();
    assert!(txn.delete(table, key).expect("the table is registered").is_some());
    txn.commit();
}

/// A set that holds the reads that `read` makes of the newest snapshot.
pub fn watching<T>(store: &Store, read: impl FnOnce(View<'_, '_>) -> T) -> WatchSet {
    let watch = WatchSet::new();
    read(store.read().watching(&watch));
    watch
}

pub fn value(view: View<'_, '_>, name: &str) -> Option<i64> {
    view.get(&ITEMS, name).map(|(_, value)| *value)
}

pub fn names(rows: Rows<'_, '_, Item>) -> Vec<&'static str> {
    rows.map(|(name, _)| *name).collect()
}

/// The armed sets, and the spans that are registered.
pub fn armed(store: &Store) -> (usize, usize) {
    let stats = store.stats();
    (stats.armed_sets, stats.registered_spans)
}

#[track_caller]
pub fn panic_message<T>(action: impl FnOnce() -> T) -> String {
    let Err(panic) = catch_unwind(AssertUnwindSafe(action)) else { panic!("it did not panic") };
    match panic.downcast::<&str>() {
        Ok(message) => (*message).to_owned(),
        Err(other) => *other.downcast().expect("a panic carries a message"),
    }
}
