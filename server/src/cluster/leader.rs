//! Finding the leader, and asking it.

use std::time::Duration;

use axum::body::Body;
use axum::http::uri::InvalidUri;
use axum::http::{Request, Response, Uri, Version};
use http_body_util::BodyExt;
use openraft::Instant as _;
use openraft::async_runtime::WatchReceiver;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use watchpost::ApplyError;

use super::link::{CallError, Lane, Peer, ROOT};
use super::state::{Cluster, HOLD, LONGEST_ELECTION};
use super::storage::Raft;
use super::types::Term;
use crate::net::tasks::jittered;

pub const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);
pub(super) const NO_LEADER: &str = "No cluster leader";

/// What a server knows of its leader.
pub struct Contact {
    /// Absent unless it has been heard from lately; a leader must itself have heard from a quorum.
    pub leader: Option<Peer>,
    pub is_leader: bool,
    pub silence: Duration,
    /// That of `leader`.
    pub(super) term: Option<Term>,
}

/// Where the leader answers a request that a client made for `uri`.
pub fn relayed_uri(uri: &Uri) -> Result<Uri, InvalidUri> {
    format!("{ROOT}/http{}", uri.path_and_query().map_or("", |it| it.as_str())).parse()
}

pub fn no_leader() -> CallError {
    CallError::NotTaken(NO_LEADER.to_owned())
}

pub(super) fn not_leader() -> CallError {
    CallError::NotTaken("this server is not the leader".to_owned())
}

pub(super) fn leader_lost() -> CallError {
    CallError::Broken("the leader was lost".to_owned())
}

impl Cluster {
    /// Raft, if this server leads.
    pub(super) fn leading(&self) -> Result<&Raft, CallError> {
        self.raft.get().filter(|_| self.contact().is_leader).ok_or_else(not_leader)
    }

    pub fn contact(&self) -> Contact {
        let heard = self.heard_from_leader.lock().unwrap_or(self.started).elapsed();
        let Some(raft) = self.raft.get() else {
            return Contact { leader: None, is_leader: false, silence: heard, term: None };
        };
        let metrics = raft.metrics();
        let metrics = metrics.borrow_watched();
        let leads = metrics.state.is_leader();
        let is_alone = metrics.membership_config.voter_ids().eq([metrics.id]);
        let silence = match &metrics.last_quorum_acked {
            _ if !leads => heard,
            _ if is_alone => Duration::ZERO,
            Some(acked) => acked.elapsed(),
            None => Duration::MAX,
        };
        let leader =
            metrics.current_leader.filter(|_| silence <= LONGEST_ELECTION).and_then(|id| {
                let address = metrics.membership_config.membership().get_node(&id)?.addr.clone();
                Some(Peer { id: Some(id), address })
            });
        let is_leader = leads && leader.is_some();
        let silence = if is_leader { Duration::ZERO } else { silence.min(self.started.elapsed()) };
        let term = leader.as_ref().map(|_| metrics.vote.leader_id);
        Contact { leader, is_leader, silence, term }
    }

    /// Whether this server has heard from a leader, or as one from a quorum, within `time`. A start
    /// does not count, since the folder may be of any age.
    pub fn has_heard_within(&self, time: Duration) -> bool {
        let as_follower = self.heard_from_leader.lock().map(|heard| heard.elapsed());
        let as_leader = self.raft.get().and_then(|raft| {
            raft.metrics().borrow_watched().last_quorum_acked.as_ref().map(|it| it.elapsed())
        });
        self.contact().is_leader || as_follower.into_iter().chain(as_leader).any(|it| it <= time)
    }

    /// Has the leader answer a call that may be repeated, whoever leads meanwhile.
    pub(super) async fn ask_leader<M, A, F>(
        &self,
        call: (&str, &M),
        limit: Duration,
        here: impl Fn() -> F,
    ) -> Result<A, ApplyError>
    where
        M: Serialize,
        A: DeserializeOwned,
        F: Future<Output = Result<A, CallError>>,
    {
        let deadline = Instant::now() + HOLD;
        loop {
            let outcome = match self.contact().leader {
                Some(leader) => self.ask(&leader, call, limit, &here).await,
                None => Err(no_leader()),
            };
            match outcome {
                Err(_) if Instant::now() < deadline => sleep(jittered(ASK_AGAIN_AFTER)).await,
                _ => return outcome.map_err(|error| ApplyError::Unavailable(error.to_string())),
            }
        }
    }

    /// Runs `here` on `leader`, be it this server or another.
    pub(super) async fn ask<M, A, F>(
        &self,
        leader: &Peer,
        (name, message): (&str, &M),
        limit: Duration,
        here: impl Fn() -> F,
    ) -> Result<A, CallError>
    where
        M: Serialize,
        A: DeserializeOwned,
        F: Future<Output = Result<A, CallError>>,
    {
        let asked = async {
            if leader.id == self.own_id() {
                return here().await;
            }
            self.links.call(leader, (Lane::Clients, name), message, limit).await
        };
        tokio::select! {
            biased;
            outcome = asked => outcome,
            () = self.until_deposed(leader) => Err(leader_lost()),
        }
    }

    async fn until_deposed(&self, leader: &Peer) {
        loop {
            sleep(LONGEST_ELECTION).await;
            if self.contact().leader.as_ref() != Some(leader) {
                return;
            }
        }
    }

    /// Passes a client's request to `leader`, once. Its URI is a [`relayed_uri`].
    pub async fn pass_to(
        &self,
        leader: &Peer,
        request: Request<Body>,
    ) -> Result<Response<Body>, CallError> {
        // A leader that hands over still answers the writes that it has taken.
        let patience = if request.method().is_safe() { Duration::ZERO } else { HOLD };
        let lost = async {
            self.until_deposed(leader).await;
            sleep(patience).await;
        };
        let response = tokio::select! {
            outcome = self.links.send(leader, Lane::Relayed, request) => outcome?,
            () = lost => return Err(leader_lost()),
        };
        let (mut head, body) = response.into_parts();
        head.version = Version::HTTP_11;
        let body = body.collect().await.map_err(|_| leader_lost())?;
        Ok(Response::from_parts(head, body.to_bytes().into()))
    }
}
