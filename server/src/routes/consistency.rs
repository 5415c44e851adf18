//! In a cluster, holds each request until this server may answer it, and says how fresh the answer is.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, HOST, ORIGIN, TRANSFER_ENCODING};
use axum::http::{HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use watchpost::unstable::parse_duration;

use crate::agent::Agent;
use crate::cluster::{Contact, Freshness};
use crate::http::{ApiError, Query, header, read_body};

/// They tell of this server, so they are answered whatever state the cluster is in.
const ABOUT_THE_SERVER: &[&str] = &["/v1/status/", "/v1/agent/self"];
/// Only the leader has the streams and the routines that they tell of.
const FOR_THE_LEADER: &[&str] =
    &["/v1/peering", "/v1/replication/status", "/v1/replication/accept"];
/// They are judged by this server's tokens, before any entry of the log.
const JUDGED_HERE: &[&str] = &["/v1/snapshot", "/v1/operator/", "/v1/tokens"];

pub async fn keep_reads_fresh(
    State(agent): State<Arc<Agent>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let path = request.uri().path();
    let is_under = |starts: &[&str]| starts.iter().any(|start| path.starts_with(start));
    let Some(cluster) = agent.cluster.as_ref().filter(|_| !is_under(ABOUT_THE_SERVER)) else {
        return Ok(next.run(request).await);
    };
    let query = Query::of(request.uri());
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD)
        || path.starts_with("/v1/discovery-chain");
    let most_stale = query.value("max_stale").and_then(|it| parse_duration(&it));
    let is_stale = match most_stale.filter(|most| !most.is_zero()) {
        Some(most) => cluster.has_heard_within(most),
        None => query.has("stale"),
    };
    let for_leader = is_under(FOR_THE_LEADER) && !(is_read && is_stale);
    let needs_tokens = for_leader || is_under(JUDGED_HERE);
    let freshness = match () {
        () if is_stale && is_read || path == "/metrics" || !is_read && !needs_tokens => None,
        () if query.has("consistent") => Some(Freshness::Confirmed),
        () => Some(Freshness::Leased),
    };
    let may_block = query.has("index");

    agent.until_servable().await?;
    if let Some(freshness) = freshness {
        cluster.catch_up(freshness).await?;
    }
    if for_leader {
        let (head, body) = request.into_parts();
        let (mut relayed, body) = (head.clone(), read_body(body).await?);
        // They have been checked here, and do not hold for the next hop.
        for name in [HOST, ORIGIN, CONNECTION, TRANSFER_ENCODING] {
            relayed.headers.remove(name);
        }
        match cluster.relay(&relayed, &body).await? {
            Some(response) => return Ok(response),
            None => request = Request::from_parts(head, body.into()),
        }
    }
    let mut response = next.run(request).await;
    // A wait may have ended with nothing new only because this server was cut off meanwhile.
    if let Some(freshness) = freshness.filter(|_| may_block && !agent.shutdown.is_fired()) {
        cluster.catch_up(freshness).await?;
    }
    let headers = response.headers_mut();
    if headers.contains_key(header::INDEX) {
        let Contact { leader, silence, .. } = cluster.contact();
        let known = if leader.is_some() { "true" } else { "false" };
        headers.insert(header::KNOWN_LEADER, HeaderValue::from_static(known));
        headers.insert(header::LAST_CONTACT, (silence.as_millis() as u64).into());
    }
    Ok(response)
}
