//! Raft's own calls, over the links.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderName};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{Backoff, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::io::ReaderStream;

use super::link::{CallError, Lane, Links, Peer};
use super::storage::{Image, Snapshot, unless_first};
use super::types::{Types, Vote};
use super::wire::{AboutSnapshot, Appended, Ballot};
use crate::net::tasks::jittered;

/// An [`AboutSnapshot`], as JSON in base64. The body is the snapshot's file.
pub(super) const SNAPSHOT_HEADER: HeaderName = HeaderName::from_static("x-watchpost-snapshot");

const VOTE_TIME: Duration = Duration::from_secs(2);
/// A follower answers only once its disk has the entries, and one may be tens of megabytes.
const APPEND_TIME: Duration = Duration::from_secs(20);
const SNAPSHOT_TIME: Duration = Duration::from_secs(3600);
const RETRY_AFTER: Duration = Duration::from_millis(200);

pub(super) struct Network(pub(super) Arc<Links>);

pub(super) struct Connection {
    links: Arc<Links>,
    peer: Peer,
    lane: Lane,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Connection;

    async fn new_client(&mut self, id: u64, node: &BasicNode) -> Connection {
        let peer = Peer { id: Some(id), address: node.addr.clone() };
        Connection { links: Arc::clone(&self.0), peer, lane: Lane::Log }
    }

    async fn new_heartbeat_client(&mut self, id: u64, node: &BasicNode) -> Connection {
        Connection { lane: Lane::Control, ..self.new_client(id, node).await }
    }
}

fn unreachable(error: &CallError) -> Unreachable<Types> {
    Unreachable::new(error)
}

impl Connection {
    async fn control<T: DeserializeOwned>(
        &self,
        name: &str,
        message: &(impl Serialize + Sync),
    ) -> Result<T, RPCError<Types>> {
        let answer = self.links.call(&self.peer, (Lane::Control, name), message, VOTE_TIME).await;
        Ok(answer.map_err(|error| unreachable(&error))?)
    }
}

impl RaftNetworkV2<Types> for Connection {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let answer =
            self.links.call(&self.peer, (self.lane, "append"), &request, APPEND_TIME).await;
        let result = answer.and_then(|answer: Appended| {
            let senseless = || CallError::Broken("a log conflicts before its start".to_owned());
            answer.answering(&request).ok_or_else(senseless)
        });
        Ok(result.map_err(|error| unreachable(&error))?)
    }

    fn backoff(&self) -> Option<Backoff> {
        Some(Backoff::new(std::iter::repeat_with(|| jittered(RETRY_AFTER))))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.control("vote", &Ballot::from(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.control("pre-vote", &Ballot::from(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.control("transfer", &request).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        Snapshot { meta, snapshot }: Snapshot,
        cancelled: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let unsendable =
            |cause: &dyn std::fmt::Display| unreachable(&CallError::NotTaken(cause.to_string()));
        let Image::Saved(file, edition) = snapshot else {
            Err(unsendable(&"the snapshot is not saved"))?
        };
        let about = AboutSnapshot(vote, meta, unless_first(edition));
        let about = serde_json::to_vec(&about).map_err(|error| unsendable(&error))?;
        let about = STANDARD.encode(about).try_into().map_err(|error| unsendable(&error))?;
        let body = Body::from_stream(ReaderStream::with_capacity(
            tokio::fs::File::from_std(file),
            256 << 10,
        ));
        let headers = HeaderMap::from_iter([(SNAPSHOT_HEADER, about)]);
        tokio::select! {
            closed = cancelled => Err(closed.into()),
            answer = self.links.post(&self.peer, (Lane::Log, "snapshot"), headers, body, SNAPSHOT_TIME) => {
                Ok(answer.map_err(|error| unreachable(&error))?)
            }
        }
    }
}
