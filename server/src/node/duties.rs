//! What a member does by itself: seed a new cluster, keep its record, and start and stop the
//! systems as it gains and loses the lead.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use watchpost::store::Pace;
use watchpost::{ApplyError, Command, WatchSet};

use super::member_records::{self, ID_KEY, MemberRecord, VERSION_KEY};
use super::seed::Seed;
use super::server::Server;
use crate::cluster::{Caller, Cluster, Freshness, LONGEST_ELECTION, Peer, until_seeded};
use crate::net::tasks::{jittered, until_true};

/// Silence is no event, so the health of the leader and of the members is looked at on a tick.
const TICK: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub struct Duties {
    pub cluster: Arc<Cluster>,
    pub server: Arc<Server>,
}

#[derive(Clone, PartialEq)]
enum Leader {
    Unknown,
    ThisServer,
    Other(Peer),
}

type LeaderWatch = watch::Receiver<Leader>;

impl Duties {
    pub async fn run(self, seed: Seed) -> Result<Infallible> {
        let (tell, leader) = watch::channel(Leader::Unknown);
        tokio::select! {
            biased;
            failure = self.refuse_exposed_tokens() => failure,
            failure = self.cluster.run() => failure,
            never = self.watch_leader(&tell) => Ok(never),
            failure = self.keep_own_records(seed, leader.clone()) => failure,
            never = self.follow_leadership(leader.clone()) => Ok(never),
            never = self.keep_member_records(leader.clone()) => Ok(never),
            never = self.publish_ready_servers() => Ok(never),
        }
    }

    /// Tokens may come from the folder or from the log, whatever the flags say.
    async fn refuse_exposed_tokens(&self) -> Result<Infallible> {
        let Some(cause) = &self.server.exposure else { return std::future::pending().await };
        until_true(&self.server.catalog, |view| view.has_tokens().value).await;
        bail!("the catalog's tokens would not be safe: {cause}")
    }

    async fn watch_leader(&self, tell: &watch::Sender<Leader>) -> Infallible {
        loop {
            let (change, contact) = (self.cluster.next_change(), self.cluster.contact());
            let leader = match contact.leader {
                None => Leader::Unknown,
                Some(_) if contact.is_leader => Leader::ThisServer,
                Some(other) => Leader::Other(other),
            };
            if *tell.borrow() != leader {
                tell.send_replace(leader);
            }
            _ = timeout(TICK, change).await;
        }
    }

    async fn keep_own_records(&self, seed: Seed, mut leader: LeaderWatch) -> Result<Infallible> {
        self.until_recovered().await;
        seed.offer(&self.server, &self.cluster).await?;
        for switch in self.server.own.switches() {
            while self.write(&switch).await.is_err() {
                sleep(jittered(RETRY_AFTER)).await;
            }
        }
        let mut reported = None;
        let mut pace = Pace::new();
        loop {
            let (watch, members_change) =
                (WatchSet::named("server duties"), self.cluster.next_change());
            // The watch may lag behind, and the first pass must register before the server serves.
            let has_leader = *leader.borrow_and_update() != Leader::Unknown
                || self.cluster.contact().leader.is_some();
            let outcome = self.register(&watch, has_leader).await;
            if let Err(cause) = &outcome
                && reported.as_ref() != Some(cause)
            {
                tracing::warn!("this server is not in the catalog: {cause:?}");
            }
            reported = outcome.err();
            self.server.settled.fire();
            tokio::select! {
                _ = pace.wait(watch.changed()) => {}
                () = members_change => {}
                _ = leader.changed() => {}
                () = sleep(jittered(RETRY_AFTER)), if reported.is_some() => {}
            }
        }
    }

    /// A server that is alone goes further than the entries that it knew to be committed, so that
    /// even its first stale read has all that it acknowledged.
    async fn until_recovered(&self) {
        self.cluster.until_log_is_replayed().await;
        if !self.cluster.has_peers() {
            self.until_caught_up().await;
            self.cluster.until_upgraded().await;
        }
    }

    async fn register(&self, watch: &WatchSet, has_leader: bool) -> Result<(), String> {
        let members = self.cluster.members();
        let Some(id) = self.cluster.own_id().filter(|own| members.iter().any(|it| it.id == *own))
        else {
            return Ok(());
        };
        let snapshot = self.server.catalog.read();
        let mut own = self.server.own.registration(snapshot.view());
        own.service = own.service.map(|it| {
            it.with_meta(ID_KEY, id.to_string()).with_meta(VERSION_KEY, env!("CARGO_PKG_VERSION"))
        });
        if member_records::is_registered(&own, &members, snapshot.watching(watch))? || !has_leader {
            return Ok(());
        }
        drop(snapshot);
        self.write(&own.into()).await.map_err(|error| error.to_string())
    }

    async fn follow_leadership(&self, mut leader: LeaderWatch) -> Infallible {
        let (peerings, federation) = (&self.server.peers.peerings, &self.server.federation);
        let mut leads = false;
        loop {
            let current = leader.borrow_and_update().clone();
            if current != Leader::ThisServer {
                if std::mem::take(&mut leads) {
                    tracing::info!("this server no longer leads");
                    federation.follow();
                }
                peerings.follow(match current {
                    Leader::Other(leader) => Some(leader.address),
                    _ => None,
                });
            } else if !leads {
                let ready = async {
                    until_seeded(&self.server.catalog).await;
                    self.until_caught_up().await;
                };
                tokio::select! {
                    () = ready => leads = true,
                    _ = leader.changed() => continue,
                }
                tracing::info!("this server leads");
                peerings.lead();
                federation.lead().await;
            }
            _ = leader.changed().await;
        }
    }

    async fn keep_member_records(&self, mut leader: LeaderWatch) -> Infallible {
        loop {
            _ = leader.wait_for(|it| *it == Leader::ThisServer).await;
            // A new leader has yet to hear from the others.
            let mut pause = LONGEST_ELECTION / 2;
            while timeout(pause, leader.changed()).await.is_err() {
                self.correct_member_records().await;
                pause = TICK;
            }
        }
    }

    async fn correct_member_records(&self) {
        let Some(healthy) = self.cluster.healthy_members() else { return };
        let corrections = member_records::corrections(
            &self.cluster.members(),
            &healthy,
            self.server.catalog.read().view(),
        );
        for correction in corrections {
            // The next tick tries again.
            _ = self.write(&correction).await;
        }
    }

    async fn publish_ready_servers(&self) -> Infallible {
        let Some(ready) = &self.server.ready_servers else { return std::future::pending().await };
        let mut pace = Pace::new();
        loop {
            let (watch, members_change) =
                (WatchSet::named("server duties"), self.cluster.next_change());
            let members = MemberRecord::all(
                &self.cluster.members(),
                self.server.catalog.read().watching(&watch),
            );
            ready.update(members.iter().filter_map(MemberRecord::state).collect());
            tokio::select! {
                _ = pace.wait(watch.changed()) => {}
                () = members_change => {}
            }
        }
    }

    async fn until_caught_up(&self) {
        while self.cluster.catch_up(Freshness::Leased).await.is_err() {
            sleep(jittered(RETRY_AFTER)).await;
        }
    }

    async fn write(&self, command: &Command) -> Result<(), ApplyError> {
        match self.cluster.write(Caller::Server, command).await {
            Ok(Err(error)) => Err(error),
            // Access is never denied to the server itself.
            Ok(Ok(_)) | Err(_) => Ok(()),
        }
    }
}
