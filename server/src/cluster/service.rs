//! Answers the other members' calls.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use watchpost::{Catalog, Edition};

use super::Cluster;
use super::link::ROOT;
use super::network::SNAPSHOT_HEADER;
use super::runtime::answer_on;
use super::storage::Image;
use super::types::{Raft, Snapshot};
use super::wire::{AboutSnapshot, Appended, Ballot, last_of};
use crate::http::{ApiError, blocking_reader, parse_json};

/// The largest command, and room for what shares its message.
const MOST_BYTES: usize = super::propose::MOST_COMMAND_BYTES + (16 << 20);

type Shared = Arc<Cluster>;

impl Cluster {
    /// All that the gRPC port serves, for [Raft's runtime](Self::raft_runtime). `leader_routes`
    /// answers the clients' requests that only a leader can.
    pub fn router(self: &Arc<Self>, grpc: Router, leader_routes: Router) -> Router {
        let for_clients = from_fn_with_state(self.runtime.clone(), answer_on);
        let guard =
            |names_addressee| from_fn_with_state((Arc::clone(self), names_addressee), guard);
        let hello = call(|cluster, ()| async move { Ok(cluster.hello()) });
        let manage = call(|cluster, change| async move { Ok(cluster.manage_here(change).await?) });
        let routes = Router::new()
            .route(
                "/append",
                call(|cluster, request| async move {
                    let last_sent = last_of(&request);
                    let result = raft(&cluster)?.append_entries(request).await.map_err(stopped)?;
                    let answer = Appended::new(result, last_sent);
                    if !matches!(answer, Appended::HigherVote(_)) {
                        *cluster.heard_from_leader.lock() = Some(Instant::now());
                    }
                    Ok(answer)
                }),
            )
            .route(
                "/vote",
                call(|it, ballot: Ballot| async move {
                    raft(&it)?.vote(ballot.into()).await.map_err(stopped)
                }),
            )
            .route(
                "/pre-vote",
                call(|it, ballot: Ballot| async move {
                    raft(&it)?.pre_vote(ballot.into()).await.map_err(stopped)
                }),
            )
            .route(
                "/transfer",
                call(|it, request| async move {
                    raft(&it)?.handle_transfer_leader(request).await.map_err(stopped)
                }),
            )
            .route(
                "/propose",
                call(|it, proposal| async move { Ok(it.propose_here(proposal).await?) }),
            )
            .route(
                "/read",
                call(|it, freshness| async move { Ok(it.read_index_here(freshness).await?) }),
            )
            .route("/promise", call(|it, edition| async move { Ok(it.promise(edition)?) }))
            .route("/manage", manage)
            .route("/snapshot", post(install_snapshot))
            .nest_service("/http", leader_routes.layer(for_clients.clone()))
            .layer(guard(true))
            .route("/hello", hello.layer(guard(false)))
            .layer(DefaultBodyLimit::max(MOST_BYTES));
        grpc.layer(for_clients).merge(Router::new().nest(ROOT, routes).with_state(Arc::clone(self)))
    }
}

async fn guard(
    State((cluster, names_addressee)): State<(Shared, bool)>,
    request: Request,
    next: Next,
) -> Response {
    match cluster.links.refusal(request.headers(), names_addressee) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    }
}

fn call<M, A, F>(
    answer: impl Fn(Shared, M) -> F + Clone + Send + Sync + 'static,
) -> MethodRouter<Shared>
where
    M: DeserializeOwned + Send + 'static,
    A: Serialize,
    F: Future<Output = Result<A, ApiError>> + Send + 'static,
{
    post(move |State(cluster): State<Shared>, body: Bytes| async move {
        let message = parse_json(&body)?;
        serde_json::to_vec(&answer(cluster, message).await?).map_err(ApiError::internal)
    })
}

fn raft(cluster: &Cluster) -> Result<&Raft, ApiError> {
    cluster
        .raft
        .get()
        .ok_or_else(|| ApiError::new(StatusCode::MISDIRECTED_REQUEST, "it is starting"))
}

fn stopped(cause: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause)
}

async fn install_snapshot(
    State(cluster): State<Shared>,
    headers: HeaderMap,
    body: Body,
) -> Result<Vec<u8>, ApiError> {
    let about = headers.get(SNAPSHOT_HEADER).map(|it| STANDARD.decode(it)).and_then(Result::ok);
    let AboutSnapshot(vote, meta, edition) = parse_json(&about.unwrap_or_default())?;
    let upload = blocking_reader(body, u64::MAX)?;
    let received = tokio::task::spawn_blocking(|| Catalog::read_from(upload)).await?;
    let contents = received.map_err(ApiError::bad_request)?.read();
    let snapshot = Image::Received(contents, edition.unwrap_or(Edition::V1));
    let answer = raft(&cluster)?.install_full_snapshot(vote, Snapshot { meta, snapshot }).await;
    tracing::info!("caught up from the leader's snapshot");
    serde_json::to_vec(&answer.map_err(stopped)?).map_err(ApiError::internal)
}
