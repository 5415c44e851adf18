//! Transactions of several operations, with compare-and-swap.

use std::sync::Arc;

use crate::catalog::services::{NODE_BY_ID, instances_on};
use crate::catalog::{ApplyError, Placed, Writer, compare};
use crate::model::{Check, InvalidRecord, Node, Service, TxnOp, TxnResult, Verb, clip, same_name};

/// For operations that have their defaults.
pub(in crate::catalog) fn prepare_operations(operations: &mut [TxnOp]) -> Result<(), ApplyError> {
    ApplyError::for_each_operation(operations, |operation| Ok(prepare_one(operation)?))
}

/// A record that is only named, to be read or deleted, need not be complete.
fn prepare_one(operation: &mut TxnOp) -> Result<(), InvalidRecord> {
    match operation {
        TxnOp::Node { verb, node } => {
            // Such a lookup needs no name, and the ID stands in so that the other rules still run.
            if let Some(id) = node.id.filter(|_| verb.only_reads() && node.name.is_empty()) {
                node.name = id.to_string();
            }
            match node.validate_request() {
                Ok(()) | Err(InvalidRecord::MissingNodeAddress) => node.validate_stored(),
                refused => refused,
            }
        }
        TxnOp::Service { node, .. } if node.is_empty() => Err(InvalidRecord::MissingNodeName),
        TxnOp::Service { verb: Verb::Set | Verb::Cas, service, .. } => {
            service.validate_request()?;
            service.validate_stored()
        }
        TxnOp::Service { service, .. } => service.validate_reference(),
        TxnOp::Check { check, .. } => {
            check.validate_request()?;
            check.validate_stored()
        }
    }
}

type Outcome<R> = Result<Option<Arc<R>>, ApplyError>;

impl Writer<'_> {
    pub(crate) fn transact(
        &mut self,
        operations: Vec<TxnOp>,
    ) -> Result<Vec<TxnResult>, ApplyError> {
        let mut results = Vec::new();
        ApplyError::for_each_operation(operations, |operation| {
            self.operate(operation).map(|result| results.extend(result))
        })?;
        Ok(results)
    }

    fn operate(&mut self, operation: TxnOp) -> Result<Option<TxnResult>, ApplyError> {
        Ok(match operation {
            TxnOp::Node { verb, node } => self.on_node(verb, node)?.map(TxnResult::Node),
            TxnOp::Service { verb, node, service } => {
                self.on_service(verb, node, service)?.map(TxnResult::Service)
            }
            TxnOp::Check { verb, check } => self.on_check(verb, check)?.map(TxnResult::Check),
        })
    }

    fn on_node(&mut self, verb: Verb, node: Node) -> Outcome<Node> {
        let (place, name) = (node.place(), &*node.name);
        let id = node.id.filter(|_| verb.only_reads());
        let stored = match id {
            Some(id) => self
                .view()
                .get(&NODE_BY_ID, (&node.peer, id.as_u128()))
                .filter(|found| same_name(&found.partition, &node.partition)),
            None => self.node(place, name),
        };
        compare(verb, node.modify_index, stored.map(|stored| stored.modify_index))?;
        match verb {
            Verb::Get => stored.cloned().map(Some).ok_or_else(|| {
                ApplyError::MissingNode(id.map_or_else(|| clip(name), |id| id.to_string()))
            }),
            Verb::CheckNotExists => Ok(None),
            Verb::Set | Verb::Cas => self.put_node(node).map(Some),
            Verb::Prune
                if instances_on(self.view(), place, name).next().is_some()
                    || !self.checks_of(place, name, "").is_empty()
                    || self.agent_of(place, name).is_some() =>
            {
                Err(ApplyError::InUse(clip(name)))
            }
            Verb::Delete | Verb::DeleteCas | Verb::Prune => {
                self.delete_node(place, name);
                Ok(None)
            }
        }
    }

    fn on_service(&mut self, verb: Verb, node: String, service: Service) -> Outcome<Service> {
        let (place, id) = (service.place(), &*service.id);
        let stored = self.instance(place, &node, id);
        compare(verb, service.modify_index, stored.map(|stored| stored.modify_index))?;
        match verb {
            Verb::Get => self.require_instance(place, &node, id).cloned().map(Some),
            Verb::CheckNotExists => Ok(None),
            Verb::Set | Verb::Cas => self.put_instance(node, service).map(Some),
            Verb::Prune
                if !self.checks_of(place, &node, id).is_empty()
                    || stored.is_some_and(|it| self.is_agents_instance(&node, it)) =>
            {
                Err(ApplyError::InUse(clip(id)))
            }
            Verb::Delete | Verb::DeleteCas | Verb::Prune => {
                self.delete_instance(place, &node, id);
                Ok(None)
            }
        }
    }

    fn on_check(&mut self, verb: Verb, check: Check) -> Outcome<Check> {
        let stored = self.check(check.place(), &check.node, &check.id);
        compare(verb, check.modify_index, stored.map(|stored| stored.modify_index))?;
        match verb {
            Verb::Get => stored.cloned().map(Some).ok_or_else(|| ApplyError::MissingCheck {
                node: clip(&check.node),
                id: clip(&check.id),
            }),
            Verb::CheckNotExists => Ok(None),
            Verb::Set | Verb::Cas => self.put_check(check).map(Some),
            Verb::Prune if stored.is_some_and(|it| self.is_agents_check(it)) => {
                Err(ApplyError::InUse(clip(&check.id)))
            }
            Verb::Delete | Verb::DeleteCas | Verb::Prune => {
                self.delete_check(check.place(), &check.node, &check.id);
                Ok(None)
            }
        }
    }
}
