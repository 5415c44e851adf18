//! The service catalog: its tables, the commands that write them and the queries that read them.

mod admit;
mod blocking;
mod builder;
mod changes;
mod command;
mod counters;
mod edition;
mod entries;
mod error;
mod image;
mod legacy;
mod own_tables;
mod peerings;
mod place;
mod query;
mod shared;
mod tables;
mod transaction;
mod virtual_ips;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use watchpost_store::{
    Feed, InspectError, Live, Snapshot, Stats, Store, View, Waiter, WatchSet, WriterStats,
};

pub use self::blocking::{QueryResult, Wait};
pub use self::builder::CatalogBuilder;
pub(crate) use self::changes::{InstanceChange, instance_changes};
pub use self::command::{Applied, Apply, Command, IntentionOp};
pub use self::edition::Edition;
pub(crate) use self::entries::SERVERS;
pub use self::entries::{ENTRIES, EntryKey};
pub use self::error::ApplyError;
pub use self::image::SnapshotError;
pub(crate) use self::legacy::{EntryEdit, FederationOp};
pub use self::legacy::{FederationChange, IntentionFormat};
pub(crate) use self::peerings::{Import, PeeringOp, SIDECAR_SUFFIX, foreign_peerings};
pub use self::peerings::{PeeringChange, PeeringRefusal};
pub use self::place::Place;
pub use self::query::{
    Allowance, CatalogView, Decision, Indexed, IngressBinding, IntentionCheck, NodeInfo,
    NodeServices, Selection,
};
pub use self::shared::SharedQuery;
pub use self::tables::{CHECKS, INSTANCES, Instance, NODES, NodeKey, OnNodeKey, SystemMetadata};
pub use self::transaction::CatalogTxn;
pub use self::virtual_ips::VirtualIp;
use self::write::Terms;
pub(crate) use self::write::{
    check_address_count, check_peering, continued, prepare_edit, prepare_row,
};
use crate::runtime::Clock;

const PLAIN: &str = "the catalog's tables and indexes have distinct names";

/// Nodes, service instances and health checks, in memory. Clones are the same catalog.
///
/// Write by [applying](Self::apply) commands. Read from a [snapshot](Self::read), and wait for
/// changes with a [`WatchSet`], a [live query](Self::live) or a
/// [blocking query](Self::blocking_query). It can also hold [tables of your own](crate::tables).
///
/// ```
/// use watchpost::{Catalog, Deregistration, Node, Registration, Service};
///
/// let catalog = Catalog::new();
/// let node = Node::new("host-1", "10.0.0.1");
/// let applied = catalog.apply(Registration::new(node).with_service(Service::new("web")))?;
///
/// let web = catalog.read().view().health("web");
/// assert_eq!((web.index, web.value.len()), (applied.index, 1));
///
/// catalog.apply(Deregistration::node("host-1"))?;
/// assert!(catalog.read().view().health("web").value.is_empty());
/// # Ok::<(), watchpost::ApplyError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Catalog {
    store: Store,
    clock: Clock,
    /// Indexes up to this one may have been given out for other contents, before a restore or a start.
    abandoned_index: Arc<AtomicU64>,
    pub(crate) restored_peerings: peerings::RestoredPeerings,
}

/// The catalog as it stood after one command. It never changes, and costs nothing to take.
#[derive(Clone, Debug)]
pub struct CatalogSnapshot(Snapshot);

impl Catalog {
    /// An empty catalog.
    pub fn new() -> Self {
        Self::with_clock(Clock::system())
    }

    /// An empty catalog whose blocking queries time out by `clock`.
    pub fn with_clock(clock: Clock) -> Self {
        Self::builder().clock(clock).build().expect(PLAIN)
    }

    /// An empty catalog whose [last index](CatalogSnapshot::last_index) is `index`.
    ///
    /// If clients outlive the catalog, give one above all that they can have seen, such as the
    /// time in microseconds. Their [blocking queries](Self::blocking_query) then return at once.
    pub fn starting_at(index: u64) -> Self {
        Self::builder().starting_at(index).build().expect(PLAIN)
    }

    /// The catalog as it is now. This never waits for a writer.
    pub fn read(&self) -> CatalogSnapshot {
        CatalogSnapshot(self.store.read())
    }

    /// Applies a command at the next index, wholly or not at all.
    ///
    /// # Errors
    ///
    /// If the command breaks a rule, is past a [limit](Self::admit), or does not fit what the catalog holds.
    pub fn apply(&self, command: impl Into<Command>) -> Result<Applied, ApplyError> {
        write::apply(self, Terms::NEW, command.into())
    }

