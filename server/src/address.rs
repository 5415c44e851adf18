//! Hosts and addresses.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use axum::http::uri::{Scheme, Uri};

/// The host of `host:port` or `[host]:port`.
pub fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

/// Whether a connection to `host` stays on this machine, and so may go without TLS.
pub fn is_loopback_host(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_loopback_ip)
}

pub fn is_loopback_ip(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

/// An address of every interface cannot be dialled, so loopback stands in for it unless one is given.
pub fn advertised(bound: SocketAddr, given: Option<IpAddr>) -> SocketAddr {
    let ip = given.or(Some(bound.ip()).filter(|ip| !ip.is_unspecified()));
    SocketAddr::new(ip.unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST)), bound.port())
}

/// Whether a request to `url` may leave this machine unencrypted.
pub fn is_plain_off_loopback(url: &str) -> bool {
    let is_safe = |url: Uri| {
        url.scheme() == Some(&Scheme::HTTPS)
            || url.host().is_some_and(|host| is_loopback_host(host.trim_matches(['[', ']'])))
    };
    !url.parse().is_ok_and(is_safe)
}
