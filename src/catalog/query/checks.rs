//! Queries for checks on their own.

use std::sync::Arc;

use super::{CatalogView, Indexed};
use crate::catalog::counters::Counted;
use crate::catalog::place::Place;
use crate::catalog::tables::{CHECKS, CHECKS_BY_SERVICE, CHECKS_BY_STATUS};
use crate::model::{Check, CheckStatus};

impl<'s> CatalogView<'s, '_> {
    /// All checks.
    pub fn checks(self) -> Indexed<Vec<Arc<Check>>> {
        self.checks_from(|place| self.view.under(&CHECKS, (place,)))
    }

    /// The check with this ID on a node.
    pub fn check(self, node: &str, id: &str) -> Indexed<Option<Arc<Check>>> {
        self.checks_from(|place| self.view.get(&CHECKS, (place, node, id))).first()
    }

    /// The checks of a node and of its instances.
    pub fn node_checks(self, node: &str) -> Indexed<Vec<Arc<Check>>> {
        self.checks_from(|place| self.view.under(&CHECKS, (place, node)))
    }

    /// The checks of a service's instances, by the name that each had when its check was written.
    pub fn service_checks(self, service: &str) -> Indexed<Vec<Arc<Check>>> {
        self.checks_from(|place| self.view.list(&CHECKS_BY_SERVICE, (place, service)))
    }

    /// The checks with this status.
    pub fn checks_in_state(self, status: CheckStatus) -> Indexed<Vec<Arc<Check>>> {
        self.checks_from(|place| self.view.list(&CHECKS_BY_STATUS, (place, status as u8)))
    }

    fn checks_from<I>(self, find: impl Fn(Place<'s>) -> I) -> Indexed<Vec<Arc<Check>>>
    where
        I: IntoIterator<Item = &'s Arc<Check>>,
    {
        self.across(|place, rows| {
            let found = find(place).into_iter();
            rows.extend(found.filter(|check| self.selects_node_named(place, &check.node)).cloned());
            self.table_index(place, Counted::Checks)
        })
    }
}
