//! Nodes and instances as DNS records. None may be cached, as in Consul.

use std::net::IpAddr;
use std::time::UNIX_EPOCH;

use hickory_proto::rr::rdata::{SOA, TXT};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use watchpost::{Node, ServiceHealth};

use super::names::DOMAIN;

const MOST_TEXT_BYTES: usize = 255;

/// Where a node or an instance is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Address<'a> {
    Ip(IpAddr),
    Host(&'a str),
}

impl<'a> Address<'a> {
    fn parse(text: &'a str) -> Self {
        text.parse().map_or(Self::Host(text), Self::Ip)
    }

    /// One that has addresses of both families gives the one that is asked for.
    pub fn of_node(node: &'a Node, asked: RecordType) -> Self {
        let tagged = family_tag(asked).and_then(|tag| node.tagged_addresses.get(tag));
        Self::parse(tagged.unwrap_or(&node.address))
    }

    pub fn of_instance(row: &'a ServiceHealth, asked: RecordType) -> Self {
        let tagged = family_tag(asked).and_then(|tag| row.service.tagged_addresses.get(tag));
        match tagged.map_or(&row.service.address, |it| &it.address) {
            own if own.is_empty() => Self::of_node(&row.node, asked),
            own => Self::parse(own),
        }
    }
}

fn family_tag(asked: RecordType) -> Option<&'static str> {
    match asked {
        RecordType::A => Some("lan_ipv4"),
        RecordType::AAAA => Some("lan_ipv6"),
        _ => None,
    }
}

pub fn record(name: &Name, data: RData) -> Record {
    Record::from_rdata(name.clone(), 0, data)
}

pub fn is_asked_for(ip: IpAddr, asked: RecordType) -> bool {
    asked == RecordType::ANY || asked == if ip.is_ipv4() { RecordType::A } else { RecordType::AAAA }
}

/// `None` if DNS cannot carry it. A part may itself have dots.
pub fn name_of<'a>(parts: impl IntoIterator<Item = &'a str>) -> Option<Name> {
    let labels = parts.into_iter().flat_map(|part| part.trim_end_matches('.').split('.'));
    Name::from_labels(labels.map(str::as_bytes)).ok()
}

/// The label by which `addr` names an address.
pub fn in_hex(ip: IpAddr) -> String {
    match ip {
        IpAddr::V4(ip) => format!("{:08x}", ip.to_bits()),
        IpAddr::V6(ip) => format!("{:032x}", ip.to_bits()),
    }
}

/// A node's meta, as RFC 1464 has pairs. The value of a key that starts with `rfc1035-` stands alone.
pub fn texts<'a>(name: &'a Name, node: &'a Node) -> impl Iterator<Item = Record> + 'a {
    node.meta.iter().filter_map(move |(key, value)| {
        let text = match key.to_ascii_lowercase().starts_with("rfc1035-") {
            true => value.clone(),
            false => format!(
                "{}={}",
                key.replace('`', "``").replace('=', "`="),
                value.replace('`', "``")
            ),
        };
        let pieces =
            text.as_bytes().chunks(MOST_TEXT_BYTES).chain(text.is_empty().then_some(&[][..]));
        Some(record(name, RData::TXT(TXT::try_new(pieces).ok()?)))
    })
}

pub fn zone() -> Name {
    name_of([DOMAIN]).expect("the domain is a name")
}

pub fn start_of_authority() -> Record {
    let under = |label| name_of([label, DOMAIN]).expect("these are names");
    let serial = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32;
    record(
        &zone(),
        RData::SOA(SOA::new(under("ns"), under("hostmaster"), serial, 3600, 600, 86400, 0)),
    )
}
