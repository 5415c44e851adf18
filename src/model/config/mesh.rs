//! The two entries that are about the whole mesh: its settings, and what it exports.

use std::collections::BTreeMap;

use super::checked::{default_scope, unsupported};
use super::kind::entry;
use crate::model::InvalidRecord;
use crate::model::json::{keywords, record};

entry! {
    /// Settings of the whole mesh. There is one such entry, and it has no name field.
    pub struct Mesh {
        /// Settings of every transparent proxy.
        "TransparentProxy" transparent_proxy: MeshTransparentProxy => with_transparent_proxy,
        /// Whether other entries may turn on permissive mutual TLS.
        "AllowEnablingPermissiveMutualTLS" allow_enabling_permissive_mutual_tls: bool
            => with_allow_enabling_permissive_mutual_tls,
        /// What TLS proxies speak.
        "TLS" tls: Option<MeshTls> => with_tls,
        /// How proxies treat HTTP.
        "HTTP" http: Option<MeshHttp> => with_http,
        /// How peers are reached.
        "Peering" peering: Option<MeshPeering> => with_peering,
    }
    new();
    reads {
        "ValidateClusters": unsupported,
    }
}

impl Mesh {
    /// The name that the entry is found under.
    pub const NAME: &str = "mesh";
}

record! {
    /// Settings of every transparent proxy.
    pub struct MeshTransparentProxy (strict) {
        /// Whether calls to anything outside the mesh are refused.
        "MeshDestinationsOnly" mesh_destinations_only: bool => with_mesh_destinations_only,
    }
    new();
}

record! {
    /// What TLS proxies speak, in each direction.
    pub struct MeshTls (strict) {
        /// For connections that they accept.
        "Incoming" incoming: Option<TlsParameters> => with_incoming,
        /// For connections that they make.
        "Outgoing" outgoing: Option<TlsParameters> => with_outgoing,
    }
    new();
}

record! {
    /// The TLS versions and cipher suites that are allowed.
    pub struct TlsParameters (strict) {
        /// The oldest version.
        "TLSMinVersion" tls_min_version: TlsVersion => with_tls_min_version,
        /// The newest version, which is not below the oldest.
        "TLSMaxVersion" tls_max_version: TlsVersion => with_tls_max_version,
        /// The suites, by their IANA names. They apply only up to TLS 1.2.
        "CipherSuites" cipher_suites: Vec<String> => with_cipher_suites,
    }
    new();
}

keywords! {
    /// A version of TLS.
    #[derive(Default)]
    pub enum TlsVersion as "TLS version" {
        /// Inherited, and spelled as the empty string.
        #[default]
        Unset = "",
        /// Left to the proxy.
        Auto = "TLS_AUTO",
        /// TLS 1.0.
        V1_0 = "TLSv1_0",
        /// TLS 1.1.
        V1_1 = "TLSv1_1",
        /// TLS 1.2.
        V1_2 = "TLSv1_2",
        /// TLS 1.3.
        V1_3 = "TLSv1_3",
    }
}

record! {
    /// How proxies treat HTTP.
    pub struct MeshHttp (strict) {
        /// Whether the `X-Forwarded-Client-Cert` header is removed.
        "SanitizeXForwardedClientCert" sanitize_x_forwarded_client_cert: bool
            => with_sanitize_x_forwarded_client_cert,
    }
    new();
    reads {
        "Incoming": unsupported,
    }
}

record! {
    /// How peers are reached.
    pub struct MeshPeering (strict) {
        /// Whether the servers' own traffic goes through mesh gateways.
        "PeerThroughMeshGateways" peer_through_mesh_gateways: bool
            => with_peer_through_mesh_gateways,
    }
    new();
}

entry! {
    /// Which services each peer may import. There is one such entry.
    pub struct ExportedServices {
        /// Always [`ExportedServices::NAME`].
        "Name" (always) name: String,
        /// The services.
        "Services" services: Vec<ExportedService> => with_service,
    }
}

impl ExportedServices {
    /// The entry's only name.
    pub const NAME: &str = "default";

    /// The entry, exporting nothing.
    pub fn new() -> Self {
        Self { name: Self::NAME.to_owned(), ..Self::default() }
    }
}

record! {
    /// A service, and who may import it.
    pub struct ExportedService (strict) {
        /// The service, or `*` for all.
        "Name" name: String,
        /// One or more peers.
        "Consumers" consumers: Vec<Consumer> => with_consumer,
    }
    new(name: impl Into<String>);
    reads {
        "Namespace": default_scope,
        "Partition": default_scope,
    }
}

record! {
    /// One importer of a service.
    pub struct Consumer (strict) {
        /// The peer's name, which may not be `*`. JSON may also call it `PeerName`.
        "Peer" peer: String,
    }
    new(peer: impl Into<String>);
    reads {
        "PeerName": |from| from.text() => peer,
        "Partition": default_scope,
        "SamenessGroup": unsupported,
    }
}
