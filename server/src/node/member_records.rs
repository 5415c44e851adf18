//! The members as the catalog has them. Each registers itself, and the leader keeps their health,
//! so that every server knows which are ready.

use std::collections::BTreeSet;
use std::sync::Arc;

use watchpost::ready_servers::{MemberStatus, RaftRole, ServerState};
use watchpost::{
    CatalogView, Check, CheckStatus, Command, Deregistration, Registration, ServiceHealth,
};

use super::own_records::SERVER_SERVICE;
use crate::cluster::Member;

/// In the meta of a server's own service.
pub const ID_KEY: &str = "raft_id";
pub const VERSION_KEY: &str = "version";

/// A member, and its record once it has written one.
pub struct MemberRecord {
    pub member: Member,
    pub record: Option<ServiceHealth>,
}

fn id_in(record: &ServiceHealth) -> Option<u64> {
    record.service.meta.get(ID_KEY)?.parse().ok()
}

fn liveness(record: &ServiceHealth) -> Option<&Arc<Check>> {
    record.checks.iter().find(|check| check.id == Check::LIVENESS)
}

impl MemberRecord {
    pub fn all(members: &[Member], view: CatalogView<'_, '_>) -> Vec<Self> {
        let records = view.health(SERVER_SERVICE).value;
        let all = members.iter().map(|member| Self {
            member: member.clone(),
            record: records.iter().find(|it| id_in(it) == Some(member.id)).cloned(),
        });
        all.collect()
    }

    pub fn is_healthy(&self) -> bool {
        self.record.as_ref().and_then(liveness).is_some_and(|it| it.status == CheckStatus::Passing)
    }

    /// Where clients reach it.
    pub fn http_address(&self) -> Option<String> {
        Some(self.record.as_ref()?.best_address(false).to_string())
    }

    pub fn state(&self) -> Option<ServerState> {
        let ServiceHealth { node, service, .. } = self.record.as_ref()?;
        let healthy = self.is_healthy();
        let state = ServerState::new(node.id?, &node.address)
            .with_node_name(&node.name)
            .with_version(service.meta.get(VERSION_KEY).cloned().unwrap_or_default())
            .with_status(if healthy { MemberStatus::Alive } else { MemberStatus::Failed })
            .with_role(if self.member.votes { RaftRole::Voter } else { RaftRole::NonVoter })
            .with_healthy(healthy);
        Some(state)
    }
}

/// The leader's writes: each member's health, and the removal of servers that are no members.
pub fn corrections(
    members: &[Member],
    healthy: &BTreeSet<u64>,
    view: CatalogView<'_, '_>,
) -> Vec<Command> {
    let records = view.health(SERVER_SERVICE).value;
    let corrections = records.iter().filter_map(|record| {
        let id = id_in(record)?;
        // A server that was started under another name has left a record behind.
        let is_newer = |it: &ServiceHealth| it.service.modify_index > record.service.modify_index;
        let is_superseded = records.iter().any(|it| id_in(it) == Some(id) && is_newer(it));
        if is_superseded || !members.iter().any(|member| member.id == id) {
            return Some(removal(record, view));
        }
        let status =
            if healthy.contains(&id) { CheckStatus::Passing } else { CheckStatus::Critical };
        set_liveness(record, status)
    });
    corrections.collect()
}

/// The writes that leave a snapshot with only the servers that there are now, as healthy as they
/// are now. One that it lacks registers itself again.
pub fn on_restore(current: CatalogView<'_, '_>, saved: CatalogView<'_, '_>) -> Vec<Command> {
    let (servers, mut commands) = (current.health(SERVER_SERVICE).value, Vec::new());
    for record in saved.health(SERVER_SERVICE).value {
        let is_same = |it: &&ServiceHealth| {
            it.node.name.eq_ignore_ascii_case(&record.node.name)
                && it.best_address(false).to_string() == record.best_address(false).to_string()
                && id_in(it) == id_in(&record)
        };
        if let Some(server) = servers.iter().find(is_same) {
            commands.extend(liveness(server).and_then(|it| set_liveness(&record, it.status)));
        } else {
            // Nobody would keep it up to date for what stays on the node.
            commands.push(Deregistration::check(&record.node.name, Check::LIVENESS).into());
            commands.push(removal(&record, saved));
        }
    }
    commands
}

fn removal(record: &ServiceHealth, view: CatalogView<'_, '_>) -> Command {
    let name = &record.node.name;
    if view.node_services(name).value.is_some_and(|it| it.services.len() > 1) {
        return Deregistration::service(name, &record.service.id).into();
    }
    Deregistration::node(name).into()
}

fn set_liveness(record: &ServiceHealth, status: CheckStatus) -> Option<Command> {
    liveness(record).is_none_or(|check| check.status != status).then(|| {
        let node = Registration::new((*record.node).clone()).with_skip_node_update(true);
        node.with_check(Check::liveness(status)).into()
    })
}

/// Whether the catalog has `own` as it should be, or another member has taken the node's name.
pub fn is_registered(
    own: &Registration,
    members: &[Member],
    view: CatalogView<'_, '_>,
) -> Result<bool, String> {
    let records = view.health(SERVER_SERVICE).value;
    let stored = records.iter().find(|it| it.node.name.eq_ignore_ascii_case(&own.node.name));
    let (Some(stored), Some(wanted)) = (stored, &own.service) else { return Ok(false) };
    let own_id = wanted.meta.get(ID_KEY).and_then(|id| id.parse().ok());
    if let Some(rival) = rival(&own.node.name, own_id, members, view) {
        return Err(format!(
            "the member at {} has this server's node name: give another --node",
            rival.address
        ));
    }
    Ok(stored.node.address == own.node.address
        && stored.service.port == wanted.port
        && stored.service.meta == wanted.meta)
}

/// The other member whose record is on the node with this name.
pub fn rival<'m>(
    node: &str,
    own_id: Option<u64>,
    members: &'m [Member],
    view: CatalogView<'_, '_>,
) -> Option<&'m Member> {
    let holder: u64 = view.service(node, SERVER_SERVICE).value?.meta.get(ID_KEY)?.parse().ok()?;
    // A member at the same address is this server's former self, and is being replaced.
    let own_address = members.iter().find(|it| Some(it.id) == own_id).map(|it| &it.address);
    members.iter().find(|it| it.id == holder && Some(&it.address) != own_address)
}
