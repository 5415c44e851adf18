//! What the host knows of its cluster's servers, as plain data.

use std::time::Duration;

use crate::model::NodeId;

/// Whether a server answers, as far as the cluster's membership knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemberStatus {
    /// It answers, even if it is about to leave.
    Alive,
    /// It has stopped answering.
    Failed,
    /// It has left.
    Left,
    /// Nothing is known.
    Unknown,
}

/// A server's part in consensus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RaftRole {
    /// The leader, which also votes.
    Leader,
    /// A follower that votes.
    Voter,
    /// A follower that does not.
    NonVoter,
    /// A follower that is catching up in order to vote.
    Staging,
    /// Not in the configuration.
    None,
}

/// One server of the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerState {
    /// The ID of its node in the catalog.
    pub id: NodeId,
    /// If not empty, its node is found by this name instead, and listed under that node's own ID
    /// if it has one. That suits a catalog in which others may rewrite the node.
    pub node_name: String,
    /// A host, with or without a port.
    pub address: String,
    /// The version of its software.
    pub version: String,
    /// Whether it answers.
    pub status: MemberStatus,
    /// Its part in consensus.
    pub role: RaftRole,
    /// Whether it keeps up with the leader, as by a [`HealthRule`].
    pub healthy: bool,
}

impl ServerState {
    /// A voter that is alive, and not known to be healthy.
    pub fn new(id: NodeId, address: impl Into<String>) -> Self {
        let (status, role) = (MemberStatus::Alive, RaftRole::Voter);
        Self {
            id,
            node_name: String::new(),
            address: address.into(),
            version: String::new(),
            status,
            role,
            healthy: false,
        }
    }

    crate::model::setters! {
        with_node_name => text node_name;
        with_version => text version;
        with_status => value status: MemberStatus;
        with_role => value role: RaftRole;
        with_healthy => value healthy: bool;
    }

    /// Whether it can take requests. A live voter that lags has caught up before and soon will
    /// again, and leaving it out would make the list flap.
    pub fn is_ready(&self) -> bool {
        let votes = matches!(self.role, RaftRole::Leader | RaftRole::Voter);
        self.healthy || votes && self.status == MemberStatus::Alive
    }
}

/// How far a server's log has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RaftProgress {
    /// Its last term.
    pub term: u64,
    /// The index of its last entry.
    pub last_index: u64,
    /// How long ago it heard from the leader: zero for the leader, and `None` for never.
    pub last_contact: Option<Duration>,
}

impl RaftProgress {
    /// The three figures.
    pub fn new(term: u64, last_index: u64, last_contact: Option<Duration>) -> Self {
        Self { term, last_index, last_contact }
    }
}

/// When a server counts as keeping up with the leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HealthRule {
    /// The longest silence from the leader; 200 ms by default.
    pub max_last_contact: Duration,
    /// How many entries it may lack; 250 by default.
    pub max_trailing_entries: u64,
}

impl HealthRule {
    /// The default limits.
    pub fn new() -> Self {
        Self::default()
    }

    crate::model::setters! {
        with_max_last_contact => value max_last_contact: Duration;
        with_max_trailing_entries => value max_trailing_entries: u64;
    }

    /// Whether a server is alive, in the leader's term and within both limits. While the leader's
    /// term or index is zero, none is.
    pub fn is_healthy(
        &self,
        status: MemberStatus,
        server: RaftProgress,
        leader: RaftProgress,
    ) -> bool {
        leader.term != 0
            && leader.last_index != 0
            && status == MemberStatus::Alive
            && server.last_contact.is_some_and(|silence| silence <= self.max_last_contact)
            && server.term == leader.term
            && server.last_index.saturating_add(self.max_trailing_entries) >= leader.last_index
    }
}

impl Default for HealthRule {
    fn default() -> Self {
        Self { max_last_contact: Duration::from_millis(200), max_trailing_entries: 250 }
    }
}
