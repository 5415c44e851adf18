//! How an instance takes part in the mesh as a proxy: its settings and its upstreams.

use std::collections::BTreeMap;

use super::{AccessLogs, EnvoyExtension, Expose, MeshGateway, TransparentProxy};
use crate::model::InvalidRecord;
use crate::model::json::{ConfigValue, Part, keywords, record};

record! {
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
    pub struct Proxy {
        /// The service that a connect proxy stands for.
        "DestinationServiceName" destination_service_name: String,
        /// The instance of that service that it runs beside.
        "DestinationServiceID" destination_service_id: String => with_destination_service_id,
        /// The address at which the proxy reaches that instance.
        "LocalServiceAddress" local_service_address: String => with_local_service_address,
        /// The port at which the proxy reaches that instance.
        "LocalServicePort" local_service_port: u16 => with_local_service_port,
        /// A Unix socket to use in place of the address and port.
        "LocalServiceSocketPath" local_service_socket_path: String
            => with_local_service_socket_path,
        /// How traffic gets to the proxy.
        "Mode" mode: ProxyMode => with_mode,
        /// Settings for the proxy program, nested at most 32 levels deep.
        "Config" config: BTreeMap<String, ConfigValue> => with_config,
        /// The services that the instance calls through the proxy.
        "Upstreams" upstreams: Vec<Upstream> => with_upstream,
        /// How calls leave the datacenter.
        "MeshGateway" (always) mesh_gateway: MeshGateway => with_mesh_gateway,
        /// Paths that callers outside the mesh may reach.
        "Expose" (always) expose: Expose => with_expose,
        /// Settings for [`ProxyMode::Transparent`].
        "TransparentProxy" transparent_proxy: TransparentProxy => with_transparent_proxy,
        /// Extensions that alter the proxy's Envoy configuration.
        "EnvoyExtensions" envoy_extensions: Vec<EnvoyExtension> => with_envoy_extension,
        /// What the proxy logs.
        "AccessLogs" access_logs: AccessLogs => with_access_logs,
    }
}

impl Proxy {
    /// The settings of a connect proxy for the named service. A gateway starts from the default.
    pub fn new(destination_service_name: impl Into<String>) -> Self {
        Self { destination_service_name: destination_service_name.into(), ..Self::default() }
    }
}

impl Part for Proxy {}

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

record! {
    /// A service that an instance calls through its proxy.
    pub struct Upstream {
        /// What `destination_name` refers to.
        "DestinationType" (always) destination_type: UpstreamType => with_destination_type,
        /// The destination's partition; empty for the proxy's own.
        "DestinationPartition" destination_partition: String => with_destination_partition,
        /// The destination's namespace; empty for the proxy's own.
        "DestinationNamespace" destination_namespace: String => with_destination_namespace,
        /// The peer that exports the destination. It excludes `datacenter`.
        "DestinationPeer" destination_peer: String => with_destination_peer,
        /// The service or prepared query to call.
        "DestinationName" (always) destination_name: String,
        /// The destination's datacenter; empty for the proxy's own.
        "Datacenter" (always) datacenter: String => with_datacenter,
        /// The address that the proxy listens on for this upstream; empty for 127.0.0.1.
        "LocalBindAddress" local_bind_address: String => with_local_bind_address,
        /// The port that the proxy listens on for this upstream.
        "LocalBindPort" local_bind_port: u16 => with_local_bind_port,
        /// A Unix socket to listen on in place of a port.
        "LocalBindSocketPath" local_bind_socket_path: String => with_local_bind_socket_path,
        /// That socket's permissions, in octal.
        "LocalBindSocketMode" local_bind_socket_mode: String,
        /// Settings for the proxy program, nested at most 32 levels deep.
        "Config" config: BTreeMap<String, ConfigValue> => with_config,
        /// How calls to this upstream leave the datacenter.
        "MeshGateway" (always) mesh_gateway: MeshGateway => with_mesh_gateway,
        /// Whether the upstream comes from central configuration, and so needs no listener.
        "CentrallyConfigured" centrally_configured: bool,
    }
}

impl Upstream {
    /// An upstream for the named service. It still needs a local port or socket path.
    pub fn new(destination_name: impl Into<String>) -> Self {
        Self { destination_name: destination_name.into(), ..Self::default() }
    }
}

record! {
    /// What a caller needs to reach an instance imported from a peer.
    pub struct PeerMeta {
        /// The TLS server names that lead to the instance.
        "SNI" sni: Vec<String> => with_sni,
        /// The identities that the instance may present.
        "SpiffeID" spiffe_id: Vec<String> => with_spiffe_id,
        /// The protocol that the instance speaks, such as `tcp` or `http`.
        "Protocol" protocol: String,
    }
}

impl PeerMeta {
    /// Details of an instance that speaks `protocol`.
    pub fn new(protocol: impl Into<String>) -> Self {
        Self { protocol: protocol.into(), ..Self::default() }
    }
}

impl Part for PeerMeta {}
