//! The catalog's side of its agents: which have gone silent.

use std::collections::HashMap;
use std::time::Duration;

use crate::catalog::{CatalogView, Command, SERVER_ID};
use crate::model::{Check, CheckStatus, Deregistration, NodeId, TxnOp, Verb, folded};

/// Whoever leads the catalog keeps one of these, and starts a new one on taking the lead. Each
/// agent then has its full time to be heard, so a change of leader marks nobody.
///
/// Times are those of any clock that never steps back.
#[derive(Debug, Default)]
pub struct Heartbeats {
    /// By folded name.
    heard: HashMap<String, Heard>,
    last_look: Option<Duration>,
}

#[derive(Debug)]
struct Heard {
    at: Duration,
    /// The modify index of its liveness check, when that last passed.
    shown: u64,
}

impl Heartbeats {
    /// How often a host's agent must be [heard](Self::hear).
    pub const INTERVAL: Duration = Duration::from_secs(5);
    /// After this long, its node is marked critical.
    pub const SILENCE: Duration = Duration::from_secs(20);
    /// After this long, its node is removed.
    pub const ABSENCE: Duration = Duration::from_secs(72 * 60 * 60);

    /// Nobody has been heard yet, and nobody is late.
    pub fn new() -> Self {
        Self::default()
    }

    /// Notes a heartbeat. Returns false if the catalog has no node of this name and ID.
    pub fn hear(
        &mut self,
        view: CatalogView<'_, '_>,
        node: &str,
        id: Option<NodeId>,
        now: Duration,
    ) -> bool {
        let is_known = view.node(node).value.is_some_and(|it| it.id == id);
        if let Some(heard) = self.heard.get_mut(&folded(node)).filter(|_| is_known) {
            heard.at = now;
        }
        is_known
    }

    /// The writes that are due. Ask every second or two: after a gap of over
    /// [`INTERVAL`](Self::INTERVAL) it may be the leader that was not listening, and all start afresh.
    pub fn corrections(&mut self, view: CatalogView<'_, '_>, now: Duration) -> Vec<Command> {
        let mut earlier = std::mem::take(&mut self.heard);
        if self.last_look.replace(now).is_some_and(|last| now.saturating_sub(last) > Self::INTERVAL)
        {
            earlier.clear();
        }
        let mut due = Vec::new();
        for agent in view.agents().value {
            let (name, key) = (&agent.node, folded(&agent.node));
            let mut heard = earlier.remove(&key).unwrap_or(Heard { at: now, shown: 0 });
            let liveness = view.check(name, Check::LIVENESS).value;
            let alive = liveness.as_ref().filter(|it| it.status < CheckStatus::Critical);
            // An agent that is back may write before its next heartbeat.
            if let Some(check) = alive.filter(|it| it.modify_index != heard.shown) {
                heard = Heard { at: now, shown: check.modify_index };
            }
            if view.service(name, SERVER_ID).value.is_some() {
                heard.at = now;
            }
            match (now.saturating_sub(heard.at), &agent.host) {
                (silence, _) if silence < Self::SILENCE => {}
                (_, None) => due.extend(abandoned(view, name)),
                (silence, _) if silence >= Self::ABSENCE => {
                    due.push(Deregistration::node(name).into());
                }
                _ if alive.is_some() || liveness.is_none() => due.extend(failure(view, name)),
                _ => {}
            }
            self.heard.insert(key, heard);
        }
        due
    }
}

fn failure(view: CatalogView<'_, '_>, name: &str) -> Option<Command> {
    let dead = Check::liveness(CheckStatus::Critical).with_output("Agent not live or unreachable");
    // Not a registration, which would bring back a node that has just been removed.
    view.node(name)
        .value
        .map(|node| vec![TxnOp::check(Verb::Set, dead.with_node(&node.name))].into())
}

/// Removes the checks that a server ran before it left, with their instances.
fn abandoned(view: CatalogView<'_, '_>, name: &str) -> Option<Command> {
    let node = view.agent_node(name);
    let services = node.kept_services(true).cloned();
    let checks = node.checks.iter().filter(|it| it.is_kept).map(|it| (*it.record).clone());
    let checks = checks.map(|check| TxnOp::check(Verb::Delete, check));
    let all =
        Vec::from_iter(checks.chain(services.map(|it| TxnOp::service(Verb::Delete, name, it))));
    (!all.is_empty()).then(|| all.into())
}
