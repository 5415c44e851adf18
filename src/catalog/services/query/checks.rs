//! Queries for checks on their own.

use std::sync::Arc;

use crate::catalog::services::joined::checks_of;
use crate::catalog::services::{CHECKS, CHECKS_BY_SERVICE, CHECKS_BY_STATUS, passing};
use crate::catalog::{CatalogView, Counted, Indexed, Place, weight};
use crate::model::{Check, CheckStatus, compare_names};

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

    /// The checks of one instance, or with an empty ID the node's own, from every namespace.
    pub(crate) fn instance_checks(self, node: &str, id: &str) -> Vec<Arc<Check>> {
        self.checks_from(|place| checks_of(self.view, place, node, id)).value
    }

    /// The checks of a service's instances, by the name that each had when its check was written.
    pub fn service_checks(self, service: &str) -> Indexed<Vec<Arc<Check>>> {
        self.checks_from(|place| self.view.list(&CHECKS_BY_SERVICE, (place, service)))
    }

    /// The checks with this status.
    pub fn checks_in_state(self, status: CheckStatus) -> Indexed<Vec<Arc<Check>>> {
        if status != CheckStatus::Passing {
            return self
                .checks_from(|place| self.view.list(&CHECKS_BY_STATUS, (place, status as u8)));
        }
        self.checks_from(|place| {
            passing::watch(self.view, place);
            let all = self.view.untracked().under(&CHECKS, (place,));
            // Those that are left out count against an allowance too.
            all.take_while(move |it| it.status == status || self.spend(1))
                .filter(move |it| it.status == status)
        })
    }

    /// How many checks have this status. It visits none of them, and a selection does not apply.
    pub fn count_checks(self, status: CheckStatus) -> Indexed<usize> {
        let counts = self.across(|place, counts| {
            counts.push(match status {
                CheckStatus::Passing => {
                    self.view.under(&CHECKS, (place,)).count()
                        - self.view.under(&CHECKS_BY_STATUS, (place,)).count()
                }
                _ => self.view.list(&CHECKS_BY_STATUS, (place, status as u8)).count(),
            });
            self.table_index(place, Counted::Checks)
        });
        counts.map(|counts| counts.into_iter().sum())
    }

    /// The checks that count as down: those that are critical or in maintenance.
    pub fn failing_checks(self) -> Indexed<Vec<Arc<Check>>> {
        self.checks_from(|place| {
            let with = |status| self.view.list(&CHECKS_BY_STATUS, (place, status as u8));
            let failing = with(CheckStatus::Critical).chain(with(CheckStatus::Maintenance));
            let mut failing = Vec::from_iter(failing.take_while(|_| self.spend(1)));
            // Those of each status are in order already.
            if failing.first().map(|it| it.status) != failing.last().map(|it| it.status) {
                failing.sort_by(|a, b| {
                    compare_names(&a.node, &b.node).then_with(|| compare_names(&a.id, &b.id))
                });
            }
            failing
        })
    }

    pub(super) fn spend_on_check(self, check: &Check) -> bool {
        self.allowance.is_none()
            || self.spend(weight(check.service_tags.len(), check.output.len() + check.notes.len()))
    }

    fn checks_from<I>(self, find: impl Fn(Place<'s>) -> I) -> Indexed<Vec<Arc<Check>>>
    where
        I: IntoIterator<Item = &'s Arc<Check>>,
    {
        self.across(|place, rows| {
            let found = find(place).into_iter().take_while(|check| self.spend_on_check(check));
            rows.extend(found.filter(|check| self.selects_node_named(place, &check.node)).cloned());
            self.table_index(place, Counted::Checks)
        })
    }
}
