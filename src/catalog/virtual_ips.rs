//! The tables of virtual IPs: one address for each service that the mesh can reach.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use watchpost_store::{Folded, Index, Table};

use super::place::{PlaceKey, Placed};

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

pub(super) static VIRTUAL_IPS: Table<VirtualIp, (PlaceKey, Folded)> =
    Table::new("virtual-ips", |it| (it.place(), &it.service));

pub(super) static VIRTUAL_IP_BY_ADDRESS: Index<VirtualIp, u32> =
    Index::new(&VIRTUAL_IPS, "address", |it| it.address.to_bits());

/// Addresses that were given out and came back.
pub(super) static FREE_VIRTUAL_IPS: Table<Ipv4Addr, u32> =
    Table::new("free-virtual-ips", |address| address.to_bits());
