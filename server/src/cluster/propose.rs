//! Gets an action into the log exactly once, across changes of leader.
//!
//! A proposal names the term of the leader that it is sent to, and is void in any other. So once
//! this server has applied an entry of a later term without meeting the proposal, no member ever
//! will apply it, and it is safe to send again.

use std::sync::atomic::Ordering;
use std::time::Duration;

use openraft::errors::{ClientWriteError, RaftError};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use watchpost::{ApplyError, Edition};

use super::leader::{ASK_AGAIN_AFTER, Contact, NO_LEADER, leader_lost, not_leader};
use super::link::CallError;
use super::state::{Cluster, HOLD};
use super::storage::{Ledger, Outcome};
use super::types::{Action, LogId, Proposal};
use crate::net::tasks::jittered;

/// For an entry to be committed and applied, which for a restore takes as long as loading it.
const WRITE_TIME: Duration = Duration::from_secs(600);
const OUTCOME_UNKNOWN: &str = "the write may be in the log, but its outcome is not known here";

/// Why a proposal has no outcome.
enum Miss {
    /// No leader took it.
    NotTaken(String),
    /// The log has gone past the last place where it could stand.
    Passed,
    Unknown(String),
}

/// Takes a proposal off the ledger, however the wait for it ends.
struct Awaited<'a>(&'a Ledger, u64);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
    }
}

impl Cluster {
    /// Returns once this server has applied `action`.
    pub(super) async fn propose(&self, edition: Edition, action: Action) -> Outcome {
        let deadline = Instant::now() + HOLD;
        loop {
            match self.offer(edition, action.clone()).await {
                Ok(outcome) => return outcome,
                Err(Miss::Passed) => {}
                Err(Miss::NotTaken(_)) if Instant::now() < deadline => {
                    sleep(jittered(ASK_AGAIN_AFTER)).await;
                }
                Err(Miss::NotTaken(cause) | Miss::Unknown(cause)) => {
                    return Ok(Err(ApplyError::Unavailable(cause)));
                }
            }
        }
    }

    pub(super) async fn propose_here(&self, proposal: Proposal) -> Result<u64, CallError> {
        match self.leading()?.client_write(proposal).await {
            Ok(written) => Ok(written.log_id.index),
            // Raft gives this only for what it has not appended, as during a hand-over.
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => Err(not_leader()),
            Err(_) => Err(leader_lost()),
        }
    }

    async fn offer(&self, edition: Edition, action: Action) -> Result<Outcome, Miss> {
        let Contact { leader: Some(leader), term: Some(term), .. } = self.contact() else {
            return Err(Miss::NotTaken(NO_LEADER.to_owned()));
        };
        let proposal = Proposal::new(edition, term, action);
        let is_bound_to_term = proposal.is_stamped();
        let installed = || self.ledger.snapshots_installed.load(Ordering::SeqCst);
        let (installed_before, (tell, mut told)) = (installed(), oneshot::channel());
        self.ledger.waiting.lock().insert(proposal.id, tell);
        let _awaited = Awaited(&self.ledger, proposal.id);

        let sent = async {
            let here = || self.propose_here(proposal.clone());
            match self.ask(&leader, ("propose", &proposal), WRITE_TIME, here).await {
                Ok(index) => self.until_passed(index).await,
                Err(CallError::NotTaken(cause)) => Miss::NotTaken(cause),
                Err(CallError::Broken(cause)) => {
                    if is_bound_to_term {
                        sleep(HOLD).await;
                    }
                    Miss::Unknown(format!("{cause}; the write may yet be applied"))
                }
            }
        };
        let miss = tokio::select! {
            biased;
            Ok(outcome) = &mut told => return Ok(outcome),
            () = self.until_applied(|last| last.leader_id > term), if is_bound_to_term => Miss::Passed,
            miss = sent => miss,
        };
        match (told.try_recv(), miss) {
            (Ok(outcome), _) => Ok(outcome),
            // A snapshot does not say which proposals it stands for.
            (_, Miss::Passed) if installed() != installed_before => {
                Err(Miss::Unknown(OUTCOME_UNKNOWN.to_owned()))
            }
            (_, miss) => Err(miss),
        }
    }

    async fn until_passed(&self, index: u64) -> Miss {
        let leaderless = async {
            sleep(HOLD).await;
            while self.contact().leader.is_some() {
                sleep(HOLD).await;
            }
        };
        tokio::select! {
            () = self.until_applied(|last| last.index >= index) => Miss::Passed,
            () = leaderless => Miss::Unknown(OUTCOME_UNKNOWN.to_owned()),
            () = sleep(WRITE_TIME) => Miss::Unknown(OUTCOME_UNKNOWN.to_owned()),
        }
    }

    /// Until the last entry that this server has applied is far enough.
    pub(super) async fn until_applied(&self, is_far_enough: impl Fn(&LogId) -> bool + Send) {
        let mut progress = self.raft.wait().await.watch_apply_progress();
        if progress.wait_until(move |last| last.as_ref().is_some_and(&is_far_enough)).await.is_err()
        {
            // Raft has stopped, which `run` reports.
            std::future::pending::<()>().await;
        }
    }
}
