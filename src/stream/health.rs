//! The events of the two health topics.

use std::sync::Arc;

use super::Payload;
use crate::acl::{Authorizer, may_read};
use crate::catalog::{CatalogSnapshot, Indexed, InstanceChange};
use crate::model::{Scope, Service, ServiceHealth, WILDCARD, folded};
use crate::runtime::SourceError;

/// A service's name in one scope, ignoring case. A `&str` converts into one in the local defaults.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServiceSubject(Arc<(Scope, String)>);

impl ServiceSubject {
    /// The service `name` in `scope`, which may have no wildcard.
    pub fn new(scope: &Scope, name: &str) -> Self {
        Self::of_parts([scope.peer_name(), scope.partition(), scope.namespace(), name])
    }

    /// The scope, in lower case.
    pub fn scope(&self) -> &Scope {
        &self.0.0
    }

    /// The name, in lower case.
    pub fn name(&self) -> &str {
        &self.0.1
    }

    fn of_parts(parts: [&str; 4]) -> Self {
        let [peer, partition, namespace, name] = parts.map(folded);
        Self(Arc::new((
            Scope::peer(peer).with_partition(partition).with_namespace(namespace),
            name,
        )))
    }
}

impl From<&str> for ServiceSubject {
    fn from(name: &str) -> Self {
        Self::new(&Scope::local(), name)
    }
}

/// What to do with a [`HealthEvent`]'s row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "a view is wrong if it passes over any operation")]
pub enum HealthOp {
    /// Add it to the view, in place of any with the same scope, node name and service ID.
    Register,
    /// Remove it. The row has the old service, no checks, and only the node's name, partition and peer.
    Deregister,
}

/// An instance that has appeared, changed or gone. Reading it takes access to its node and its service.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HealthEvent {
    /// The list that the instance is in, or has left.
    pub subject: ServiceSubject,
    /// What happened.
    pub op: HealthOp,
    /// The instance.
    pub row: ServiceHealth,
}

impl Payload for HealthEvent {
    type Subject = ServiceSubject;

    fn subject(&self) -> ServiceSubject {
        self.subject.clone()
    }

    fn is_readable_by(&self, caller: &dyn Authorizer) -> bool {
        may_read(&caller, Some(&self.row.node.name), Some(&self.row.service.name))
    }
}

/// How a topic files instances under names.
#[derive(Clone, Copy)]
pub(super) enum Listing {
    ByName,
    ByConnectName,
}

impl Listing {
    pub(super) fn topic_name(self) -> &'static str {
        match self {
            Self::ByName => "service-health",
            Self::ByConnectName => "service-health-connect",
        }
    }

    pub(super) fn snapshot(
        self,
        catalog: &CatalogSnapshot,
        subject: Option<&ServiceSubject>,
    ) -> Result<Indexed<Vec<HealthEvent>>, SourceError> {
        let Some(subject) = subject else {
            let rows = catalog.view().health_everywhere();
            return Ok(Indexed::new(
                catalog.last_index(),
                rows.iter().filter_map(|row| self.event(HealthOp::Register, row)).collect(),
            ));
        };
        let scope = subject.scope();
        if [scope.peer_name(), scope.partition(), scope.namespace()].contains(&WILDCARD) {
            return Err(SourceError::new(
                "a subject's scope cannot be a wildcard; subscribe to all subjects instead",
            ));
        }
        let view = catalog.view().in_scope(scope);
        let found = match self {
            Self::ByName => view.health(subject.name()),
            Self::ByConnectName => view.connect_health(subject.name()),
        };
        let register = |row| HealthEvent { subject: subject.clone(), op: HealthOp::Register, row };
        Ok(found.map(|rows| rows.into_iter().map(register).collect()))
    }

    /// Deregistrations come first, so that a wildcard subscriber does not lose a renamed instance.
    pub(super) fn events(self, changes: &[InstanceChange]) -> Vec<HealthEvent> {
        let (mut gone, mut present) = (Vec::new(), Vec::new());
        for InstanceChange { replaced, now } in changes {
            let register = now.as_ref().and_then(|row| self.event(HealthOp::Register, row));
            let deregister =
                replaced.as_ref().and_then(|row| self.event(HealthOp::Deregister, row));
            gone.extend(
                deregister.filter(|old| !register.as_ref().is_some_and(|new| new.supersedes(old))),
            );
            present.extend(register);
        }
        gone.extend(present);
        gone
    }

    fn event(self, op: HealthOp, row: &ServiceHealth) -> Option<HealthEvent> {
        let service @ Service { peer, partition, namespace, .. } = &*row.service;
        let name = match self {
            Self::ByName => &service.name,
            Self::ByConnectName => service.connect_name()?,
        };
        Some(HealthEvent {
            subject: ServiceSubject::of_parts([peer, partition, namespace, name]),
            op,
            row: row.clone(),
        })
    }
}

impl HealthEvent {
    /// Whether everybody who got `old` also gets this. A proxy can change its own name and keep
    /// its subject, and not all may read both names.
    fn supersedes(&self, old: &Self) -> bool {
        self.subject == old.subject
            && crate::model::same_name(&self.row.service.name, &old.row.service.name)
    }
}