    /// Applies a command at an index of your choosing, such as its place in a replicated log.
    /// Catalogs that are given the same commands at the same indexes agree on everything. The
    /// lowest index is 2, so add an offset to a log that starts lower.
    ///
    /// No limit applies, so that a log always replays. Call [`admit`](Self::admit) before logging.
    ///
    /// # Errors
    ///
    /// As [`apply`](Self::apply), or if `index` is not above the
    /// [last index](CatalogSnapshot::last_index), which is 1 in an empty catalog.
    pub fn apply_at(&self, index: u64, command: impl Into<Command>) -> Result<Applied, ApplyError> {
        let terms = Terms { index: Some(index), ..Terms::logged(Edition::LATEST) };
        write::apply(self, terms, command.into())
    }

    /// Checks a command against the limits on new writes, as [`apply`](Self::apply) does, and
    /// changes nothing. A replicated catalog calls this before the command enters its log.
    ///
    /// # Errors
    ///
    /// If the command is past a limit, or breaks a rule whatever the catalog holds.
    pub fn admit(&self, command: &Command) -> Result<(), ApplyError> {
        self.admit_among_others(command).map(drop)
    }

    /// Applies a logged command at the next index, with no limits, exactly as every release that
    /// knows `edition` does.
    ///
    /// # Errors
    ///
    /// If the command breaks a rule, or does not fit what the catalog holds.
    pub fn replay(&self, edition: Edition, command: Command) -> Result<Applied, ApplyError> {
        write::apply(self, Terms::logged(edition), command)
    }

    pub(crate) fn apply_if<E>(
        &self,
        command: Command,
        allow: impl FnOnce(CatalogView<'_, '_>, &Command) -> Result<(), E>,
    ) -> Result<Result<Applied, ApplyError>, E> {
        write::apply_if(self, Terms::NEW, command, allow)
    }

    pub(crate) fn replay_if<E>(
        &self,
        edition: Edition,
        command: Command,
        allow: impl FnOnce(CatalogView<'_, '_>, &Command) -> Result<(), E>,
    ) -> Result<Result<Applied, ApplyError>, E> {
        write::apply_if(self, Terms::logged(edition), command, allow)
    }

    /// A query that keeps its result up to date, and runs once for each change however many
    /// readers share it.
    ///
    /// An index inside the result is as of the last run. A direct query may give a higher one for
    /// the same rows.
    pub fn live<T, F>(&self, query: F) -> Live<T>
    where
        T: PartialEq + Send + Sync + 'static,
        F: Fn(CatalogView<'_, '_>) -> T + Send + Sync + 'static,
    {
        self.store.live(move |view| query(CatalogView::new(view)))
    }

    /// The size of each table, and the watches and commits so far.
    pub fn stats(&self) -> Stats {
        self.store.stats()
    }

    /// As [`Store::waiters`].
    #[must_use]
    pub fn waiters(&self) -> Vec<Waiter> {
        self.store.waiters()
    }

    /// As [`Store::writer_stats`].
    pub fn writer_stats(&self) -> WriterStats {
        self.store.writer_stats()
    }

    /// The index for a new write. One that a client may hold for other rows would let it sleep through
    /// the write. Only under the writer's lock, which a restore holds too.
    fn unused_index(&self, view: View<'_, '_>) -> u64 {
        let abandoned = self.abandoned_index.load(Ordering::SeqCst);
        counters::last_index(view).max(abandoned).saturating_add(1)
    }

    fn abandon_indexes(&self, highest: u64) {
        self.abandoned_index.fetch_max(highest, Ordering::SeqCst);
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    pub(crate) fn feed(&self, capacity: usize) -> (CatalogSnapshot, Feed) {
        let (snapshot, feed) = self.store.feed(capacity);
        (CatalogSnapshot(snapshot), feed)
    }
}

impl Default for Catalog {
    fn default() -> Self {
        Self::new()
    }
}

impl CatalogSnapshot {
    /// Queries whose reads are not recorded.
    pub fn view(&self) -> CatalogView<'_, 'static> {
        CatalogView::new(self.0.view())
    }

    /// Queries that record their reads in `watch`.
    pub fn watching<'s, 'w>(&'s self, watch: &'w WatchSet) -> CatalogView<'s, 'w> {
        CatalogView::new(self.0.watching(watch))
    }

    /// The index of the last command that changed anything. No query's index is higher.
    pub fn last_index(&self) -> u64 {
        counters::last_index(self.0.view())
    }

    /// As [`Snapshot::inspect`], for the [tables](crate::tables) that your builder made inspectable.
    ///
    /// # Errors
    ///
    /// If there is no such table, or it is not inspectable.
    pub fn inspect<'s>(
        &'s self,
        table: &str,
    ) -> Result<impl Iterator<Item = &'s dyn std::fmt::Debug> + use<'s>, InspectError> {
        self.0.inspect(table)
    }

    pub(crate) fn from_store(snapshot: Snapshot) -> Self {
        Self(snapshot)
    }

    /// Differs between snapshots that have a restore between them.
    pub(crate) fn generation(&self) -> u64 {
        self.0.generation()
    }
}
