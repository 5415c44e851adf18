//! In a cluster, reads from each request how fresh its answer must be, and says how fresh it is.

use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::{CONNECTION, HOST, ORIGIN, TRANSFER_ENCODING};
use axum::middleware::Next;
use axum::response::Response;
use watchpost::unstable::parse_duration;

use super::passed::Passed;
use crate::cluster::{Cluster, relayed_uri};
use crate::http::ApiError;
use crate::http::body::read_body;
use crate::http::params::is_read;
use crate::net::{Query, header};
use crate::node::{Consistency, Server};

/// They tell of this server, so they are answered whatever state the cluster is in.
const ABOUT_THE_SERVER: &[&str] = &["/v1/status/", "/v1/agent/self"];
/// The agent goes on without a leader. It catches up only before it would refuse a caller.
const LOCAL: &[&str] = &[
    "/v1/agent/service",
    "/v1/agent/check",
    "/v1/agent/health/",
    "/v1/agent/maintenance",
    "/v1/agent/members",
];
/// Only the leader has the streams and the routines that they tell of.
const FOR_THE_LEADER: &[&str] =
    &["/v1/host/heartbeat", "/v1/peering", "/v1/replication/status", "/v1/replication/accept"];
/// They are judged by this server's tokens, before any entry of the log.
const JUDGED_HERE: &[&str] =
    &["/v1/snapshot", "/v1/operator/", "/v1/tokens", "/v1/connect/ca/rotate"];

pub fn cluster_to_ask<'s>(server: &'s Server, request: &Request) -> Option<&'s Cluster> {
    server.cluster.as_deref().filter(|_| !is_under(request, ABOUT_THE_SERVER))
}

pub async fn when_fresh(
    server: &Server,
    cluster: &Cluster,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let may_block = ["index", "hash"].iter().any(|key| Query::of(request.uri()).has(key));
    let read = Box::pin(server.begin_read(consistency(&request))).await?;
    let request = if is_under(&request, FOR_THE_LEADER) && read.asked_leader() {
        match Box::pin(relay(server, request)).await? {
            Passed::Answered(response) => return Ok(response),
            Passed::Returned(request) => request,
        }
    } else {
        request
    };

    let mut response = next.run(request).await;
    if may_block {
        Box::pin(read.confirm_after_wait()).await?;
    }
    let headers = response.headers_mut();
    if headers.contains_key(header::INDEX) {
        let contact = cluster.contact();
        let known = if contact.leader.is_some() { "true" } else { "false" };
        headers.insert(header::KNOWN_LEADER, HeaderValue::from_static(known));
        headers.insert(header::LAST_CONTACT, (contact.silence.as_millis() as u64).into());
    }
    Ok(response)
}

fn is_under(request: &Request, starts: &[&str]) -> bool {
    starts.iter().any(|start| request.uri().path().starts_with(start))
}

fn consistency(request: &Request) -> Consistency {
    let query = Query::of(request.uri());
    let fresh = if query.has("consistent") { Consistency::Confirmed } else { Consistency::Leased };
    if !is_read(request.method(), request.uri()) {
        // Any other write is judged where it stands in the log.
        let needs_tokens = is_under(request, FOR_THE_LEADER) || is_under(request, JUDGED_HERE);
        return if needs_tokens { fresh } else { Consistency::Stale };
    }
    let most_stale = query.value("max_stale").and_then(|it| parse_duration(&it));
    match most_stale.filter(|most| !most.is_zero()) {
        _ if request.uri().path() == "/metrics" || is_under(request, LOCAL) => Consistency::Stale,
        Some(most) => Consistency::StaleWithin(most),
        None if query.has("stale") => Consistency::Stale,
        None => fresh,
    }
}

/// Gives the request back if this server leads.
async fn relay(server: &Server, request: Request) -> Result<Passed, ApiError> {
    let (head, body) = request.into_parts();
    let (mut passed, body) = (head.clone(), read_body(body).await?);
    passed.uri = relayed_uri(&head.uri).map_err(ApiError::bad_request)?;
    // They have been checked here, and do not hold for the next hop.
    for name in [HOST, ORIGIN, CONNECTION, TRANSFER_ENCODING] {
        passed.headers.remove(name);
    }
    let answer = server.relay_to_leader(head.method.is_safe(), |cluster, leader| {
        let request = Request::from_parts(passed.clone(), body.clone().into());
        async move { cluster.pass_to(&leader, request).await }
    });
    Ok(match answer.await? {
        Some(response) => Passed::Answered(response),
        None => Passed::Returned(Request::from_parts(head, body.into())),
    })
}
