//! The smaller groups of a proxy's settings.

use std::collections::BTreeMap;

use crate::model::InvalidRecord;
use crate::model::json::{ConfigValue, keywords, record};

record! {
    /// How calls leave the datacenter.
    pub struct MeshGateway {
        /// Which gateway they are sent to.
        "Mode" mode: MeshGatewayMode,
    }
}

impl MeshGateway {
    /// Settings with the given mode.
    pub fn new(mode: MeshGatewayMode) -> Self {
        Self { mode }
    }
}

keywords! {
    /// Which mesh gateway a proxy sends calls to.
    #[derive(Default)]
    pub enum MeshGatewayMode as "mesh gateway mode" {
        /// Left to the central configuration, and spelled as the empty string.
        #[default]
        Unset = "",
        /// No gateway: the destination is dialled directly.
        None = "none",
        /// One in the caller's datacenter.
        Local = "local",
        /// One in the destination's datacenter.
        Remote = "remote",
    }
}

record! {
    /// The HTTP paths that a proxy opens to callers outside the mesh.
    pub struct Expose {
        /// Whether the paths of the instance's HTTP and gRPC checks are opened too.
        "Checks" checks: bool => with_checks,
        /// The paths.
        "Paths" paths: Vec<ExposePath> => with_path,
    }
}

impl Expose {
    /// Settings that open nothing.
    pub fn new() -> Self {
        Self::default()
    }
}

record! {
    /// One path that callers outside the mesh may reach.
    pub struct ExposePath {
        /// The proxy's port for the path.
        "ListenerPort" listener_port: u16,
        /// The path, such as `/metrics`.
        "Path" path: String,
        /// The instance's port for the path.
        "LocalPathPort" local_path_port: u16,
        /// `http` or `http2`; empty for `http`.
        "Protocol" protocol: String => with_protocol,
        /// Whether the path was taken from a check.
        "ParsedFromCheck" parsed_from_check: bool,
    }
}

impl ExposePath {
    /// Serves on `listener_port` what the instance has at `path` on `local_path_port`.
    pub fn new(listener_port: u16, path: impl Into<String>, local_path_port: u16) -> Self {
        Self { listener_port, path: path.into(), local_path_port, ..Self::default() }
    }
}

record! {
    /// The settings of a proxy that all traffic is redirected through.
    pub struct TransparentProxy {
        /// The port that outbound traffic is redirected to; 0 for the proxy's default.
        "OutboundListenerPort" outbound_listener_port: u16 => with_outbound_listener_port,
        /// Whether callers may dial this instance's own address, not only the service's.
        "DialedDirectly" dialed_directly: bool => with_dialed_directly,
    }
}

impl TransparentProxy {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }
}

record! {
    /// An extension that alters a proxy's Envoy configuration.
    pub struct EnvoyExtension {
        /// The extension's name, such as `builtin/lua`.
        "Name" (always) name: String,
        /// Whether the proxy must not run without it.
        "Required" (always) required: bool => with_required,
        /// Its settings, nested at most 32 levels deep.
        "Arguments" (always) arguments: BTreeMap<String, ConfigValue> => with_argument,
        /// The Consul versions that it applies to; empty for all.
        "ConsulVersion" consul_version: String,
        /// The Envoy versions that it applies to; empty for all.
        "EnvoyVersion" envoy_version: String,
    }
}

impl EnvoyExtension {
    /// An optional extension with no arguments.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

record! {
    /// What a proxy logs about the traffic through it.
    pub struct AccessLogs {
        /// Whether anything is logged.
        "Enabled" enabled: bool,
        /// Whether connections that match no listener filter are left out.
        "DisableListenerLogs" disable_listener_logs: bool,
        /// Where the log goes. `Type` in JSON.
        "Type" sink: LogSink,
        /// The file for [`LogSink::File`].
        "Path" path: String => with_path,
        /// A template for JSON entries.
        "JSONFormat" json_format: String => with_json_format,
        /// A template for text entries.
        "TextFormat" text_format: String => with_text_format,
    }
}

impl AccessLogs {
    /// Logging that is switched on, and goes to `sink`.
    pub fn new(sink: LogSink) -> Self {
        Self { enabled: true, sink, ..Self::default() }
    }
}

keywords! {
    /// Where a proxy's access log goes.
    #[derive(Default)]
    pub enum LogSink as "access log type" {
        /// Left to the proxy, and spelled as the empty string.
        #[default]
        Unset = "",
        /// Standard output.
        Stdout = "stdout",
        /// Standard error.
        Stderr = "stderr",
        /// A file.
        File = "file",
    }
}
