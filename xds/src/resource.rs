//! What Envoy is sent, encoded and versioned.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use envoy_types::pb::google::protobuf::Any;
use prost::Message;
use sha2::{Digest, Sha256};
use watchpost::proxy::Fault;

use crate::wire::Envelope;

/// A type of resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A `Cluster`, of CDS.
    Cluster,
    /// A `ClusterLoadAssignment`, of EDS.
    Endpoint,
    /// A `Secret`, of SDS.
    Secret,
    /// A `Listener`, of LDS.
    Listener,
    /// A `RouteConfiguration`, of RDS.
    Route,
}

pub(crate) const KINDS: usize = Kind::ALL.len();

impl Kind {
    /// Every kind, in the order that changes are sent in.
    pub const ALL: &[Self] =
        &[Self::Cluster, Self::Endpoint, Self::Secret, Self::Listener, Self::Route];

    /// Its URL in requests and responses.
    pub fn type_url(self) -> &'static str {
        match self {
            Self::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Self::Endpoint => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Self::Secret => "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
            Self::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Self::Route => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
        }
    }

    /// Its name in lower case, as in a metric's label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cluster => "cluster",
            Self::Endpoint => "endpoint",
            Self::Secret => "secret",
            Self::Listener => "listener",
            Self::Route => "route",
        }
    }

    pub(crate) fn of(type_url: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.type_url() == type_url)
    }
}

pub(crate) type Name = Arc<str>;

/// The routes of an HTTP sidecar's public listener, which hold its intentions. Upstreams' routes
/// have names in lower case.
pub(crate) const INBOUND_ROUTES: &str = "Inbound";

/// The resources that one refers to.
pub(crate) type Uses = Vec<(Kind, Name)>;

/// One resource, ready to be sent. Clones share its bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct Resource {
    pub(crate) kind: Kind,
    pub(crate) name: Name,
    pub(crate) version: u64,
    pub(crate) envelope: Bytes,
    pub(crate) uses: Arc<[(Kind, Name)]>,
    /// It lacks what another datacenter has yet to say, so what a client came with may be better.
    pub(crate) is_provisional: bool,
}

impl Resource {
    pub(crate) fn new(kind: Kind, name: &str, message: &impl Message, uses: Uses) -> Self {
        Self::encoded(kind, name, message.encode_to_vec(), uses)
    }

    fn encoded(kind: Kind, name: &str, value: Vec<u8>, mut uses: Uses) -> Self {
        let digest = Sha256::digest(&value);
        let version = digest.iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        let body = Some(Any { type_url: kind.type_url().to_owned(), value });
        let envelope = Envelope { version: format!("{version:016x}"), body, name: name.to_owned() };
        uses.sort();
        uses.dedup();
        let (envelope, uses) = (envelope.encode_to_vec().into(), uses.into());
        Self { kind, name: name.into(), version, envelope, uses, is_provisional: false }
    }

    pub(crate) fn provisional_if(self, is_provisional: bool) -> Self {
        Self { is_provisional, ..self }
    }

    /// The name that Envoy knows it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A hash of its bytes, which is the same on every server.
    pub fn version(&self) -> String {
        format!("{:016x}", self.version)
    }

    /// Its message, in protobuf's encoding. A secret's holds a private key.
    pub fn to_bytes(&self) -> Vec<u8> {
        let envelope = Envelope::decode(&*self.envelope).ok();
        envelope.and_then(|it| it.body).map(|body| body.value).unwrap_or_default()
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} {}", self.kind.as_str(), self.name, self.version())
    }
}

/// All that one Envoy is to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    by_kind: [BTreeMap<Name, Arc<Resource>>; KINDS],
    pub(crate) faults: Vec<Fault>,
}

impl Resources {
    /// Those of one kind, by name.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Resource> {
        self.shared(kind).map(Arc::as_ref)
    }

    /// The one of this kind and name.
    pub fn get(&self, kind: Kind, name: &str) -> Option<&Resource> {
        self.by_kind[kind as usize].get(name).map(Arc::as_ref)
    }

    /// What was left out because Envoy would reject it, or could not use it. The snapshot's own
    /// faults are not repeated.
    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }

    pub(crate) fn shared(&self, kind: Kind) -> impl Iterator<Item = &Arc<Resource>> {
        self.by_kind[kind as usize].values()
    }

    /// The first of a name stays.
    pub(crate) fn add(&mut self, resource: &Arc<Resource>) {
        let place = self.by_kind[resource.kind as usize].entry(Arc::clone(&resource.name));
        place.or_insert_with(|| Arc::clone(resource));
    }
}
