//! The statics by which a program declares its tables and indexes, and later names them.

use std::fmt;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use watchpost_watch::for_stores::IndexName;

use crate::key::{Encoder, Key};

/// A table of rows `R`, ordered by their primary key `K`.
///
/// Declare it as a `static`; a `const` has no address to know it by. It holds no data, so several stores can share it.
///
/// ```
/// use watchpost_store::Table;
///
/// struct Seat {
///     room: String,
///     number: u16,
/// }
///
/// static SEATS: Table<Seat, (String, u16)> = Table::new("seats", |seat| (&seat.room, seat.number));
/// ```
pub struct Table<R, K: Key> {
    identity: Identity,
    key: for<'a> fn(&'a R) -> K::Ref<'a>,
}

/// A second order on a table's rows. Rows with the same key follow their primary keys.
///
/// ```
/// use watchpost_store::{Index, Table, UniqueIndex};
///
/// struct User {
///     id: u64,
///     team: String,
///     email: Option<String>,
///     roles: Vec<String>,
/// }
///
/// static USERS: Table<User, u64> = Table::new("users", |user| user.id);
/// static BY_TEAM: Index<User, String> = Index::new(&USERS, "team", |user| &user.team);
/// static BY_EMAIL: UniqueIndex<User, String> =
///     UniqueIndex::optional(&USERS, "email", |user| user.email.as_deref());
/// static BY_ROLE: Index<User, String> =
///     Index::multi(&USERS, "role", |user, keys| user.roles.iter().for_each(|role| keys.add(role)));
/// ```
pub struct Index<R: 'static, K: Key> {
    identity: Identity,
    table: &'static dyn Primary<R>,
    keys: KeyFunction<R, K>,
}

/// An [`Index`] in which no two rows may share a key. A write that would break that is refused.
pub struct UniqueIndex<R: 'static, K: Key>(Index<R, K>);

enum KeyFunction<R, K: Key> {
    One(for<'a> fn(&'a R) -> K::Ref<'a>),
    Optional(for<'a> fn(&'a R) -> Option<K::Ref<'a>>),
    Multi(fn(&R, &mut Keys<'_, K>)),
}

/// Collects a row's keys for [`Index::multi`].
pub struct Keys<'k, K> {
    emit: &'k mut dyn FnMut(&mut Encoder),
    key: PhantomData<K>,
}

impl<R, K: Key> Table<R, K> {
    /// A table whose rows are identified by `key`.
    ///
    /// The key is borrowed from the row. To compute one, implement [`Key`] and do that in `encode`.
    pub const fn new(name: &'static str, key: for<'a> fn(&'a R) -> K::Ref<'a>) -> Self {
        Self { identity: Identity::new(name, None), key }
    }

    /// The table's name.
    pub const fn name(&self) -> &'static str {
        self.identity.name.table
    }

    /// A row's primary key, as [`View::get`](crate::View::get) and
    /// [`Txn::delete`](crate::Txn::delete) take it.
    #[inline]
    pub fn key<'a>(&self, row: &'a R) -> K::Ref<'a> {
        (self.key)(row)
    }
}

impl<R, K: Key> Index<R, K> {
    /// An index with one key for each row, borrowed from it. For a computed key use [`multi`](Self::multi).
    pub const fn new<P: Key>(
        table: &'static Table<R, P>,
        name: &'static str,
        key: for<'a> fn(&'a R) -> K::Ref<'a>,
    ) -> Self {
        Self::with(table, name, KeyFunction::One(key))
    }

    /// An index that leaves out the rows for which `key` gives `None`.
    pub const fn optional<P: Key>(
        table: &'static Table<R, P>,
        name: &'static str,
        key: for<'a> fn(&'a R) -> Option<K::Ref<'a>>,
    ) -> Self {
        Self::with(table, name, KeyFunction::Optional(key))
    }

    /// An index with any number of keys for each row, which may be computed rather than borrowed.
    ///
    /// A query meets a row once for each of its distinct keys that matches.
    pub const fn multi<P: Key>(
        table: &'static Table<R, P>,
        name: &'static str,
        keys: fn(&R, &mut Keys<'_, K>),
    ) -> Self {
        Self::with(table, name, KeyFunction::Multi(keys))
    }

    const fn with<P: Key>(
        table: &'static Table<R, P>,
        name: &'static str,
        keys: KeyFunction<R, K>,
    ) -> Self {
        Self { identity: Identity::new(table.name(), Some(name)), table, keys }
    }
}

impl<R, K: Key> UniqueIndex<R, K> {
    /// As [`Index::new`].
    pub const fn new<P: Key>(
        table: &'static Table<R, P>,
        name: &'static str,
        key: for<'a> fn(&'a R) -> K::Ref<'a>,
    ) -> Self {
        Self(Index::new(table, name, key))
    }

    /// As [`Index::optional`]. Any number of rows may have no key.
    pub const fn optional<P: Key>(
        table: &'static Table<R, P>,
        name: &'static str,
        key: for<'a> fn(&'a R) -> Option<K::Ref<'a>>,
    ) -> Self {
        Self(Index::optional(table, name, key))
    }

    /// As [`Index::multi`].
    pub const fn multi<P: Key>(
        table: &'static Table<R, P>,
        name: &'static str,
        keys: fn(&R, &mut Keys<'_, K>),
    ) -> Self {
        Self(Index::multi(table, name, keys))
    }
}

