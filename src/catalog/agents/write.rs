//! Applying an agent's changes, and forgetting what was an agent's when it goes.

use super::{AGENTS, AgentChanges, AgentRecord, KEPT, Kept, SERVER_ID, has_agents, is_kept};
use crate::catalog::services::{CHECKS, INSTANCES};
use crate::catalog::writer::Rewrite;
use crate::catalog::{ApplyError, Counted, HOME, Place, Placed, Verdict, Writer, written};
use crate::model::{Check, CheckStatus, Node, Service, TxnOp, Verb, clip, same_name};

const COUNTER: Counted<'static> = Counted::Table("agents");

impl Writer<'_> {
    pub(crate) fn follow_agent(&mut self, changes: AgentChanges) -> Verdict {
        let replaced = changes.replaced_checks(self.queries());
        let AgentChanges { node, host, lineage, joins, operations, .. } = changes;
        let name = node.name.clone();
        if host.is_some() {
            self.require_free_node(&node, joins)?;
        }
        if joins {
            if host.is_some() || self.queries().node(&name).value.is_none() {
                self.put_settled_node(node)?;
            }
            if host.is_none()
                && self.view().get(&AGENTS, &name).is_some_and(|it| it.lineage != lineage)
            {
                self.release_unchecked(&name);
            }
            let agent =
                AgentRecord { node: name.clone(), host, lineage, create_index: 0, modify_index: 0 };
            written(self.put_record(&AGENTS, agent, COUNTER));
        }
        let agent = self.view().get(&AGENTS, &name).cloned();
        let agent = agent.ok_or_else(|| ApplyError::MissingNode(clip(&name)))?;
        replaced.iter().for_each(|check| self.delete_check(check.place(), &name, &check.id));
        operations.into_iter().try_for_each(|operation| self.operate_for(&agent.node, operation))
    }

    /// Nothing says whether these still run, and a snapshot may be all that is left of them.
    fn release_unchecked(&mut self, name: &str) {
        let node = self.queries().agent_node(name);
        for service in node.kept_services(false) {
            self.delete_record(&KEPT, (name, false, &service.namespace, &service.id), COUNTER);
        }
    }

    /// Two agents under one name or one ID would remove each other's records for ever.
    fn require_free_node(&self, node: &Node, joins: bool) -> Verdict {
        let queries = self.queries();
        let is_server = |name: &str| queries.service(name, SERVER_ID).value.is_some();
        let is_rival = queries.node(&node.name).value.is_some_and(|holder| holder.id != node.id);
        if is_server(&node.name) || is_rival && (self.has_live_agent(&node.name) || !joins) {
            return Err(ApplyError::NameReserved(clip(&node.name)));
        }
        let twin = node.id.and_then(|id| queries.node_by_id(id).value);
        match twin.as_ref().filter(|it| !same_name(&it.name, &node.name)) {
            Some(it) if is_server(&it.name) || self.has_live_agent(&it.name) => {
                Err(ApplyError::IdReserved)
            }
            _ => Ok(()),
        }
    }

    fn has_live_agent(&self, node: &str) -> bool {
        let liveness = self.queries().check(node, Check::LIVENESS).value;
        self.view().get(&AGENTS, node).is_some()
            && liveness.is_none_or(|check| check.status < CheckStatus::Critical)
    }

    fn operate_for(&mut self, node: &str, operation: TxnOp) -> Verdict {
        let view = self.view();
        // Taking a record over moves its index, so that its last owner's check-and-set loses.
        let rewrite = |is_own| if is_own { Rewrite::IfItDiffers } else { Rewrite::Always };
        match operation {
            TxnOp::Service { verb: Verb::Set, service, .. } => {
                let stored = view.get(&INSTANCES, (service.place(), node, &service.id));
                let is_own = stored.is_some_and(|it| self.is_agents_instance(node, &it.service));
                let service = self.put_instance_if(rewrite(is_own), node.to_owned(), service)?;
                self.keep(node, false, &service.namespace, &service.id);
            }
            TxnOp::Check { verb: Verb::Set, check } => {
                let stored = view.get(&CHECKS, (check.place(), node, &check.id));
                let is_own = stored.is_some_and(|it| self.is_agents_check(it));
                let check = self.put_check_if(rewrite(is_own), check)?;
                self.keep(node, true, &check.namespace, &check.id);
            }
            TxnOp::Service { service, .. } => {
                let stored = view.get(&INSTANCES, (service.place(), node, &service.id));
                if stored.is_some_and(|it| self.is_agents_instance(node, &it.service)) {
                    self.delete_instance(service.place(), node, &service.id);
                }
            }
            TxnOp::Check { check, .. } => {
                let stored = view.get(&CHECKS, (check.place(), node, &check.id));
                if stored.is_some_and(|it| self.is_agents_check(it)) {
                    self.delete_check(check.place(), node, &check.id);
                }
            }
            TxnOp::Node { .. } => return Err(ApplyError::NotOfAgent),
        }
        Ok(())
    }

    fn keep(&mut self, node: &str, is_check: bool, namespace: &str, id: &str) {
        if self.view().get(&KEPT, (node, is_check, namespace, id)).is_none() {
            let (node, namespace, id) = (node.to_owned(), namespace.to_owned(), id.to_owned());
            written(self.txn.put(&KEPT, Kept { node, is_check, namespace, id }));
            self.raise(HOME, &[COUNTER]);
        }
    }

    fn may_have_agent(&self, place: Place<'_>) -> bool {
        has_agents(self.view()) && place.of_nodes().is_home()
    }

    pub(in crate::catalog) fn agent_of(
        &self,
        place: Place<'_>,
        node: &str,
    ) -> Option<&AgentRecord> {
        self.view().get(&AGENTS, node).filter(|_| place.of_nodes().is_home()).map(|it| &**it)
    }

    pub(in crate::catalog) fn is_agents_instance(&self, node: &str, stored: &Service) -> bool {
        let key = (false, &*stored.namespace, &*stored.id);
        let agent = self.agent_of(stored.place(), node);
        agent.is_some_and(|agent| is_kept(self.view(), agent, key, stored.create_index))
    }

    pub(in crate::catalog) fn is_agents_check(&self, stored: &Check) -> bool {
        let key = (true, &*stored.namespace, &*stored.id);
        let agent = self.agent_of(stored.place(), &stored.node);
        agent.is_some_and(|agent| is_kept(self.view(), agent, key, stored.create_index))
    }

    pub(in crate::catalog) fn forget_agent(&mut self, place: Place<'_>, node: &str) {
        if self.may_have_agent(place) {
            self.delete_record(&AGENTS, node, COUNTER);
        }
    }

    pub(in crate::catalog) fn forget_kept_instance(
        &mut self,
        place: Place<'_>,
        node: &str,
        id: &str,
    ) {
        if self.may_have_agent(place) {
            self.delete_record(&KEPT, (node, false, place.namespace, id), COUNTER);
        }
    }

    pub(in crate::catalog) fn forget_kept_check(&mut self, check: &Check) {
        if self.may_have_agent(check.place()) {
            self.delete_record(&KEPT, (&check.node, true, &check.namespace, &check.id), COUNTER);
        }
    }
}
