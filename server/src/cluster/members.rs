//! Listing, adding and removing members.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{BasicNode, ChangeMembers, RaftMetrics};
use serde::{Deserialize, Serialize};
use watchpost::{ApplyError, Edition};

use super::catch_up::Freshness;
use super::founding::ASK_AGAIN_AFTER;
use super::link::{CallError, Lane, Peer};
use super::state::{Cluster, TRAILING_ENTRIES};
use super::storage::Raft;
use super::types::Types;
use crate::net::tasks::jittered;

/// For a new member to catch up, which may take a whole snapshot.
const JOIN_TIME: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: u64,
    pub address: String,
    /// One that is still catching up does not.
    pub votes: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Change {
    Add(String),
    /// As `Add`, for an address that is a member's already: its server has a new folder.
    Replace(String),
    Remove(u64),
}

/// Why the leader will not make a change.
type Refusal = String;

fn lost(error: impl std::fmt::Display) -> CallError {
    CallError::Broken(format!("the members could not be changed: {error}"))
}

impl Cluster {
    /// As this server knows them, by address.
    pub fn members(&self) -> Vec<Member> {
        let Some(raft) = self.raft.get() else { return Vec::new() };
        let config = Arc::clone(&raft.server_metrics().borrow_watched().membership_config);
        let voters = BTreeSet::from_iter(config.voter_ids());
        let members = config.nodes().map(|(&id, node)| Member {
            id,
            address: node.addr.clone(),
            votes: voters.contains(&id),
        });
        let mut members = Vec::from_iter(members);
        members.sort_by(|left, right| left.address.cmp(&right.address));
        members
    }

    /// Ends at the next change of the members, the leader or the term. Call it before reading them.
    pub fn next_change(&self) -> impl Future<Output = ()> + use<> {
        let mut changes = self.changes.subscribe();
        async move { _ = changes.changed().await }
    }

    /// Raft's own notice also comes with every message from the leader.
    pub(super) async fn announce_changes(&self, raft: &Raft) -> Infallible {
        let (mut metrics, mut known) = (raft.server_metrics(), None);
        loop {
            let now = {
                let it = metrics.borrow_and_update();
                let members = [&it.membership_config, &it.committed_membership_config];
                Some((it.vote, it.state, it.current_leader, members.map(|it| *it.log_id())))
            };
            if std::mem::replace(&mut known, now) != now {
                self.changes.send_replace(());
            }
            if metrics.changed().await.is_err() {
                // Raft has stopped, which `run` reports.
                return std::future::pending().await;
            }
        }
    }

    pub async fn manage(
        self: &Arc<Self>,
        change: Change,
    ) -> Result<Result<(), Refusal>, ApplyError> {
        let here = || self.manage_here(change.clone());
        self.ask_leader(("manage", &change), JOIN_TIME, here).await
    }

    /// In a task of its own, so that a caller who gives up leaves no change half made.
    pub(super) async fn manage_here(
        self: &Arc<Self>,
        change: Change,
    ) -> Result<Result<(), Refusal>, CallError> {
        let cluster = Arc::clone(self);
        let task = tokio::spawn(async move {
            let raft = cluster.leading()?;
            match change {
                Change::Replace(address)
                    if !cluster.members().iter().any(|it| it.address == address) =>
                {
                    Ok(Err(format!("{address} is not a member, and must be added")))
                }
                Change::Add(address) | Change::Replace(address) => cluster.add(raft, address).await,
                Change::Remove(id) => cluster.remove(raft, id).await,
            }
        });
        task.await.map_err(lost)?
    }

