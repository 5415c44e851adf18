//! What tells proxies apart, and their upstreams.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::model::{Scope, SecretHash, Upstream, UpstreamType, folded};

/// A proxy as one token sees it. Two tokens never share a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct ProxyId {
    #[serde(rename = "Node")]
    node: String,
    #[serde(rename = "ServiceID")]
    service_id: String,
    #[serde(skip)]
    token: Option<SecretHash>,
}

impl ProxyId {
    /// The instance with this ID on a node, in the default partition and namespace.
    pub fn new(node: &str, service_id: &str, token: Option<SecretHash>) -> Self {
        Self { node: folded(node), service_id: folded(service_id), token }
    }

    /// The node's name, in lower case.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// The instance's ID, in lower case.
    pub fn service_id(&self) -> &str {
        &self.service_id
    }

    /// The token.
    pub fn token(&self) -> Option<SecretHash> {
        self.token
    }
}

/// One of a proxy's upstreams. Its text and JSON are `db`, `db?dc=dc2`, `db?peer=east` or
/// `prepared_query:db`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct UpstreamId {
    /// The service or prepared query.
    pub name: String,
    /// The datacenter, if the upstream names one.
    pub datacenter: String,
    /// The peer that exports it; empty if it is not imported.
    pub peer: String,
    /// The partition; empty for the default one.
    pub partition: String,
    /// The namespace; empty for the default one.
    pub namespace: String,
    /// What the name refers to.
    pub destination_type: UpstreamType,
}

impl UpstreamId {
    pub(super) fn service(name: &str, peer: &str) -> Self {
        Self { name: name.to_owned(), peer: peer.to_owned(), ..Self::default() }
    }

    pub(super) fn of(upstream: &Upstream) -> Self {
        let scope = Scope::local()
            .with_partition(&upstream.destination_partition)
            .with_namespace(&upstream.destination_namespace);
        Self {
            datacenter: upstream.datacenter.clone(),
            partition: scope.partition().to_owned(),
            namespace: scope.namespace().to_owned(),
            destination_type: upstream.destination_type,
            ..Self::service(&upstream.destination_name, &upstream.destination_peer)
        }
    }

    /// The same for every spelling.
    pub(super) fn folded(mut self) -> Self {
        let Self { name, datacenter, peer, partition, namespace, .. } = &mut self;
        for part in [name, datacenter, peer, partition, namespace] {
            *part = folded(part);
        }
        self
    }

    /// What keeps the upstream from being followed, if anything.
    pub(super) fn unsupported(&self) -> Option<&'static str> {
        if self.destination_type != UpstreamType::Service {
            return Some("prepared queries");
        }
        let is_elsewhere = !self.partition.is_empty() || !self.namespace.is_empty();
        is_elsewhere.then_some("upstreams outside the default partition and namespace")
    }
}

impl fmt::Display for UpstreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.destination_type != UpstreamType::Service {
            write!(f, "{}:", self.destination_type)?;
        }
        if !self.partition.is_empty() || !self.namespace.is_empty() {
            for part in [&self.partition, &self.namespace] {
                write!(f, "{}/", if part.is_empty() { "default" } else { part })?;
            }
        }
        match (&*self.peer, &*self.datacenter) {
            ("", "") => f.write_str(&self.name),
            ("", datacenter) => write!(f, "{}?dc={datacenter}", self.name),
            (peer, _) => write!(f, "{}?peer={peer}", self.name),
        }
    }
}

impl Serialize for UpstreamId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}
