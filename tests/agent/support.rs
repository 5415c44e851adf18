//! An agent with its catalog, its storage and its clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use parking_lot::Mutex;
use serde_json::Value;
use watchpost::agent::{
    Agent, AgentChanges, AgentError, AgentNode, AgentOptions, CatalogLink, Credential, Host, Link,
    LinkError, Outcome, Probe, Storage,
};
use watchpost::runtime::{BoxFuture, ManualClock, SourceError, Updates};
use watchpost::{Catalog, CheckStatus, Node, NodeId};

pub use crate::waiting::eventually;

pub const NODE: &str = "ash";

pub struct Wire {
    link: CatalogLink,
    pub is_cut: AtomicBool,
    pub writes: AtomicUsize,
}

impl Link for Wire {
    fn follow(&self, node: &str, credential: &Credential) -> Box<dyn Updates<AgentNode>> {
        self.link.follow(node, credential)
    }

    fn write(
        &self,
        changes: AgentChanges,
        credential: Credential,
    ) -> BoxFuture<'_, Result<(), LinkError>> {
        if self.is_cut.load(SeqCst) {
            return Box::pin(async { Err(LinkError::Unavailable("cut".to_owned())) });
        }
        self.writes.fetch_add(1, SeqCst);
        self.link.write(changes, credential)
    }
}

#[derive(Default)]
pub struct Disk {
    pub entries: Mutex<BTreeMap<String, String>>,
    pub is_full: AtomicBool,
}

impl Storage for Disk {
    fn load(&self) -> Result<Vec<String>, SourceError> {
        Ok(self.entries.lock().values().cloned().collect())
    }

    fn write(
        &self,
        entries: Vec<(String, Option<String>)>,
    ) -> BoxFuture<'_, Result<(), SourceError>> {
        if self.is_full.load(SeqCst) {
            return Box::pin(async { Err(SourceError::new("the disk is full")) });
        }
        for (key, value) in entries {
            match value {
                Some(value) => self.entries.lock().insert(key, value),
                None => self.entries.lock().remove(&key),
            };
        }
        Box::pin(async { Ok(()) })
    }
}

#[derive(Clone)]
pub struct Site {
    pub catalog: Catalog,
    pub time: ManualClock,
    pub wire: Arc<Wire>,
    pub disk: Arc<Disk>,
}

impl Site {
    pub fn new() -> Self {
        let catalog = Catalog::new();
        let wire =
            Wire { link: CatalogLink::new(&catalog), is_cut: false.into(), writes: 0.into() };
        Self { catalog, time: ManualClock::new(), wire: Arc::new(wire), disk: Arc::default() }
    }

    pub fn try_start(&self, id: u128, options: AgentOptions) -> Result<Agent, AgentError> {
        let node = Node::new(NODE, "10.0.0.1").with_id(NodeId::from_u128(id));
        Agent::start(node, self.wire.clone(), options.with_clock(self.time.clock()))
    }

    /// One that runs beside the catalog, and has storage.
    pub fn agent(&self) -> Agent {
        self.try_start(1, AgentOptions::new().with_storage(self.disk.clone())).expect("it starts")
    }

    pub fn host(&self, id: u128) -> Agent {
        self.try_start(id, AgentOptions::new().with_host(Host::new(8500))).expect("it starts")
    }

    pub fn pass(&self, seconds: u64) {
        self.time.advance(Duration::from_secs(seconds));
    }

    /// The node's instances and checks in the catalog, each check as `ID=STATUS`.
    pub fn listed(&self) -> Vec<String> {
        let node = self.catalog.read().view().agent_node(NODE);
        let checks = node.checks.iter().map(|it| format!("{}={}", it.record.id, it.record.status));
        node.services.iter().map(|it| it.record.id.clone()).chain(checks).collect()
    }

    #[track_caller]
    pub fn until_listed(&self, wanted: &[&str]) {
        eventually(&format!("the catalog has {wanted:?}"), || self.listed() == wanted);
    }

    /// As `until_listed`, for an agent that must first sit out a pause.
    #[track_caller]
    pub fn until_retried(&self, wanted: &[&str]) {
        eventually(&format!("the catalog has {wanted:?}"), || {
            self.time.advance(Duration::from_millis(1));
            self.listed() == wanted
        });
    }

    pub fn output(&self, check: &str) -> String {
        self.catalog.read().view().check(NODE, check).value.expect("it is there").output.clone()
    }
}

pub fn try_register(agent: &Agent, definition: Value) -> Result<bool, String> {
    let definition = serde_json::from_value(definition).map_err(|it| it.to_string())?;
    agent.register(definition).map_err(|it| it.to_string())
}

#[track_caller]
pub fn register(agent: &Agent, definition: Value) {
    try_register(agent, definition).expect("it is valid");
    settle(agent);
}

pub fn settle(agent: &Agent) {
    block_on(agent.settled()).expect("it is saved");
}

pub fn due(agent: &Agent) -> Vec<Probe> {
    block_on(poll_once(agent.due_probes())).unwrap_or_default()
}

pub fn http(code: u16, body: &str) -> Outcome {
    Outcome::Http(code, "Phrase".to_owned(), body.into())
}

#[track_caller]
pub fn state(agent: &Agent, id: &str) -> (CheckStatus, String) {
    let found = agent.checks().into_iter().find(|it| it.id == id).expect("the agent has it");
    (found.status, found.output.clone())
}
