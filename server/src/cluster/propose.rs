//! Writes through the log, and waits that make a read current.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openraft::ReadPolicy;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use watchpost::acl::{AclError, Authorizer, Permissions};
use watchpost::runtime::BoxFuture;
use watchpost::{Applied, Apply, ApplyError, CatalogSnapshot, Command};

use super::Cluster;
use super::leader::{HOLD, leader_lost, not_leader};
use super::link::CallError;
use super::storage::{Ledger, Outcome};
use super::types::{Action, Caller, Proposal};
use crate::blank::until_seeded;
use crate::tasks::run_on;

pub(super) const MOST_COMMAND_BYTES: usize = 256 << 20;
const PIECE_BYTES: usize = 512 << 10;
/// For an entry to be committed and applied, which for a restore takes as long as loading it.
const WRITE_TIME: Duration = Duration::from_secs(600);

/// How sure a read must be that it misses no acknowledged write.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Freshness {
    /// The leader trusts its lease, and so the members' clocks to run at one speed.
    Leased,
    /// The leader asks a quorum.
    Confirmed,
}

fn unavailable(cause: impl std::fmt::Display) -> ApplyError {
    ApplyError::Unavailable(cause.to_string())
}

/// Takes a proposal off the ledger, however the wait for it ends.
struct Awaited<'a>(&'a Ledger, u64);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
    }
}

impl Cluster {
    /// Returns once this server's catalog has the write. The caller is judged where the command
    /// stands in the log.
    pub async fn write(
        &self,
        caller: Caller,
        command: &Command,
    ) -> Result<Result<Applied, ApplyError>, AclError> {
        // Judged here too, or anyone could fill the log. This server's view may be behind.
        if self.judge(caller, command).is_err() {
            if let Err(error) = self.catch_up(Freshness::Leased).await {
                return Ok(Err(error));
            }
            self.judge(caller, command)?;
        }
        let outcome = match encode(command) {
            Ok(command) => self.propose(Action::Apply { caller, command }).await?,
            Err(error) => Err(error),
        };
        Ok(outcome
            .and_then(|applied| applied.ok_or_else(|| unavailable("the write has no outcome"))))
    }

    /// Replaces every member's catalog. A seed does so only in a new cluster.
    pub async fn restore(
        &self,
        snapshot: CatalogSnapshot,
        is_seed: bool,
    ) -> Result<(), ApplyError> {
        let encoding = tokio::task::spawn_blocking(move || {
            let mut bytes = Vec::new();
            snapshot.write_to(&mut bytes).map(|()| bytes)
        });
        let bytes = encoding.await.map_err(unavailable)?.map_err(unavailable)?;
        let (upload, mut outcome) = (fastrand::u64(..), Ok(()));
        for piece in bytes.chunks(PIECE_BYTES) {
            outcome =
                self.perform(Action::Upload { upload, piece: STANDARD.encode(piece).into() }).await;
            if outcome.is_err() {
                break;
            }
        }
        // Even after a failure, as it frees the pieces.
        self.perform(Action::Restore { upload, is_seed })
            .await
            .map_err(|it| outcome.err().unwrap_or(it))
    }

    /// Returns once this server's catalog has every write that was acknowledged before the call.
    pub async fn catch_up(&self, freshness: Freshness) -> Result<(), ApplyError> {
        let here = || self.read_index_here(freshness);
        let index = self.ask_leader(("read", &freshness), (true, HOLD), here).await?;
        self.until_applied(index, HOLD).await
    }

    pub(super) async fn propose_here(&self, proposal: Proposal) -> Result<u64, CallError> {
        let raft = self.leading()?;
        let written = raft.client_write(proposal).await;
        written.map(|it| it.log_id.index).map_err(|_| leader_lost())
    }

    pub(super) async fn read_index_here(&self, freshness: Freshness) -> Result<u64, CallError> {
        let raft = self.raft.get().ok_or_else(not_leader)?;
        if let Freshness::Leased = freshness
            && let Ok(read) = raft.ensure_linearizable(ReadPolicy::LeaseRead).await
        {
            return Ok(read.index());
        }
        let confirmed = raft.ensure_linearizable(ReadPolicy::ReadIndex).await;
        let no_quorum =
            |_| CallError::NotTaken("No cluster leader: no quorum confirms it".to_owned());
        confirmed.map(|read| read.index()).map_err(no_quorum)
    }

