//! The defaults of every proxy, and of one service and its upstreams.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde::de::Error;

use super::checked::{default_scope, unsupported};
use super::kind::entry;
use crate::model::json::{Input, Read, is_default, keywords, record};
use crate::model::{
    AccessLogs, ConfigValue, EnvoyExtension, Expose, InvalidRecord, MeshGateway, ProxyMode,
    TransparentProxy, setting,
};

entry! {
    /// Defaults for every proxy. There is one such entry.
    pub struct ProxyDefaults {
        /// Always [`ProxyDefaults::NAME`], which an empty name becomes.
        "Name" (always) name: String,
        /// Settings for the proxy itself, nested at most 32 levels deep. Only `protocol` is read.
        "Config" config: BTreeMap<String, ConfigValue> => with_config,
        /// How traffic gets to a proxy.
        "Mode" mode: ProxyMode => with_mode,
        /// The settings of the transparent mode.
        "TransparentProxy" transparent_proxy: TransparentProxy => with_transparent_proxy,
        /// Whether callers need a certificate.
        "MutualTLSMode" mutual_tls_mode: MutualTlsMode => with_mutual_tls_mode,
        /// How calls leave the datacenter.
        "MeshGateway" mesh_gateway: MeshGateway => with_mesh_gateway,
        /// The paths that are open to callers outside the mesh.
        "Expose" expose: Expose => with_expose,
        /// What proxies log.
        "AccessLogs" access_logs: AccessLogs => with_access_logs,
        /// Extensions for every proxy.
        "EnvoyExtensions" envoy_extensions: Vec<EnvoyExtension> => with_envoy_extension,
    }
    reads {
        "FailoverPolicy": unsupported,
        "PrioritizeByLocality": unsupported,
    }
}

impl ProxyDefaults {
    /// The entry's only name.
    pub const NAME: &str = "global";

    /// The entry, with nothing set.
    pub fn new() -> Self {
        Self { name: Self::NAME.to_owned(), ..Self::default() }
    }

    /// The protocol of services that name none, if `config` has one. It is lower-cased on write.
    pub fn protocol(&self) -> Option<&str> {
        setting(&self.config, "protocol")?.as_str().filter(|protocol| !protocol.is_empty())
    }
}

entry! {
    /// Defaults for one service and its proxies.
    pub struct ServiceDefaults {
        /// The service.
        "Name" (always) name: String,
        /// What it speaks, such as `tcp`, `http`, `http2` or `grpc`. It is lower-cased on write.
        "Protocol" protocol: String => with_protocol,
        /// How traffic gets to its proxies.
        "Mode" mode: ProxyMode => with_mode,
        /// The settings of the transparent mode.
        "TransparentProxy" transparent_proxy: TransparentProxy => with_transparent_proxy,
        /// Whether callers need a certificate.
        "MutualTLSMode" mutual_tls_mode: MutualTlsMode => with_mutual_tls_mode,
        /// How calls cross datacenters.
        "MeshGateway" mesh_gateway: MeshGateway => with_mesh_gateway,
        /// The paths that are open to callers outside the mesh.
        "Expose" expose: Expose => with_expose,
        /// The TLS server name of a service outside the mesh.
        "ExternalSNI" external_sni: String => with_external_sni,
        /// Settings for the services that it calls.
        "UpstreamConfig" upstream_config: Option<UpstreamConfiguration> => with_upstream_config,
        /// Where it is, if it has no instances in the catalog. This excludes `upstream_config`.
        "Destination" destination: Option<ExternalDestination> => with_destination,
        /// The most connections that each instance accepts.
        "MaxInboundConnections" max_inbound_connections: u32 => with_max_inbound_connections,
        /// How long a proxy waits to connect to its own instance.
        "LocalConnectTimeoutMs" local_connect_timeout_ms: u32 => with_local_connect_timeout_ms,
        /// How long a proxy waits for its own instance's response.
        "LocalRequestTimeoutMs" local_request_timeout_ms: u32 => with_local_request_timeout_ms,
        /// How inbound connections are shared among a proxy's threads.
        "BalanceInboundConnections" balance_inbound_connections: ConnectionBalance
            => with_balance_inbound_connections,
        /// Extensions for its proxies.
        "EnvoyExtensions" envoy_extensions: Vec<EnvoyExtension> => with_envoy_extension,
    }
    new(name: impl Into<String>);
    reads {
        "RateLimits": unsupported,
    }
}

impl ServiceDefaults {
    /// Sets the keys of a proxy's config for the fields that are set.
    pub(crate) fn write_into(&self, config: &mut BTreeMap<String, ConfigValue>) {
        set(config, "protocol", &self.protocol);
        set(config, "max_inbound_connections", &self.max_inbound_connections);
        set(config, "local_connect_timeout_ms", &self.local_connect_timeout_ms);
        set(config, "local_request_timeout_ms", &self.local_request_timeout_ms);
        set(config, "balance_inbound_connections", &self.balance_inbound_connections);
    }
}

record! {
    /// Where a service outside the catalog is reached.
    pub struct ExternalDestination (strict) {
        /// One or more IP addresses or host names, with no wildcard.
        "Addresses" addresses: Vec<String> => with_addresses,
        /// The port, which may not be 0.
        "Port" port: u16,
    }
    new(port: u16);
}

