//! Health checks.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Tags;
use crate::model::json::{Part, json_object, keywords, plain_value};
use crate::model::setters;

/// The state of a health check on a node or on one of its instances: Consul's `HealthCheck`.
///
/// ```
/// use watchpost::{Check, CheckStatus};
///
/// let check = Check::new("alive", CheckStatus::Passing).for_service("web-1");
/// assert_eq!(check.service_id, "web-1");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// The node's name. Registration fills an empty one with its own node's.
    pub node: String,
    /// Tells the check from all others on its node. Registration fills an empty one with the
    /// name. `CheckID` in JSON.
    pub id: String,
    /// A name for people.
    pub name: String,
    /// The last result.
    pub status: CheckStatus,
    /// A description for people.
    pub notes: String,
    /// What the last run printed.
    pub output: String,
    /// The instance that is checked; empty for a check of the whole node.
    pub service_id: String,
    /// That instance's name, which the catalog fills in.
    pub service_name: String,
    /// That instance's tags, which the catalog fills in.
    pub service_tags: Tags,
    /// How the check is run, such as `http` or `ttl`. Registration derives an empty one from the
    /// definition. `Type` in JSON.
    pub check_type: String,
    /// How often the check runs; zero if unknown.
    pub interval: Duration,
    /// How long a run may take; zero if unknown.
    pub timeout: Duration,
    /// The port on which a proxy exposes the check; 0 for none.
    pub exposed_port: u16,
    /// What an outside monitor should run. The catalog itself runs nothing.
    pub definition: Option<Box<CheckDefinition>>,
    /// The partition; empty for the default one.
    pub partition: String,
    /// The namespace; empty for the default one.
    pub namespace: String,
    /// The peer that the check was imported from; empty if it is local. `PeerName` in JSON.
    pub peer: String,
    /// The index of the write that created the record.
    pub create_index: u64,
    /// The index of the last write that changed the record.
    pub modify_index: u64,
}

impl Check {
    /// A check of a whole node, with `id` as both its ID and its name.
    pub fn new(id: impl Into<String>, status: CheckStatus) -> Self {
        let id = id.into();
        Self { name: id.clone(), id, status, ..Self::default() }
    }

    setters! {
        for_service => text service_id;
        with_node => text node;
        with_name => text name;
        with_status => value status: CheckStatus;
        with_notes => text notes;
        with_output => text output;
        with_definition => part definition: CheckDefinition;
        with_partition => text partition;
        with_namespace => text namespace;
        with_peer => text peer;
        with_modify_index => value modify_index: u64;
    }
}

plain_value!(Option<Check>);

json_object!(Check {
    "Node": node,
    "CheckID": id,
    "Name": name,
    "Status": status,
    "Notes": notes,
    "Output": output,
    "ServiceID": service_id,
    "ServiceName": service_name,
    "ServiceTags": service_tags,
    "Type": check_type,
    "Interval": interval omit_empty,
    "Timeout": timeout omit_empty,
    "ExposedPort": exposed_port,
    "Definition": definition,
    "Partition": partition omit_empty,
    "Namespace": namespace omit_empty,
    "PeerName": peer omit_empty,
    "CreateIndex": create_index,
    "ModifyIndex": modify_index,
});

keywords! {
    /// The result of a check. A worse status compares as greater.
    #[derive(Default)]
    pub enum CheckStatus as "check status" {
        /// Healthy.
        Passing = "passing",
        /// Degraded, but still serving.
        Warning = "warning",
        /// Failing. An empty or absent status means this.
        #[default]
        Critical = "critical" | "",
        /// Taken out of service on purpose, which is how a peer reports it. It counts as down.
        Maintenance = "maintenance",
    }
}

plain_value!(CheckStatus);