impl<K: Key> Keys<'_, K> {
    /// Files the row under `key`. Adding a key twice is the same as adding it once.
    #[inline]
    pub fn add(&mut self, key: K::Ref<'_>) {
        let mut out = Encoder::new();
        out.part::<K>(&key);
        (self.emit)(&mut out);
    }
}

/// Something to query: a [`Table`], an [`Index`] or a [`UniqueIndex`].
pub trait Source: sealed::Ordered<<Self as Source>::Row> {
    /// The type of the rows.
    type Row: 'static;
    /// The type that orders them.
    type Key: Key;
}

/// A [`Source`] with at most one row for each key: a [`Table`] or a [`UniqueIndex`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` may hold several rows for a key",
    note = "use `list(..).first()`, or declare a `UniqueIndex`"
)]
pub trait Unique: Source {}

/// An [`Index`] or a [`UniqueIndex`].
pub trait Secondary: Source + sealed::Secondary<<Self as Source>::Row> {}

pub(crate) mod sealed {
    use super::{Encoder, Identity};

    pub trait Identified: Sync {
        fn identity(&self) -> &Identity;
    }

    pub trait Ordered<R>: Identified {
        /// Adds what orders a row among those with the same key, if there can be any.
        fn break_tie(&self, _row: &R, _out: &mut Encoder) {}
    }

    pub trait Secondary<R>: Identified {
        fn table(&self) -> &'static Identity;
        fn is_unique(&self) -> bool;
        fn for_each_key(&self, row: &R, emit: &mut dyn FnMut(&mut Encoder));
    }
}

/// A table with its key type erased.
trait Primary<R>: sealed::Identified {
    fn encode_key(&self, row: &R, out: &mut Encoder);
}

impl<R, K: Key> Primary<R> for Table<R, K> {
    fn encode_key(&self, row: &R, out: &mut Encoder) {
        out.push::<K>(self.key(row));
    }
}

impl<R, K: Key> sealed::Ordered<R> for Table<R, K> {}
impl<R, K: Key> sealed::Ordered<R> for UniqueIndex<R, K> {}

impl<R, K: Key> sealed::Ordered<R> for Index<R, K> {
    fn break_tie(&self, row: &R, out: &mut Encoder) {
        self.table.encode_key(row, out);
    }
}

impl<R, K: Key> sealed::Secondary<R> for Index<R, K> {
    fn table(&self) -> &'static Identity {
        self.table.identity()
    }

    fn is_unique(&self) -> bool {
        false
    }

    fn for_each_key(&self, row: &R, emit: &mut dyn FnMut(&mut Encoder)) {
        let mut keys = Keys::<K> { emit, key: PhantomData };
        match self.keys {
            KeyFunction::One(key) => keys.add(key(row)),
            KeyFunction::Optional(key) => key(row).into_iter().for_each(|key| keys.add(key)),
            KeyFunction::Multi(all) => all(row, &mut keys),
        }
    }
}

impl<R, K: Key> sealed::Secondary<R> for UniqueIndex<R, K> {
    fn table(&self) -> &'static Identity {
        self.0.table()
    }

    fn is_unique(&self) -> bool {
        true
    }

    fn for_each_key(&self, row: &R, emit: &mut dyn FnMut(&mut Encoder)) {
        self.0.for_each_key(row, emit);
    }
}

macro_rules! sources {
    ($($handle:ident at $($field:tt).+: $($marker:ident)+;)*) => {$(
        impl<R, K: Key> sealed::Identified for $handle<R, K> {
            #[inline]
            fn identity(&self) -> &Identity {
                &self.$($field).+
            }
        }

        impl<R: 'static, K: Key> Source for $handle<R, K> {
            type Row = R;
            type Key = K;
        }

        $(impl<R: 'static, K: Key> $marker for $handle<R, K> {})+

        impl<R, K: Key> fmt::Debug for $handle<R, K> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                sealed::Identified::identity(self).fmt(f)
            }
        }
    )*};
}

sources! {
    Table at identity: Unique;
    Index at identity: Secondary;
    UniqueIndex at 0.identity: Unique Secondary;
}

impl<K> fmt::Debug for Keys<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}

/// Tells one handle from all others in the process.
pub struct Identity {
    pub(crate) name: IndexName,
    /// Small and dense, so that a store finds a handle's data with one array lookup.
    number: OnceLock<usize>,
}

impl Identity {
    const fn new(table: &'static str, index: Option<&'static str>) -> Self {
        Self { name: IndexName { table, index }, number: OnceLock::new() }
    }

    #[inline]
    pub(crate) fn number(&self) -> usize {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        *self.number.get_or_init(|| NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(index) = self.name.index {
            write!(f, "index `{index}` of ")?;
        }
        write!(f, "table `{}`", self.name.table)
    }
}
