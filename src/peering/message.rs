//! What the two ends of a stream say to each other, apart from any encoding.

use std::fmt;

use crate::model::{Secret, ServiceHealth, TrustBundle};

/// One message of a peering stream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Message {
    /// The dialling side's first.
    Open(Open),
    /// A subscription, or the answer to a response.
    Request(Request),
    /// A resource.
    Response(Response),
    /// The sender has deleted the peering.
    Terminated,
    /// The sender is alive.
    Heartbeat,
}

/// Says which peering a stream is for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Open {
    /// The receiver's ID for the peering.
    pub peer_id: String,
    /// What the token's secret was exchanged for.
    pub stream_secret: Secret,
    /// The sender's datacenter.
    pub datacenter: String,
    /// The sender's own ID for the peering, which tells whether it has lost its state. It is empty
    /// if the sender, or the transport, does not give it.
    pub sender_id: String,
}

impl Open {
    /// With no `sender_id`.
    pub fn new(
        peer_id: impl Into<String>,
        stream_secret: Secret,
        datacenter: impl Into<String>,
    ) -> Self {
        let (peer_id, datacenter) = (peer_id.into(), datacenter.into());
        Self { peer_id, stream_secret, datacenter, sender_id: String::new() }
    }

    /// Sets `sender_id`.
    #[must_use]
    pub fn with_sender_id(self, sender_id: impl Into<String>) -> Self {
        Self { sender_id: sender_id.into(), ..self }
    }
}

/// Subscribes to a type of resource, or accepts or refuses a response.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The type.
    pub resource_type: ResourceType,
    /// That of the response; empty in a subscription.
    pub nonce: String,
    /// Why the response is refused.
    pub error: Option<Status>,
}

impl Request {
    /// Asks for resources of a type.
    pub fn subscribe(resource_type: ResourceType) -> Self {
        Self::answer(resource_type, "", None)
    }

    /// An ACK, or with an error a NACK.
    pub fn answer(
        resource_type: ResourceType,
        nonce: impl Into<String>,
        error: Option<Status>,
    ) -> Self {
        Self { resource_type, nonce: nonce.into(), error }
    }
}

/// The whole of one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// Tells it from all others on its stream.
    pub nonce: String,
    /// What it claims to be.
    pub resource_type: ResourceType,
    /// For a service, its name.
    pub resource_id: String,
    /// What to do with it.
    pub operation: Operation,
    /// What it is.
    pub content: Option<Content>,
}

impl Response {
    /// A response with no content.
    pub fn new(
        nonce: impl Into<String>,
        resource_type: ResourceType,
        resource_id: impl Into<String>,
        operation: Operation,
    ) -> Self {
        let (nonce, resource_id) = (nonce.into(), resource_id.into());
        Self { nonce, resource_type, resource_id, operation, content: None }
    }

    /// Sets `content`.
    #[must_use]
    pub fn with_content(self, content: Content) -> Self {
        Self { content: Some(content), ..self }
    }
}

/// What a [`Response`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Store the content in place of what there is.
    Upsert,
    /// Remove the service, as an upsert with no instances does.
    Delete,
    /// Any other number on the wire.
    Unknown(i32),
}

/// The body of a [`Response`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    /// Every instance of one service.
    Service(Vec<ServiceHealth>),
    /// The names of all exported services.
    ServiceList(Vec<String>),
    /// The sender's roots.
    TrustBundle(TrustBundle),
    /// The sender's servers, each as `host:port`.
    ServerAddresses(Vec<String>),
    /// What a transport could not decode, and why. It is refused, and the stream goes on.
    Undecodable(String),
}

/// A type of resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ResourceType {
    /// [`Content::Service`].
    Service,
    /// [`Content::ServiceList`].
    ServiceList,
    /// [`Content::TrustBundle`].
    TrustBundle,
    /// [`Content::ServerAddresses`].
    ServerAddresses,
    /// Any other URL on the wire.
    Unknown(String),
}

impl ResourceType {
    pub(super) const KNOWN: [Self; 4] =
        [Self::Service, Self::ServiceList, Self::TrustBundle, Self::ServerAddresses];

    /// The type that Consul gives this URL.
    pub fn from_url(url: &str) -> Self {
        let known = Self::KNOWN.into_iter().find(|it| it.url() == url);
        known.unwrap_or_else(|| Self::Unknown(url.to_owned()))
    }

    /// Consul's URL for the type.
    pub fn url(&self) -> &str {
        match self {
            Self::Service => {
                "type.googleapis.com/hashicorp.consul.internal.peerstream.ExportedService"
            }
            Self::ServiceList => {
                "type.googleapis.com/hashicorp.consul.internal.peerstream.ExportedServiceList"
            }
            Self::TrustBundle => {
                "type.googleapis.com/hashicorp.consul.internal.peering.PeeringTrustBundle"
            }
            Self::ServerAddresses => {
                "type.googleapis.com/hashicorp.consul.internal.peering.PeeringServerAddresses"
            }
            Self::Unknown(url) => url,
        }
    }
}

/// Why a response was refused, or a stream or a call ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Status {
    /// The kind of cause.
    pub code: Code,
    /// The cause in words.
    pub message: String,
    /// From a server that does not lead, where the leader is.
    pub leader_address: Option<String>,
}

impl Status {
    /// A status with no leader address. A message is cut after 1,024 characters.
    pub fn new(code: Code, message: impl fmt::Display) -> Self {
        let message = message.to_string().chars().take(1024).collect();
        Self { code, message, leader_address: None }
    }

    /// Sets `leader_address`.
    #[must_use]
    pub fn with_leader_address(self, address: impl Into<String>) -> Self {
        Self { leader_address: Some(address.into()), ..self }
    }
}

/// One of gRPC's status codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::exhaustive_structs, reason = "it is the number on the wire, and no more")]
pub struct Code(pub i32);

impl Code {
    /// A stream ended as it should.
    pub const OK: Self = Self(0);
    /// A message makes no sense.
    pub const INVALID_ARGUMENT: Self = Self(3);
    /// No heartbeat came.
    pub const DEADLINE_EXCEEDED: Self = Self(4);
    /// The peering has a stream already.
    pub const ALREADY_EXISTS: Self = Self(6);
    /// The secret is wrong.
    pub const PERMISSION_DENIED: Self = Self(7);
    /// A limit was passed.
    pub const RESOURCE_EXHAUSTED: Self = Self(8);
    /// The server is not the leader.
    pub const FAILED_PRECONDITION: Self = Self(9);
    /// The peering has ended, or the stream must start afresh.
    pub const ABORTED: Self = Self(10);
    /// A resource could not be decoded or applied.
    pub const INTERNAL: Self = Self(13);
    /// The connection failed.
    pub const UNAVAILABLE: Self = Self(14);
}
