//! Queries about services that no change to their instances wakes: their names and virtual IPs.

use std::net::Ipv4Addr;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::{CatalogView, Indexed};
use crate::catalog::counters::Counted;
use crate::catalog::place::{Place, Placed};
use crate::catalog::tables::{PLACES, TYPICAL_BY_NAME};
use crate::catalog::virtual_ips::{VIRTUAL_IPS, VirtualIp};

impl CatalogView<'_, '_> {
    /// The names of the services that are neither proxies nor gateways, in lower-cased order.
    /// Its watchers wake only when that list changes. A selection does not apply.
    pub fn typical_service_names(self) -> Indexed<Vec<String>> {
        self.across(|place, names| {
            let index = |from| self.view.untracked().range(&TYPICAL_BY_NAME, (from, Unbounded));
            let mut next = index(Included((place, ""))).first();
            while let Some(it) = next.filter(|it| it.service.place().is_same(place)) {
                names.push(it.service.name.clone());
                next = index(Excluded((place, &it.service.name))).first();
            }
            Counted::TypicalNames.read(self.view, place).unwrap_or(0)
        })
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
