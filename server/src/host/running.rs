//! A host's agent: its heartbeat, and what it knows of its callers' tokens.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::body::Bytes;
use axum::http::Method;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::time::sleep;
use uuid::Uuid;
use watchpost::acl::{Rules, SecretHash};
use watchpost::agent::{Agent, AgentOptions, Credential, Heartbeats, Host, LinkError};
use watchpost::{Node, NodeId, Signal};

use super::link::ThroughServers;
use super::servers::Servers;
use crate::agent::AgentFile;
use crate::net::Query;
use crate::net::tasks::jittered;
use crate::node::Ports;

/// Short, so that every server can be tried well within the silence that marks a node.
const PATIENCE: Duration = Duration::from_secs(3);
const AFTER_A_FAILURE: Duration = Duration::from_secs(1);
const MOST_CALLERS: usize = 10_000;

type Callers = HashMap<Option<SecretHash>, Option<Rules>>;

pub struct HostSettings {
    /// Without an ID.
    pub node: Node,
    /// Where it listens for HTTP.
    pub bound: SocketAddr,
    pub ports: Ports,
    pub data_dir: Option<PathBuf>,
    pub servers: Servers,
}

pub struct HostAgent {
    pub agent: Agent,
    pub servers: Arc<Servers>,
    pub bound: SocketAddr,
    pub ports: Ports,
    pub shutdown: Signal,
    /// The last that the servers said of each caller, for while they cannot be asked.
    callers: Mutex<Callers>,
    is_cut_off: AtomicBool,
    is_heard: AtomicBool,
}

impl HostAgent {
    pub fn start(settings: HostSettings) -> Result<Arc<Self>> {
        let HostSettings { node, bound, ports, data_dir, servers } = settings;
        // Derived, so that an agent without a folder is the same node after a restart.
        let identity =
            format!("{}.node.{}@{}:{}", node.name, node.datacenter, node.address, bound.port());
        let mut id =
            NodeId::from_u128(Uuid::new_v5(&Uuid::NAMESPACE_DNS, identity.as_bytes()).as_u128());
        let mut options = AgentOptions::new().with_host(Host::new(bound.port()));
        if let Some(file) = data_dir.as_deref().map(AgentFile::new) {
            id = file.node_id(id)?;
            options = options.with_storage(Arc::new(file));
        }
        let servers = Arc::new(servers);
        let link = ThroughServers { servers: Arc::clone(&servers), runtime: Handle::current() };
        let agent = Agent::start(node.with_id(id), Arc::new(link), options)?;
        let (shutdown, callers, is_cut_off, is_heard) = Default::default();
        Ok(Arc::new(Self { agent, servers, bound, ports, shutdown, callers, is_cut_off, is_heard }))
    }

    pub async fn beat(&self) -> Infallible {
        let node = self.agent.node();
        let id = node.id.map(|id| id.to_string()).unwrap_or_default();
        let path =
            format!("/v1/host/heartbeat?{}", Query::encode([("name", &*node.name), ("id", &id)]));
        loop {
            let route = (Method::POST, &*path);
            let outcome =
                self.servers.ask::<bool>(route, Bytes::new(), &Credential::Own, PATIENCE).await;
            // The answer is false until the agent has joined, and for good if the name is another's.
            let is_known = outcome.as_ref().ok().map(|it| it.1);
            self.is_heard.store(is_known == Some(true), Relaxed);
            let is_cut_off = matches!(outcome, Err(LinkError::Unavailable(_)));
            match (self.is_cut_off.swap(is_cut_off, Relaxed), &outcome) {
                (false, Err(LinkError::Unavailable(cause))) => {
                    tracing::warn!(?cause, "the servers cannot be reached");
                }
                (true, Ok(_)) => tracing::info!("the servers can be reached again"),
                _ => {}
            }
            if !is_cut_off && !self.has_tokens() {
                // Even if nobody calls, it must know in an outage whether everything is allowed.
                _ = self.rules(&Credential::Anonymous).await;
            }
            let hurries = is_cut_off || is_known == Some(false);
            sleep(if hurries { jittered(AFTER_A_FAILURE) } else { Heartbeats::INTERVAL }).await;
        }
    }

    /// Waits for a server to name its datacenter. Under another, the agent would take registrations
    /// that can never reach the catalog.
    pub async fn require_servers_datacenter(&self) -> Result<()> {
        let (ours, route) = (&self.agent.node().datacenter, (Method::GET, "/v1/agent/self"));
        loop {
            let asking =
                self.servers.ask::<Value>(route.clone(), Bytes::new(), &Credential::Own, PATIENCE);
            let described = asking.await.map(|it| it.1).unwrap_or_default();
            if let Some(theirs) = described["Config"]["Datacenter"].as_str() {
                ensure!(
                    theirs.eq_ignore_ascii_case(ours),
                    "the servers' datacenter is {theirs:?}, and this agent's is {ours:?}: give it \
                     the same --datacenter"
                );
                return Ok(());
            }
            sleep(Heartbeats::INTERVAL).await;
        }
    }

    /// Whether the leader took its last heartbeat, as that of a node in the catalog.
    pub fn is_heard(&self) -> bool {
        self.is_heard.load(Relaxed)
    }

    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(Relaxed)
    }

    /// What a caller may do; `None` if the catalog has no tokens.
    pub async fn rules(&self, caller: &Credential) -> Result<Option<Rules>, LinkError> {
        let key = caller.presented().flatten();
        if let Some(rules) = recall(&self.callers.lock(), key).filter(|_| self.is_cut_off()) {
            return Ok(rules);
        }
        let route = (Method::GET, "/v1/host/rules");
        let outcome =
            self.servers.ask::<Option<Rules>>(route, Bytes::new(), caller, PATIENCE).await;
        let mut callers = self.callers.lock();
        match outcome {
            Ok((_, rules)) => {
                // What was remembered from before there were tokens, or from while there were, is void.
                let has_switched =
                    callers.values().next().is_some_and(|it| it.is_some() != rules.is_some());
                if has_switched || callers.len() >= MOST_CALLERS {
                    callers.clear();
                }
                callers.insert(key, rules.clone());
                Ok(rules)
            }
            Err(cause @ LinkError::Unavailable(_)) => recall(&callers, key).ok_or(cause),
            Err(cause) => {
                callers.retain(|known, rules| *known != key && rules.is_some());
                Err(cause)
            }
        }
    }

    /// False until the servers have said that there are.
    pub fn has_tokens(&self) -> bool {
        self.callers.lock().values().next().is_some_and(Option::is_some)
    }
}

/// While there are no tokens, what holds for one caller holds for all.
fn recall(callers: &Callers, key: Option<SecretHash>) -> Option<Option<Rules>> {
    callers.get(&key).or(callers.values().next().filter(|it| it.is_none())).cloned()
}
