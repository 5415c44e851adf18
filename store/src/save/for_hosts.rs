//! For the catalog, which pins this crate's version. Any release may change what is here.
//!
//! A *host* keeps its own tables in a store beside a *guest's*, and saves them in its own way.

use watchpost_internals::Span;
pub use watchpost_internals::prefetch::{prefetch_all, prefetch_line};

pub use super::contents::Contents;
pub use super::file::replace_file;
pub use super::frames::Magic;
pub use super::loading::Loading;
pub use super::sections::{SectionReader, SectionWriter};
use crate::change::changes_between;
use crate::handle::sealed::Identified;
use crate::key::encode;
use crate::slots::Slots;
use crate::{BuildError, Change, Key, Snapshot, Store, StoreBuilder, Table, Txn, View, WriteError};

/// A store of the guest's tables and those that `host` adds.
pub fn build(
    guest: StoreBuilder,
    host: impl FnOnce(StoreBuilder) -> StoreBuilder,
) -> Result<Store, BuildError> {
    let store = guest.build_hosted(host)?;
    let state = store.read().0;
    let undeclared = state.undeclared(state.declarations().hosts.start);
    undeclared.map_or(Ok(store), |table| Err(BuildError::Undeclared { table }))
}

/// Makes `txn` refuse writes to the host's tables, or take them again.
pub fn reserve(txn: &mut Txn<'_>, is_reserved: bool) {
    txn.reserved = if is_reserved { txn.view().state.declarations().hosts.clone() } else { 0..0 };
}

/// The tables as `txn` has them now, to read while it goes on. Derived ones may be out of date.
pub fn checkpoint(txn: &mut Txn<'_>) -> Snapshot {
    txn.checkpoint()
}

/// Fills an empty table of a [`Loading`] with its rows in `source`. Where both stores give the table
/// the same indexes, those are shared and not built again. So are the rows, if their revisions are
/// above [`Loading::given_out`].
pub fn copy_table<R: Clone + PartialEq + Send + Sync + 'static, K: Key>(
    txn: &mut Txn<'_>,
    table: &Table<R, K>,
    source: View<'_, 'static>,
    given_out: u64,
) -> Result<(), WriteError> {
    txn.copy_table(table, source, given_out)
}

/// One version of one table, to diff against. Like a follower, it holds no other table.
#[expect(missing_debug_implementations, reason = "rows stay out of logs")]
pub struct Mark<R>(Slots<R>);

impl<R: PartialEq + 'static> Mark<R> {
    /// Watches nothing.
    pub fn of<K: Key>(view: View<'_, '_>, table: &Table<R, K>) -> Self {
        Self(view.open::<R>(table.identity()).1.rows.clone())
    }

    /// As [`Snapshot::changes_since`].
    pub fn changes_since(&self, older: &Self) -> Vec<Change<R>> {
        changes_between(&older.0, &self.0)
    }
}

/// Equal in two snapshots of a store only if `table` is. Unlike a [`Mark`], it keeps no row alive.
pub fn last_write<R: 'static, K: Key>(view: View<'_, '_>, table: &Table<R, K>) -> u64 {
    view.open::<R>(table.identity()).1.written_at
}

/// Whether `table` is the guest's.
#[track_caller]
pub fn is_guests<R, K: Key>(view: View<'_, '_>, table: &Table<R, K>) -> bool {
    view.state.schema.expect_place(table.identity()).table < view.state.declarations().hosts.start
}

/// Returns once the commit that made `snapshot` has fired all its sets and queued all their jobs,
/// which it does just after it becomes visible.
pub fn wait_until_fired(snapshot: &Snapshot) {
    snapshot.0.schema.store.registry().wait_for_commit();
}

/// Whether `view` is the one given to a derived table's function.
pub fn is_deriving(view: View<'_, '_>) -> bool {
    view.is_deriving()
}

/// The guest's tables that a commit would now change. A change of readiness counts for them all.
pub fn changed_tables(txn: &Txn<'_>) -> Vec<&'static str> {
    let state = txn.view().state;
    let mut readiness = state.schema.definition.listed_tables..state.tables.len();
    let is_all = readiness.any(|table| txn.has_changed(table));
    let guests = 0..state.declarations().hosts.start;
    guests.filter(|it| is_all || txn.has_changed(*it)).map(|it| state.tables[it].name()).collect()
}

/// The guest's tables that a load may not give back as they were. If any is transient, those are
/// all but the saved ones.
pub fn unrestored_tables(view: View<'_, '_>) -> Vec<&'static str> {
    let (state, guests) = (view.state, 0..view.state.declarations().hosts.start);
    let loses_rows = guests.clone().any(|table| state.is_transient(table));
    let unsaved = guests.filter(|table| loses_rows && !state.is_saved(*table));
    unsaved.map(|table| state.tables[table].name()).collect()
}

/// Whether both are of one store, with no replace between them.
pub fn has_same_origin(one: &Snapshot, other: &Snapshot) -> bool {
    one.0.schema.id == other.0.schema.id && one.generation() == other.generation()
}

/// Inserts rows whose keys differ from each other's, and from all that the table has had in `txn`.
pub fn insert_new<R: Send + Sync + 'static, K: Key>(
    txn: &mut Txn<'_>,
    table: &Table<R, K>,
    rows: impl IntoIterator<Item = R>,
) -> Result<(), WriteError> {
    txn.insert_new(table, rows)
}

/// As a `get` and then a `put` of what `make` gives, with one lookup. Returns whether it gave a row,
/// which must have `key`.
pub fn put_with<R: PartialEq + Send + Sync + 'static, K: Key>(
    txn: &mut Txn<'_>,
    table: &Table<R, K>,
    key: K::Ref<'_>,
    make: impl FnOnce(Option<&R>) -> Option<R>,
) -> Result<bool, WriteError> {
    txn.put_with(table, key, make)
}

/// As a `get` of each key, of which there should be few enough to fit the cache. Their misses overlap.
pub fn get_each<'s, 'k, R: 'static, K: Key>(
    view: View<'s, '_>,
    table: &Table<R, K>,
    keys: impl Iterator<Item = K::Ref<'k>>,
) -> Vec<Option<&'s R>> {
    let keys = Vec::from_iter(keys.map(|key| encode::<K>(&key)));
    let (index, data) = view.open::<R>(table.identity());
    data.prefetch(&keys);
    let get = |key| {
        let row = data.find_primary(&key).map(|(_, row)| &**row);
        view.record(index, row.iter().count(), || Span::Key(key));
        row
    };
    keys.into_iter().map(get).collect()
}
