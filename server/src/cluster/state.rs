//! What a member holds, and the times that Raft keeps. The other files add a job each to `Cluster`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{SetOnce, watch};
use watchpost::Catalog;

use super::link::Links;
use super::storage::{Folder, Ledger, Log, Machine, Raft};

pub(super) const HEARTBEAT: Duration = Duration::from_millis(150);
pub(super) const SHORTEST_ELECTION: Duration = Duration::from_millis(500);
/// Also the leader's lease.
pub const LONGEST_ELECTION: Duration = Duration::from_millis(1000);
/// How far a healthy member may be behind.
pub(super) const TRAILING_ENTRIES: u64 = 5000;
/// How long a request is held while there is no leader.
pub const HOLD: Duration = Duration::from_secs(7);

pub struct Cluster {
    pub(super) catalog: Catalog,
    pub(super) datacenter: String,
    /// This server's, as the members know it; empty if it is durable and alone.
    pub(super) address: String,
    /// The addresses of `--cluster`, which matter only until this server is a member.
    pub(super) listed: Vec<String>,
    /// Whether it was started with files for a new cluster.
    pub has_seed: bool,
    pub(super) was_blank: bool,
    pub(super) compact_after: u64,
    pub(super) folder: Arc<Folder>,
    /// Until Raft takes it.
    pub(super) storage: Mutex<Option<(Log, Machine)>>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) links: Arc<Links>,
    pub(super) raft: SetOnce<Raft>,
    /// Of the members, the leader or the term.
    pub(super) changes: watch::Sender<()>,
    /// Held while this server, as leader, changes the members or the edition.
    pub(super) changing: tokio::sync::Mutex<()>,
    /// Held from a write's admission to its outcome; alone, by one that others would multiply.
    pub(super) writing: tokio::sync::RwLock<()>,
    /// Since it started.
    pub(super) has_caught_up: AtomicBool,
    pub(super) started: Instant,
    pub(super) heard_from_leader: Mutex<Option<Instant>>,
    /// The one that serves clients.
    pub(super) runtime: Handle,
}

impl Cluster {
    /// Whether it was started with `--cluster`, and so takes calls from other servers.
    pub fn has_peers(&self) -> bool {
        !self.listed.is_empty()
    }

    /// Until then the catalog is as old as the last snapshot, and so are its tokens.
    pub fn has_replayed_log(&self) -> bool {
        self.raft.get().is_some()
    }

    pub async fn until_log_is_replayed(&self) {
        self.raft.wait().await;
    }

    /// Whether its folder has a past, which it can replay without hearing from anyone.
    pub fn has_history(&self) -> bool {
        !self.was_blank
    }

    pub fn term(&self) -> Option<u64> {
        Some(self.raft.get()?.metrics().borrow_watched().current_term)
    }

    pub fn own_id(&self) -> Option<u64> {
        self.links.identity.get().map(|own| own.member)
    }

    pub fn raft_runtime(&self) -> &Handle {
        &self.links.runtime
    }
}
