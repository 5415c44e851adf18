//! Writing health checks.

use std::sync::Arc;

use super::{Writer, written};
use crate::catalog::ApplyError;
use crate::catalog::counters::Counted;
use crate::catalog::place::{Place, Placed};
use crate::catalog::tables::CHECKS;
use crate::model::{Check, same_name};

impl Writer<'_> {
    pub(super) fn check(&self, place: Place<'_>, node: &str, id: &str) -> Option<&Arc<Check>> {
        self.view().get(&CHECKS, (place, node, id))
    }

    pub(super) fn put_check(&mut self, mut check: Check) -> Result<Arc<Check>, ApplyError> {
        self.require_node(check.place(), &check.node)?;
        (check.service_name, check.service_tags) = match &*check.service_id {
            "" => Default::default(),
            id => {
                let service = self.require_instance(check.place(), &check.node, id)?;
                (service.name.clone(), service.tags.clone())
            }
        };
        let old = self.check(check.place(), &check.node, &check.id).cloned();
        if !self.stamp(&mut check, old.as_deref())
            && let Some(unchanged) = old
        {
            return Ok(unchanged);
        }
        let check = Arc::new(check);
        written(self.txn.put(&CHECKS, Arc::clone(&check)));
        self.remember(check.place());
        self.raise_for_check(&check);
        if let Some(moved) = old.filter(|old| !same_name(&old.service_id, &check.service_id)) {
            self.raise_for_check(&moved);
        }
        Ok(check)
    }

    pub(super) fn delete_check(&mut self, place: Place<'_>, node: &str, id: &str) {
        let Some(old) = written(self.txn.delete(&CHECKS, (place, node, id))) else {
            return;
        };
        self.raise_for_check(&old);
        if old.service_id.is_empty() {
            self.raise(place, [Counted::Services]);
        }
    }

    fn raise_for_check(&mut self, check: &Check) {
        let place = check.place();
        self.raise(place, [Counted::Checks]);
        if check.service_id.is_empty() {
            self.raise_for_instances_on(place, &check.node);
        } else if let Some(service) = self.instance(place, &check.node, &check.service_id).cloned()
        {
            self.raise_for_instance(&service);
        }
    }
}
