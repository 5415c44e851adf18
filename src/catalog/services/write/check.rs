//! Writing health checks.

use std::collections::HashSet;
use std::sync::Arc;

use crate::catalog::services::{CHECKS, CHECKS_BY_OWNER};
use crate::catalog::writer::Touched;
use crate::catalog::{ApplyError, Counted, Place, Placed, Writer, written};
use crate::model::{Check, Service, Tags};

impl Writer<'_> {
    pub(super) fn check(&self, place: Place<'_>, node: &str, id: &str) -> Option<&Arc<Check>> {
        self.view().get(&CHECKS, (place, node, id))
    }

    pub(crate) fn put_check(&mut self, mut check: Check) -> Result<Arc<Check>, ApplyError> {
        self.require_node(check.place(), &check.node)?;
        let old = self.check(check.place(), &check.node, &check.id).cloned();
        (check.service_name, check.service_tags) = match &*check.service_id {
            "" => Default::default(),
            id => {
                let service = Arc::clone(self.require_instance(check.place(), &check.node, id)?);
                (service.name.clone(), self.shared_tags(&check.node, service, old.as_ref()))
            }
        };
        if !self.stamp(&mut check, old.as_deref())
            && let Some(unchanged) = old
        {
            return Ok(unchanged);
        }
        let check = Arc::new(check);
        written(self.txn.put(&CHECKS, Arc::clone(&check)));
        self.remember(check.place());
        self.raise(check.place(), &[Counted::Checks]);
        self.touched.extend(old.into_iter().chain([Arc::clone(&check)]).map(Touched::Check));
        Ok(check)
    }

    /// An instance's tags, as a copy that one of its checks already holds if any does.
    fn shared_tags(&mut self, node: &str, service: Arc<Service>, old: Option<&Arc<Check>>) -> Tags {
        match &self.last_tags {
            _ if service.tags.is_empty() => return Tags::default(),
            Some((last, tags)) if Arc::ptr_eq(last, &service) => return tags.clone(),
            _ => {}
        }
        let siblings = self.view().list(&CHECKS_BY_OWNER, (service.place(), node, &service.id));
        let mut compared = HashSet::new();
        let tags = (old.into_iter().chain(siblings))
            .map(|check| &check.service_tags)
            .find(|tags| compared.insert(tags.as_ptr()) && **tags == service.tags)
            .map_or_else(|| service.tags.clone().into(), Tags::clone);
        self.last_tags = Some((service, tags.clone()));
        tags
    }

    pub(crate) fn delete_check(&mut self, place: Place<'_>, node: &str, id: &str) {
        let Some(old) = written(self.txn.delete(&CHECKS, (place, node, id))) else {
            return;
        };
        self.touched.push(Touched::Check(Arc::clone(&old)));
        self.raise(place, &[Counted::Checks]);
        self.vacate(place);
        if old.service_id.is_empty() {
            self.raise(place, &[Counted::Services]);
        }
    }
}
