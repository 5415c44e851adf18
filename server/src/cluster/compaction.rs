//! Keeps the log short. Raft takes a snapshot after so many entries, and this after so many bytes.

use std::convert::Infallible;

use openraft::async_runtime::WatchReceiver;
use tokio::time::sleep;

use super::health::answering;
use super::state::{Cluster, HEARTBEAT};
use super::storage::Raft;

/// How many entries that a snapshot covers are kept for a member that is catching up.
pub(super) const MOST_KEPT_ENTRIES: u64 = 200_000;

impl Cluster {
    /// The last entry that has been cut from this server's log, and the last that it has had.
    pub fn log_bounds(&self) -> Option<(u64, u64)> {
        let metrics = self.raft.get()?.metrics();
        let metrics = metrics.borrow_watched();
        Some((metrics.purged.map_or(0, |last| last.index), metrics.last_log_index.unwrap_or(0)))
    }

    pub(super) async fn bound_log(&self, raft: &Raft) -> Infallible {
        let mut snapshots = raft.watch_snapshot_progress();
        loop {
            let covered = snapshots.get().map_or(0, |last| last.index);
            let has_more = self.purge(raft, covered).await;
            tokio::select! {
                Ok(()) = snapshots.changed() => {}
                () = self.ledger.weight.until_heavy() => drop(raft.trigger().snapshot().await),
                () = sleep(HEARTBEAT), if has_more => {}
            }
        }
    }

    /// Cuts what the log can spare up to `covered`, and says whether to look again.
    async fn purge(&self, raft: &Raft, covered: u64) -> bool {
        let metrics = raft.metrics().borrow_watched().clone();
        let (goal, spare) = if self.ledger.weight.was_heavy() {
            (covered, covered)
        } else {
            // What a member that answers still needs must stay, or under load each snapshot that
            // it takes would be too old by the time that it is in.
            let goal = covered.saturating_sub(self.compact_after / 10);
            (goal, answering(&metrics).map(|member| member.last_index).fold(goal, u64::min))
        };
        let purged = metrics.purged.map_or(0, |last| last.index);
        if spare > purged {
            _ = raft.trigger().purge_log(spare).await;
        }
        goal > purged
    }
}
