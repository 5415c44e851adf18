//! What it takes to apply each command.

use super::caller::{AclError, Caller, Verdict};
use super::config::{authorize_intention, require_entry};
use crate::catalog::{AgentChanges, CatalogView, Command};
use crate::model::{
    Access, Check, Deregistration, Node, Registration, Resource, Scope, Service, ServiceKind,
    TxnOp, Verb, same_name,
};

pub(super) fn authorize(
    caller: &dyn Caller,
    view: CatalogView<'_, '_>,
    command: &Command,
) -> Verdict {
    match command {
        // Defaults decide which records are meant, so they are filled in first, on a copy.
        Command::Register(_) | Command::Deregister(_) | Command::Txn(_) | Command::Agent(_) => {
            let mut command = command.clone();
            command.normalize();
            authorize_normalized(caller, view, &command)
        }
        _ => authorize_normalized(caller, view, command),
    }
}

/// Makes no copy of the command, since this runs under the writer's lock.
pub(super) fn authorize_normalized(
    caller: &dyn Caller,
    view: CatalogView<'_, '_>,
    command: &Command,
) -> Verdict {
    let mut judge = Judge { caller, view: view.unselected(), written: Vec::new() };
    match command {
        Command::Register(request) => judge.register(request),
        Command::Deregister(request) if request.peer.is_empty() => judge.deregister(request),
        Command::Txn(operations) => operations.iter().try_for_each(|it| judge.operate(it)),
        Command::Agent(changes) => judge.follow_agent(changes),
        Command::SetConfig { entry, .. } => {
            require_entry(caller, entry.kind(), entry.name(), Access::Write)
        }
        Command::DeleteConfig { kind, name, .. } => {
            require_entry(caller, *kind, name, Access::Write)
        }
        Command::Intention(operation) => authorize_intention(caller, view, operation),
        // The most that can be asked, so that a new command is closed until it has a rule here.
        _ => caller.needs(Resource::Operator, Access::Write),
    }
}

struct Judge<'a, 's, 'w> {
    caller: &'a dyn Caller,
    view: CatalogView<'s, 'w>,
    /// The instances that the command has been allowed to write so far: scope, node and ID.
    written: Vec<(Scope, &'a str, &'a str)>,
}

fn scope(partition: &str, namespace: &str) -> Scope {
    Scope::local().with_partition(partition).with_namespace(namespace)
}

impl<'a> Judge<'a, '_, '_> {
    fn register(&mut self, request: &'a Registration) -> Verdict {
        let Registration { node, service, checks, .. } = request;
        // Whoever runs a service repeats its node's record, and needs no right to change that.
        self.write_node(node)
            .or_else(|denied| self.keeps_node(request).then_some(()).ok_or(denied))?;
        service.as_ref().map_or(Ok(()), |service| self.write_service(&node.name, service))?;
        checks.iter().try_for_each(|check| self.write_check(check))
    }

    fn keeps_node(&self, request: &Registration) -> bool {
        let Registration { node, skip_node_update, service, checks, .. } = request;
        let stored = self.view.in_scope(&scope(&node.partition, "")).node(&node.name).value;
        // Comparing for a caller who may not read the node would let them test guesses about it.
        let may_read = self.caller.has(Resource::Node(&node.name)) >= Access::Read;
        stored.is_some_and(|stored| {
            let Node { create_index, modify_index, .. } = *stored;
            *skip_node_update && (service.is_some() || !checks.is_empty())
                || may_read && *stored == Node { create_index, modify_index, ..node.clone() }
        })
    }

    /// A node's agent runs all its checks, but each instance takes the right to its service.
    fn follow_agent(&mut self, changes: &'a AgentChanges) -> Verdict {
        if changes.joins {
            self.write_node(&changes.node)?;
        }
        let has_node = self.caller.has(Resource::Node(&changes.node.name)) == Access::Write;
        changes
            .operations
            .iter()
            .filter(|operation| !(has_node && matches!(operation, TxnOp::Check { .. })))
            .try_for_each(|operation| self.operate(operation))
    }

    fn deregister(&self, request: &Deregistration) -> Verdict {
        let Deregistration { node, service_id, check_id, .. } = request;
        let scope = scope(&request.partition, &request.namespace);
        self.on_node(node, Verb::Delete, || match (&**service_id, &**check_id) {
            ("", "") => self.caller.needs(Resource::Node(node), Access::Write),
            ("", check) => self.stored_check(&scope, node, check, Access::Write),
            (service, _) => self.stored_service(&scope, node, service, Access::Write),
        })
    }

    /// Reading a record takes access to its node as well, and removing one takes either.
    fn on_node(&self, node: &str, verb: Verb, own: impl FnOnce() -> Verdict) -> Verdict {
        if verb.only_reads() {
            self.caller.needs(Resource::Node(node), Access::Read).and_then(|()| own())
        } else {
            self.caller.needs(Resource::Node(node), Access::Write).or_else(|_| own())
        }
    }

