//! A small schema, and shorthands for saving it.

use serde::{Deserialize, Serialize};
use watchpost_store::{
    Index, Key, Revision, SaveError, Snapshot, Store, StoreBuilder, Table, UniqueIndex, WriteError,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: u32,
    pub owner: String,
    pub ticket: Option<u32>,
}

pub static TASKS: Table<Task, u32> = Table::new("tasks", |task| task.id);
pub static BY_OWNER: Index<Task, String> = Index::new(&TASKS, "owner", |task| &task.owner);
pub static BY_TICKET: UniqueIndex<Task, u32> =
    UniqueIndex::optional(&TASKS, "ticket", |task| task.ticket);
pub static OWNERS: Table<String, String> = Table::new("owners", |owner| owner);
/// Each owner's number of tasks.
pub static LOAD: Table<(String, usize), String> = Table::new("load", |load| &load.0);
pub static CACHE: Table<&str, String> = Table::new("cache", |entry| entry);

pub fn task(id: u32, owner: &str) -> Task {
    Task { id, owner: owner.into(), ticket: None }
}

pub fn schema() -> StoreBuilder {
    let tasks = Store::builder().saved_table(&TASKS).index(&BY_OWNER).index(&BY_TICKET);
    let tables = tasks.saved_table(&OWNERS).table(&LOAD).transient_table(&CACHE);
    let derived = tables.derive(&LOAD, &OWNERS, |view, owner| {
        Some((owner.clone(), view.list(&BY_OWNER, owner).count()))
    });
    derived.awaits(&TASKS, "tracker").awaits(&CACHE, "warm-up")
}

pub fn built(builder: StoreBuilder) -> Store {
    builder.build().expect("the schema is valid")
}

pub fn new_store() -> Store {
    built(schema())
}

pub fn put<R, K: Key>(store: &Store, table: &Table<R, K>, row: R) -> Revision
where
    R: Clone + PartialEq + Send + Sync + 'static,
{
    let mut txn = store.write();
    txn.put(table, row.clone()).expect("the row is accepted");
    txn.commit().view().stored(table, table.key(&row)).expect("it was put").revision()
}

pub fn sample() -> Store {
    let store = new_store();
    put(&store, &OWNERS, "ida".into());
    put(&store, &TASKS, Task { ticket: Some(7), ..task(1, "ida") });
    put(&store, &TASKS, task(2, "omar"));
    put(&store, &CACHE, "warm");
    let mut txn = store.write();
    txn.mark_ready(&TASKS, "tracker").expect("it is awaited");
    txn.mark_ready(&CACHE, "warm-up").expect("it is awaited");
    txn.commit();
    store
}

pub fn bytes_of(store: &Store) -> Vec<u8> {
    let mut bytes = Vec::new();
    store.read().write_to(&mut bytes).expect("the store can be saved");
    bytes
}

pub fn load(store: &Store, bytes: &[u8]) -> Snapshot {
    store.load_from(bytes).expect("the file is sound")
}

pub fn reloaded(bytes: &[u8]) -> Store {
    let store = new_store();
    load(&store, bytes);
    store
}

pub fn refusal(bytes: &[u8]) -> SaveError {
    new_store().load_from(bytes).expect_err("the input is bad")
}

/// The rows, with their revisions.
pub fn stamped<R: Clone + 'static, K: Key>(
    store: &Store,
    table: &Table<R, K>,
) -> Vec<(R, Revision)> {
    store.read().view().all(table).stored().map(|it| (R::clone(it), it.revision())).collect()
}

/// Whether a compare-and-swap of task `id` at `revision` would be accepted.
pub fn accepts(store: &Store, id: u32, revision: Revision) -> bool {
    match store.write().compare_and_swap(&TASKS, revision, task(id, "swapped")) {
        Ok(()) => true,
        Err(WriteError::Stale { .. }) => false,
        Err(other) => panic!("{other}"),
    }
}

/// Each piece, followed by the checksum of all the pieces so far.
pub fn checksummed(pieces: &[&[u8]]) -> Vec<u8> {
    let (mut bytes, mut sum) = (Vec::new(), crc32fast::Hasher::new());
    for piece in pieces {
        sum.update(piece);
        bytes.extend(piece.iter().copied().chain(sum.clone().finalize().to_le_bytes()));
    }
    bytes
}

/// A sound file with these lines.
pub fn file_of(lines: &str) -> Vec<u8> {
    let length = (lines.len() as u32).to_le_bytes();
    checksummed(&[b"WPSTOR\r\n\x01\0\0\0", &length, lines.as_bytes(), &[0; 4]])
}
