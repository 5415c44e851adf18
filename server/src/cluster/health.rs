//! How the members are doing, which only the leader knows.

use std::collections::BTreeSet;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant as _, RaftMetrics};
use watchpost::ready_servers::{HealthRule, MemberStatus, RaftProgress};

use super::state::{Cluster, LONGEST_ELECTION, TRAILING_ENTRIES};
use super::types::Types;

/// A member that has answered the leader lately.
pub(super) struct Answering {
    pub(super) id: u64,
    pub(super) last_index: u64,
    silence: Duration,
}

pub(super) fn answering(metrics: &RaftMetrics<Types>) -> impl Iterator<Item = Answering> {
    metrics.replication.iter().flatten().filter_map(|(&id, last)| {
        let silence = metrics.heartbeat.as_ref()?.get(&id)?.as_ref()?.elapsed();
        let last_index = last.map_or(0, |it| it.index);
        (silence <= LONGEST_ELECTION).then_some(Answering { id, last_index, silence })
    })
}

impl Cluster {
    /// The entries that each member lacks, by its address. Empty unless this server leads.
    pub fn lags(&self) -> Vec<(String, u64)> {
        let Some(raft) = self.raft.get() else { return Vec::new() };
        let metrics = raft.metrics().borrow_watched().clone();
        let lags = metrics.replication.iter().flatten().filter_map(|(id, matched)| {
            let address = metrics.membership_config.membership().get_node(id)?.addr.clone();
            let lag = metrics.last_log_index?.saturating_sub(matched.map_or(0, |it| it.index));
            Some((address, lag))
        });
        lags.collect()
    }

    /// `None` unless this server leads.
    pub fn healthy_members(&self) -> Option<BTreeSet<u64>> {
        let metrics = self.raft.get()?.metrics().borrow_watched().clone();
        metrics.replication.as_ref()?;
        let rule = HealthRule::new()
            .with_max_last_contact(LONGEST_ELECTION)
            .with_max_trailing_entries(TRAILING_ENTRIES);
        let leader = RaftProgress::new(metrics.current_term, metrics.last_log_index?, None);
        let healthy = answering(&metrics).filter(|member| {
            // A member that answers the leader is in its term.
            let progress = RaftProgress::new(leader.term, member.last_index, Some(member.silence));
            rule.is_healthy(MemberStatus::Alive, progress, leader)
        });
        Some(healthy.map(|member| member.id).chain([metrics.id]).collect())
    }
}
