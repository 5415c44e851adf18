//! What an agent needs to know of its node, and which nodes have one.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AGENTS, AgentRecord, is_kept};
use crate::catalog::{CatalogView, Counted, Indexed};
use crate::model::{Check, Node, Scope, Service, WILDCARD, folded};

/// A node as the catalog has it, in every namespace. It is all empty if there is no such node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct AgentNode {
    /// The node.
    pub node: Option<Arc<Node>>,
    /// Its agent, once that has written anything.
    pub agent: Option<Arc<AgentRecord>>,
    /// Its instances.
    pub services: Vec<Held<Service>>,
    /// Their checks, and its own.
    pub checks: Vec<Held<Check>>,
}

/// A record on an [`AgentNode`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Held<R> {
    /// The record.
    pub record: Arc<R>,
    /// Whether the node's agent removes it, if it does not run it.
    pub is_kept: bool,
}

impl AgentNode {
    /// The agent's instances for which it runs a check, or else those for which it runs none.
    pub(crate) fn kept_services(&self, with_checks: bool) -> impl Iterator<Item = &Service> {
        let checks = self.checks.iter().filter(|it| it.is_kept).map(|it| &it.record);
        let checked: HashSet<_> =
            checks.map(|it| (folded(&it.namespace), folded(&it.service_id))).collect();
        let kept = self.services.iter().filter(|it| it.is_kept).map(|it| &*it.record);
        kept.filter(move |it| {
            checked.contains(&(folded(&it.namespace), folded(&it.id))) == with_checks
        })
    }
}

impl CatalogView<'_, '_> {
    /// The agents, by node.
    pub fn agents(self) -> Indexed<Vec<Arc<AgentRecord>>> {
        self.counted(Counted::Table("agents"), self.view.all(&AGENTS).cloned().collect())
    }

    /// A local node with all that is on it, and what of that is its agent's. The view's scope and
    /// selection do not apply.
    pub fn agent_node(self, name: &str) -> AgentNode {
        let everywhere = Scope::local().with_namespace(WILDCARD);
        let Some(info) = CatalogView::new(self.view).in_scope(&everywhere).node_info(name).value
        else {
            return AgentNode::default();
        };
        let agent = self.view.get(&AGENTS, name);
        let is_kept = |key: (bool, &str, &str), created| {
            agent.is_some_and(|agent| is_kept(self.view, agent, key, created))
        };
        let services = info.services.into_iter().map(|record| Held {
            is_kept: is_kept((false, &record.namespace, &record.id), record.create_index),
            record,
        });
        let checks = info.checks.into_iter().map(|record| Held {
            is_kept: is_kept((true, &record.namespace, &record.id), record.create_index),
            record,
        });
        AgentNode {
            node: Some(info.node),
            agent: agent.cloned(),
            services: services.collect(),
            checks: checks.collect(),
        }
    }
}
