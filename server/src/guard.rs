//! Keeps web pages away from a server that has no tokens.
//!
//! A page in the operator's browser can reach loopback: directly, which sends its `Origin`, or
//! through a DNS name of its own that it points there, which shows in `Host` or `:authority`.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;

use crate::address::{is_loopback_host, is_loopback_ip};
use crate::agent::Agent;
use crate::http::ApiError;

pub async fn refuse_foreign_pages(
    State(agent): State<Arc<Agent>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    match foreign_page(&agent, agent.bound, &request) {
        Some(cause) => Err(ApiError::new(StatusCode::FORBIDDEN, cause)),
        None => Ok(next.run(request).await),
    }
}

/// Why a request to the listener at `bound` must be refused, if it must.
pub fn foreign_page(agent: &Agent, bound: SocketAddr, request: &Request) -> Option<String> {
    let header = foreign_header(agent, bound, request)?;
    (!agent.catalog.read().view().has_tokens().value).then(|| {
        format!("the {header} header is not this server's, which is refused while it has no tokens")
    })
}

fn foreign_header(agent: &Agent, bound: SocketAddr, request: &Request) -> Option<&'static str> {
    let (headers, authority) = (request.headers(), request.uri().authority());
    if authority.is_some_and(|it| !is_own_host(agent, bound, it.host())) {
        return Some(":authority");
    }
    let is_own = |host: &[u8]| {
        Authority::try_from(host).is_ok_and(|it| is_own_host(agent, bound, it.host()))
    };
    if !headers.get_all(HOST).iter().all(|host| is_own(host.as_bytes())) {
        return Some("Host");
    }
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    let host = authority.map(Authority::as_str).or(host);
    let is_same = |origin: &str| {
        origin
            .split_once("://")
            .zip(host)
            .is_some_and(|((_, it), host)| it.eq_ignore_ascii_case(host))
    };
    (!headers.get_all(ORIGIN).iter().all(|origin| origin.to_str().is_ok_and(is_same)))
        .then_some("Origin")
}

fn is_own_host(agent: &Agent, bound: SocketAddr, host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    let may_be_own =
        || host.parse::<IpAddr>().is_ok() || host.eq_ignore_ascii_case(&agent.node.name);
    is_loopback_host(host) || !is_loopback_ip(bound.ip()) && may_be_own()
}
