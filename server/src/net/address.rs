//! Hosts and addresses.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result, anyhow, ensure};
use axum::http::uri::{Scheme, Uri};

/// The host of `host:port` or `[host]:port`.
pub fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

/// The scheme and authority of a URL that has nothing else.
pub fn origin(url: &str) -> Result<String> {
    let url = Uri::try_from(url).context("expected a URL such as http://10.0.0.5:8500")?;
    let (Some(scheme @ ("http" | "https")), Some(authority)) = (url.scheme_str(), url.authority())
    else {
        return Err(anyhow!("the URL must start with http:// or https://"));
    };
    let is_bare = url.path() == "/" && url.query().is_none() && !authority.as_str().contains('@');
    ensure!(is_bare, "the URL may have only a scheme, a host and a port");
    ensure!(!authority.host().is_empty(), "the host is empty");
    // The client would take a port that it cannot read for the scheme's usual one.
    let has_no_port = authority.as_str() == authority.host();
    ensure!(has_no_port || authority.port_u16() > Some(0), "the port must be from 1 to 65535");
    Ok(format!("{scheme}://{authority}"))
}

pub fn to_listen_on(text: &str) -> Result<SocketAddr> {
    let mut found = text.to_socket_addrs().context("expected HOST:PORT")?;
    found.next().context("the host has no address")
}

pub fn diallable(text: &str) -> Result<IpAddr> {
    let ip: IpAddr = text.parse()?;
    ensure!(!ip.to_canonical().is_unspecified(), "nobody can dial that address");
    Ok(ip)
}

/// Whether a connection to `host` stays on this machine, and so may go without TLS.
pub fn is_loopback_host(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_loopback_ip)
}

pub fn is_loopback_ip(ip: IpAddr) -> bool {
    ip.to_canonical().is_loopback()
}

/// Whether a request to `url` may leave this machine unencrypted.
pub fn is_plain_off_loopback(url: &str) -> bool {
    let is_safe = |url: Uri| {
        url.scheme() == Some(&Scheme::HTTPS)
            || url.host().is_some_and(|host| is_loopback_host(host.trim_matches(['[', ']'])))
    };
    !url.parse().is_ok_and(is_safe)
}

#[cfg(test)]
mod tests {
    use super::is_plain_off_loopback;

    #[test]
    fn only_https_and_loopback_keep_a_secret() {
        for safe in
            ["https://a.example", "http://127.0.0.1:1", "http://LocalHost", "http://[::1]:1/"]
        {
            assert!(!is_plain_off_loopback(safe), "{safe}");
        }
        for plain in [
            "http://192.0.2.1:1",
            "HTTP://a.example",
            "http://localhost.example",
            "http://localhost:1@a.example",
            "http://[2001:db8::1]",
            "not a URL",
        ] {
            assert!(is_plain_off_loopback(plain), "{plain}");
        }
    }
}