/// How to run a check. In JSON a duration is text such as `"1m30s"`, or whole nanoseconds.
///
/// ```
/// use std::time::Duration;
/// use watchpost::CheckDefinition;
///
/// let definition = CheckDefinition::new()
///     .with_http("http://10.0.0.1/health")
///     .with_interval(Duration::from_secs(90));
/// let json = serde_json::to_string(&definition)?;
/// assert_eq!(json, r#"{"HTTP":"http://10.0.0.1/health","Interval":"1m30s"}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckDefinition {
    /// A URL to request.
    pub http: String,
    /// The request's headers.
    pub header: BTreeMap<String, Vec<String>>,
    /// The request's method.
    pub method: String,
    /// The request's body.
    pub body: String,
    /// Whether a redirect is left unfollowed.
    pub disable_redirects: bool,
    /// The name to ask for in the TLS handshake.
    pub tls_server_name: String,
    /// Whether any certificate is accepted.
    pub tls_skip_verify: bool,
    /// A `host:port` to connect to.
    pub tcp: String,
    /// Whether that connection uses TLS.
    pub tcp_use_tls: bool,
    /// A `host:port` to send a datagram to.
    pub udp: String,
    /// A `host:port` to send an HTTP/2 ping to.
    pub h2ping: String,
    /// Whether the ping uses TLS.
    pub h2ping_use_tls: bool,
    /// A gRPC health endpoint to call.
    pub grpc: String,
    /// Whether the call uses TLS.
    pub grpc_use_tls: bool,
    /// An operating system service that must be running.
    pub os_service: String,
    /// A command to run.
    pub script_args: Vec<String>,
    /// The container to run the command in.
    pub docker_container_id: String,
    /// The shell to use in that container.
    pub shell: String,
    /// A node whose health this check mirrors.
    pub alias_node: String,
    /// An instance whose health this check mirrors.
    pub alias_service: String,
    /// How long a reported status stays good.
    pub ttl: Duration,
    /// How often to run.
    pub interval: Duration,
    /// How long a run may take.
    pub timeout: Duration,
    /// How long the check may be critical before its instance should be removed.
    pub deregister_critical_service_after: Duration,
    /// How many bytes of output to keep.
    pub output_max_size: u32,
}

impl CheckDefinition {
    /// A definition with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        with_http => text http;
        with_tcp => text tcp;
        with_grpc => text grpc;
        with_ttl => value ttl: Duration;
        with_interval => value interval: Duration;
        with_timeout => value timeout: Duration;
    }

    /// The value of `Check::check_type` that this definition implies.
    pub(super) fn check_type(&self) -> &'static str {
        let script = !self.script_args.is_empty();
        let types = [
            ("grpc", !self.grpc.is_empty()),
            ("http", !self.http.is_empty()),
            ("ttl", !self.ttl.is_zero()),
            ("tcp", !self.tcp.is_empty()),
            ("udp", !self.udp.is_empty()),
            ("alias", !self.alias_node.is_empty()),
            ("alias", !self.alias_service.is_empty()),
            ("docker", script && !self.docker_container_id.is_empty()),
            ("script", script),
            ("h2ping", !self.h2ping.is_empty()),
            ("os_service", !self.os_service.is_empty()),
        ];
        let first = types.into_iter().find(|&(_, set)| set);
        first.map_or("", |(name, _)| name)
    }
}

impl Part for CheckDefinition {}

json_object!(CheckDefinition {
    "HTTP": http omit_empty,
    "Header": header omit_empty,
    "Method": method omit_empty,
    "Body": body omit_empty,
    "DisableRedirects": disable_redirects omit_empty,
    "TLSServerName": tls_server_name omit_empty,
    "TLSSkipVerify": tls_skip_verify omit_empty,
    "TCP": tcp omit_empty,
    "TCPUseTLS": tcp_use_tls omit_empty,
    "UDP": udp omit_empty,
    "H2PING": h2ping omit_empty,
    "H2PingUseTLS": h2ping_use_tls omit_empty,
    "GRPC": grpc omit_empty,
    "GRPCUseTLS": grpc_use_tls omit_empty,
    "OSService": os_service omit_empty,
    "ScriptArgs": script_args omit_empty,
    "DockerContainerID": docker_container_id omit_empty,
    "Shell": shell omit_empty,
    "AliasNode": alias_node omit_empty,
    "AliasService": alias_service omit_empty,
    "TTL": ttl omit_empty,
    "Interval": interval omit_empty,
    "Timeout": timeout omit_empty,
    "DeregisterCriticalServiceAfter": deregister_critical_service_after omit_empty,
    "OutputMaxSize": output_max_size omit_empty,
});
