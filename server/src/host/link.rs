//! The catalog as a host's agent reaches it: through `/v1/host` on its servers.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::Method;
use serde::de::IgnoredAny;
use tokio::runtime::Handle;
use watchpost::agent::{AgentChanges, AgentNode, Credential, Link, LinkError};
use watchpost::runtime::{BoxFuture, SourceError, Updates};

use super::servers::Servers;
use crate::net::tasks::run_on;
use crate::net::{Query, header};

const WAIT: Duration = Duration::from_secs(60);
/// A server holds a request for a while when it has no leader, and then says so.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct ThroughServers {
    pub(super) servers: Arc<Servers>,
    pub(super) runtime: Handle,
}

impl Link for ThroughServers {
    fn follow(&self, node: &str, credential: &Credential) -> Box<dyn Updates<AgentNode>> {
        let (link, node, credential) = (self.clone(), node.to_owned(), credential.clone());
        Box::new(Followed { link, node, credential, hash: String::new() })
    }

    fn write(
        &self,
        changes: AgentChanges,
        credential: Credential,
    ) -> BoxFuture<'_, Result<(), LinkError>> {
        let servers = Arc::clone(&self.servers);
        let writing = async move {
            let body =
                serde_json::to_vec(&changes).map_err(|it| LinkError::Refused(it.to_string()))?;
            servers
                .ask::<IgnoredAny>((Method::PUT, "/v1/host"), body.into(), &credential, PATIENCE)
                .await
        };
        Box::pin(async move {
            let outcome = run_on(&self.runtime, writing).await;
            outcome.map_err(|it| LinkError::Unavailable(it.to_string()))?.map(drop)
        })
    }
}

struct Followed {
    link: ThroughServers,
    node: String,
    credential: Credential,
    /// What to block on; empty to be answered at once.
    hash: String,
}

impl Updates<AgentNode> for Followed {
    fn next(&mut self) -> BoxFuture<'_, Result<AgentNode, SourceError>> {
        let wait = if self.hash.is_empty() { Duration::ZERO } else { WAIT };
        let seconds = format!("{}s", WAIT.as_secs());
        let query =
            Query::encode([("name", &*self.node), ("hash", &self.hash), ("wait", &seconds)]);
        let (servers, credential) = (Arc::clone(&self.link.servers), self.credential.clone());
        let reading = async move {
            let route = (Method::GET, &*format!("/v1/host?{query}"));
            servers.ask(route, Bytes::new(), &credential, wait + PATIENCE).await
        };
        Box::pin(async move {
            let outcome = run_on(&self.link.runtime, reading).await.map_err(SourceError::new)?;
            let (headers, node) = outcome.map_err(SourceError::new)?;
            let hash = headers.get(header::CONTENT_HASH).and_then(|it| it.to_str().ok());
            hash.ok_or_else(|| SourceError::new("a server gave no hash"))?
                .clone_into(&mut self.hash);
            Ok(node)
        })
    }
}