    fn judge(&self, caller: Caller, command: &Command) -> Result<(), AclError> {
        let Caller::Client(secret) = caller else { return Ok(()) };
        let snapshot = self.catalog.read();
        Permissions::resolve(snapshot.view(), secret)?.value.authorize(snapshot.view(), command)
    }

    async fn perform(&self, action: Action) -> Result<(), ApplyError> {
        self.propose(action).await.map_err(unavailable)?.map(drop)
    }

    async fn propose(&self, action: Action) -> Outcome {
        let proposal = Proposal { id: fastrand::u64(..), action };
        let (tell, mut told) = oneshot::channel();
        self.ledger.waiting.lock().insert(proposal.id, tell);
        let _awaited = Awaited(&self.ledger, proposal.id);
        let sent = async {
            let here = || self.propose_here(proposal.clone());
            let index = self.ask_leader(("propose", &proposal), (false, WRITE_TIME), here).await?;
            // The outcome comes first, unless this server skips the entry by way of a snapshot.
            tokio::select! {
                applied = self.until_applied(index, WRITE_TIME) => applied,
                () = self.until_leaderless() => Ok(()),
            }
        };
        let failure = tokio::select! {
            biased;
            Ok(outcome) = &mut told => return outcome,
            sent = sent => sent.err(),
        };
        let unknown = || unavailable("the write is in the log, but its outcome is not known here");
        told.try_recv().unwrap_or_else(|_| Ok(Err(failure.unwrap_or_else(unknown))))
    }

    async fn until_leaderless(&self) {
        loop {
            tokio::time::sleep(HOLD).await;
            if self.contact().leader.is_none() {
                return;
            }
        }
    }

    async fn until_applied(&self, index: u64, limit: Duration) -> Result<(), ApplyError> {
        let raft = self.raft.get().ok_or_else(|| unavailable("No cluster leader"))?;
        let mut progress = raft.watch_apply_progress();
        let applied = progress.wait_until(|last| last.is_some_and(|last| last.index >= index));
        match tokio::time::timeout(limit, applied).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(unavailable("this server has not caught up with the leader")),
        }
    }
}

/// An entry that could not be read back would stop every member.
fn encode(command: &Command) -> Result<Arc<serde_json::value::RawValue>, ApplyError> {
    let refused = |cause: &dyn std::fmt::Display| {
        unavailable(format_args!("the command cannot be logged: {cause}"))
    };
    let json = serde_json::value::to_raw_value(command).map_err(|error| refused(&error))?;
    if json.get().len() > MOST_COMMAND_BYTES {
        return Err(refused(&format_args!("it is larger than {} MiB", MOST_COMMAND_BYTES >> 20)));
    }
    if serde_json::from_str::<Command>(json.get()).is_err() {
        // Such a command is invalid, and a catalog can say why.
        let fault = watchpost::Catalog::new().apply(command.clone()).err();
        return Err(fault.unwrap_or_else(|| refused(&"it does not read back")));
    }
    Ok(json.into())
}

/// The library's systems write through this.
pub struct ThroughLog(pub Arc<Cluster>);

impl Apply for ThroughLog {
    fn apply(&self, command: Command) -> Result<Applied, ApplyError> {
        tokio::task::block_in_place(|| self.0.runtime.block_on(self.apply_async(command)))
    }

    fn apply_async(&self, command: Command) -> BoxFuture<'_, Result<Applied, ApplyError>> {
        let cluster = Arc::clone(&self.0);
        Box::pin(async move {
            let write = async move {
                // The first write is the seed, and would be lost if another came before it.
                until_seeded(&cluster.catalog).await;
                cluster.write(Caller::Server, &command).await
            };
            run_on(&self.0.runtime, write).await.map_err(unavailable)?.map_err(unavailable)?
        })
    }
}
