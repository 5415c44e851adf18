//! Writing service instances.

use std::sync::Arc;

use crate::catalog::services::{CHECKS, CHECKS_BY_OWNER, INSTANCES, Instance};
use crate::catalog::{ApplyError, Counted, Place, Placed, Writer, written};
use crate::model::{Service, clip};

impl Writer<'_> {
    pub(super) fn instance(&self, place: Place<'_>, node: &str, id: &str) -> Option<&Arc<Service>> {
        self.view().get(&INSTANCES, (place, node, id)).map(|instance| &instance.service)
    }

    pub(super) fn require_instance(
        &self,
        place: Place<'_>,
        node: &str,
        id: &str,
    ) -> Result<&Arc<Service>, ApplyError> {
        let missing = || ApplyError::MissingService { node: clip(node), id: clip(id) };
        self.instance(place, node, id).ok_or_else(missing)
    }

    pub(crate) fn put_instance(
        &mut self,
        node: String,
        mut service: Service,
    ) -> Result<Arc<Service>, ApplyError> {
        self.require_node(service.place(), &node)?;
        self.tag_with_virtual_ip(&mut service)?;
        let old = self.instance(service.place(), &node, &service.id).cloned();
        if !self.stamp(&mut service, old.as_deref())
            && let Some(unchanged) = old
        {
            return Ok(unchanged);
        }
        let service = Arc::new(service);
        let place = service.place();
        self.remember(place);
        self.raise(place, &[Counted::Services, Counted::Nodes, Counted::Node(&node)]);
        let new = Instance { node, service: Arc::clone(&service) };
        if let Some(replaced) = written(self.txn.put(&INSTANCES, new.clone())) {
            self.touched.push(Instance::clone(&replaced).into());
        }
        self.touched.push(new.into());
        Ok(service)
    }

    pub(crate) fn delete_instance(&mut self, place: Place<'_>, node: &str, id: &str) {
        let Some(old) = written(self.txn.delete(&INSTANCES, (place, node, id))) else {
            return;
        };
        written(
            self.txn.delete_all(&CHECKS, |view| view.list(&CHECKS_BY_OWNER, (place, node, id))),
        );
        self.raise(
            place,
            &[Counted::Checks, Counted::Services, Counted::Nodes, Counted::Node(node)],
        );
        self.vacate(place);
        self.touched.push(Instance::clone(&old).into());
    }
}
