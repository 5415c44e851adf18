//! Why a record or a request is refused, and the limits that the reasons cite.

use super::json::keywords;

pub(crate) const MAX_META_PAIRS: usize = 64;
pub(crate) const MAX_META_KEY: usize = 128;
pub(crate) const MAX_META_VALUE: usize = 512;

/// The deepest config in the deepest sidecar is then about 100 levels into the JSON, and
/// `serde_json` reads 128.
pub(super) const MAX_DEPTH: usize = 32;

/// A record or request that breaks a rule, whatever the catalog holds.
///
/// Fields are named as in Consul's JSON. Text taken from the record is cut short if it is long.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidRecord {
    /// No node is named.
    #[error("Node is empty: a node name is required")]
    MissingNodeName,
    /// A node has no address.
    #[error("Address is empty: a node needs an address, unless SkipNodeUpdate is set")]
    MissingNodeAddress,
    /// A node's ID is not a hyphenated UUID.
    #[error("node ID {0:?} is not a UUID of the form 01234567-89ab-cdef-0123-456789abcdef")]
    InvalidNodeId(String),
    /// A service has no name.
    #[error("Service.Service is empty: a service name is required")]
    MissingServiceName,
    /// A service has no ID.
    #[error("Service.ID is empty: a service ID is required")]
    MissingServiceId,
    /// A service's address stands for every interface, so nobody could dial it.
    #[error("Service.Address {0:?} is invalid: it means any address, so it cannot be dialled")]
    AnyAddress(String),
    /// A check has neither an ID nor a name.
    #[error("CheckID is empty: a check needs a CheckID or a Name")]
    MissingCheckId,
    /// A check names a node other than the one being registered.
    #[error("check {check:?} has Node {found:?}, but the registration is for node {expected:?}")]
    #[non_exhaustive]
    CheckOnOtherNode {
        /// The check's ID.
        check: String,
        /// The registration's node.
        expected: String,
        /// The check's node.
        found: String,
    },
    /// A request names a peer, whose records only peering may write.
    #[error("PeerName {0:?} is not allowed: a peer's records can only be imported")]
    PeerNotAllowed(String),
    /// The parts of one registration disagree on their peer, partition or namespace.
    #[error("{field} is both {expected:?} and {found:?} in one registration")]
    #[non_exhaustive]
    MixedScope {
        /// `PeerName`, `Partition` or `Namespace`.
        field: &'static str,
        /// What the node has, or for a namespace the service.
        expected: String,
        /// What the other part has.
        found: String,
    },
    /// The given field is `*`, where one name is needed.
    #[error("{0} cannot be the wildcard \"*\" here")]
    Wildcard(&'static str),
    /// A connect proxy does not say which service it stands for.
    #[error("Proxy.DestinationServiceName is required for a connect-proxy")]
    MissingDestination,
    /// A connect proxy or a Connect-native service does not say where it listens.
    #[error("Port or SocketPath is required for a connect-proxy or a Connect.Native service")]
    MissingPortOrSocket,
    /// A gateway of the given kind has no port.
    #[error("Port is required for a {0}")]
    MissingPort(ServiceKind),
    /// A field is set that the service's kind has no use for.
    #[error("{field} cannot be set when Kind is {kind}")]
    #[non_exhaustive]
    NotForKind {
        /// The field.
        field: &'static str,
        /// The service's kind.
        kind: ServiceKind,
    },
    /// The upstream at the given position, counted from 0, has no destination.
    #[error("Proxy.Upstreams[{0}]: DestinationName is required")]
    MissingUpstreamName(usize),
    /// The named upstream has both a peer and a datacenter.
    #[error("upstream {0:?}: DestinationPeer and Datacenter cannot both be set")]
    UpstreamPeerAndDatacenter(String),
    /// The named upstream has both or neither of a port and a socket path.
    #[error("upstream {0:?}: exactly one of LocalBindPort and LocalBindSocketPath must be set")]
    UpstreamBinding(String),
    /// The named upstream has the destination of an earlier one.
    #[error("upstream {0:?}: duplicate of an earlier upstream's destination")]
    DuplicateUpstream(String),
    /// The named upstream listens where an earlier one does.
    #[error("upstream {0:?}: an earlier upstream binds the same local address and port, or socket")]
    DuplicateUpstreamBinding(String),
    /// A service has the given number of meta pairs, and the limit is 64.
    #[error("Service.Meta has {0} pairs, and the limit is {MAX_META_PAIRS}")]
    TooManyMetaPairs(usize),
    /// A meta key is empty or has a character outside `A-Z a-z 0-9 _ -`.
    #[error("Service.Meta key {0:?} is invalid: use one or more of A-Z, a-z, 0-9, _ and -")]
    InvalidMetaKey(String),
    /// A meta key is longer than 128 bytes.
    #[error("Service.Meta key {0:?} is too long: the limit is {MAX_META_KEY} bytes")]
    MetaKeyTooLong(String),
    /// The value of the given meta key is longer than 512 bytes.
    #[error("Service.Meta value of {0:?} is too long: the limit is {MAX_META_VALUE} bytes")]
    MetaValueTooLong(String),
    /// A meta key starts with `consul-`.
    #[error("Service.Meta key {0:?} is invalid: the prefix \"consul-\" is reserved")]
    ReservedMetaKey(String),
    /// The given field nests more than 32 levels deep.
    #[error("{0} is nested too deeply: the limit is {MAX_DEPTH} levels")]
    TooDeep(&'static str),
    /// A value that Consul knows, and Watchpost does not implement.
    #[error("the {what} {value:?} is unsupported: Consul has it, but Watchpost does not")]
    #[non_exhaustive]
    UnsupportedValue {
        /// What was being read, such as "config entry kind".
        what: &'static str,
        /// Consul's spelling of it.
        value: &'static str,
    },
    /// Text that is none of an enum's spellings.
    #[error("unknown {what} {value:?}: expected one of {choices:?}")]
    #[non_exhaustive]
    UnknownValue {
        /// What was being read, such as "check status".
        what: &'static str,
        /// The text.
        value: String,
        /// The spellings that are known.
        choices: &'static [&'static str],
    },
}

// Declared here because each needs the other: errors name a kind, and parsing one gives an error.
keywords! {
    /// An instance's role in the mesh.
    #[derive(Default)]
    pub enum ServiceKind as "service kind" {
        /// An ordinary service, spelled as the empty string.
        #[default]
        Typical = "" | "typical",
        /// A sidecar proxy for another service.
        ConnectProxy = "connect-proxy",
        /// Carries mesh traffic between datacenters, partitions and peers.
        MeshGateway = "mesh-gateway",
        /// Carries mesh traffic to services outside the mesh.
        TerminatingGateway = "terminating-gateway",
        /// Lets outside traffic into the mesh.
        IngressGateway = "ingress-gateway",
        /// Lets outside traffic into the mesh, by routes.
        ApiGateway = "api-gateway",
    }
}

impl ServiceKind {
    /// Whether this is a connect proxy or a gateway.
    pub const fn is_proxy(self) -> bool {
        !matches!(self, Self::Typical)
    }

    /// Whether this is any of the gateways.
    pub const fn is_gateway(self) -> bool {
        !matches!(self, Self::Typical | Self::ConnectProxy)
    }
}
