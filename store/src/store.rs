//! The store: its newest version, its one writer, and publishing a commit.

use std::sync::Arc;

use watchpost_watch::Signal;
use watchpost_watch::for_stores::{Registry, Version, WatchedStore};

use crate::builder::StoreBuilder;
use crate::current::Current;
use crate::draft::{Draft, Revisions};
use crate::error::{Closed, FeedError};
use crate::feed::{Feed, Feeds};
use crate::follower::Follower;
use crate::handle::Table;
use crate::handle::sealed::Identified;
use crate::inspect::WriterStats;
use crate::journal::Journal;
use crate::key::Key;
use crate::live::Live;
use crate::queue::WorkQueue;
use crate::snapshot::Snapshot;
use crate::state::{Definition, Origin, Place, Schema, State, StoreId, Tables};
use crate::txn::{Txn, Work};
use crate::view::View;
use crate::writer_lock::{Turn, WriterLock};

/// Tables in memory, with snapshots for readers and one writer at a time.
///
/// Clones are the same store. When the last is dropped, every set that read the store fires as
/// [`Abandoned`](crate::Fired::Abandoned), and its feeds, live queries, followers and work queues end. Snapshots stay readable.
#[derive(Clone)]
pub struct Store(Arc<Owned>);

/// What only a [`Store`] keeps alive.
struct Owned {
    shared: Arc<Shared>,
    writer: WriterLock,
    revisions: Revisions,
}

/// What snapshots, sets, feeds and live queries keep alive. It holds no rows once the store is dropped.
#[repr(C)]
pub(crate) struct Shared {
    /// First, so that its counts of armed sets share a cache line with this one's reference count.
    registry: Registry,
    pub(crate) current: Current,
    pub(crate) feeds: Feeds,
    pub(crate) closed: Signal,
}

/// The right to write.
pub(crate) struct Writer<'a> {
    store: &'a Owned,
    _turn: Turn<'a>,
}

impl Store {
    /// Starts a list of tables and indexes.
    pub fn builder() -> StoreBuilder {
        StoreBuilder::default()
    }

    pub(crate) fn empty(
        places: Arc<[Option<Place>]>,
        definition: Definition,
        tables: Tables,
    ) -> Self {
        let store = Self::open(places, Arc::new(definition), Vec::new(), 0, |schema| State {
            schema,
            tables,
            revision: 0,
            replaced_at: 0,
            dependencies: None,
        });
        if !store.read().0.tracks_readiness() {
            return store;
        }
        // A replace begins by awaiting every source. The fork has not counted that as a commit.
        store.replace().commit().fork()
    }

    pub(crate) fn fork(state: &State, origin: Option<Origin>) -> Self {
        let (places, definition) =
            (Arc::clone(&state.schema.places), Arc::clone(&state.schema.definition));
        // What is read from a fork's fork is read from that fork too.
        let origins = state.schema.origins.iter().cloned().chain(origin).collect();
        Self::open(places, definition, origins, state.revision, |schema| State {
            schema,
            ..state.clone()
        })
    }

    fn open(
        places: Arc<[Option<Place>]>,
        definition: Arc<Definition>,
        origins: Vec<Origin>,
        revision: u64,
        first: impl FnOnce(Arc<Schema>) -> State,
    ) -> Self {
        let registry = Registry::new(Arc::clone(&definition.names), revision);
        let (current, feeds, closed) = Default::default();
        let shared = Arc::new(Shared { registry, current, feeds, closed });
        let schema =
            Schema { places, origins, store: shared.clone(), id: StoreId::new(), definition };
        shared.current.swap(Some(Arc::new(first(Arc::new(schema)))));
        let (writer, revisions) = (WriterLock::new(), Revisions::after(revision));
        Self(Arc::new(Owned { shared, writer, revisions }))
    }

    /// The latest committed state.
    #[inline]
    #[must_use]
    pub fn read(&self) -> Snapshot {
        Snapshot(self.0.shared.current.load().expect("a store has a state until it is dropped"))
    }

