//! Durability and replication: a second `Apply`, which puts each command in a Raft log first.

mod compaction;
mod founding;
mod health;
mod leader;
mod link;
mod members;
mod network;
mod offer;
mod options;
mod propose;
mod runtime;
mod service;
mod storage;
mod types;
mod upgrade;
mod wire;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{InitializeError, RaftError};
use openraft::{BasicNode, ChangeMembers, Config, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{SetOnce, watch};
use watchpost::Catalog;

use self::health::answering;
pub use self::leader::{Contact, HOLD};
use self::link::Links;
pub use self::link::Peer;
pub use self::members::{Change, Member};
use self::network::Network;
pub use self::options::{ClusterOptions, member};
pub use self::propose::{Freshness, ThroughLog};
pub use self::runtime::raft_runtime;
use self::storage::{Folder, Ledger, Log, Machine};
pub use self::types::Caller;
use self::types::Raft;
use crate::http::Tls;
use crate::tasks::run_on;

const HEARTBEAT: Duration = Duration::from_millis(150);
const SHORTEST_ELECTION: Duration = Duration::from_millis(500);
/// Also the leader's lease.
pub const LONGEST_ELECTION: Duration = Duration::from_millis(1000);
/// How far a healthy member may be behind.
const TRAILING_ENTRIES: u64 = 5000;

pub struct Cluster {
    catalog: Catalog,
    datacenter: String,
    /// This server's, as the members know it; empty if it is durable and alone.
    address: String,
    /// The addresses of `--cluster`, which matter only until this server is a member.
    listed: Vec<String>,
    /// Whether it was started with files for a new cluster.
    pub has_seed: bool,
    was_blank: bool,
    compact_after: u64,
    folder: Arc<Folder>,
    /// Until Raft takes it.
    storage: Mutex<Option<(Log, Machine)>>,
    ledger: Arc<Ledger>,
    links: Arc<Links>,
    raft: SetOnce<Raft>,
    /// Of the members, the leader or the term.
    changes: watch::Sender<()>,
    /// Held while this server, as leader, changes the members or the edition.
    changing: tokio::sync::Mutex<()>,
    /// Held from a write's admission to its outcome; alone, by one that others would multiply.
    writing: tokio::sync::RwLock<()>,
    /// Since it started.
    has_caught_up: AtomicBool,
    started: Instant,
    heard_from_leader: Mutex<Option<Instant>>,
    /// The one that serves clients.
    runtime: Handle,
}

/// What a cluster needs to know of its server.
pub struct Host<'a> {
    pub catalog: &'a Catalog,
    pub datacenter: &'a str,
    /// Where it listens for gRPC, and where others reach that.
    pub grpc: Option<(SocketAddr, SocketAddr)>,
    pub tls: Option<Tls>,
    pub has_seed: bool,
    pub raft_runtime: Handle,
}

impl Cluster {
    /// `None` without `--data-dir`. This reads and checks the folder, and calls nobody.
    pub fn open(options: &ClusterOptions, host: Host<'_>) -> Result<Option<Arc<Self>>> {
        let Some(path) = &options.data_dir else { return Ok(None) };
        let links = options.links(host.grpc.map(|it| it.0), host.tls, host.raft_runtime)?;
        let address = options.own_address(host.grpc.map(|it| it.1))?;
        let open = || {
            let folder = Arc::new(Folder::open(path, host.datacenter)?);
            let (log, machine) = storage::open(&folder, host.catalog)?;
            ensure!(
                log.is_blank() || folder.identity().is_some(),
                "it does not say which member it is"
            );
            // The lost folder of a member would otherwise become a second cluster.
            ensure!(
                options.cluster.len() != 1 || folder.identity().is_some(),
                "it is empty, and --cluster names no other member: list the others, or leave \
                 --cluster out to start alone"
            );
            Ok((folder, log, machine))
        };
        let (folder, log, machine) =
            open().with_context(|| format!("data folder {}", path.display()))?;
        Ok(Some(Arc::new(Self {
            catalog: host.catalog.clone(),
            datacenter: host.datacenter.to_owned(),
            address,
            listed: options.cluster.clone(),
            has_seed: host.has_seed,
            was_blank: log.is_blank(),
            compact_after: options.compact_after,
            folder,
            ledger: machine.ledger(),
            storage: Mutex::new(Some((log, machine))),
            links: Arc::new(links),
            raft: SetOnce::new(),
            changes: watch::Sender::default(),
            changing: tokio::sync::Mutex::default(),
            writing: tokio::sync::RwLock::default(),
            has_caught_up: AtomicBool::new(false),
            started: Instant::now(),
            heard_from_leader: Mutex::default(),
            runtime: Handle::current(),
        })))
    }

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

