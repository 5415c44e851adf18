//! Virtual IPs: one address for each service that the mesh can reach.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use watchpost_store::{Folded, Index, Table, View};

use crate::catalog::metadata::SYSTEM_METADATA;
use crate::catalog::{
    ApplyError, CatalogView, Counted, Edition, HOME, Indexed, PLACES, Place, PlaceKey, Placed,
    Schema, Writer, written,
};
use crate::model::{Service, ServiceAddress};

/// The address that stands for a service in the mesh. Transparent proxies route by it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct VirtualIp {
    /// The service.
    pub service: String,
    /// The peer that it was imported from; empty if it is local.
    pub peer: String,
    /// The partition; empty for the default one.
    pub partition: String,
    /// The namespace; empty for the default one.
    pub namespace: String,
    /// An address in 240.0.0.0/4.
    pub address: Ipv4Addr,
}

impl VirtualIp {
    /// While the system metadata has a value under this key, proxies and Connect-native instances
    /// get virtual IPs.
    pub const SWITCH: &str = "virtual-ips";
    /// The tagged address of an instance that holds its service's virtual IP.
    pub const TAG: &str = "consul-virtual";
}

impl Placed for VirtualIp {
    fn place(&self) -> Place<'_> {
        Place::new(&self.peer, &self.partition, &self.namespace)
    }
}

static VIRTUAL_IPS: Table<VirtualIp, (PlaceKey, Folded)> =
    Table::new("virtual-ips", |it| (it.place(), &it.service));

static VIRTUAL_IP_BY_ADDRESS: Index<VirtualIp, u32> =
    Index::new(&VIRTUAL_IPS, "address", |it| it.address.to_bits());

/// Addresses that were given out and came back.
static FREE_VIRTUAL_IPS: Table<Ipv4Addr, u32> =
    Table::new("free-virtual-ips", |address| address.to_bits());

pub(in crate::catalog) static VIRTUAL_IP_SCHEMA: Schema =
    Schema { tables: &[&VIRTUAL_IPS, &FREE_VIRTUAL_IPS], indexes: &[&VIRTUAL_IP_BY_ADDRESS] };

const FIRST: Ipv4Addr = Ipv4Addr::new(240, 0, 0, 1);

/// Tags an instance with its service's address. Returns false if the service is yet to be given one.
/// A service keeps an address that it has even once the switch is off.
pub(in crate::catalog) fn tag_with_held_virtual_ip(
    view: View<'_, '_>,
    service: &mut Service,
) -> bool {
    let Some(name) = service.connect_name() else { return true };
    let Some(held) = view.get(&VIRTUAL_IPS, (service.place(), name)) else {
        return view.get(&SYSTEM_METADATA, VirtualIp::SWITCH).is_none_or(|it| it.value.is_empty());
    };
    let tagged = ServiceAddress::new(held.address.to_string(), service.port);
    service.tagged_addresses.insert(VirtualIp::TAG.to_owned(), tagged);
    true
}

impl Writer<'_> {
    pub(super) fn tag_with_virtual_ip(&mut self, service: &mut Service) -> Result<(), ApplyError> {
        if !tag_with_held_virtual_ip(self.view(), service)
            && let Some(name) = service.connect_name()
        {
            self.assign(service.place(), name)?;
            tag_with_held_virtual_ip(self.view(), service);
        }
        Ok(())
    }

    pub(super) fn free_virtual_ip(&mut self, place: Place<'_>, name: &str) {
        if let Some(freed) = written(self.txn.delete(&VIRTUAL_IPS, (place, name))) {
            written(self.txn.put(&FREE_VIRTUAL_IPS, freed.address));
            if self.edition >= Edition::V2 {
                self.forget_highest_free_addresses();
            }
            self.raise(HOME, &[Counted::VirtualIps]);
        }
    }

    /// Those above every address in use need no row: counting up reaches them in the same order.
    fn forget_highest_free_addresses(&mut self) {
        let highest = self.view().all(&VIRTUAL_IP_BY_ADDRESS).last();
        let highest = highest.map_or(0, |it| it.address.to_bits());
        written(
            self.txn.delete_all(&FREE_VIRTUAL_IPS, |view| view.range(&FREE_VIRTUAL_IPS, highest..)),
        );
    }

    fn assign(&mut self, place: Place<'_>, name: &str) -> Result<(), ApplyError> {
        let freed = self.view().all(&FREE_VIRTUAL_IPS).first().copied();
        let address = freed.unwrap_or_else(|| {
            let highest = self.view().all(&VIRTUAL_IP_BY_ADDRESS).last();
            highest.map_or(FIRST, |it| it.address.to_bits().saturating_add(1).into())
        });
        if address.is_broadcast() {
            return Err(ApplyError::NoVirtualIpLeft);
        }
        written(self.txn.delete(&FREE_VIRTUAL_IPS, address.to_bits()));
        let assigned = VirtualIp {
            service: name.to_owned(),
            peer: place.peer.to_owned(),
            partition: place.partition.to_owned(),
            namespace: place.namespace.to_owned(),
            address,
        };
        written(self.txn.put(&VIRTUAL_IPS, assigned));
        self.raise(HOME, &[Counted::VirtualIps]);
        Ok(())
    }
}

impl CatalogView<'_, '_> {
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
        self.highest(HOME, &[Counted::VirtualIps])
    }
}
