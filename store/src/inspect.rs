//! Seeing inside a store: its sizes, who waits on it, its writers, and its rows.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use watchpost_internals::Range;
use watchpost_watch::for_stores::WatchedStore;

use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::table::AnyTable;

/// A store's size and activity, from [`Store::stats`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Each table, in the order of registration.
    pub tables: Vec<TableStats>,
    /// Sets that are waiting on this store.
    pub armed_sets: usize,
    /// Those sets' reads of it.
    pub armed_spans: usize,
    /// The key spans that commits look through. A set of more than 32 reads keeps its spans here
    /// between waits, until it is cleared or dropped.
    pub registered_spans: usize,
    /// Commits that changed something, and replaces.
    pub commits: u64,
    /// How often a commit or a replace has fired an armed set.
    pub wakeups: u64,
}

/// One table's size and activity.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableStats {
    /// The table's name.
    pub name: &'static str,
    /// How many rows it holds.
    pub rows: usize,
    /// How often a read of it, or of one of its indexes, has been what fired an armed set.
    pub wakeups: u64,
}

/// How a store's writers have fared since it was made, from [`Store::writer_stats`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriterStats {
    /// Transactions begun, whether they committed or not.
    pub transactions: u64,
    /// Threads and tasks that are waiting to begin one now.
    pub waiting: usize,
    /// How long the transaction that is open now has been, if there is one.
    pub open_for: Option<Duration>,
    /// How long transactions waited to begin, in all.
    pub waited: Duration,
    /// The longest such wait.
    pub longest_wait: Duration,
    /// How long those that have ended kept other writers out, in all.
    pub held: Duration,
    /// The longest such hold.
    pub longest_hold: Duration,
}

/// One waiting set's reads of one table or index, from [`Store::waiters`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiter {
    /// A number that no other set has.
    pub set: u64,
    /// What the set was [named](crate::WatchSet::named), if anything.
    pub name: Option<String>,
    /// The table's name.
    pub table: &'static str,
    /// The index's name, or `None` for the table's primary key.
    pub index: Option<&'static str>,
    /// How many reads.
    pub reads: usize,
    /// Empty, but from [`Store::waiters_with_keys`].
    pub keys: Vec<String>,
}

/// Why [`Snapshot::inspect`] gave no rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InspectError {
    /// No table has the name.
    #[error("the store has no table of that name")]
    UnknownTable,
    /// The table has not opted in.
    #[error("table `{table}` does not show its rows; pass it to `StoreBuilder::inspectable`")]
    #[non_exhaustive]
    Hidden {
        /// The table's name.
        table: &'static str,
    },
}

impl Store {
    /// The store's size and activity.
    pub fn stats(&self) -> Stats {
        let (watches, state) = (self.shared().registry().stats(), self.read().0);
        let definition = &state.schema.definition;
        let mut wakeups = vec![0; state.tables.len()];
        for (table, count) in definition.table_of_index.iter().zip(&watches.wakeups) {
            wakeups[*table] += count;
        }
        let tables = state.tables.iter().zip(wakeups).take(definition.listed_tables);
        let tables =
            tables.map(|(it, wakeups)| TableStats { name: it.name(), rows: it.len(), wakeups });
        Stats {
            tables: tables.collect(),
            armed_sets: watches.armed_sets,
            armed_spans: watches.armed_spans,
            registered_spans: watches.registered_spans,
            commits: watches.commits,
            wakeups: watches.wakeups.iter().sum(),
        }
    }

    /// Who is waiting on which table and index, oldest set first. It holds no keys, so it is safe to log.
    ///
    /// It goes through every registered read, a few thousand at a time, while commits go on.
    ///
    /// ```
    /// use watchpost_store::{Store, Table, WatchSet};
    ///
    /// static PORTS: Table<u16, u16> = Table::new("ports", |port| *port);
    ///
    /// let store = Store::builder().table(&PORTS).build()?;
    /// let watch = WatchSet::named("firewall");
    /// store.read().watching(&watch).get(&PORTS, 443);
    /// let _waiting = watch.selectable();
    ///
    /// let [waiter] = &store.waiters()[..] else { panic!() };
    /// assert_eq!((waiter.name.as_deref(), waiter.table), (Some("firewall"), "ports"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn waiters(&self) -> Vec<Waiter> {
        self.list_waiters(false)
    }

    /// As [`waiters`](Self::waiters), with the start of each key or range that was read, as it is encoded.
    #[must_use]
    pub fn waiters_with_keys(&self) -> Vec<Waiter> {
        self.list_waiters(true)
    }

    fn list_waiters(&self, with_keys: bool) -> Vec<Waiter> {
        let mut waiters = BTreeMap::new();
        self.shared().registry().for_each_awaited_read(with_keys, |read| {
            let waiter = waiters.entry((read.set, read.index)).or_insert_with(|| Waiter {
                set: read.set,
                name: read.set_name.map(str::to_owned),
                table: read.index_name.table,
                index: read.index_name.index,
                reads: 0,
                keys: Vec::new(),
            });
            waiter.reads += 1;
            waiter.keys.extend(read.span.map(|span| format!("{span:?}")));
        });
        waiters.into_values().collect()
    }
}

impl Snapshot {
    /// The rows of the table with this name, by primary key, for a page or a command that shows any table.
    ///
    /// # Errors
    ///
    /// If there is no such table, or it is not [`inspectable`](crate::StoreBuilder::inspectable).
    pub fn inspect<'s>(
        &'s self,
        table: &str,
    ) -> Result<impl Iterator<Item = &'s dyn fmt::Debug> + use<'s>, InspectError> {
        let (tables, definition) = (&self.0.tables, &self.0.schema.definition);
        let number = tables[..definition.listed_tables].iter().position(|it| it.name() == table);
        let number = number.ok_or(InspectError::UnknownTable)?;
        match definition.shown.iter().find(|(shown, _)| *shown == number) {
            Some((_, show)) => Ok(show(&*tables[number])),
            None => Err(InspectError::Hidden { table: tables[number].name() }),
        }
    }
}

type ShownRows<'s> = Box<dyn Iterator<Item = &'s dyn fmt::Debug> + 's>;
pub(crate) type ShowRows = fn(&dyn AnyTable) -> ShownRows<'_>;

pub(crate) fn show_rows<R: fmt::Debug + 'static>(table: &dyn AnyTable) -> ShownRows<'_> {
    let table = table.typed::<R>();
    Box::new(table.scan(table.layout.first_index, &Range::all()).map(|(_, row)| &**row as _))
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.stats()).finish()
    }
}
