//! What a federation needs to know of its datacenter: its primary, and its servers.

use std::fmt;
use std::sync::Arc;

use crate::catalog::Apply;
use crate::datacenters::Datacenters;
use crate::ready_servers::MemberStatus;

/// One server of this datacenter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Only one that is alive or failed counts.
    pub status: MemberStatus,
    /// Whether its release can read intentions from config entries.
    pub reads_intention_entries: bool,
}

impl Member {
    /// Both fields.
    pub const fn new(status: MemberStatus, reads_intention_entries: bool) -> Self {
        Self { status, reads_intention_entries }
    }
}

pub(super) fn all_are_ready(members: &[Member]) -> bool {
    let counts = |it: &&Member| matches!(it.status, MemberStatus::Alive | MemberStatus::Failed);
    let mut counted = members.iter().filter(counts).peekable();
    counted.peek().is_some() && counted.all(|it| it.reads_intention_entries)
}

/// The settings of a [`Federation`](super::Federation).
#[derive(Clone)]
pub struct FederationOptions {
    pub(super) primary: Option<Primary>,
    pub(super) apply: Option<Arc<dyn Apply>>,
    pub(super) members_are_ready: bool,
}

#[derive(Clone)]
pub(super) struct Primary {
    pub(super) name: String,
    pub(super) datacenters: Arc<dyn Datacenters>,
}

impl FederationOptions {
    /// For the primary datacenter, or the only one.
    pub fn primary() -> Self {
        Self { primary: None, apply: None, members_are_ready: true }
    }

    /// For a datacenter that follows the one named `primary`.
    pub fn secondary(primary: impl Into<String>, datacenters: Arc<dyn Datacenters>) -> Self {
        Self { primary: Some(Primary { name: primary.into(), datacenters }), ..Self::primary() }
    }

    /// Writes through `apply`, rather than straight to the catalog.
    #[must_use]
    pub fn with_apply(self, apply: Arc<dyn Apply>) -> Self {
        Self { apply: Some(apply), ..self }
    }

    /// Gives the datacenter's servers as they are at first, or none if they are not known yet.
    /// Without this, the datacenter is this one server.
    #[must_use]
    pub fn with_members(self, members: &[Member]) -> Self {
        Self { members_are_ready: all_are_ready(members), ..self }
    }
}

impl fmt::Debug for FederationOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let primary = self.primary.as_ref().map(|primary| &primary.name);
        f.debug_struct("FederationOptions").field("primary", &primary).finish_non_exhaustive()
    }
}
