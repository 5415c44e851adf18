//! A server is the agent of its own node, and while it leads it listens for the others.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use watchpost::agent::{
    AgentChanges, AgentNode, CatalogLink, Credential, Heartbeats, Link, LinkError,
};
use watchpost::runtime::{BoxFuture, Clock, Updates};
use watchpost::{Catalog, NodeId, Signal};

use super::member_records;
use super::server::Server;
use crate::cluster::{Caller, Cluster, HOLD};
use crate::net::tasks::{run_on, until_fired};

/// Silence is no event, so it is looked for on a tick.
const TICK: Duration = Duration::from_secs(2);

/// The link of a server that has a log, in which each write is judged where it stands.
#[derive(Clone)]
pub(super) struct ThroughCluster {
    pub(super) local: CatalogLink,
    pub(super) catalog: Catalog,
    pub(super) cluster: Arc<Cluster>,
    pub(super) settled: Signal,
    pub(super) runtime: Handle,
}

impl Link for ThroughCluster {
    fn follow(&self, node: &str, credential: &Credential) -> Box<dyn Updates<AgentNode>> {
        self.local.follow(node, credential)
    }

    fn write(
        &self,
        changes: AgentChanges,
        credential: Credential,
    ) -> BoxFuture<'_, Result<(), LinkError>> {
        let link = self.clone();
        Box::pin(async move {
            let writing = async move { link.propose(changes, credential).await };
            run_on(&self.runtime, writing)
                .await
                .map_err(|it| LinkError::Unavailable(it.to_string()))?
        })
    }
}

impl ThroughCluster {
    async fn propose(
        &self,
        changes: AgentChanges,
        credential: Credential,
    ) -> Result<(), LinkError> {
        let unavailable = |cause: &str| Err(LinkError::Unavailable(cause.to_owned()));
        if timeout(HOLD, until_fired(&self.settled)).await.is_err() {
            return unavailable("this server has not joined a cluster yet");
        }
        let (own, members) = (self.cluster.own_id(), self.cluster.members());
        if member_records::rival(&changes.node().name, own, &members, self.catalog.read().view())
            .is_some()
        {
            return unavailable("another member has this server's node name");
        }
        let caller = credential.presented().map_or(Caller::Server, Caller::Client);
        self.cluster.write(caller, &self.local.command(changes)).await??;
        Ok(())
    }
}

impl Server {
    /// Returns false if the catalog has no node of this name and ID. Only the leader's hearing counts.
    pub fn hear(&self, node: &str, id: Option<NodeId>) -> bool {
        self.heartbeats.lock().hear(self.catalog.read().view(), node, id, Clock::system().uptime())
    }

    /// Marks the nodes whose agents have gone silent, whenever this server leads.
    pub async fn watch_agents(&self) -> Infallible {
        let mut led_in = None;
        loop {
            sleep(TICK).await;
            let term = match &self.cluster {
                Some(cluster) => cluster.term().filter(|_| cluster.contact().is_leader),
                None => Some(0),
            };
            if std::mem::replace(&mut led_in, term) != term {
                *self.heartbeats.lock() = Heartbeats::new();
            }
            if term.is_none() {
                continue;
            }
            let now = Clock::system().uptime();
            let due = self.heartbeats.lock().corrections(self.catalog.read().view(), now);
            // Together, so that they share the log's syncs. The next tick tries again.
            let writes = due.into_iter().map(|command| self.apply_own(command));
            _ = timeout(TICK, futures_util::future::join_all(writes)).await;
        }
    }
}