record! {
    /// Settings for the services that one service calls.
    pub struct UpstreamConfiguration (strict) {
        /// For each named upstream, settings that win over the defaults.
        "Overrides" overrides: Vec<UpstreamConfig> => with_override,
        /// Settings for every upstream. They have no name or peer.
        "Defaults" defaults: Option<UpstreamConfig> => with_defaults,
    }
    new();
}

record! {
    /// Settings for calls to an upstream.
    pub struct UpstreamConfig (strict) {
        /// The upstream service, in an override.
        "Name" name: String => with_name,
        /// The peer that it is imported from, in an override.
        "Peer" peer: String => with_peer,
        /// What it speaks. It is lower-cased on write.
        "Protocol" protocol: String => with_protocol,
        /// How long to wait for a connection. A negative number in JSON is read as 0.
        "ConnectTimeoutMs" connect_timeout_ms: u32 => with_connect_timeout_ms,
        /// How calls cross datacenters.
        "MeshGateway" mesh_gateway: MeshGateway => with_mesh_gateway,
        /// How much load one proxy may put on it.
        "Limits" limits: Option<UpstreamLimits> => with_limits,
        /// When a failing instance is left out.
        "PassiveHealthCheck" passive_health_check: Option<PassiveHealthCheck>
            => with_passive_health_check,
        /// How outbound connections are shared among a proxy's threads.
        "BalanceOutboundConnections" balance_outbound_connections: ConnectionBalance
            => with_balance_outbound_connections,
        /// A whole Envoy listener, to use instead of the generated one.
        "EnvoyListenerJSON" envoy_listener_json: String => with_envoy_listener_json,
        /// A whole Envoy cluster, to use instead of the generated one.
        "EnvoyClusterJSON" envoy_cluster_json: String => with_envoy_cluster_json,
    }
    new();
    reads {
        "Namespace": default_scope,
        "Partition": default_scope,
        "ConnectTimeoutMs": millis => connect_timeout_ms,
    }
}

/// A count of milliseconds, where a negative one means none.
fn millis(from: &mut dyn Input) -> Read<u32> {
    let too_long = |_| Error::custom(format_args!("the limit is {}", u32::MAX));
    from.i64()?.max(0).try_into().map_err(too_long)
}

impl UpstreamConfig {
    /// Sets the keys of an upstream's config for the fields that are set, bar the gateway mode.
    pub(crate) fn write_into(&self, config: &mut BTreeMap<String, ConfigValue>) {
        set(config, "protocol", &self.protocol);
        set(config, "connect_timeout_ms", &self.connect_timeout_ms);
        set(config, "limits", &self.limits);
        set(config, "passive_health_check", &self.passive_health_check);
        set(config, "balance_outbound_connections", &self.balance_outbound_connections);
        set(config, "envoy_listener_json", &self.envoy_listener_json);
        set(config, "envoy_cluster_json", &self.envoy_cluster_json);
    }
}

fn set<T>(config: &mut BTreeMap<String, ConfigValue>, key: &str, value: &T)
where
    T: Serialize + Default + PartialEq,
{
    // The conversion cannot fail: these values are text, numbers and blocks of them.
    if !is_default(value)
        && let Ok(value) = serde_json::to_value(value).and_then(serde_json::from_value)
    {
        config.insert(key.to_owned(), value);
    }
}

record! {
    /// How much load one proxy may put on an upstream. `None` leaves a limit to the proxy.
    pub struct UpstreamLimits (strict) {
        /// The most open connections.
        "MaxConnections" max_connections: Option<u32> => with_max_connections,
        /// The most requests that wait for a connection.
        "MaxPendingRequests" max_pending_requests: Option<u32> => with_max_pending_requests,
        /// The most requests in flight.
        "MaxConcurrentRequests" max_concurrent_requests: Option<u32>
            => with_max_concurrent_requests,
    }
    new();
}

record! {
    /// When a proxy stops calling an instance that keeps failing.
    pub struct PassiveHealthCheck (strict) {
        /// The time between sweeps.
        "Interval" (nanos) interval: Duration => with_interval,
        /// How many failures in a row eject an instance.
        "MaxFailures" max_failures: u32 => with_max_failures,
        /// The percentage chance that such an instance is really ejected.
        "EnforcingConsecutive5xx" enforcing_consecutive_5xx: Option<u32>
            => with_enforcing_consecutive_5xx,
        /// The highest percentage of instances that may be ejected at once.
        "MaxEjectionPercent" max_ejection_percent: Option<u32> => with_max_ejection_percent,
        /// How long a first ejection lasts.
        "BaseEjectionTime" (nanos) base_ejection_time: Duration => with_base_ejection_time,
    }
    new();
}

keywords! {
    /// Whether a proxy's callers need a certificate.
    #[derive(Default)]
    pub enum MutualTlsMode as "mutual TLS mode" {
        /// Inherited, and spelled as the empty string.
        #[default]
        Unset = "",
        /// They do.
        Strict = "strict",
        /// Plain connections are accepted too.
        Permissive = "permissive",
    }
}

keywords! {
    /// How connections are shared among a proxy's threads.
    #[derive(Default)]
    pub enum ConnectionBalance as "connection balance" {
        /// Left to the proxy, and spelled as the empty string.
        #[default]
        Unset = "",
        /// Evenly, at the cost of a lock.
        Exact = "exact_balance",
    }
}
