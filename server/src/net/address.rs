//! Hosts and addresses.

use std::net::IpAddr;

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
