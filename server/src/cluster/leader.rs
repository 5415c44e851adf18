//! Finding the leader, and asking it.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{Request, Response, StatusCode};
use openraft::Instant as _;
use openraft::async_runtime::WatchReceiver;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use watchpost::ApplyError;

use super::link::{CallError, Lane, Peer, ROOT};
use super::types::{Raft, Term};
use super::{Cluster, LONGEST_ELECTION};
use crate::http::ApiError;
use crate::tasks::jittered;

/// How long a request is held while there is no leader.
pub const HOLD: Duration = Duration::from_secs(7);
pub(super) const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);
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

impl From<CallError> for ApiError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::NotTaken(cause) => Self::new(StatusCode::MISDIRECTED_REQUEST, cause),
            CallError::Broken(cause) => Self::new(StatusCode::SERVICE_UNAVAILABLE, cause),
        }
    }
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
                None => Err(CallError::NotTaken(NO_LEADER.to_owned())),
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

    /// Has the leader answer a client's request. `None` if that is this server.
    pub async fn relay(
        &self,
        head: &Parts,
        body: &Bytes,
    ) -> Result<Option<Response<Body>>, ApiError> {
        let mut head = head.clone();
        let target = head.uri.path_and_query().map_or("", |it| it.as_str());
        head.uri = format!("{ROOT}/http{target}").parse().map_err(ApiError::bad_request)?;
        let deadline = Instant::now() + HOLD;
        loop {
            let outcome = match self.contact() {
                Contact { is_leader: true, .. } => return Ok(None),
                Contact { leader: Some(leader), .. } => {
                    let request = Request::from_parts(head.clone(), body.clone().into());
                    self.relay_to(&leader, request).await
                }
                _ => Err(CallError::NotTaken(NO_LEADER.to_owned())),
            };
            let cause = match outcome {
                Ok(response) => return Ok(Some(response)),
                Err(cause) => cause,
            };
            let may_repeat = head.method.is_safe() || matches!(cause, CallError::NotTaken(_));
            if !may_repeat || Instant::now() >= deadline {
                return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause));
            }
            sleep(jittered(ASK_AGAIN_AFTER)).await;
        }
    }

    async fn relay_to(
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
        head.version = axum::http::Version::HTTP_11;
        let body = http_body_util::BodyExt::collect(body).await.map_err(|_| leader_lost())?;
        Ok(Response::from_parts(head, body.to_bytes().into()))
    }
}
