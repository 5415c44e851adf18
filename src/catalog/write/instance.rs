//! Writing service instances, and raising the counters of the queries that list them.

use std::sync::Arc;

use super::{Writer, written};
use crate::catalog::ApplyError;
use crate::catalog::counters::Counted;
use crate::catalog::place::{Place, Placed};
use crate::catalog::tables::{
    CHECKS, CHECKS_BY_OWNER, INSTANCES, INSTANCES_BY_CONNECT_NAME, INSTANCES_BY_NAME,
    INSTANCES_BY_NODE, Instance,
};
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

    pub(super) fn put_instance(
        &mut self,
        node: String,
        mut service: Service,
    ) -> Result<Arc<Service>, ApplyError> {
        self.require_node(service.place(), &node)?;
        let old = self.instance(service.place(), &node, &service.id).cloned();
        if !self.stamp(&mut service, old.as_deref())
            && let Some(unchanged) = old
        {
            return Ok(unchanged);
        }
        let service = Arc::new(service);
        let place = service.place();
        self.remember(place);
        self.raise(place, [Counted::Services, Counted::Nodes, Counted::Node(&node)]);
        written(self.txn.put(&INSTANCES, Instance { node, service: Arc::clone(&service) }));
        self.raise_for_instance(&service);
        if let Some(old) = old {
            self.raise_for_departed(&old);
        }
        Ok(service)
    }

    pub(super) fn delete_instance(&mut self, place: Place<'_>, node: &str, id: &str) {
        let Some(old) = written(self.txn.delete(&INSTANCES, (place, node, id))) else {
            return;
        };
        written(
            self.txn.delete_all(&CHECKS, |view| view.list(&CHECKS_BY_OWNER, (place, node, id))),
        );
        self.raise(
            place,
            [Counted::Checks, Counted::Services, Counted::Nodes, Counted::Node(node)],
        );
        self.raise_for_departed(&old.service);
    }

    /// For a change to an instance, its node or a check of either.
    pub(super) fn raise_for_instance(&mut self, service: &Service) {
        let own = [Counted::Service(&service.name), Counted::Kind(service.kind)];
        self.raise(
            service.place(),
            own.into_iter().chain(service.connect_name().map(Counted::ConnectName)),
        );
    }

    pub(super) fn raise_for_instances_on(&mut self, place: Place<'_>, node: &str) {
        let instances = self.view().list(&INSTANCES_BY_NODE, (place.of_nodes(), node));
        for service in Vec::from_iter(instances.map(|instance| Arc::clone(&instance.service))) {
            self.raise_for_instance(&service);
        }
    }

    /// For the lists that `old` was in, whether or not any instance is left in them.
    fn raise_for_departed(&mut self, old: &Service) {
        let place = old.place();
        self.raise(place, [Counted::Kind(old.kind)]);
        let by_name = (&INSTANCES_BY_NAME, &*old.name, Counted::Service(&old.name));
        let by_connect_name = old
            .connect_name()
            .map(|name| (&INSTANCES_BY_CONNECT_NAME, name, Counted::ConnectName(name)));
        for (index, name, counter) in [by_name].into_iter().chain(by_connect_name) {
            if self.view().list(index, (place, name)).first().is_some() {
                self.raise(place, [counter]);
            } else {
                written(counter.remove(&mut self.txn, place));
                self.raise(place, [Counted::ServiceExtinction]);
            }
        }
    }
}
