//! Transactions of several operations, with compare-and-swap.

use std::sync::Arc;

use crate::catalog::services::NODE_BY_ID;
use crate::catalog::{ApplyError, Placed, Writer, compare};
use crate::model::{Check, InvalidRecord, Node, Service, TxnOp, TxnResult, Verb, clip, same_name};

pub(in crate::catalog) fn prepare_operations(operations: &mut [TxnOp]) -> Result<(), ApplyError> {
    ApplyError::for_each_operation(operations, |operation| Ok(prepare_one(operation)?))
}

/// A record that is only named, to be read or deleted, need not be complete.
fn prepare_one(operation: &mut TxnOp) -> Result<(), InvalidRecord> {
    match operation {
        TxnOp::Node { verb, node } => {
            node.normalize();
            // Such a lookup needs no name, and the ID stands in so that the other rules still run.
            if let Some(id) = node.id.filter(|_| *verb == Verb::Get && node.name.is_empty()) {
                node.name = id.to_string();
            }
            match node.validate_request() {
                Ok(()) | Err(InvalidRecord::MissingNodeAddress) => node.validate_stored(),
                refused => refused,
            }
        }
        TxnOp::Service { node, .. } if node.is_empty() => Err(InvalidRecord::MissingNodeName),
        TxnOp::Service { verb: Verb::Set | Verb::Cas, service, .. } => {
            service.normalize();
            service.validate_request()?;
            service.validate_stored()
        }
        TxnOp::Service { service, .. } => {
            service.normalize();
            service.validate_reference()
        }
        TxnOp::Check { check, .. } => {
            check.normalize();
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
        let stored = self.node(node.place(), &node.name);
        compare(verb, node.modify_index, stored.map(|stored| stored.modify_index))?;
        match (verb, node.id) {
            (Verb::Get, Some(id)) => {
                let found = self.view().get(&NODE_BY_ID, (&node.peer, id.as_u128()));
                let found = found.filter(|found| same_name(&found.partition, &node.partition));
                found.cloned().map(Some).ok_or_else(|| ApplyError::MissingNode(id.to_string()))
            }
            (Verb::Get, None) => self.require_node(node.place(), &node.name).cloned().map(Some),
            (Verb::Set | Verb::Cas, _) => self.put_node(node).map(Some),
            (Verb::Delete | Verb::DeleteCas, _) => {
                self.delete_node(node.place(), &node.name);
                Ok(None)
            }
        }
    }

    fn on_service(&mut self, verb: Verb, node: String, service: Service) -> Outcome<Service> {
        let stored = self.instance(service.place(), &node, &service.id);
        compare(verb, service.modify_index, stored.map(|stored| stored.modify_index))?;
        match verb {
            Verb::Get => {
                self.require_instance(service.place(), &node, &service.id).cloned().map(Some)
            }
            Verb::Set | Verb::Cas => self.put_instance(node, service).map(Some),
            Verb::Delete | Verb::DeleteCas => {
                self.delete_instance(service.place(), &node, &service.id);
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
            Verb::Set | Verb::Cas => self.put_check(check).map(Some),
            Verb::Delete | Verb::DeleteCas => {
                self.delete_check(check.place(), &check.node, &check.id);
                Ok(None)
            }
        }
    }
}
