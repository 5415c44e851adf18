//! Answers the other members' calls.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::HeaderMap;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::spawn_blocking;
use watchpost::unstable::abridge;
use watchpost::{Catalog, Edition};

use super::link::{CallError, ROOT};
use super::network::SNAPSHOT_HEADER;
use super::runtime::answer_on;
use super::state::Cluster;
use super::storage::{Image, Raft, Snapshot};
use super::types::Types;
use super::wire::{AboutSnapshot, Appended, Ballot, last_of};
use super::write::MOST_COMMAND_BYTES;
use crate::net::{BODY_TIME, blocking_reader};

/// The largest command, and room for what shares its message.
const MOST_BYTES: usize = MOST_COMMAND_BYTES + (16 << 20);

type Shared = Arc<Cluster>;
type Answer<T> = Result<T, CallError>;

impl Cluster {
    /// All that the gRPC port serves, for [Raft's runtime](Self::raft_runtime). `leader_routes`
    /// answers the clients' requests that only a leader can.
    pub fn router(self: &Arc<Self>, grpc: Router, leader_routes: Router) -> Router {
        let for_clients = from_fn_with_state(self.runtime.clone(), answer_on);
        let guard =
            |names_addressee| from_fn_with_state((Arc::clone(self), names_addressee), guard);
        let routes = Router::new()
            .route("/append", call(append))
            .route("/vote", call(vote))
            .route("/pre-vote", call(pre_vote))
            .route("/transfer", call(transfer))
            .route("/propose", call(async |it, proposal| it.propose_here(proposal).await))
            .route("/read", call(async |it, freshness| it.read_index_here(freshness).await))
            .route("/promise", call(async |it, edition| it.promise(edition)))
            .route("/manage", call(async |it, change| it.manage_here(change).await))
            .route("/snapshot", post(install_snapshot))
            .nest_service("/http", leader_routes.layer(for_clients.clone()))
            .layer(guard(true))
            .route("/hello", call(async |it, ()| Ok(it.hello())).layer(guard(false)))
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
    F: Future<Output = Answer<A>> + Send + 'static,
{
    post(move |State(cluster): State<Shared>, body: Bytes| async move {
        let message = serde_json::from_slice(&body).map_err(unreadable)?;
        serde_json::to_vec(&answer(cluster, message).await?).map_err(broken)
    })
}

async fn append(cluster: Shared, request: AppendEntriesRequest<Types>) -> Answer<Appended> {
    let last_sent = last_of(&request);
    let result = raft(&cluster)?.append_entries(request).await.map_err(broken)?;
    let answer = Appended::new(result, last_sent);
    if !matches!(answer, Appended::HigherVote(_)) {
        *cluster.heard_from_leader.lock() = Some(Instant::now());
    }
    Ok(answer)
}

async fn vote(cluster: Shared, ballot: Ballot) -> Answer<impl Serialize> {
    raft(&cluster)?.vote(ballot.into()).await.map_err(broken)
}

async fn pre_vote(cluster: Shared, ballot: Ballot) -> Answer<impl Serialize> {
    raft(&cluster)?.pre_vote(ballot.into()).await.map_err(broken)
}

async fn transfer(
    cluster: Shared,
    request: TransferLeaderRequest<Types>,
) -> Answer<impl Serialize> {
    raft(&cluster)?.handle_transfer_leader(request).await.map_err(broken)
}

async fn install_snapshot(
    State(cluster): State<Shared>,
    headers: HeaderMap,
    body: Body,
) -> Answer<Vec<u8>> {
    let about = headers.get(SNAPSHOT_HEADER).and_then(|it| STANDARD.decode(it).ok());
    let AboutSnapshot(vote, meta, edition) =
        serde_json::from_slice(&about.unwrap_or_default()).map_err(unreadable)?;
    let upload = blocking_reader(body, BODY_TIME);
    let received = spawn_blocking(|| Catalog::read_from(upload)).await.map_err(broken)?;
    let contents = received.map_err(unreadable)?.read();
    let snapshot = Image::Received(contents, edition.unwrap_or(Edition::V1));
    let answer = raft(&cluster)?.install_full_snapshot(vote, Snapshot { meta, snapshot }).await;
    tracing::info!("caught up from the leader's snapshot");
    serde_json::to_vec(&answer.map_err(broken)?).map_err(broken)
}

fn raft(cluster: &Cluster) -> Answer<&Raft> {
    cluster.raft.get().ok_or_else(|| CallError::NotTaken("it is starting".to_owned()))
}

fn unreadable(cause: impl Display) -> CallError {
    CallError::NotTaken(abridge(format!("the call cannot be read: {cause}")))
}

fn broken(cause: impl Display) -> CallError {
    CallError::Broken(abridge(cause.to_string()))
}