    fn operate(&mut self, operation: &'a TxnOp) -> Verdict {
        let access = |verb: Verb| if verb.only_reads() { Access::Read } else { Access::Write };
        match *operation {
            TxnOp::Node { verb: Verb::Set | Verb::Cas, ref node } => self.write_node(node),
            TxnOp::Node { verb, ref node } if verb.only_reads() && node.id.is_some() => {
                self.node_with_id_of(node, Access::Read)
            }
            TxnOp::Node { verb, ref node } => {
                self.caller.needs(Resource::Node(&node.name), access(verb))
            }
            TxnOp::Service { verb, ref node, ref service } => {
                if matches!(verb, Verb::Set | Verb::Cas) {
                    return self.write_service(node, service);
                }
                let scope = scope(&service.partition, &service.namespace);
                self.on_node(node, verb, || {
                    self.stored_service(&scope, node, &service.id, access(verb))
                })
            }
            TxnOp::Check { verb, ref check } => {
                if matches!(verb, Verb::Set | Verb::Cas) {
                    return self.write_check(check);
                }
                let scope = scope(&check.partition, &check.namespace);
                self.on_node(&check.node, verb, || {
                    self.stored_check(&scope, &check.node, &check.id, access(verb))
                })
            }
        }
    }

    fn write_node(&self, node: &Node) -> Verdict {
        self.caller.needs(Resource::Node(&node.name), Access::Write)?;
        // A known ID under a new name removes the node that had it.
        self.node_with_id_of(node, Access::Write)
    }

    fn write_service(&mut self, node: &'a str, service: &'a Service) -> Verdict {
        self.caller.needs(Resource::Service(&service.name), Access::Write)?;
        // A proxy receives its destination's traffic.
        if let Some(destination) = service.connect_name() {
            self.caller.needs(Resource::Service(destination), Access::Write)?;
        }
        if service.kind == ServiceKind::MeshGateway {
            self.caller.needs(Resource::Mesh, Access::Write)?;
        }
        let scope = scope(&service.partition, &service.namespace);
        if self.view.in_scope(&scope).service(node, &service.id).value.is_some() {
            self.stored_service(&scope, node, &service.id, Access::Write)?;
        }
        self.written.push((scope, node, &service.id));
        Ok(())
    }

    fn write_check(&self, check: &Check) -> Verdict {
        let scope = scope(&check.partition, &check.namespace);
        self.owner(&scope, &check.node, &check.service_id, Access::Write)?;
        let replaced = self.view.in_scope(&scope).check(&check.node, &check.id).value;
        replaced.map_or(Ok(()), |old| self.owner(&scope, &old.node, &old.service_id, Access::Write))
    }

    fn node_with_id_of(&self, node: &Node, needed: Access) -> Verdict {
        let scope = scope(&node.partition, "");
        let holder = node.id.and_then(|id| self.view.in_scope(&scope).node_by_id(id).value);
        holder.map_or(Ok(()), |holder| {
            self.unnamed(Resource::Node(&holder.name), needed, || {
                "the node with that ID".to_owned()
            })
        })
    }

    /// An instance that is absent falls to whoever has that access to the node.
    fn stored_service(&self, scope: &Scope, node: &str, id: &str, needed: Access) -> Verdict {
        let describe = || format!("the service with ID {:?}", crate::model::clip(id));
        let is_own = |it: &(Scope, &str, &str)| {
            it.0 == *scope && same_name(it.1, node) && same_name(it.2, id)
        };
        match self.view.in_scope(scope).service(node, id).value {
            Some(service) => self.unnamed(Resource::Service(&service.name), needed, describe),
            None if self.written.iter().any(is_own) => Ok(()),
            None => self.unnamed(Resource::Node(node), needed, describe),
        }
    }

    fn stored_check(&self, scope: &Scope, node: &str, id: &str, needed: Access) -> Verdict {
        let check = self.view.in_scope(scope).check(node, id).value;
        let verdict =
            self.owner(scope, node, check.as_ref().map_or("", |check| &check.service_id), needed);
        let resource = format!("the check with ID {:?}", crate::model::clip(id));
        verdict.map_err(|_| AclError::Denied { needed, resource })
    }

    /// A check belongs to its instance, or else to its node.
    fn owner(&self, scope: &Scope, node: &str, service_id: &str, needed: Access) -> Verdict {
        match service_id {
            "" => self.caller.needs(Resource::Node(node), needed),
            id => self.stored_service(scope, node, id, needed),
        }
    }

    /// For a name that comes from the catalog, which a refusal must not give away.
    fn unnamed(
        &self,
        resource: Resource<'_>,
        needed: Access,
        describe: impl FnOnce() -> String,
    ) -> Verdict {
        let verdict = self.caller.needs(resource, needed);
        verdict.map_err(|_| AclError::Denied { needed, resource: describe() })
    }
}
