//! The smaller groups of a proxy's settings.

use std::collections::BTreeMap;

use crate::model::json::{json_object, keywords, plain_value};
use crate::model::{ConfigValue, setters};

/// How calls leave the datacenter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MeshGateway {
    /// Which gateway they are sent to.
    pub mode: MeshGatewayMode,
}

impl MeshGateway {
    /// Settings with the given mode.
    pub fn new(mode: MeshGatewayMode) -> Self {
        Self { mode }
    }
}

json_object!(MeshGateway {
    "Mode": mode omit_empty,
});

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

/// The HTTP paths that a proxy opens to callers outside the mesh.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expose {
    /// Whether the paths of the instance's HTTP and gRPC checks are opened too.
    pub checks: bool,
    /// The paths.
    pub paths: Vec<ExposePath>,
}

impl Expose {
    /// Settings that open nothing.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        with_checks => value checks: bool;
        with_path => push paths: ExposePath;
    }
}

json_object!(Expose {
    "Checks": checks omit_empty,
    "Paths": paths omit_empty,
});

/// One path that callers outside the mesh may reach.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExposePath {
    /// The proxy's port for the path.
    pub listener_port: u16,
    /// The path, such as `/metrics`.
    pub path: String,
    /// The instance's port for the path.
    pub local_path_port: u16,
    /// `http` or `http2`; empty for `http`.
    pub protocol: String,
    /// Whether the path was taken from a check.
    pub parsed_from_check: bool,
}

impl ExposePath {
    /// Serves on `listener_port` what the instance has at `path` on `local_path_port`.
    pub fn new(listener_port: u16, path: impl Into<String>, local_path_port: u16) -> Self {
        Self { listener_port, path: path.into(), local_path_port, ..Self::default() }
    }

    setters! {
        with_protocol => text protocol;
    }
}

json_object!(ExposePath {
    "ListenerPort": listener_port omit_empty,
    "Path": path omit_empty,
    "LocalPathPort": local_path_port omit_empty,
    "Protocol": protocol omit_empty,
    "ParsedFromCheck": parsed_from_check omit_empty,
});

/// The settings of a proxy that all traffic is redirected through.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransparentProxy {
    /// The port that outbound traffic is redirected to; 0 for the proxy's default.
    pub outbound_listener_port: u16,
    /// Whether callers may dial this instance's own address, not only the service's.
    pub dialed_directly: bool,
}

impl TransparentProxy {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        with_outbound_listener_port => value outbound_listener_port: u16;
        with_dialed_directly => value dialed_directly: bool;
    }
}

json_object!(TransparentProxy {
    "OutboundListenerPort": outbound_listener_port omit_empty,
    "DialedDirectly": dialed_directly omit_empty,
});

/// An extension that alters a proxy's Envoy configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EnvoyExtension {
    /// The extension's name, such as `builtin/lua`.
    pub name: String,
    /// Whether the proxy must not run without it.
    pub required: bool,
    /// Its settings, nested at most 32 levels deep.
    pub arguments: BTreeMap<String, ConfigValue>,
    /// The Consul versions that it applies to; empty for all.
    pub consul_version: String,
    /// The Envoy versions that it applies to; empty for all.
    pub envoy_version: String,
}

impl EnvoyExtension {
    /// An optional extension with no arguments.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    setters! {
        with_required => value required: bool;
        with_argument => entry arguments: ConfigValue;
    }
}

json_object!(EnvoyExtension {
    "Name": name,
    "Required": required,
    "Arguments": arguments,
    "ConsulVersion": consul_version omit_empty,
    "EnvoyVersion": envoy_version omit_empty,
});

/// What a proxy logs about the traffic through it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessLogs {
    /// Whether anything is logged.
    pub enabled: bool,
    /// Whether connections that match no listener filter are left out.
    pub disable_listener_logs: bool,
    /// Where the log goes. `Type` in JSON.
    pub sink: LogSink,
    /// The file for [`LogSink::File`].
    pub path: String,
    /// A template for JSON entries.
    pub json_format: String,
    /// A template for text entries.
    pub text_format: String,
}

impl AccessLogs {
    /// Logging that is switched on, and goes to `sink`.
    pub fn new(sink: LogSink) -> Self {
        Self { enabled: true, sink, ..Self::default() }
    }

    setters! {
        with_path => text path;
        with_json_format => text json_format;
        with_text_format => text text_format;
    }
}

json_object!(AccessLogs {
    "Enabled": enabled omit_empty,
    "DisableListenerLogs": disable_listener_logs omit_empty,
    "Type": sink omit_empty,
    "Path": path omit_empty,
    "JSONFormat": json_format omit_empty,
    "TextFormat": text_format omit_empty,
});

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

plain_value!(MeshGatewayMode, LogSink);
