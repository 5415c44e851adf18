//! How an instance takes part in the mesh as a proxy: its settings and its upstreams.

use std::collections::BTreeMap;

use super::{AccessLogs, EnvoyExtension, Expose, MeshGateway, TransparentProxy};
use crate::model::json::{Part, json_object, keywords, plain_value};
use crate::model::{ConfigValue, setters};

/// The settings of a connect proxy or a gateway.
///
/// ```
/// use watchpost::mesh::{Proxy, Upstream};
/// use watchpost::{Service, ServiceKind};
///
/// let proxy = Proxy::new("web")
///     .with_local_service_port(8080)
///     .with_upstream(Upstream::new("db").with_local_bind_port(9191));
/// let sidecar = Service::new("web-proxy")
///     .with_kind(ServiceKind::ConnectProxy)
///     .with_port(21000)
///     .with_proxy(proxy);
/// assert_eq!(sidecar.connect_name(), Some("web"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Proxy {
    /// The service that a connect proxy stands for.
    pub destination_service_name: String,
    /// The instance of that service that it runs beside.
    pub destination_service_id: String,
    /// The address at which the proxy reaches that instance.
    pub local_service_address: String,
    /// The port at which the proxy reaches that instance.
    pub local_service_port: u16,
    /// A Unix socket to use in place of the address and port.
    pub local_service_socket_path: String,
    /// How traffic gets to the proxy.
    pub mode: ProxyMode,
    /// Settings for the proxy program, nested at most 32 levels deep.
    pub config: BTreeMap<String, ConfigValue>,
    /// The services that the instance calls through the proxy.
    pub upstreams: Vec<Upstream>,
    /// How calls leave the datacenter.
    pub mesh_gateway: MeshGateway,
    /// Paths that callers outside the mesh may reach.
    pub expose: Expose,
    /// Settings for [`ProxyMode::Transparent`].
    pub transparent_proxy: TransparentProxy,
    /// Extensions that alter the proxy's Envoy configuration.
    pub envoy_extensions: Vec<EnvoyExtension>,
    /// What the proxy logs.
    pub access_logs: AccessLogs,
}

impl Proxy {
    /// The settings of a connect proxy for the named service. A gateway starts from the default.
    pub fn new(destination_service_name: impl Into<String>) -> Self {
        Self { destination_service_name: destination_service_name.into(), ..Self::default() }
    }

    setters! {
        with_destination_service_id => text destination_service_id;
        with_local_service_address => text local_service_address;
        with_local_service_port => value local_service_port: u16;
        with_local_service_socket_path => text local_service_socket_path;
        with_mode => value mode: ProxyMode;
        with_config => entry config: ConfigValue;
        with_upstream => push upstreams: Upstream;
        with_mesh_gateway => value mesh_gateway: MeshGateway;
        with_expose => value expose: Expose;
        with_transparent_proxy => value transparent_proxy: TransparentProxy;
        with_envoy_extension => push envoy_extensions: EnvoyExtension;
        with_access_logs => value access_logs: AccessLogs;
    }
}

impl Part for Proxy {}

json_object!(Proxy {
    "DestinationServiceName": destination_service_name omit_empty,
    "DestinationServiceID": destination_service_id omit_empty,
    "LocalServiceAddress": local_service_address omit_empty,
    "LocalServicePort": local_service_port omit_empty,
    "LocalServiceSocketPath": local_service_socket_path omit_empty,
    "Mode": mode omit_empty,
    "Config": config omit_empty,
    "Upstreams": upstreams omit_empty,
    "MeshGateway": mesh_gateway,
    "Expose": expose,
    "TransparentProxy": transparent_proxy omit_empty,
    "EnvoyExtensions": envoy_extensions omit_empty,
    "AccessLogs": access_logs omit_empty,
});

keywords! {
    /// How traffic gets to a proxy.
    #[derive(Default)]
    pub enum ProxyMode as "proxy mode" {
        /// Left to the central configuration, and spelled as the empty string.
        #[default]
        Unset = "",
        /// The host redirects all traffic through the proxy.
        Transparent = "transparent",
        /// Callers dial the proxy's listeners themselves.
        Direct = "direct",
    }
}

