//! Writing health checks.

use std::sync::Arc;

use crate::catalog::services::{CHECKS, passing};
use crate::catalog::writer::{Rewrite, Touched};
use crate::catalog::{ApplyError, Counted, Place, Placed, Writer, written};
use crate::model::{Check, same_name};

impl Writer<'_> {
    pub(super) fn check(&self, place: Place<'_>, node: &str, id: &str) -> Option<&Arc<Check>> {
        self.view().get(&CHECKS, (place, node, id))
    }

    pub(crate) fn put_check(&mut self, check: Check) -> Result<Arc<Check>, ApplyError> {
        self.put_check_if(Rewrite::IfItDiffers, check)
    }

    pub(in crate::catalog) fn put_check_if(
        &mut self,
        rewrite: Rewrite,
        mut check: Check,
    ) -> Result<Arc<Check>, ApplyError> {
        let old = self.check(check.place(), &check.node, &check.id).cloned();
        (check.service_name, check.service_tags) = match &*check.service_id {
            "" => self.require_node(check.place(), &check.node).map(|_| Default::default())?,
            id => {
                // An instance has a node, but a missing node is the better cause to name.
                let service =
                    self.require_instance(check.place(), &check.node, id).map_err(|missing| {
                        self.require_node(check.place(), &check.node).err().unwrap_or(missing)
                    })?;
                (service.name.clone(), service.tags.clone())
            }
        };
        if !self.stamp_if(rewrite, &mut check, old.as_deref())
            && let Some(unchanged) = old
        {
            return Ok(unchanged);
        }
        passing::replace(&mut self.txn, old.as_deref(), Some(&check));
        let check = Arc::new(check);
        written(self.txn.put(&CHECKS, Arc::clone(&check)));
        if let Some(moved) = old.as_ref().filter(|it| !same_name(&it.service_id, &check.service_id))
        {
            self.note_check(moved, false);
        }
        self.note_check(&check, true);
        self.remember(check.place());
        self.raise(check.place(), &[Counted::Checks]);
        self.touched.extend(old.into_iter().chain([Arc::clone(&check)]).map(Touched::Check));
        Ok(check)
    }

    pub(crate) fn delete_check(&mut self, place: Place<'_>, node: &str, id: &str) {
        let Some(old) = written(self.txn.delete(&CHECKS, (place, node, id))) else {
            return;
        };
        passing::replace(&mut self.txn, Some(&old), None);
        self.note_check(&old, false);
        self.forget_kept_check(&old);
        self.touched.push(Touched::Check(Arc::clone(&old)));
        self.raise(place, &[Counted::Checks]);
        self.vacate(place);
        if old.service_id.is_empty() {
            self.raise(place, &[Counted::Services]);
        }
    }
}
