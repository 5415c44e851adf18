//! Ingress gateways, which let callers outside the mesh in.

use std::collections::BTreeMap;

use super::checked::default_scope;
use super::kind::entry;
use super::{HeaderModifiers, PassiveHealthCheck, TlsVersion};
use crate::model::json::record;

entry! {
    /// The listeners of an ingress gateway.
    pub struct IngressGateway {
        /// The gateway's service.
        "Name" (always) name: String,
        /// TLS for every listener.
        "TLS" tls: GatewayTls => with_tls,
        /// Limits for services that set none.
        "Defaults" defaults: Option<IngressDefaults> => with_defaults,
        /// The listeners, each on a port of its own.
        "Listeners" listeners: Vec<IngressListener> => with_listener,
    }
    new(name: impl Into<String>);
}

record! {
    /// The TLS that a gateway or one listener offers.
    pub struct GatewayTls (strict) {
        /// Whether it serves a certificate from the mesh's authority.
        "Enabled" enabled: bool => with_enabled,
        /// Where its certificate comes from instead.
        "SDS" sds: Option<SecretSource> => with_sds,
        /// The oldest version.
        "TLSMinVersion" tls_min_version: TlsVersion => with_tls_min_version,
        /// The newest version, which is not below the oldest.
        "TLSMaxVersion" tls_max_version: TlsVersion => with_tls_max_version,
        /// The suites, by their IANA names. They apply only up to TLS 1.2.
        "CipherSuites" cipher_suites: Vec<String> => with_cipher_suites,
    }
    new();
}

record! {
    /// A certificate held by a secret discovery service.
    pub struct SecretSource (strict) {
        /// The Envoy cluster to ask; empty for that of the listener or the gateway.
        "ClusterName" cluster_name: String,
        /// The certificate's name there.
        "CertResource" cert_resource: String,
    }
    new(cluster_name: impl Into<String>, cert_resource: impl Into<String>);
}

record! {
    /// How much load a gateway puts on a service that sets no limits.
    pub struct IngressDefaults (strict) {
        /// The most open connections.
        "MaxConnections" max_connections: u32 => with_max_connections,
        /// The most requests that wait for a connection.
        "MaxPendingRequests" max_pending_requests: u32 => with_max_pending_requests,
        /// The most requests in flight.
        "MaxConcurrentRequests" max_concurrent_requests: u32 => with_max_concurrent_requests,
        /// When a failing instance is left out.
        "PassiveHealthCheck" passive_health_check: Option<PassiveHealthCheck>
            => with_passive_health_check,
    }
    new();
}

record! {
    /// One port of a gateway.
    pub struct IngressListener (strict) {
        /// The port, which may not be 0.
        "Port" port: u16,
        /// `tcp`, `http`, `http2` or `grpc`. It is lower-cased on write, and empty becomes `tcp`.
        "Protocol" protocol: String,
        /// TLS for this listener, over the gateway's.
        "TLS" tls: Option<GatewayTls> => with_tls,
        /// One or more services; exactly one for `tcp`.
        "Services" services: Vec<IngressService> => with_service,
    }
    new(port: u16, protocol: impl Into<String>);
}

record! {
    /// A service that a listener leads to. Hosts, headers and `*` need an HTTP-like listener.
    pub struct IngressService (strict) {
        /// The service, or `*` for all that speak the listener's protocol.
        "Name" name: String,
        /// The DNS names that lead to it, each perhaps starting with `*.`.
        "Hosts" hosts: Vec<String> => with_hosts,
        /// The certificate for those names.
        "TLS" tls: Option<IngressServiceTls> => with_tls,
        /// Changes to each request.
        "RequestHeaders" request_headers: Option<HeaderModifiers> => with_request_headers,
        /// Changes to each response.
        "ResponseHeaders" response_headers: Option<HeaderModifiers> => with_response_headers,
        /// The most open connections.
        "MaxConnections" max_connections: u32 => with_max_connections,
        /// The most requests that wait for a connection.
        "MaxPendingRequests" max_pending_requests: u32 => with_max_pending_requests,
        /// The most requests in flight.
        "MaxConcurrentRequests" max_concurrent_requests: u32 => with_max_concurrent_requests,
        /// When a failing instance is left out.
        "PassiveHealthCheck" passive_health_check: Option<PassiveHealthCheck>
            => with_passive_health_check,
    }
    new(name: impl Into<String>);
    reads {
        "Namespace": default_scope,
        "Partition": default_scope,
    }
}

record! {
    /// The certificate of one service behind a gateway.
    pub struct IngressServiceTls (strict) {
        /// Where it comes from.
        "SDS" sds: Option<SecretSource> => with_sds,
    }
    new();
}
