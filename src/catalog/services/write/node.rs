//! Writing nodes, and settling who may hold a name.

use std::sync::Arc;

use crate::catalog::services::{CHECKS, NODE_BY_ID, NODES, instances_on};
use crate::catalog::writer::Touched;
use crate::catalog::{ApplyError, Counted, Place, Placed, Writer, written};
use crate::model::{Check, CheckStatus, Node, clip, same_name};

impl Writer<'_> {
    pub(super) fn node(&self, place: Place<'_>, name: &str) -> Option<&Arc<Node>> {
        self.view().get(&NODES, (place.of_nodes(), name))
    }

    pub(super) fn require_node(
        &self,
        place: Place<'_>,
        name: &str,
    ) -> Result<&Arc<Node>, ApplyError> {
        self.node(place, name).ok_or_else(|| ApplyError::MissingNode(clip(name)))
    }

    pub(super) fn put_node(&mut self, node: Node) -> Result<Arc<Node>, ApplyError> {
        self.put_node_over(node, Self::is_alive)
    }

    /// For a caller who has settled who holds the name, as a peer has in its own catalog.
    pub(crate) fn put_settled_node(&mut self, node: Node) -> Result<Arc<Node>, ApplyError> {
        self.put_node_over(node, |_, _| false)
    }

    fn put_node_over(
        &mut self,
        mut node: Node,
        keeps_name: fn(&Self, &Node) -> bool,
    ) -> Result<Arc<Node>, ApplyError> {
        let holder = self.node(node.place(), &node.name).cloned();
        let renamed = self.renamed_from(&node, holder.as_deref(), keeps_name)?;
        if !self.stamp(&mut node, renamed.as_deref().or(holder.as_deref()))
            && let Some(unchanged) = holder
        {
            return Ok(unchanged);
        }
        if let Some(old) = renamed {
            self.delete_node(old.place(), &old.name);
        }
        self.sharing.lock().share_meta(&mut node.meta);
        let node = Arc::new(node);
        written(self.txn.put(&NODES, Arc::clone(&node)));
        let place = node.place();
        self.remember(place);
        self.raise(place, &[Counted::Nodes, Counted::Node(&node.name)]);
        if holder.and_then(|holder| holder.id) != node.id {
            self.raise(place, &[Counted::NodeIds]);
        }
        self.touched.push(Touched::Node(Arc::clone(&node)));
        Ok(node)
    }

    /// The record that has `node`'s ID under another name. Fails if `node` may not have the name.
    fn renamed_from(
        &self,
        node: &Node,
        holder: Option<&Node>,
        keeps_name: fn(&Self, &Node) -> bool,
    ) -> Result<Option<Arc<Node>>, ApplyError> {
        let Some(id) = node.id else { return Ok(None) };
        if holder.is_some_and(|holder| holder.id == node.id) {
            return Ok(None);
        }
        let known = self.view().get(&NODE_BY_ID, (&node.peer, id.as_u128()));
        if known.is_some_and(|known| !same_name(&known.partition, &node.partition)) {
            return Err(ApplyError::NodeIdTaken(id));
        }
        // A holder without an ID may be this very node, which is getting its first.
        let is_rival = |holder: &Node| known.is_some() || holder.id.is_some();
        if holder.is_some_and(|holder| is_rival(holder) && keeps_name(self, holder)) {
            return Err(ApplyError::NameReserved(clip(&node.name)));
        }
        Ok(known.cloned())
    }

    fn is_alive(&self, node: &Node) -> bool {
        let check = self.view().get(&CHECKS, (node.place(), &node.name, Check::LIVENESS));
        check.is_some_and(|check| check.status < CheckStatus::Critical)
    }

    pub(crate) fn delete_node(&mut self, place: Place<'_>, name: &str) {
        let place = place.of_nodes();
        if self.node(place, name).is_none() {
            return;
        }
        for instance in Vec::from_iter(instances_on(self.view(), place, name).cloned()) {
            self.delete_instance(instance.service.place(), name, &instance.service.id);
        }
        for check in self.checks_of(place, name, "") {
            self.delete_check(check.place(), name, &check.id);
        }
        self.forget_agent(place, name);
        written(self.txn.delete(&NODES, (place, name)));
        written(Counted::Node(name).remove(&mut self.txn, place));
        self.raise(place, &[Counted::Nodes, Counted::NodeExtinction]);
        self.vacate(place);
    }
}
