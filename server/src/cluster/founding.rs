//! How a server with an empty folder comes to be in a cluster.
//!
//! It founds one only together with all of its list, when none has one either. Founders take IDs
//! that follow from their addresses, so they all write the same first entry. Any other server takes
//! a random ID, and is added.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use openraft::BasicNode;
use openraft::async_runtime::WatchReceiver;
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use watchpost::Edition;

use super::link::{CallError, Lane, Peer};
use super::state::Cluster;
use super::storage::Identity;
use crate::net::tasks::jittered;

pub(super) const ASK_AGAIN_AFTER: Duration = Duration::from_millis(100);
const HELLO_TIME: Duration = Duration::from_secs(2);

/// What a server says of itself.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Hello {
    pub(super) address: String,
    pub(super) datacenter: String,
    pub(super) identity: Option<Identity>,
    /// The cluster that it would found.
    intended: u64,
    /// Whether its cluster has ever elected a leader.
    has_history: bool,
    /// Whether it was started with files for a new cluster.
    has_seed: bool,
    pub(super) leader: Option<(u64, String)>,
    /// The latest that its release knows, which may be later than any that this one does.
    #[serde(default = "first_edition")]
    pub(super) edition: u32,
}

fn first_edition() -> u32 {
    Edition::V1.number()
}

/// Short enough to be exact in any JSON reader.
fn id_from(uuid: Uuid) -> u64 {
    uuid.as_u64_pair().1 & ((1 << 53) - 1)
}

fn derived_id(text: &str) -> u64 {
    id_from(Uuid::new_v5(&Uuid::NAMESPACE_URL, text.as_bytes()))
}

impl Cluster {
    pub(super) fn hello(&self) -> Hello {
        let has_history = self.raft.get().map_or(!self.was_blank, |raft| {
            let metrics = raft.metrics();
            let metrics = metrics.borrow_watched();
            metrics.current_leader.is_some() || metrics.last_log_index > Some(0)
        });
        Hello {
            address: self.address.clone(),
            datacenter: self.datacenter.clone(),
            identity: self.links.identity.get().copied(),
            intended: self.intended(),
            has_history,
            has_seed: self.has_seed,
            leader: self.contact().leader.and_then(|it| Some((it.id?, it.address))),
            edition: Edition::LATEST.number(),
        }
    }

    pub(super) async fn greet(&self, address: &str) -> Result<Hello, CallError> {
        let peer = Peer { id: None, address: address.to_owned() };
        self.links.call(&peer, (Lane::Control, "hello"), &(), HELLO_TIME).await
    }

    /// Asks all the others on the list.
    pub(super) async fn greet_all(&self) -> Vec<Result<Hello, CallError>> {
        join_all(self.listed_others().map(|it| self.greet(it))).await
    }

    /// A server that has no files for a new cluster leaves the first write to one that has.
    pub async fn should_seed(&self) -> bool {
        self.has_seed || !self.greet_all().await.iter().flatten().any(|it| it.has_seed)
    }

    /// The members to start a new cluster with.
    pub(super) fn founders(&self, own: u64) -> BTreeMap<u64, BasicNode> {
        self.listed_others()
            .map(|it| (derived_id(it), it))
            .chain([(own, &self.address)])
            .map(|(id, address)| (id, BasicNode::new(address)))
            .collect()
    }

    pub(super) async fn find_identity(&self) -> Result<Identity> {
        let random = || id_from(Uuid::new_v4());
        if !self.has_peers() {
            return Ok(Identity { cluster: random(), member: random(), is_founder: true });
        }
        let mut reported = BTreeSet::new();
        loop {
            let (mut willing, mut faults) = (1, Vec::new());
            for hello in self.greet_all().await {
                match hello {
                    Ok(it) if !it.datacenter.eq_ignore_ascii_case(&self.datacenter) => {
                        faults.push(format!("{} is in datacenter {:?}", it.address, it.datacenter));
                    }
                    Ok(Hello { has_history: true, identity: Some(theirs), .. }) => {
                        return Ok(Identity {
                            cluster: theirs.cluster,
                            member: random(),
                            is_founder: false,
                        });
                    }
                    // The first release says so while it starts, and names its cluster soon after.
                    Ok(Hello { has_history: true, .. }) => {}
                    // It knows of a cluster that this server cannot see now.
                    Ok(it) if it.identity.is_some_and(|theirs| !theirs.is_founder) => {}
                    Ok(it) if it.intended == self.intended() => willing += 1,
                    Ok(it) => {
                        faults.push(format!("{} was started with another --cluster", it.address));
                    }
                    Err(error) => faults.push(error.to_string()),
                }
            }
            // One that is silent may hold an earlier cluster with these very IDs.
            if willing == self.listed.len() {
                let member = derived_id(&self.address);
                return Ok(Identity { cluster: self.intended(), member, is_founder: true });
            }
            for fault in faults.into_iter().filter(|fault| reported.insert(fault.clone())) {
                tracing::info!("waiting for all of --cluster: {fault:?}");
            }
            tokio::time::sleep(jittered(ASK_AGAIN_AFTER)).await;
        }
    }

    fn listed_others(&self) -> impl Iterator<Item = &String> {
        self.listed.iter().filter(|it| **it != self.address)
    }

    fn intended(&self) -> u64 {
        let sorted = Vec::from_iter(BTreeSet::from_iter(self.listed.iter().cloned()));
        derived_id(&format!("{} {}", self.datacenter.to_lowercase(), sorted.join(",")))
    }
}