    async fn add(&self, raft: &Raft, address: String) -> Result<Result<(), Refusal>, CallError> {
        let one_change_at_a_time = self.changing.lock().await;
        // A new leader may have yet to apply the entry that started an edition.
        self.catch_up(Freshness::Leased).await.map_err(lost)?;
        let id = match self.candidate(&address).await {
            Ok(id) => id,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if self.members().iter().any(|it| it.id == id && it.address != address) {
            return Ok(Err(format!("{address} has a copy of another member's folder")));
        }
        if self.edition() > Edition::V1 {
            let joiner = Peer { id: Some(id), address: address.clone() };
            self.take_promise(&joiner, self.edition()).await?;
        }
        raft.add_learner(id, BasicNode::new(&address), false).await.map_err(lost)?;
        drop(one_change_at_a_time);
        // It gets a vote only once it can use it, or it would hold every write up.
        let has_caught_up = |it: &RaftMetrics<Types>| {
            let matched = it.replication.as_ref().and_then(|all| all.get(&id).copied().flatten());
            let is_close = matched
                .is_some_and(|last| Some(last.index + TRAILING_ENTRIES) >= it.last_log_index);
            is_close || id == it.id || !it.state.is_leader()
        };
        raft.wait(Some(JOIN_TIME))
            .metrics(has_caught_up, "the new member catches up")
            .await
            .map_err(lost)?;

        let _one_change_at_a_time = self.changing.lock().await;
        let (former, others): (Vec<_>, Vec<_>) = self
            .members()
            .into_iter()
            .filter(|it| it.id != id)
            .partition(|it| it.address == address);
        let voters = others.iter().filter(|it| it.votes).map(|it| it.id).chain([id]);
        raft.change_membership(ChangeMembers::ReplaceAllVoters(voters.collect()), false)
            .await
            .map_err(lost)?;
        let learners = BTreeSet::from_iter(former.iter().filter(|it| !it.votes).map(|it| it.id));
        if !learners.is_empty() {
            raft.change_membership(ChangeMembers::RemoveNodes(learners), false)
                .await
                .map_err(lost)?;
        }
        tracing::info!("{address:?} is a member");
        Ok(Ok(()))
    }

    async fn candidate(&self, address: &str) -> Result<u64, Refusal> {
        if !self.has_peers() {
            return Err(
                "this server was started without --cluster, so it takes no members".to_owned()
            );
        }
        let hello = self.greet(address).await.map_err(|error| error.to_string())?;
        if hello.address != address {
            return Err(format!("that server knows itself as {:?}", hello.address));
        }
        let edition = self.edition().number();
        if hello.edition < edition {
            return Err(format!(
                "{address} runs a release before the cluster's edition, {edition}: upgrade it"
            ));
        }
        let own = self.links.identity.get().map(|own| own.cluster);
        match hello.identity {
            Some(theirs) if Some(theirs.cluster) == own => Ok(theirs.member),
            Some(_) => {
                Err(format!("{address} belongs to another cluster: give it an empty folder"))
            }
            None => {
                Err(format!("{address} has not found this cluster: put a member in its --cluster"))
            }
        }
    }

    async fn remove(&self, raft: &Raft, id: u64) -> Result<Result<(), Refusal>, CallError> {
        let _one_change_at_a_time = self.changing.lock().await;
        let members = self.members();
        let Some(leaving) = members.iter().find(|it| it.id == id) else { return Ok(Ok(())) };
        let staying = Vec::from_iter(members.iter().filter(|it| it.votes && it.id != id));
        let healthy = self.healthy_members().unwrap_or_default();
        if staying.iter().filter(|it| healthy.contains(&it.id)).count() * 2 <= staying.len() {
            return Ok(Err(format!(
                "without {} the cluster would have no quorum",
                leaving.address
            )));
        }
        let change =
            if leaving.votes { ChangeMembers::RemoveVoters } else { ChangeMembers::RemoveNodes };
        raft.change_membership(change([id].into()), false).await.map_err(lost)?;
        tracing::info!("{:?} is no longer a member", leaving.address);
        Ok(Ok(()))
    }

    /// A change of voters takes two entries. If its leader is lost between them, every write needs
    /// a majority of the old voters as well as of the new, until a leader logs the second.
    pub(super) async fn finish_changes(&self, raft: &Raft) -> Infallible {
        let is_half_made = || {
            let members = Arc::clone(&raft.server_metrics().borrow_watched().membership_config);
            raft.is_leader() && members.membership().get_joint_config().len() > 1
        };
        loop {
            let change = self.next_change();
            if !is_half_made() {
                change.await;
                continue;
            }
            let one_change_at_a_time = self.changing.lock().await;
            let no_further_change = ChangeMembers::AddVoterIds(BTreeSet::new());
            if is_half_made() && raft.change_membership(no_further_change, false).await.is_ok() {
                tracing::info!("finished a change of members that was half made");
            }
            drop(one_change_at_a_time);
            tokio::time::sleep(jittered(ASK_AGAIN_AFTER)).await;
        }
    }

    /// A server with a new folder asks for the place that its address has, until it has a vote.
    pub(super) async fn rejoin(&self, own: u64) {
        let mut reported = None;
        while !self.members().iter().any(|it| it.id == own && it.votes) {
            let leader =
                self.greet_all().await.into_iter().flatten().find_map(|hello| hello.leader);
            let mut pause = ASK_AGAIN_AFTER;
            if let Some((id, address)) = leader {
                let (leader, change) =
                    (Peer { id: Some(id), address }, Change::Replace(self.address.clone()));
                let verdict =
                    self.links.call(&leader, (Lane::Clients, "manage"), &change, JOIN_TIME).await;
                if let Ok(Err::<(), Refusal>(refusal)) = verdict {
                    pause *= 10;
                    if reported.replace(refusal.clone()).as_ref() != Some(&refusal) {
                        tracing::info!("waiting to join the cluster: {refusal:?}");
                    }
                }
            }
            tokio::time::sleep(jittered(pause)).await;
        }
    }
}
