//! Queries about services that no change to their instances wakes: their names.

use std::ops::Bound::{Excluded, Included, Unbounded};

use watchpost_store::{Folded, Index, View};

use crate::catalog::services::{INSTANCES_BY_CONNECT_NAME, Instance, TYPICAL_BY_NAME};
use crate::catalog::{CatalogView, Counted, HOME, Indexed, Place, PlaceKey, Placed};

impl CatalogView<'_, '_> {
    /// The names of the services that are neither proxies nor gateways, in lower-cased order.
    /// Its watchers wake only when that list changes. A selection does not apply.
    pub fn typical_service_names(self) -> Indexed<Vec<String>> {
        self.across(|place, names| {
            names.extend(distinct_names(self.view.untracked(), &TYPICAL_BY_NAME, place));
            self.index_of_kind(place, Counted::TypicalNames)
        })
    }

    /// Whether a local service has a sidecar or a Connect-native instance.
    pub(crate) fn has_connect_instances(self, service: &str) -> bool {
        self.view.list(&INSTANCES_BY_CONNECT_NAME, (HOME, service)).first().is_some()
    }
}

/// Steps from name to name, past however many instances each has.
pub(in crate::catalog) fn distinct_names(
    view: View<'_, 'static>,
    by_name: &Index<Instance, (PlaceKey, Folded)>,
    place: Place<'_>,
) -> Vec<String> {
    let first_from = |bound| {
        let found = view.range(by_name, (bound, Unbounded)).first();
        found.filter(|it| it.service.place().is_same(place))
    };
    let firsts = std::iter::successors(first_from(Included((place, ""))), |last| {
        first_from(Excluded((place, &*last.service.name)))
    });
    firsts.map(|it| it.service.name.clone()).collect()
}
