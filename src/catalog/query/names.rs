//! Queries about services that no change to their instances wakes: their names and virtual IPs.

use std::net::Ipv4Addr;
use std::ops::Bound::{Excluded, Included, Unbounded};

use watchpost_store::{Folded, Index, View};

use super::{CatalogView, Indexed};
use crate::catalog::counters::Counted;
use crate::catalog::place::{Place, PlaceKey, Placed};
use crate::catalog::tables::{INSTANCES_BY_CONNECT_NAME, Instance, PLACES, TYPICAL_BY_NAME};
use crate::catalog::virtual_ips::{VIRTUAL_IPS, VirtualIp};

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
        self.view.list(&INSTANCES_BY_CONNECT_NAME, (Place::default(), service)).first().is_some()
    }

    /// The virtual IP of a service.
    pub fn virtual_ip(self, service: &str) -> Indexed<Option<Ipv4Addr>> {
        let found = self.across(|place, addresses| {
            addresses.extend(self.view.get(&VIRTUAL_IPS, (place, service)).map(|it| it.address));
            self.virtual_ip_index()
        });
        found.first()
    }

    /// The virtual IPs in the view's scope, by service.
    pub fn virtual_ips(self) -> Indexed<Vec<VirtualIp>> {
        self.across(|place, rows| {
            rows.extend(self.view.under(&VIRTUAL_IPS, (place,)).cloned());
            self.virtual_ip_index()
        })
    }

    /// The virtual IPs in the default namespace of every peer, by peer and service.
    pub(crate) fn imported_virtual_ips(self) -> Indexed<Vec<VirtualIp>> {
        let places = self.view.all(&PLACES).filter(|it| !it.peer.is_empty());
        let places = places.filter(|it| it.partition.is_empty() && it.namespace.is_empty());
        let held = places.flat_map(|it| self.view.under(&VIRTUAL_IPS, (it.place(),)));
        Indexed { index: self.virtual_ip_index(), value: held.cloned().collect() }
    }

    fn virtual_ip_index(self) -> u64 {
        self.highest(Place::default(), [Counted::VirtualIps])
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
