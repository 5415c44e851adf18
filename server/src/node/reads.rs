//! Holds a read until this server may answer it, from a catalog that is as fresh as was asked.

use std::time::Duration;

use tokio::time::timeout;
use watchpost::Wait;

use super::error::ServerError;
use super::server::Server;
use crate::cluster::{Cluster, Freshness, HOLD, is_blank};
use crate::net::tasks::until_fired;

/// Kubernetes gives a probe one second.
const TIME_TO_BE_READY: Duration = Duration::from_millis(800);

/// Which writes a read must see. Only a member of a cluster can be behind.
#[derive(Clone, Copy)]
pub enum Consistency {
    /// Whichever this server has, even without a leader.
    Stale,
    /// As `Stale` if the leader has been heard from within this time, and otherwise as `Leased`.
    StaleWithin(Duration),
    /// Every acknowledged one. The leader trusts its lease.
    Leased,
    /// Every acknowledged one. The leader asks a quorum.
    Confirmed,
}

/// A read that may go ahead.
pub struct Read<'s> {
    server: &'s Server,
    caught_up: Option<(&'s Cluster, Freshness)>,
}

impl Server {
    /// Returns once the catalog may be read.
    pub async fn begin_read(&self, consistency: Consistency) -> Result<Read<'_>, ServerError> {
        let Some(cluster) = self.cluster.as_deref() else {
            return Ok(Read { server: self, caught_up: None });
        };
        let freshness = match consistency {
            Consistency::Stale => None,
            Consistency::StaleWithin(time) if cluster.has_heard_within(time) => None,
            Consistency::StaleWithin(_) | Consistency::Leased => Some(Freshness::Leased),
            Consistency::Confirmed => Some(Freshness::Confirmed),
        };
        self.until_servable().await?;
        if let Some(freshness) = freshness {
            cluster.catch_up(freshness).await?;
        }
        Ok(Read { server: self, caught_up: freshness.map(|freshness| (cluster, freshness)) })
    }

    /// A member starts with an empty catalog, which has no tokens and so would allow everything.
    pub fn is_servable(&self) -> bool {
        let lacks_tokens =
            || self.tokens.is_some() && !self.catalog.read().view().has_tokens().value;
        self.cluster.as_ref().is_none_or(|cluster| cluster.has_replayed_log())
            && !is_blank(&self.catalog)
            && !lacks_tokens()
    }

    /// Whether a read in the default mode would be answered now, and if not, why.
    pub async fn readiness(&self) -> Result<(), &'static str> {
        if self.cluster.as_ref().is_some_and(|cluster| cluster.contact().leader.is_none()) {
            return Err("there is no leader");
        }
        match timeout(TIME_TO_BE_READY, self.begin_read(Consistency::Leased)).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err("this server has not caught up with the leader"),
        }
    }

    pub async fn until_servable(&self) -> Result<(), ServerError> {
        if self.is_servable() {
            return Ok(());
        }
        _ = timeout(HOLD, until_fired(&self.settled)).await;
        let cause = "No cluster leader: this server has not joined a cluster yet";
        if self.is_servable() { Ok(()) } else { Err(ServerError::Unavailable(cause.to_owned())) }
    }

    /// Take no connection before this. Callers then wait in the socket's queue, however long the
    /// log takes to replay.
    pub async fn until_started(&self) {
        match &self.cluster {
            Some(cluster) if !cluster.has_peers() => until_fired(&self.settled).await,
            Some(cluster) if cluster.has_history() => cluster.until_log_is_replayed().await,
            // New members must first find each other.
            _ => {}
        }
    }

    /// Whether the caller's index is one that this catalog has yet to reach, and not because this
    /// member is behind. Their data is then another catalog's. Without a leader, nobody can tell.
    pub async fn is_foreign_index(&self, wait: &Wait) -> bool {
        let is_ahead = || wait.index() > self.catalog.read().last_index();
        match &self.cluster {
            Some(cluster) if is_ahead() => {
                // Boxed, or every blocked request would carry room for it.
                let caught_up =
                    Box::pin(timeout(wait.limit(), cluster.catch_up(Freshness::Leased)));
                matches!(caught_up.await, Ok(Ok(()))) && is_ahead()
            }
            _ => is_ahead(),
        }
    }
}

impl Read<'_> {
    /// Whether it took a word from the leader, which a stale read does not.
    pub fn asked_leader(&self) -> bool {
        self.caught_up.is_some()
    }

    /// Call this before answering a read that has blocked. Its wait may have ended with nothing new
    /// only because this server was cut off meanwhile.
    pub async fn confirm_after_wait(&self) -> Result<(), ServerError> {
        if let Some((cluster, freshness)) = self.caught_up
            && !self.server.shutdown.is_fired()
        {
            cluster.catch_up(freshness).await?;
        }
        Ok(())
    }
}
