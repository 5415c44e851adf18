//! An agent's write, as plain data.

use serde::{Deserialize, Serialize};

use crate::catalog::services::{admit, prepare_operations};
use crate::catalog::{ApplyError, CatalogView, Verdict, limits};
use crate::model::{Check, Node, Registration, Scope, TxnOp, Verb, same_name};

/// What others are told of an agent that runs apart from the catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Host {
    /// Where it serves its applications.
    pub port: u16,
    /// The release that it runs.
    pub version: String,
}

impl Host {
    /// An agent of this release.
    pub fn new(port: u16) -> Self {
        Self { port, version: env!("CARGO_PKG_VERSION").to_owned() }
    }
}

/// One write of an [`Agent`](crate::agent::Agent). A [`Link`](crate::agent::Link) only carries it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct AgentChanges {
    pub(crate) node: Node,
    pub(crate) host: Option<Host>,
    pub(crate) lineage: u64,
    /// Whether it writes the node, and the agent's own record. Otherwise both must be there.
    pub(crate) joins: bool,
    /// Whether each instance that it writes loses the checks that it does not write.
    pub(crate) replaces_checks: bool,
    /// They set and delete the node's instances and checks. Only the agent's own are deleted.
    pub(crate) operations: Vec<TxnOp>,
}

impl AgentChanges {
    /// The agent's node.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// `None` for an agent that runs beside the catalog.
    pub fn host(&self) -> Option<&Host> {
        self.host.as_ref()
    }

    pub(in crate::catalog) fn check_size(&self) -> Verdict {
        let version = self.host.as_ref().map_or("", |host| &host.version);
        limits::short(&[("Node", &self.node.name), ("Version", version)])?;
        admit::check_operations(&self.operations)
    }

    pub(in crate::catalog) fn normalize(&mut self) {
        self.node.normalize();
        self.operations.iter_mut().for_each(TxnOp::normalize);
    }

    pub(in crate::catalog) fn prepare(&mut self) -> Verdict {
        self.node.validate_request()?;
        prepare_operations(&mut self.operations)?;
        let is_own = |operation: &TxnOp| {
            let (verb, node, partition) = match operation {
                TxnOp::Service { verb, node, service } => (verb, node, &service.partition),
                TxnOp::Check { verb, check } => (verb, &check.node, &check.partition),
                TxnOp::Node { .. } => return false,
            };
            matches!(verb, Verb::Set | Verb::Delete)
                && same_name(node, &self.node.name)
                && partition.is_empty()
        };
        if self.node.partition.is_empty() && self.operations.iter().all(is_own) {
            return Ok(());
        }
        Err(ApplyError::NotOfAgent)
    }

    /// The node as a registration, if this writes it.
    pub(in crate::catalog) fn joining(&self) -> Option<Registration> {
        let node = || Registration::new(self.node.clone());
        self.joins.then(|| node().with_skip_node_update(self.host.is_none()))
    }

    /// The checks that go because they are replaced.
    pub(in crate::catalog) fn replaced_checks(&self, view: CatalogView<'_, '_>) -> Vec<Check> {
        let mut replaced = Vec::new();
        for operation in self.operations.iter().filter(|_| self.replaces_checks) {
            if let TxnOp::Service { verb: Verb::Set, node, service } = operation {
                let scope = Scope::local().with_namespace(&service.namespace);
                let stored = view.in_scope(&scope).instance_checks(node, &service.id);
                replaced.extend(stored.iter().map(|it| Check::clone(it)));
            }
        }
        replaced.retain(|old| {
            !self.operations.iter().any(|operation| {
                matches!(operation, TxnOp::Check { check, .. }
                    if same_name(&check.id, &old.id) && same_name(&check.namespace, &old.namespace))
            })
        });
        replaced
    }

    /// The same for a log that cannot carry these changes yet. The records are then nobody's.
    pub(crate) fn into_operations(self, view: CatalogView<'_, '_>) -> Vec<TxnOp> {
        let replaced = self.replaced_checks(view).into_iter();
        let is_absent = view.node(&self.node.name).value.is_none();
        let node = (self.joins && is_absent).then(|| TxnOp::node(Verb::Set, self.node));
        let replaced = replaced.map(|check| TxnOp::check(Verb::DeleteCas, check));
        node.into_iter().chain(replaced).chain(self.operations).collect()
    }
}
