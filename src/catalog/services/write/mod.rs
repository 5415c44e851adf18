//! Registering and deregistering.

mod check;
mod instance;
mod node;
mod places;
mod rejoin;
mod settle;
mod txn;

pub(in crate::catalog) use self::txn::prepare_operations;
use super::INSTANCES_BY_CONNECT_NAME;
use crate::catalog::{ApplyError, Placed, Writer};
use crate::model::{Deregistration, Registration, Service};

impl Writer<'_> {
    pub(crate) fn register(&mut self, request: Registration) -> Result<(), ApplyError> {
        let Registration { node, skip_node_update, service, checks, .. } = request;
        let name = node.name.clone();
        if !skip_node_update || self.node(node.place(), &name).is_none() {
            self.put_node(node)?;
        }
        if let Some(service) = service {
            self.put_instance(name, service)?;
        }
        checks.into_iter().try_for_each(|check| self.put_check(check).map(drop))
    }

    pub(crate) fn deregister(&mut self, request: &Deregistration) {
        match (&*request.service_id, &*request.check_id) {
            ("", "") => self.delete_node(request.place(), &request.node),
            ("", check) => self.delete_check(request.place(), &request.node, check),
            (service, _) => self.delete_instance(request.place(), &request.node, service),
        }
    }

    /// For the instances that were registered before [the switch](super::VirtualIp::SWITCH) was set.
    pub(crate) fn give_missing_virtual_ips(&mut self) -> Result<(), ApplyError> {
        for instance in Vec::from_iter(self.view().all(&INSTANCES_BY_CONNECT_NAME).cloned()) {
            self.put_instance(instance.node, Service::clone(&instance.service))?;
        }
        Ok(())
    }
}