keywords! {
    /// What an upstream's name refers to.
    #[derive(Default)]
    pub enum UpstreamType as "upstream destination type" {
        /// A service. An empty or absent type means this.
        #[default]
        Service = "service" | "",
        /// A prepared query.
        PreparedQuery = "prepared_query",
    }
}

plain_value!(ProxyMode, UpstreamType);

/// A service that an instance calls through its proxy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upstream {
    /// What `destination_name` refers to.
    pub destination_type: UpstreamType,
    /// The destination's partition; empty for the proxy's own.
    pub destination_partition: String,
    /// The destination's namespace; empty for the proxy's own.
    pub destination_namespace: String,
    /// The peer that exports the destination. It excludes `datacenter`.
    pub destination_peer: String,
    /// The service or prepared query to call.
    pub destination_name: String,
    /// The destination's datacenter; empty for the proxy's own.
    pub datacenter: String,
    /// The address that the proxy listens on for this upstream; empty for 127.0.0.1.
    pub local_bind_address: String,
    /// The port that the proxy listens on for this upstream.
    pub local_bind_port: u16,
    /// A Unix socket to listen on in place of a port.
    pub local_bind_socket_path: String,
    /// That socket's permissions, in octal.
    pub local_bind_socket_mode: String,
    /// Settings for the proxy program, nested at most 32 levels deep.
    pub config: BTreeMap<String, ConfigValue>,
    /// How calls to this upstream leave the datacenter.
    pub mesh_gateway: MeshGateway,
    /// Whether the upstream comes from central configuration, and so needs no listener.
    pub centrally_configured: bool,
}

impl Upstream {
    /// An upstream for the named service. It still needs a local port or socket path.
    pub fn new(destination_name: impl Into<String>) -> Self {
        Self { destination_name: destination_name.into(), ..Self::default() }
    }

    setters! {
        with_destination_type => value destination_type: UpstreamType;
        with_destination_partition => text destination_partition;
        with_destination_namespace => text destination_namespace;
        with_destination_peer => text destination_peer;
        with_datacenter => text datacenter;
        with_local_bind_address => text local_bind_address;
        with_local_bind_port => value local_bind_port: u16;
        with_local_bind_socket_path => text local_bind_socket_path;
        with_config => entry config: ConfigValue;
        with_mesh_gateway => value mesh_gateway: MeshGateway;
    }
}

json_object!(Upstream {
    "DestinationType": destination_type,
    "DestinationPartition": destination_partition omit_empty,
    "DestinationNamespace": destination_namespace omit_empty,
    "DestinationPeer": destination_peer omit_empty,
    "DestinationName": destination_name,
    "Datacenter": datacenter,
    "LocalBindAddress": local_bind_address omit_empty,
    "LocalBindPort": local_bind_port omit_empty,
    "LocalBindSocketPath": local_bind_socket_path omit_empty,
    "LocalBindSocketMode": local_bind_socket_mode omit_empty,
    "Config": config omit_empty,
    "MeshGateway": mesh_gateway,
    "CentrallyConfigured": centrally_configured omit_empty,
});

/// What a caller needs to reach an instance imported from a peer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerMeta {
    /// The TLS server names that lead to the instance.
    pub sni: Vec<String>,
    /// The identities that the instance may present.
    pub spiffe_id: Vec<String>,
    /// The protocol that the instance speaks, such as `tcp` or `http`.
    pub protocol: String,
}

impl PeerMeta {
    /// Details of an instance that speaks `protocol`.
    pub fn new(protocol: impl Into<String>) -> Self {
        Self { protocol: protocol.into(), ..Self::default() }
    }

    setters! {
        with_sni => texts sni;
        with_spiffe_id => texts spiffe_id;
    }
}

impl Part for PeerMeta {}

json_object!(PeerMeta {
    "SNI": sni omit_empty,
    "SpiffeID": spiffe_id omit_empty,
    "Protocol": protocol omit_empty,
});
