//! Opens the data folder, starts Raft, and hands the lead over at the end.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{InitializeError, RaftError};
use openraft::{BasicNode, ChangeMembers, Config, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{SetOnce, watch};
use watchpost::Catalog;

use super::catch_up::Freshness;
use super::compaction::MOST_KEPT_ENTRIES;
use super::health::answering;
use super::network::Network;
use super::options::ClusterOptions;
use super::state::{Cluster, HEARTBEAT, LONGEST_ELECTION, SHORTEST_ELECTION};
use super::storage::{self, Folder, Raft};
use crate::net::Trust;
use crate::net::tasks::run_on;

/// What a cluster needs to know of its server.
pub struct Host<'a> {
    pub catalog: &'a Catalog,
    pub datacenter: &'a str,
    /// Where it listens for gRPC.
    pub bound: Option<SocketAddr>,
    /// Where others reach that.
    pub advertised: Option<SocketAddr>,
    /// How it verifies the other members, if they speak TLS.
    pub trust: Option<Trust>,
    pub has_seed: bool,
    pub raft_runtime: Handle,
}

impl Cluster {
    /// `None` without `--data-dir`. This reads and checks the folder, and calls nobody.
    pub fn open(options: &ClusterOptions, host: Host<'_>) -> Result<Option<Arc<Self>>> {
        let Some(path) = &options.data_dir else { return Ok(None) };
        let links = options.links(host.bound, host.trust, host.raft_runtime)?;
        let address = options.own_address(host.advertised)?;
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
        // Before anyone can ask, or a server with an empty folder would take this for a fellow founder.
        if let Some(identity) = folder.identity() {
            _ = links.identity.set(identity);
        }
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

    /// Takes part in the cluster until that becomes impossible, and says why.
    pub async fn run(self: &Arc<Self>) -> Result<Infallible> {
        let cluster = Arc::clone(self);
        run_on(self.raft_runtime(), async move { cluster.take_part().await }).await?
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
                Err(match state {
                    Ok(()) => self.failure("Raft has stopped"),
                    Err(cause) => self.failure(cause),
                })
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
            max_in_snapshot_log_to_keep: MOST_KEPT_ENTRIES.max(self.compact_after),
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
