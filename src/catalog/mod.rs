//! The service catalog: its tables, the commands that write them and the queries that read them.
//!
//! Each topic has a folder, whose `mod.rs` declares its tables. The other files there add its writes
//! to `Writer` and its queries to [`CatalogView`]. A command goes from `apply` through `dispatch`
//! to its topic.

// What the topics are built on.
mod counters;
mod edition;
mod error;
mod limits;
mod past;
mod place;
mod schema;
mod view;
mod writer;

// The topics.
mod agents;
mod config;
mod intentions;
mod metadata;
mod peering;
mod services;
mod tokens;
mod trust;

// What joins them into one catalog.
mod apply;
mod blocking;
mod builder;
mod command;
mod dispatch;
mod own_tables;
mod shared;
mod snapshot;
mod tables;
mod transaction;

use std::sync::Arc;

use parking_lot::Mutex;
use watchpost_store::{
    Feed, InspectError, Live, Snapshot, Stats, Store, Waiter, WatchSet, WriterStats, for_hosts,
};

pub(crate) use self::agents::SERVER_ID;
pub use self::agents::{AgentChanges, AgentNode, AgentRecord, Held, Host};
pub use self::apply::{Applied, Apply};
pub(crate) use self::blocking::reruns;
pub use self::blocking::{QueryResult, Wait};
pub use self::builder::CatalogBuilder;
pub use self::command::Command;
pub(crate) use self::config::SERVERS;
pub use self::config::{ENTRIES, EntryKey, IngressBinding};
use self::counters::Counted;
pub use self::edition::Edition;
use self::error::Verdict;
pub use self::error::{ApplyError, PeeringRefusal};
pub use self::intentions::{
    Decision, FederationChange, IntentionCheck, IntentionFormat, IntentionOp,
};
pub(crate) use self::intentions::{EntryEdit, FederationOp, prepare_edit, prepare_row};
pub use self::metadata::SystemMetadata;
pub use self::peering::PeeringChange;
pub(crate) use self::peering::{
    Import, PeeringOp, SIDECAR_SUFFIX, check_address_count, check_peering, continued,
    foreign_peerings,
};
pub use self::place::Place;
use self::place::{HOME, PLACES, PlaceKey, Placed};
use self::schema::Schema;
pub use self::services::{Browser, HealthRow, Traits};
pub use self::services::{
    CHECKS, Callee, Fate, INSTANCES, Instance, KeptHealth, KeptList, KeptServices, Listed, NODES,
    NodeInfo, NodeKey, NodeServices, OnNodeKey, ServicesMark, VirtualIp,
};
pub(crate) use self::services::{InstanceChange, instance_changes};
pub use self::shared::SharedQuery;
pub use self::snapshot::SnapshotError;
pub use self::transaction::CatalogTxn;
use self::view::weight;
pub use self::view::{Allowance, CatalogView, Indexed, Selection};
use self::writer::{Writer, compare, stamped, written};
use crate::model::Sharing;
use crate::runtime::Clock;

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
    past: Arc<past::Past>,
    /// Only the holder of the writer's lock takes it.
    sharing: Arc<Mutex<Sharing>>,
    pub(crate) restored_peerings: peering::RestoredPeerings,
}

/// The catalog as it stood after one command. It never changes, and costs nothing to take.
#[derive(Clone, Debug)]
pub struct CatalogSnapshot(Snapshot);

impl Catalog {
    /// The catalog as it is now. This never waits for a writer.
    pub fn read(&self) -> CatalogSnapshot {
        CatalogSnapshot(self.store.read())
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
    fn unused_index(&self, last: u64) -> u64 {
        last.max(self.past.abandoned_index()).saturating_add(1)
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    pub(crate) fn feed(&self, capacity: usize) -> (CatalogSnapshot, Feed) {
        let (snapshot, feed) = self.store.feed(capacity);
        (CatalogSnapshot(snapshot), feed)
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

    pub(crate) fn store_snapshot(&self) -> &Snapshot {
        &self.0
    }

    pub(crate) fn from_store(snapshot: Snapshot) -> Self {
        Self(snapshot)
    }

    /// As [`for_hosts::wait_until_fired`].
    pub(crate) fn wait_until_fired(&self) {
        for_hosts::wait_until_fired(&self.0);
    }

    /// Differs between snapshots that have a restore between them.
    pub(crate) fn generation(&self) -> u64 {
        self.0.generation()
    }
}
