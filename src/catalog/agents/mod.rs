//! Which nodes have an agent, and which of their records it keeps.
//!
//! An agent removes from its node what is no longer running. Others may have written there too, so
//! the catalog itself says which records are the agent's: then a restore brings that back with them.

mod changes;
mod query;
mod write;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use watchpost_store::{Folded, Table, View};

pub use self::changes::{AgentChanges, Host};
pub use self::query::{AgentNode, Held};
use super::{Schema, stamped};

/// The ID under which a server lists itself on its own node.
pub(crate) const SERVER_ID: &str = "consul";

/// The agent of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct AgentRecord {
    /// The node's name.
    pub node: String,
    /// `None` for an agent that runs beside the catalog.
    pub host: Option<Host>,
    /// Tells an agent beside the catalog from one that had its node, and other definitions.
    #[serde(default)]
    pub(crate) lineage: u64,
    /// The index of the write that created the record.
    pub create_index: u64,
    /// The index of the last write that changed the record.
    pub modify_index: u64,
}

stamped!(AgentRecord);

/// An instance or a check that an agent has written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Kept {
    node: String,
    is_check: bool,
    namespace: String,
    #[serde(rename = "ID")]
    id: String,
}

static AGENTS: Table<Arc<AgentRecord>, Folded> = Table::new("agents", |agent| &agent.node);

static KEPT: Table<Kept, (Folded, bool, Folded, Folded)> =
    Table::new("agent-records", |it| (&it.node, it.is_check, &it.namespace, &it.id));

pub(super) static SCHEMA: Schema = Schema { tables: &[&AGENTS, &KEPT], indexes: &[] };

pub(super) fn has_agents(view: View<'_, '_>) -> bool {
    view.len(&AGENTS) > 0
}

/// What was on a host's node before its agent came, such as an import, is not the agent's until it
/// writes that itself. All that is put there later is.
fn is_kept(
    view: View<'_, '_>,
    agent: &AgentRecord,
    (is_check, namespace, id): (bool, &str, &str),
    create_index: u64,
) -> bool {
    agent.host.is_some() && create_index > agent.create_index
        || view.get(&KEPT, (&agent.node, is_check, namespace, id)).is_some()
}