    /// Takes part in the cluster until that becomes impossible, and says why.
    pub async fn run(self: &Arc<Self>) -> Result<Infallible> {
        let cluster = Arc::clone(self);
        run_on(self.raft_runtime(), async move { cluster.take_part().await }).await?
    }

    pub fn raft_runtime(&self) -> &Handle {
        &self.links.runtime
    }

    async fn take_part(&self) -> Result<Infallible> {
        let identity = match self.folder.identity() {
            Some(identity) => identity,
            None => {
                let identity = self.find_identity().await?;
                self.folder.set_identity(identity)?;
                identity
            }
        };
        _ = self.links.identity.set(identity);
        let (log, machine) = self.storage.lock().take().context("Raft has been started already")?;
        if self.has_peers() && !self.was_blank {
            // Raft forgets the lease that this server granted before it stopped.
            tokio::time::sleep(LONGEST_ELECTION.saturating_sub(self.started.elapsed())).await;
        }
        let network = Network(Arc::clone(&self.links));
        let raft = Raft::new(identity.member, self.config()?, network, log, machine).await;
        let raft = raft.map_err(|cause| self.failure(cause))?;
        // Until it has taken a request, its metrics are those of a server with no past, whom others
        // would take for a fellow founder.
        raft.is_initialized().await.map_err(|cause| self.failure(cause))?;
        if identity.is_founder && self.was_blank {
            match raft.initialize(self.founders(identity.member)).await {
                Ok(()) | Err(RaftError::APIError(InitializeError::NotAllowed(_))) => {}
                Err(cause) => return Err(self.failure(cause)),
            }
        }
        _ = self.raft.set(raft.clone());
        let raft = &raft;

        let settle = async {
            self.settle_address(raft, identity.member).await?;
            self.rejoin(identity.member).await;
            std::future::pending().await
        };
        let stopped = raft.wait(None);
        let stopped = stopped.metrics(|it| it.running_state.is_err(), "Raft stops");
        tokio::select! {
            failure = settle => failure,
            never = self.announce_changes(raft) => Ok(never),
            never = self.finish_changes(raft) => Ok(never),
            never = self.keep_upgrading() => Ok(never),
            never = self.bound_log(raft) => Ok(never),
            _ = stopped => {
                let state = raft.metrics().borrow_watched().running_state.clone();
                Err(self.failure(state.err().map_or("Raft has stopped".to_owned(), |it| it.to_string())))
            }
        }
    }

    /// If this server leads, it passes that on, which spares the cluster an election.
    pub async fn hand_over(&self) {
        let Some(raft) = self.raft.get() else { return };
        let metrics = raft.metrics().borrow_watched().clone();
        let can_lead =
            |id| id != metrics.id && metrics.membership_config.voter_ids().any(|it| it == id);
        let heir = answering(&metrics).filter(|it| can_lead(it.id)).max_by_key(|it| it.last_index);
        if let Some(heir) = heir {
            _ = raft.trigger().transfer_leader(heir.id).await;
            let wait = raft.wait(Some(2 * LONGEST_ELECTION));
            _ = wait.metrics(|it| it.current_leader.is_some_and(can_lead), "handing over").await;
        }
    }

    /// A server that is alone may move. One of several may not, since the others could not find it.
    async fn settle_address(&self, raft: &Raft, own: u64) -> Result<()> {
        let members = self.members();
        let Some(known) = members.iter().find(|it| it.id == own) else { return Ok(()) };
        if members.len() > 1 {
            ensure!(
                known.address == self.address,
                "data folder {} is that of the member at {}: start it with that --grpc, and with --cluster",
                self.folder.path().display(),
                known.address
            );
            return Ok(());
        }
        if !raft.is_leader() {
            raft.trigger().elect(false).await?;
        }
        if known.address != self.address {
            self.catch_up(Freshness::Leased).await?;
            let moved = ChangeMembers::SetNodes([(own, BasicNode::new(&self.address))].into());
            raft.change_membership(moved, false).await?;
        }
        Ok(())
    }

    fn config(&self) -> Result<Arc<Config>> {
        let config = Config {
            heartbeat_interval: HEARTBEAT.as_millis() as u64,
            election_timeout_min: SHORTEST_ELECTION.as_millis() as u64,
            election_timeout_max: LONGEST_ELECTION.as_millis() as u64,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(self.compact_after),
            // Only a limit: as a rule, the log is cut by `bound_log`.
            max_in_snapshot_log_to_keep: compaction::MOST_KEPT_ENTRIES.max(self.compact_after),
            replication_lag_threshold: self.compact_after.saturating_mul(2),
            enable_pre_vote: Some(true),
            enable_leader_restore: Some(false),
            ..Config::default()
        };
        Ok(Arc::new(config.validate()?))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("data folder {}: {cause}", self.folder.path().display())
    }
}
