//! What a host's agent serves: its own routes, and all others by passing them to a server.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, ORIGIN, TRANSFER_ENCODING};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;

use super::agent;
use super::answer::Answer;
use super::body::read_body;
use super::error::{ApiError, wrong_method};
use super::params::{Asked, is_read};
use super::routes::probes;
use crate::host::{Call, HostAgent, Local};
use crate::net::tasks::until_fired;
use crate::net::{Query, foreign_header};

/// Beyond whatever a blocking query was asked to wait.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);
const TIME_TO_RESTORE: Duration = Duration::from_secs(3600);

pub fn host_router(host: &Arc<HostAgent>) -> Router {
    agent::routes(Local::Host(Arc::clone(host)))
        .merge(crate::ui::files())
        .method_not_allowed_fallback(wrong_method)
        .fallback(pass_on)
        .layer(from_fn_with_state(Arc::clone(host), refuse_foreign_pages))
        .merge(probes::routes(Local::Host(Arc::clone(host))))
        .with_state(Arc::clone(host))
}

/// The servers see the agent's own `Host` and no `Origin`, so only the agent can tell.
async fn refuse_foreign_pages(
    State(host): State<Arc<HostAgent>>,
    request: Request,
    next: Next,
) -> Answer {
    match foreign_header(&request, host.bound, &host.agent.node().name)
        .filter(|_| !host.has_tokens())
    {
        None => Ok(next.run(request).await),
        Some(header) => Err(ApiError::new(
            StatusCode::FORBIDDEN,
            format_args!(
                "the {header} header is not this agent's, which is refused while there are no tokens"
            ),
        )),
    }
}

async fn pass_on(State(host): State<Arc<HostAgent>>, request: Request) -> Answer {
    let (parts, body) = request.into_parts();
    if !parts.uri.path().starts_with("/v1/") {
        return Err(ApiError::not_found("there is no such route"));
    }
    if host.servers.have_sent(&parts.headers) {
        let cause = "--servers leads back to this agent: give it the servers' addresses";
        return Err(ApiError::new(StatusCode::LOOP_DETECTED, cause));
    }
    let (reads, query) = (is_read(&parts.method, &parts.uri), Query::of(&parts.uri));
    let blocks = reads && (query.has("index") || query.has("hash"));
    let wait =
        if blocks { Asked::of(&parts)?.wait_until(&host.shutdown).limit() } else { Duration::ZERO };
    let (mut headers, patience) = (parts.headers, wait + wait / 16 + TIME_TO_ANSWER);
    for name in [HOST, ORIGIN, CONNECTION, EXPECT, TRANSFER_ENCODING, CONTENT_LENGTH] {
        headers.remove(name);
    }
    let (method, uri) = (parts.method, parts.uri);
    let mut call = Call {
        method,
        uri,
        headers,
        body: Default::default(),
        patience,
        may_repeat: reads,
        is_own: false,
    };
    let is_large = !reads
        && ["/v1/snapshot", "/v1/tokens"].contains(&call.uri.path())
        && !body.is_end_stream();
    let outcome = if is_large {
        call.patience = TIME_TO_RESTORE;
        host.servers.stream(&call, body).await
    } else {
        call.body = read_body(body).await?;
        tokio::select! {
            outcome = host.servers.send(&call) => outcome,
            () = until_fired(&host.shutdown), if blocks => Err("the agent is shutting down".to_owned()),
        }
    };
    let mut response: Response<_> =
        outcome.map_err(|it| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, it))?;
    for name in [CONNECTION, TRANSFER_ENCODING] {
        response.headers_mut().remove(name);
    }
    Ok(response.map(Body::new))
}
