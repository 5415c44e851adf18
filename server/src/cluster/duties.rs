//! What a member does by itself: seed a new cluster, keep its record, and start and stop the
//! systems as it gains and loses the lead.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use openraft::async_runtime::WatchReceiver;
use tokio::time::sleep;
use watchpost::{ApplyError, Catalog, Command, ReadyServers};

use super::roster::{self, ID_KEY, Seat, VERSION_KEY};
use super::{Caller, Cluster, Contact, Freshness, LONGEST_ELECTION};
use crate::agent::Agent;
use crate::contents::is_blank;
use crate::peers::Peers;

/// Health is a matter of time passing, so it is looked at on a tick.
const TICK: Duration = Duration::from_millis(100);
/// The log is in memory too, so a few large entries count as many small ones.
const MOST_UNCOMPACTED_BYTES: u64 = 256 << 20;

pub struct Duties {
    pub cluster: Arc<Cluster>,
    pub agent: Arc<Agent>,
    pub peers: Arc<Peers>,
    pub ready_servers: Option<Arc<ReadyServers>>,
    /// What `--load` and `--legacy-intentions` gave.
    pub seed: Option<Catalog>,
}

impl Duties {
    pub async fn run(mut self) -> Result<Infallible> {
        let seed = self.seed.take();
        tokio::select! {
            failure = self.cluster.run() => failure,
            failure = self.keep_own_records(seed) => failure,
            never = self.follow_leadership() => Ok(never),
            never = self.keep_roster() => Ok(never),
            never = self.publish_ready_servers() => Ok(never),
            never = self.bound_log() => Ok(never),
        }
    }

    async fn keep_own_records(&self, seed: Option<Catalog>) -> Result<Infallible> {
        self.until_recovered().await;
        self.seed_if_new(seed).await?;
        for setting in self.agent.settings() {
            while self.write(&setting).await.is_err() {
                sleep(TICK).await;
            }
        }
        let mut reported = None;
        loop {
            let outcome = self.register().await;
            if let Some(cause) = outcome.as_ref().err().filter(|it| reported.as_ref() != Some(*it))
            {
                tracing::warn!("this server is not in the catalog: {cause:?}");
            }
            reported = outcome.err();
            self.agent.settled.fire();
            sleep(TICK).await;
        }
    }

    /// A server that is alone goes further than the entries that it knew to be committed, so that
    /// even its first stale read has all that it acknowledged.
    async fn until_recovered(&self) {
        let cluster = &self.cluster;
        while !cluster.has_replayed_log()
            || !cluster.has_peers() && cluster.catch_up(Freshness::Leased).await.is_err()
        {
            sleep(TICK / 10).await;
        }
    }

    /// The first write is a whole catalog, so that there is never one without its tokens.
    async fn seed_if_new(&self, seed: Option<Catalog>) -> Result<()> {
        let (cluster, has_files, mut was_offered) = (&self.cluster, seed.is_some(), false);
        let seed = seed.unwrap_or_default();
        while is_blank(&self.agent.catalog) {
            let is_new =
                cluster.catch_up(Freshness::Leased).await.is_ok() && is_blank(&self.agent.catalog);
            if is_new
                && (cluster.has_seed
                    || !cluster.greet_all().await.iter().flatten().any(|it| it.has_seed))
            {
                self.agent.add_own_records(&seed).await?;
                was_offered = true;
                if cluster.restore(seed.read(), true).await.is_ok() {
                    break;
                }
            }
            if is_blank(&self.agent.catalog) {
                sleep(TICK).await;
            }
        }
        if has_files && !was_offered {
            tracing::warn!(
                "--load and --legacy-intentions are ignored, since the cluster is not new"
            );
        }
        Ok(())
    }

    async fn register(&self) -> Result<(), String> {
        let members = self.cluster.members();
        let Some(id) = self.cluster.own_id().filter(|own| members.iter().any(|it| it.id == *own))
        else {
            return Ok(());
        };
        let snapshot = self.agent.catalog.read();
        let mut own = self.agent.own_registration(snapshot.view());
        own.service = own.service.map(|it| {
            it.with_meta(ID_KEY, id.to_string()).with_meta(VERSION_KEY, env!("CARGO_PKG_VERSION"))
        });
        if roster::is_registered(&own, &members, snapshot.view())?
            || self.cluster.contact().leader.is_none()
        {
            return Ok(());
        }
        drop(snapshot);
        self.write(&own.into()).await.map_err(|error| error.to_string())
    }

    async fn follow_leadership(&self) -> Infallible {
        let (peerings, federation) = (&self.peers.peerings, &self.agent.federation);
        let mut leads = false;
        loop {
            let Contact { leader, is_leader, .. } = self.cluster.contact();
            if !is_leader {
                if std::mem::take(&mut leads) {
                    tracing::info!("this server no longer leads");
                    federation.follow();
                }
                peerings.follow(leader.map(|leader| leader.address));
            } else if !leads
                && !is_blank(&self.agent.catalog)
                && self.cluster.catch_up(Freshness::Leased).await.is_ok()
            {
                tracing::info!("this server leads");
                leads = true;
                peerings.lead();
                federation.lead().await;
            }
            sleep(TICK).await;
        }
    }

    async fn keep_roster(&self) -> Infallible {
        let mut leading_since = None;
        loop {
            sleep(TICK).await;
            if !self.cluster.contact().is_leader {
                leading_since = None;
                continue;
            }
            // A new leader has yet to hear from the others.
            let has_heard =
                leading_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_ELECTION / 2;
            let Some(healthy) = self.cluster.healthy_members().filter(|_| has_heard) else {
                continue;
            };
            let snapshot = self.agent.catalog.read();
            let corrections =
                roster::corrections(&self.cluster.members(), &healthy, snapshot.view());
            drop(snapshot);
            for correction in corrections {
                // The next tick tries again.
                _ = self.write(&correction).await;
            }
        }
    }

    async fn publish_ready_servers(&self) -> Infallible {
        let Some(ready) = &self.ready_servers else { return std::future::pending().await };
        loop {
            let watch = watchpost::WatchSet::new();
            let seats =
                Seat::all(&self.cluster.members(), self.agent.catalog.read().watching(&watch));
            ready.update(seats.iter().filter_map(Seat::state).collect());
            _ = tokio::time::timeout(TICK, watch.changed()).await;
        }
    }

    async fn bound_log(&self) -> Infallible {
        let mut purge_from = None;
        loop {
            sleep(TICK).await;
            let Some(raft) = self.cluster.raft.get() else { continue };
            if let Some(last) = self.cluster.spare_entries() {
                _ = raft.trigger().purge_log(last).await;
            }
            let (applied, saved) = {
                let metrics = raft.metrics();
                let metrics = metrics.borrow_watched();
                (metrics.last_applied, metrics.snapshot)
            };
            if self.cluster.ledger.uncompacted_bytes.load(Ordering::Relaxed)
                > MOST_UNCOMPACTED_BYTES
            {
                _ = raft.trigger().snapshot().await;
                purge_from = applied;
            } else if let Some(saved) =
                saved.filter(|_| purge_from.is_some() && saved >= purge_from)
            {
                _ = raft.trigger().purge_log(saved.index).await;
                purge_from = None;
            }
        }
    }

    async fn write(&self, command: &Command) -> Result<(), ApplyError> {
        self.cluster
            .write(Caller::Server, command)
            .await
            .map_or(Ok(()), |applied| applied.map(drop))
    }
}
