//! Fills in what a request leaves out, so that records that mean the same compare equal.
//! Normalising twice changes nothing more.

use super::scope::clear_default;
use super::{Check, Deregistration, Node, Registration, Scope, Service, TxnOp, Weights};
use crate::model::json::{Part, is_default};
use crate::model::same_name;

impl Registration {
    pub(crate) fn fill_scope(&mut self, scope: &Scope) {
        fill(&mut self.node.partition, scope.partition());
        if let Some(service) = &mut self.service {
            fill(&mut service.namespace, scope.namespace());
            // Its checks follow an instance that names a namespace of its own.
            if service.namespace != scope.namespace() {
                return;
            }
        }
        self.checks.iter_mut().for_each(|check| fill(&mut check.namespace, scope.namespace()));
    }

    pub(crate) fn normalize(&mut self) {
        let node = &mut self.node;
        node.normalize();
        if let Some(service) = &mut self.service {
            service.fill_defaults();
            fill(&mut service.peer, &node.peer);
            inherit(&mut service.partition, &node.partition);
            clear_default(&mut service.namespace);
        }
        for check in &mut self.checks {
            check.fill_defaults();
            fill(&mut check.node, &node.name);
            fill(&mut check.peer, &node.peer);
            inherit(&mut check.partition, &node.partition);
            let service = self.service.as_ref().filter(|service| check.is_of(service));
            inherit(&mut check.namespace, service.map_or("", |s| &s.namespace));
        }
    }
}

impl TxnOp {
    pub(crate) fn fill_scope(&mut self, scope: &Scope) {
        match self {
            Self::Node { node, .. } => fill(&mut node.partition, scope.partition()),
            Self::Service { service: it, .. } => scope.fill(&mut it.partition, &mut it.namespace),
            Self::Check { check: it, .. } => scope.fill(&mut it.partition, &mut it.namespace),
        }
    }

    pub(crate) fn normalize(&mut self) {
        match self {
            Self::Node { node, .. } => node.normalize(),
            Self::Service { service, .. } => service.normalize(),
            Self::Check { check, .. } => check.normalize(),
        }
    }
}

impl Scope {
    pub(crate) fn fill(&self, partition: &mut String, namespace: &mut String) {
        fill(partition, self.partition());
        fill(namespace, self.namespace());
    }
}

impl Deregistration {
    pub(crate) fn normalize(&mut self) {
        clear_default(&mut self.partition);
        clear_default(&mut self.namespace);
        if !self.service_id.is_empty() {
            self.check_id.clear();
        }
    }
}

impl Node {
    pub(crate) fn normalize(&mut self) {
        clear_default(&mut self.partition);
        drop_if_empty(&mut self.locality);
    }
}

impl Service {
    /// Puts the instance in the partition and namespace of `scope`, unless it names its own.
    #[must_use]
    pub fn with_default_scope(mut self, scope: &Scope) -> Self {
        scope.fill(&mut self.partition, &mut self.namespace);
        self
    }

    pub(crate) fn normalize(&mut self) {
        self.fill_defaults();
        clear_default(&mut self.partition);
        clear_default(&mut self.namespace);
    }

    fn fill_defaults(&mut self) {
        fill(&mut self.id, &self.name);
        // A loop, because the depth of sidecars has not been checked yet.
        let mut next = Some(self);
        while let Some(service) = next {
            service.weights = Weights::new(service.weights.passing, service.weights.warning);
            drop_if_empty(&mut service.locality);
            drop_if_empty(&mut service.proxy);
            drop_if_empty(&mut service.connect.peer_meta);
            next = service.connect.sidecar_service.as_deref_mut();
        }
    }
}

impl Check {
    pub(crate) fn normalize(&mut self) {
        self.fill_defaults();
        clear_default(&mut self.partition);
        clear_default(&mut self.namespace);
    }

    fn fill_defaults(&mut self) {
        fill(&mut self.id, &self.name);
        drop_if_empty(&mut self.definition);
        if let Some(definition) = &self.definition {
            fill(&mut self.check_type, definition.check_type());
        }
    }

    /// Whether it checks this instance, given that the two are on one node.
    pub fn is_of(&self, service: &Service) -> bool {
        let id = if service.id.is_empty() { &service.name } else { &service.id };
        !self.service_id.is_empty() && same_name(&self.service_id, id)
    }
}

fn fill(field: &mut String, default: &str) {
    if field.is_empty() {
        default.clone_into(field);
    }
}

/// A `default` that contradicts the parent stays, to be refused. Were it cleared, it would
/// inherit the next time and move the record somewhere that it did not ask for.
fn inherit(name: &mut String, parent: &str) {
    if parent.is_empty() {
        clear_default(name);
    } else {
        fill(name, parent);
    }
}

fn drop_if_empty<T: Part>(part: &mut Option<Box<T>>) {
    part.take_if(|part| is_default::<T>(part));
}
