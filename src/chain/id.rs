//! The names of a chain's targets and nodes.

use std::fmt;

use crate::model::setters;

/// Names a set of instances: a service, or one subset of it, in a datacenter or at a peer.
///
/// It displays and serialises as Consul's text, such as `v1.web.default.default.dc1`. Names may
/// hold dots, so that text cannot be parsed back. IDs compare exactly; within one chain each name
/// has one spelling, the first that was met.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct TargetId {
    /// The service's name.
    pub service: String,
    /// The subset's name; empty for all instances.
    pub subset: String,
    /// The datacenter; empty for a peer's service.
    pub datacenter: String,
    /// The peer that the service is imported from; empty for none.
    pub peer: String,
}

impl TargetId {
    /// All instances of a service in a datacenter.
    pub fn new(service: impl Into<String>, datacenter: impl Into<String>) -> Self {
        Self { service: service.into(), datacenter: datacenter.into(), ..Self::default() }
    }

    /// All instances of a service that a peer exports.
    pub fn imported(service: impl Into<String>, peer: impl Into<String>) -> Self {
        Self { service: service.into(), peer: peer.into(), ..Self::default() }
    }

    setters! {
        with_subset => text subset;
    }

    /// Whether the service is a peer's.
    pub fn is_imported(&self) -> bool {
        !self.peer.is_empty()
    }

    /// The TLS server name of a target that is not imported.
    pub(super) fn server_name(&self, trust_domain: &str) -> String {
        let Self { service, subset, datacenter, .. } = self;
        format!("{subset}{}{service}.default.{datacenter}.internal.{trust_domain}", self.dot())
    }

    /// What follows the subset in a text.
    fn dot(&self) -> &'static str {
        if self.subset.is_empty() { "" } else { "." }
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { service, subset, datacenter, peer } = self;
        if self.is_imported() {
            write!(f, "{service}.default.default.external.{peer}")
        } else {
            write!(f, "{subset}{}{service}.default.default.{datacenter}", self.dot())
        }
    }
}

/// Names a node of a chain. It displays and serialises as Consul's text, such as
/// `splitter:web.default.default`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum NodeKey {
    /// The router of this service.
    Router(String),
    /// The splitter of this service.
    Splitter(String),
    /// The resolver of this target.
    Resolver(TargetId),
}

impl NodeKey {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Router(_) => "router",
            Self::Splitter(_) => "splitter",
            Self::Resolver(_) => "resolver",
        }
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Router(service) | Self::Splitter(service) => format!("{service}.default.default"),
            Self::Resolver(target) => target.to_string(),
        }
    }
}

impl fmt::Display for NodeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind(), self.name())
    }
}
