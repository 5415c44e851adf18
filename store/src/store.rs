//! The store: its newest version, its one writer, and publishing a commit.

use std::fmt;
use std::sync::Arc;

use watchpost_watch::Signal;
use watchpost_watch::hook::{
    IndexName, Mutex, MutexGuard, Registry, Source, ThreadId, Version, Wakeups, thread_id,
};

use crate::builder::StoreBuilder;
use crate::current::Current;
use crate::error::FeedError;
use crate::feed::{Feed, Feeds};
use crate::journal::Journal;
use crate::live::Live;
use crate::state::{Snapshot, State};
use crate::txn::Txn;
use crate::view::View;

/// Tables in memory, with snapshots for readers and one writer at a time.
///
/// Clones are the same store. When the last is dropped, every set that read the store fires as
/// [`Abandoned`](crate::Fired::Abandoned), and its feeds and live queries end. Snapshots stay readable.
#[derive(Clone)]
pub struct Store(Arc<Owned>);

/// What only a [`Store`] keeps alive.
struct Owned {
    shared: Arc<Shared>,
    /// The writer's lock, around the last revision handed out.
    revisions: Mutex<u64>,
    writing: Mutex<Option<ThreadId>>,
}

/// What snapshots, sets, feeds and live queries keep alive. It holds no rows once the store is dropped.
#[repr(C)]
pub(crate) struct Shared {
    /// First, for the reason given in its own first field.
    registry: Registry,
    pub(crate) current: Current,
    pub(crate) feeds: Feeds,
    pub(crate) closed: Signal,
}

/// The right to write.
pub(crate) struct Writer<'a> {
    store: &'a Owned,
    last_revision: MutexGuard<'a, u64>,
}

/// A store's size and activity, from [`Store::stats`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Each table, in the order of registration.
    pub tables: Vec<TableStats>,
    /// Sets that are waiting on this store. A large set that has fired counts until it is cleared
    /// or dropped, because its waiter does not stop to unregister it.
    pub armed_sets: usize,
    /// The key spans that those sets have registered.
    pub armed_spans: usize,
    /// Commits that changed something, and replaces.
    pub commits: u64,
    /// How often a commit or a replace has fired an armed set.
    pub wakeups: u64,
}

/// One table's size.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableStats {
    /// The table's name.
    pub name: &'static str,
    /// How many rows it holds.
    pub rows: usize,
}

impl Store {
    /// Starts a list of tables and indexes.
    pub fn builder() -> StoreBuilder {
        StoreBuilder::default()
    }

    pub(crate) fn new(shared: Arc<Shared>, empty: State) -> Self {
        shared.current.swap(Some(Arc::new(empty)));
        Self(Arc::new(Owned { shared, revisions: Mutex::new(0), writing: Mutex::new(None) }))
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
        let writer = self.0.lock_writer();
        let base = self.read().0;
        Txn::new(writer, State::clone(&base), Some(Journal::new(base)))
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
        let writer = self.0.lock_writer();
        let mut empty = State::clone(&self.read().0);
        empty.tables.iter_mut().for_each(|table| *table = table.emptied());
        Txn::new(writer, empty, None)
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

    /// The store's size and activity.
    pub fn stats(&self) -> Stats {
        let watches = self.0.shared.registry.stats();
        let tables = &self.read().0.tables;
        Stats {
            tables: tables.iter().map(|t| TableStats { name: t.name(), rows: t.len() }).collect(),
            armed_sets: watches.armed_sets,
            armed_spans: watches.armed_spans,
            commits: watches.commits,
            wakeups: watches.wakeups,
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.stats()).finish()
    }
}

impl Owned {
    #[track_caller]
    fn lock_writer(&self) -> Writer<'_> {
        let this_thread = Some(thread_id());
        assert!(
            *self.writing.lock() != this_thread,
            "this thread already has a write transaction on this store; commit or drop it first"
        );
        let last_revision = self.revisions.lock();
        *self.writing.lock() = this_thread;
        Writer { store: self, last_revision }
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
    pub(crate) fn next_revision(&mut self) -> u64 {
        *self.last_revision += 1;
        *self.last_revision
    }

    /// Makes `draft` the newest version. Without a journal it replaces the old one whole.
    pub(crate) fn publish(mut self, mut draft: State, journal: Option<&mut Journal>) -> Snapshot {
        let Shared { registry, current, feeds, .. } = &*self.store.shared;
        let revision = self.next_revision();
        draft.revision = revision;
        draft.finish_writing();
        if journal.is_none() {
            draft.replaced_at = revision;
        }
        let snapshot = Snapshot(Arc::new(draft));
        let mut previous = None;
        let mut swap = || previous = current.swap(Some(Arc::clone(&snapshot.0)));
        let waking = match journal {
            Some(journal) => {
                let wakeups =
                    if journal.is_bulk() && registry.commit_if_unwatched(revision, &mut swap) {
                        Wakeups::default()
                    } else {
                        registry.commit(revision, journal.touched(), swap)
                    };
                (wakeups, feeds.deliver(&snapshot, journal))
            }
            None => (registry.abandon(revision, swap), feeds.end(revision, FeedError::Replaced)),
        };
        // Wakers and rows' destructors are users' code, so they run outside the writer's lock,
        // and readers wake before the old version is freed.
        drop(self);
        drop(waking);
        drop(previous);
        snapshot
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        *self.store.writing.lock() = None;
    }
}

impl Shared {
    pub(crate) fn new(indexes: Vec<IndexName>) -> Self {
        Self {
            registry: Registry::new(indexes),
            current: Current::default(),
            feeds: Feeds::default(),
            closed: Signal::new(),
        }
    }
}

impl Source for Shared {
    fn registry(&self) -> &Registry {
        &self.registry
    }

    fn successor_of(&self, revision: u64) -> Option<Arc<dyn Version>> {
        Some(self.current.load().filter(|newest| newest.replaced_at <= revision)?)
    }
}
