//! How the agent of a server's own node reaches a cluster's catalog.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::time::timeout;
use watchpost::agent::{AgentChanges, AgentNode, CatalogLink, Credential, Link, LinkError};
use watchpost::runtime::{BoxFuture, Updates};
use watchpost::{Catalog, Signal};

use super::member_records;
use crate::cluster::{Caller, Cluster, HOLD};
use crate::net::tasks::{run_on, until_fired};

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
