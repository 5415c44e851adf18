//! The syntax of host names and addresses.

use std::net::{IpAddr, SocketAddr};

/// One part of a DNS name, made of `allowed` bytes and inner dashes.
pub(crate) fn is_label(label: &str, allowed: fn(u8) -> bool) -> bool {
    (1..=63).contains(&label.len())
        && label.bytes().all(|byte| allowed(byte) || byte == b'-')
        && !label.starts_with('-')
        && !label.ends_with('-')
}

pub(crate) fn is_host_name(name: &str) -> bool {
    let name = name.strip_suffix('.').unwrap_or(name);
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    name.len() <= 253 && name.split('.').all(|label| is_label(label, allowed))
}

/// An IPv6 host needs its brackets, or its last group would pass for the port.
pub(crate) fn is_host_and_port(address: &str) -> bool {
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    let is_name = (1..=254).contains(&host.len())
        && host.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it));
    (is_name || address.parse::<SocketAddr>().is_ok())
        && !port.starts_with('+')
        && port.parse().is_ok_and(|port: u16| port != 0)
}

/// An IP address, with or without brackets.
pub(crate) fn parse_ip(address: &str) -> Option<IpAddr> {
    address.trim_matches(['[', ']']).parse().ok()
}
