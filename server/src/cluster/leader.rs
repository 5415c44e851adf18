//! Finding the leader, and asking it.

use std::time::Duration;

use axum::body::Body;
use axum::http::{Request, Response, StatusCode};
use openraft::Instant as _;
use openraft::async_runtime::WatchReceiver;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use watchpost::ApplyError;

use super::link::{CallError, Lane, Peer, ROOT};
use super::types::Raft;
use super::{Cluster, LONGEST_ELECTION};
use crate::http::ApiError;

/// How long a request is held while there is no leader.
pub const HOLD: Duration = Duration::from_secs(7);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);

/// What a server knows of its leader.
pub struct Contact {
    /// Absent unless it has been heard from lately; a leader must itself have heard from a quorum.
    pub leader: Option<Peer>,
    pub is_leader: bool,
    pub silence: Duration,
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
            return Contact { leader: None, is_leader: false, silence: heard };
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
        Contact { leader, is_leader, silence }
    }

    /// Runs `here` on the leader, be it this server or another. It is tried again for as long as
    /// it has surely not been done, and `may_repeat` extends that to any failure.
    pub(super) async fn ask_leader<M, A, F>(
        &self,
        (name, message): (&str, &M),
        (may_repeat, limit): (bool, Duration),
        here: impl Fn() -> F,
    ) -> Result<A, ApplyError>
    where
        M: Serialize,
        A: DeserializeOwned,
        F: Future<Output = Result<A, CallError>>,
    {
        let deadline = Instant::now() + HOLD;
        loop {
            let outcome = match self.contact() {
                Contact { leader: None, .. } => {
                    Err(CallError::NotTaken("No cluster leader".to_owned()))
                }
                Contact { leader: Some(leader), is_leader, .. } => {
                    let asked = async {
                        if is_leader {
                            return here().await;
                        }
                        self.links.call(&leader, (Lane::Clients, name), message, limit).await
                    };
                    tokio::select! {
                        biased;
                        outcome = asked => outcome,
                        () = self.until_deposed(&leader) => Err(leader_lost()),
                    }
                }
            };
            match outcome {
                Ok(answer) => return Ok(answer),
                Err(CallError::Broken(cause)) if !may_repeat => {
                    return Err(ApplyError::Unavailable(format!(
                        "{cause}; the write may yet be applied"
                    )));
                }
                Err(error) if Instant::now() >= deadline => {
                    return Err(ApplyError::Unavailable(error.to_string()));
                }
                Err(_) => sleep(ASK_AGAIN_AFTER).await,
            }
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

    /// Has the leader answer a client's request.
    pub async fn relay(
        &self,
        leader: &Peer,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, ApiError> {
        let target = request.uri().path_and_query().map_or("", |it| it.as_str());
        *request.uri_mut() =
            format!("{ROOT}/http{target}").parse().map_err(ApiError::bad_request)?;
        let outcome = tokio::select! {
            outcome = self.links.send(leader, Lane::Relayed, request) => outcome,
            () = self.until_deposed(leader) => Err(leader_lost()),
        };
        let response =
            outcome.map_err(|cause| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause))?;
        let (mut head, body) = response.into_parts();
        head.version = axum::http::Version::HTTP_11;
        let body = http_body_util::BodyExt::collect(body).await.map_err(ApiError::internal)?;
        Ok(Response::from_parts(head, body.to_bytes().into()))
    }
}
