//! How an agent tells its records apart.

use serde::Serialize;

use crate::model::{Check, Scope, Service, folded};

/// A namespace and an ID, both folded. The ID comes first, as it nearly always decides.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Key {
    pub(super) id: String,
    pub(super) namespace: String,
}

impl Key {
    pub(super) fn new(namespace: &str, id: &str) -> Self {
        Self { namespace: folded(namespace), id: folded(id) }
    }

    pub(super) fn of_service(service: &Service) -> Self {
        Self::new(&service.namespace, &service.id)
    }

    pub(super) fn of_check(check: &Check) -> Self {
        Self::new(&check.namespace, &check.id)
    }

    pub(super) fn scope(&self) -> Scope {
        Scope::local().with_namespace(&self.namespace)
    }
}

/// Instances sort first, so that they are written before their checks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Item {
    Service(Key),
    Check(Key),
}
