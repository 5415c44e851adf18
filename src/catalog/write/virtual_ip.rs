//! Giving out virtual IPs, and taking them back.

use std::net::Ipv4Addr;

use super::{Writer, written};
use crate::catalog::counters::Counted;
use crate::catalog::place::{Place, Placed};
use crate::catalog::tables::{INSTANCES_BY_CONNECT_NAME, SYSTEM_METADATA};
use crate::catalog::virtual_ips::{
    FREE_VIRTUAL_IPS, VIRTUAL_IP_BY_ADDRESS, VIRTUAL_IPS, VirtualIp,
};
use crate::catalog::{ApplyError, Edition};
use crate::model::{Service, ServiceAddress};

const FIRST: Ipv4Addr = Ipv4Addr::new(240, 0, 0, 1);

impl Writer<'_> {
    /// A service keeps an address that it has even once the switch is off.
    pub(super) fn tag_with_virtual_ip(&mut self, service: &mut Service) -> Result<(), ApplyError> {
        let Some(name) = service.connect_name() else { return Ok(()) };
        let address = match self.view().get(&VIRTUAL_IPS, (service.place(), name)) {
            Some(held) => held.address,
            None if self.gives_virtual_ips() => self.assign(service.place(), name)?,
            None => return Ok(()),
        };
        let tagged = ServiceAddress::new(address.to_string(), service.port);
        service.tagged_addresses.insert(VirtualIp::TAG.to_owned(), tagged);
        Ok(())
    }

    /// For the instances that were registered before the switch was set.
    pub(super) fn give_missing_virtual_ips(&mut self) -> Result<(), ApplyError> {
        for instance in Vec::from_iter(self.view().all(&INSTANCES_BY_CONNECT_NAME).cloned()) {
            self.put_instance(instance.node, Service::clone(&instance.service))?;
        }
        Ok(())
    }

    pub(super) fn free_virtual_ip(&mut self, place: Place<'_>, name: &str) {
        if let Some(freed) = written(self.txn.delete(&VIRTUAL_IPS, (place, name))) {
            written(self.txn.put(&FREE_VIRTUAL_IPS, freed.address));
            if self.edition >= Edition::V2 {
                self.forget_highest_free_addresses();
            }
            self.raise(Place::default(), [Counted::VirtualIps]);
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

    fn gives_virtual_ips(&self) -> bool {
        self.view().get(&SYSTEM_METADATA, VirtualIp::SWITCH).is_some_and(|it| !it.value.is_empty())
    }

    fn assign(&mut self, place: Place<'_>, name: &str) -> Result<Ipv4Addr, ApplyError> {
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
        self.raise(Place::default(), [Counted::VirtualIps]);
        Ok(address)
    }
}