    /// Starts a transaction, after waiting for any other to end.
    ///
    /// # Panics
    ///
    /// If this thread already has a transaction on this store, which would wait for ever.
    #[track_caller]
    pub fn write(&self) -> Txn<'_> {
        self.begin(self.0.writer.lock())
    }

    /// Starts a transaction, unless another is open or has been promised the next turn.
    pub fn try_write(&self) -> Option<Txn<'_>> {
        Some(self.begin(self.0.writer.try_lock()?))
    }

    /// Awaits its turn to start a transaction, on any executor, without blocking the thread.
    ///
    /// Tasks get their turns in the order in which they began to wait, and share the store fairly
    /// with threads in [`write`](Self::write). Dropping the future gives up its place. The future is
    /// `Send`, but the transaction is not, so commit before the next `.await`.
    pub async fn write_async(&self) -> Txn<'_> {
        self.begin(self.0.writer.lock_async().await)
    }

    /// Starts a transaction in which every table is empty, to restore a saved state.
    ///
    /// Committing it swaps out the whole state at once. Every set that read the old state fires
    /// as [`Abandoned`](crate::Fired::Abandoned), feeds end with [`FeedError::Replaced`], and
    /// live queries run again. Dropping it leaves the store as it was.
    ///
    /// # Panics
    ///
    /// As [`write`](Self::write) does.
    #[track_caller]
    pub fn replace(&self) -> Txn<'_> {
        let mut txn = self.emptied();
        txn.await_every_source();
        txn
    }

    /// A replace that has yet to take a revision.
    #[track_caller]
    pub(crate) fn emptied(&self) -> Txn<'_> {
        let writer = Writer { store: &self.0, _turn: self.0.writer.lock() };
        let mut empty = State { dependencies: None, ..State::clone(&self.read().0) };
        empty.tables.iter_mut().for_each(|table| *table = table.emptied());
        Txn::new(writer, Work::new(Arc::new(empty), &self.0.revisions), None)
    }

    /// A snapshot, and a feed of exactly the commits that follow it.
    ///
    /// The feed holds up to `capacity` changed rows, or one commit if that is larger. Past that it
    /// ends with [`FeedError::Lagged`]. It never holds up a writer.
    #[must_use]
    pub fn feed(&self, capacity: usize) -> (Snapshot, Feed) {
        Feed::open(&self.0.shared, capacity).expect("a store is open until it is dropped")
    }

    /// A query that keeps its result up to date. It first runs when a reader asks.
    #[must_use]
    pub fn live<T, F>(&self, query: F) -> Live<T>
    where
        T: PartialEq + Send + Sync + 'static,
        F: Fn(View<'_, '_>) -> T + Send + Sync + 'static,
    {
        Live::new(Arc::clone(&self.0.shared), Box::new(query))
    }

    /// A reader of one table's changes, which cannot fall behind.
    ///
    /// # Panics
    ///
    /// If the table was not given to the store's builder.
    #[must_use]
    #[track_caller]
    pub fn follow<R: PartialEq, K: Key>(&self, table: &'static Table<R, K>) -> Follower<R> {
        self.read().0.schema.expect_place(table.identity());
        Follower::new(Arc::clone(&self.0.shared), table.identity())
    }

    /// A queue with a job for each row of `table`, and for each later change to one.
    ///
    /// # Panics
    ///
    /// If the table was not given to the store's builder.
    #[must_use]
    #[track_caller]
    pub fn work_queue<R, K: Key>(&self, table: &'static Table<R, K>) -> WorkQueue<R>
    where
        R: PartialEq + Send + Sync,
    {
        WorkQueue::new(Arc::clone(&self.0.shared), &self.read(), table.identity())
    }

    /// How long writers have waited for each other, and held each other up.
    pub fn writer_stats(&self) -> WriterStats {
        self.0.writer.stats()
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }

    #[inline]
    fn begin<'a>(&'a self, turn: Turn<'a>) -> Txn<'a> {
        let work = Work::new(self.read().0, &self.0.revisions);
        Txn::new(Writer { store: &self.0, _turn: turn }, work, Some(Journal::default()))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let Shared { registry, current, feeds, closed } = &*self.shared;
        let mut last = None;
        let _wakeups = registry.abandon(u64::MAX, || last = current.swap(None));
        let _notices = feeds.end(u64::MAX, FeedError::Closed);
        closed.fire();
    }
}

impl Writer<'_> {
    /// The newest version, which no other can follow while this is held.
    pub(crate) fn committed(&self) -> Snapshot {
        self.store.shared.newest().expect("a store has a state until it is dropped")
    }

    /// Makes `draft` the newest version. Without a journal it replaces the old one whole.
    pub(crate) fn publish(self, draft: Draft, mut journal: Option<Journal>) -> Snapshot {
        let Shared { registry, current, feeds, .. } = &*self.store.shared;
        let revision = self.store.revisions.next();
        let snapshot = seal(draft, revision, journal.as_ref());
        let (tables, mut previous) = (&snapshot.0.tables, None);
        let mut swap = || previous = current.swap(Some(Arc::clone(&snapshot.0)));
        let (wakeups, notices) = match &mut journal {
            Some(journal) => {
                // A bulk write's entries are listed only if its table turns out to have watchers.
                let wakeups = [false, true].into_iter().find_map(|lists_all| {
                    for (table, writes) in journal.tables_mut() {
                        if lists_all || !writes.is_bulk() {
                            writes.list_entries(&*tables[table]);
                        }
                    }
                    let written = journal.tables().map(|(table, it)| it.written(&*tables[table]));
                    registry.commit(revision, written, &mut swap)
                });
                (wakeups, feeds.deliver(&snapshot, journal))
            }
            None => {
                (Some(registry.abandon(revision, swap)), feeds.end(revision, FeedError::Replaced))
            }
        };
        // Wakers and rows' destructors are users' code, so they run outside the writer's lock.
        // Dropping the wake-ups and the notices wakes the readers, before the old version is freed.
        drop(self);
        drop((wakeups, notices));
        drop(previous);
        snapshot
    }
}

/// Readies the written tables for readers.
fn seal(mut draft: Draft, revision: u64, journal: Option<&Journal>) -> Snapshot {
    let store = draft.state.schema.id;
    draft.state.revision = revision;
    match journal {
        Some(journal) => {
            for (table, writes) in journal.tables() {
                let table = draft.any_table_mut(table);
                if writes.has_changes() {
                    table.seal(revision);
                } else {
                    table.settle();
                }
                writes.edit_hints(store, table);
            }
        }
        None => {
            draft.state.replaced_at = revision;
            for table in 0..draft.state.tables.len() {
                let table = draft.any_table_mut(table);
                table.seal(revision);
                table.renew_hints(store);
            }
        }
    }
    Snapshot(Arc::new(draft.state))
}

impl Shared {
    #[inline]
    pub(crate) fn newest(&self) -> Result<Snapshot, Closed> {
        self.current.load().map(Snapshot).ok_or(Closed)
    }
}

impl WatchedStore for Shared {
    fn registry(&self) -> &Registry {
        &self.registry
    }

    fn successor_of(&self, revision: u64) -> Option<Arc<dyn Version>> {
        Some(self.current.load().filter(|newest| newest.replaced_at <= revision)?)
    }
}
