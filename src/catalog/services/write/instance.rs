//! Writing service instances.

use std::sync::Arc;

use crate::catalog::services::{CHECKS, INSTANCES, Instance, passing, variants};
use crate::catalog::writer::Rewrite;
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
        service: Service,
    ) -> Result<Arc<Service>, ApplyError> {
        self.put_instance_if(Rewrite::IfItDiffers, node, service)
    }

    pub(in crate::catalog) fn put_instance_if(
        &mut self,
        rewrite: Rewrite,
        node: String,
        mut service: Service,
    ) -> Result<Arc<Service>, ApplyError> {
        self.require_node(service.place(), &node)?;
        self.tag_with_virtual_ip(&mut service)?;
        let old = self.instance(service.place(), &node, &service.id).cloned();
        if !self.stamp_if(rewrite, &mut service, old.as_deref())
            && let Some(unchanged) = old
        {
            return Ok(unchanged);
        }
        match old.as_ref().filter(|old| old.tags == service.tags) {
            // Its checks hold this copy, and comparing with it again is quick.
            Some(old) => service.tags.clone_from(&old.tags),
            None => self.sharing.lock().share_tags(&mut service.tags),
        }
        self.sharing.lock().share_meta(&mut service.meta);
        self.has_other_variants |= variants::replace(&mut self.txn, old.as_deref(), Some(&service));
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
        self.has_other_variants |= variants::replace(&mut self.txn, Some(&old.service), None);
        for check in std::mem::take(self.edit_checks_of(place, node, id)) {
            written(self.txn.delete(&CHECKS, CHECKS.key(&check)));
            passing::replace(&mut self.txn, Some(&check), None);
            self.forget_kept_check(&check);
        }
        self.forget_kept_instance(place, node, id);
        self.raise(
            place,
            &[Counted::Checks, Counted::Services, Counted::Nodes, Counted::Node(node)],
        );
        self.vacate(place);
        self.touched.push(Instance::clone(&old).into());
    }
}
