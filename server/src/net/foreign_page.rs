//! Tells a request that a web page made.
//!
//! A page in the operator's browser can reach loopback: directly, which sends its `Origin`, or
//! through a DNS name of its own that it points there, which shows in `Host` or `:authority`.

use std::net::{IpAddr, SocketAddr};

use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;

use super::address::{is_loopback_host, is_loopback_ip};

/// The header that names another server than the one called `own_name` that listens at `bound`.
pub fn foreign_header(
    request: &Request,
    bound: SocketAddr,
    own_name: &str,
) -> Option<&'static str> {
    let is_own = |authority: &Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        let may_be_own = || host.parse::<IpAddr>().is_ok() || host.eq_ignore_ascii_case(own_name);
        is_loopback_host(host) || (!is_loopback_ip(bound.ip()) && may_be_own())
    };
    let (headers, authority) = (request.headers(), request.uri().authority());
    if !authority.is_none_or(is_own) {
        return Some(":authority");
    }
    let is_own_host =
        |host: &HeaderValue| Authority::try_from(host.as_bytes()).is_ok_and(|it| is_own(&it));
    if !headers.get_all(HOST).iter().all(is_own_host) {
        return Some("Host");
    }
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    let host = authority.map(Authority::as_str).or(host);
    let is_same_origin = |origin: &HeaderValue| {
        let origin = origin.to_str().ok().and_then(|it| it.split_once("://"));
        origin.zip(host).is_some_and(|((_scheme, origin), host)| origin.eq_ignore_ascii_case(host))
    };
    (!headers.get_all(ORIGIN).iter().all(is_same_origin)).then_some("Origin")
}
