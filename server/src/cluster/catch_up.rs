//! Waits until this member has applied all that the leader has acknowledged.

use std::sync::atomic::Ordering;
use std::time::Duration;

use openraft::ReadPolicy;
use serde::{Deserialize, Serialize};
use watchpost::ApplyError;

use super::leader::not_leader;
use super::link::CallError;
use super::state::{Cluster, HOLD};

/// How sure a read must be that it misses no acknowledged write.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Freshness {
    /// The leader trusts its lease, and so the members' clocks to run at one speed.
    Leased,
    /// The leader asks a quorum.
    Confirmed,
}

impl Cluster {
    /// Returns once this server's catalog has every write that was acknowledged before the call.
    pub async fn catch_up(&self, freshness: Freshness) -> Result<(), ApplyError> {
        self.catch_up_within(freshness, HOLD).await
    }

    pub(super) async fn catch_up_within(
        &self,
        freshness: Freshness,
        limit: Duration,
    ) -> Result<(), ApplyError> {
        let here = || self.read_index_here(freshness);
        let index: u64 = self.ask_leader(("read", &freshness), HOLD, here).await?;
        let applied = self.until_applied(|last| last.index >= index);
        if tokio::time::timeout(limit, applied).await.is_err() {
            let cause = "this server has not caught up with the leader";
            return Err(ApplyError::Unavailable(cause.to_owned()));
        }
        self.has_caught_up.store(true, Ordering::Relaxed);
        Ok(())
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
}
