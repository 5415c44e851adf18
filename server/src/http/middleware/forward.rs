//! Passes a request on to the datacenter that it is for, under the caller's own token.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONNECTION, TRANSFER_ENCODING};
use axum::http::request::Parts;
use axum::http::{HeaderName, Method, StatusCode};
use axum::response::Response;
use percent_encoding::percent_decode_str;
use watchpost::config::{ConfigEntry, ConfigKind};

use super::passed::Passed;
use crate::http::ApiError;
use crate::http::body::{parse_json, read_body};
use crate::http::params::{is_for_the_agent, is_read, secret};
use crate::net::tasks::until_fired;
use crate::net::{Query, header};
use crate::node::Server;
use crate::remote::Remote;

/// Counts the servers that have passed the request on.
const HOPS: HeaderName = HeaderName::from_static("x-watchpost-hops");
/// To a secondary, and from there to the primary.
const MOST_HOPS: u8 = 2;
/// That of a blocking query, with its jitter.
const LONGEST_WAIT: Duration = Duration::from_secs(640);

/// Where a request's head says that it is to go.
pub enum Destination<'s> {
    Named(&'s Remote),
    /// Unless its body shows that it stays here.
    Primary(&'s Remote),
}

/// `None` for this datacenter.
pub fn destination<'s>(
    server: &'s Server,
    request: &Request,
) -> Result<Option<Destination<'s>>, ApiError> {
    let uri = request.uri();
    let named = Query::of(uri).value("dc").filter(|_| !is_for_the_agent(uri.path()));
    if let Some(remote) = named.as_deref().and_then(|name| server.remotes.named(name)) {
        return Ok(Some(Destination::Named(remote)));
    }
    let primary = server.remotes.primary().filter(|_| writes_config(request));
    if primary.is_some() {
        server.require_own_datacenter(&named.unwrap_or_default())?;
    }
    Ok(primary.map(Destination::Primary))
}

pub async fn pass_on(
    server: &Server,
    to: Destination<'_>,
    request: Request,
) -> Result<Passed, ApiError> {
    let (parts, body) = request.into_parts();
    let (to, body) = match to {
        Destination::Named(remote) => (remote, body),
        Destination::Primary(primary) => {
            let bytes = read_body(body).await?;
            if stays_local(&parts, &bytes) {
                return Ok(Passed::Returned(Request::from_parts(parts, bytes.into())));
            }
            (primary, bytes.into())
        }
    };
    forward(server, to, parts, body).await.map(Passed::Answered)
}

/// A secondary's own copy would be overwritten by replication.
fn writes_config(request: &Request) -> bool {
    let is_config = |start| request.uri().path().starts_with(start);
    matches!(*request.method(), Method::PUT | Method::POST | Method::DELETE)
        && (is_config("/v1/config") || is_config("/v1/connect/intentions"))
}

/// What cannot be read goes to the primary, which refuses it.
fn stays_local(parts: &Parts, body: &[u8]) -> bool {
    let kind = match Vec::from_iter(parts.uri.path().split('/'))[..] {
        ["", "v1", "config"] => parse_json::<ConfigEntry>(body).ok().map(|entry| entry.kind()),
        ["", "v1", "config", kind, ..] => percent_decode_str(kind).decode_utf8_lossy().parse().ok(),
        _ => None,
    };
    kind.is_some_and(|kind: ConfigKind| !kind.is_replicated())
}

/// This server is no way into another network for callers that it does not know.
fn require_known_caller(server: &Server, parts: &Parts) -> Result<(), ApiError> {
    if server.permissions(secret(parts))?.lacks_token() {
        let cause = "Permission denied: a request for another datacenter needs a token";
        return Err(ApiError::new(StatusCode::FORBIDDEN, cause));
    }
    Ok(())
}

async fn forward(
    server: &Server,
    to: &Remote,
    parts: Parts,
    body: Body,
) -> Result<Response, ApiError> {
    server.until_servable().await?;
    require_known_caller(server, &parts)?;
    let hops = parts.headers.get(HOPS).and_then(|it| it.to_str().ok()?.parse::<u8>().ok());
    if hops >= Some(MOST_HOPS) {
        let cause = format!("the --remote flags lead in a circle, and never to {:?}", to.name);
        return Err(ApiError::new(StatusCode::LOOP_DETECTED, cause));
    }
    // A write is never cut off, since it may have been applied.
    let blocks =
        Query::of(&parts.uri).value("index").is_some() && is_read(&parts.method, &parts.uri);
    let wait = if blocks { LONGEST_WAIT } else { Duration::ZERO };
    let mut request = Request::new(Body::from(read_body(body).await?));
    for name in [AUTHORIZATION, header::TOKEN, header::NAMESPACE, header::PARTITION] {
        if let Some(value) = parts.headers.get(&name) {
            request.headers_mut().insert(name, value.clone());
        }
    }
    request.headers_mut().insert(HOPS, u16::from(hops.unwrap_or(0) + 1).into());
    (*request.method_mut(), *request.uri_mut()) = (parts.method, parts.uri);

    let outcome = tokio::select! {
        outcome = server.remotes.send(to, request, wait) => outcome,
        () = until_fired(&server.shutdown), if blocks => Err("the server is shutting down".to_owned()),
    };
    let mut response = outcome.map_err(|cause| ApiError::new(StatusCode::BAD_GATEWAY, cause))?;
    for name in [CONNECTION, TRANSFER_ENCODING] {
        response.headers_mut().remove(name);
    }
    Ok(response.map(Body::new))
}
