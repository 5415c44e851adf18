//! Health checks.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Tags;
use crate::model::InvalidRecord;
use crate::model::json::{Part, keywords, record};

record! {
    /// The state of a health check on a node or on one of its instances: Consul's `HealthCheck`.
    ///
    /// ```
    /// use watchpost::{Check, CheckStatus};
    ///
    /// let check = Check::new("alive", CheckStatus::Passing).for_service("web-1");
    /// assert_eq!(check.service_id, "web-1");
    /// ```
    pub struct Check {
        /// The node's name. Registration fills an empty one with its own node's.
        "Node" (always) node: String => with_node,
        /// Tells the check from all others on its node. Registration fills an empty one with the
        /// name. `CheckID` in JSON.
        "CheckID" (always) id: String,
        /// A name for people.
        "Name" (always) name: String => with_name,
        /// The last result.
        "Status" (always) status: CheckStatus => with_status,
        /// A description for people.
        "Notes" (always) notes: String => with_notes,
        /// What the last run printed.
        "Output" (always) output: String => with_output,
        /// The instance that is checked; empty for a check of the whole node.
        "ServiceID" (always) service_id: String => for_service,
        /// That instance's name, which the catalog fills in.
        "ServiceName" (always) service_name: String,
        /// That instance's tags, which the catalog fills in.
        "ServiceTags" (always) service_tags: Tags,
        /// How the check is run, such as `http` or `ttl`. Registration derives an empty one from
        /// the definition. `Type` in JSON.
        "Type" (always) check_type: String,
        /// How often the check runs; zero if unknown.
        "Interval" interval: Duration,
        /// How long a run may take; zero if unknown.
        "Timeout" timeout: Duration,
        /// The port on which a proxy exposes the check; 0 for none.
        "ExposedPort" (always) exposed_port: u16,
        /// What an outside monitor should run. The catalog itself runs nothing.
        "Definition" (always) definition: Option<Box<CheckDefinition>> => with_definition,
        /// The partition; empty for the default one.
        "Partition" partition: String => with_partition,
        /// The namespace; empty for the default one.
        "Namespace" namespace: String => with_namespace,
        /// The peer that the check was imported from; empty if it is local. `PeerName` in JSON.
        "PeerName" peer: String => with_peer,
        /// The index of the write that created the record.
        "CreateIndex" (always) create_index: u64,
        /// The index of the last write that changed the record.
        "ModifyIndex" (always) modify_index: u64 => with_modify_index,
    }
}

impl Check {
    /// The ID of the check by which a node's agent shows that it is alive.
    pub const LIVENESS: &str = "serfHealth";

    /// That check, under Consul's name for it.
    pub fn liveness(status: CheckStatus) -> Self {
        Self::new(Self::LIVENESS, status).with_name("Serf Health Status")
    }

    /// A check of a whole node, with `id` as both its ID and its name.
    pub fn new(id: impl Into<String>, status: CheckStatus) -> Self {
        let id = id.into();
        Self { name: id.clone(), id, status, ..Self::default() }
    }
}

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

record! {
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
    pub struct CheckDefinition {
        /// A URL to request.
        "HTTP" http: String => with_http,
        /// The request's headers.
        "Header" header: BTreeMap<String, Vec<String>>,
        /// The request's method.
        "Method" method: String,
        /// The request's body.
        "Body" body: String,
        /// Whether a redirect is left unfollowed.
        "DisableRedirects" disable_redirects: bool,
        /// The name to ask for in the TLS handshake.
        "TLSServerName" tls_server_name: String,
        /// Whether any certificate is accepted.
        "TLSSkipVerify" tls_skip_verify: bool,
        /// A `host:port` to connect to.
        "TCP" tcp: String => with_tcp,
        /// Whether that connection uses TLS.
        "TCPUseTLS" tcp_use_tls: bool,
        /// A `host:port` to send a datagram to.
        "UDP" udp: String,
        /// A `host:port` to send an HTTP/2 ping to.
        "H2PING" h2ping: String,
        /// Whether the ping uses TLS.
        "H2PingUseTLS" h2ping_use_tls: bool,
        /// A gRPC health endpoint to call.
        "GRPC" grpc: String => with_grpc,
        /// Whether the call uses TLS.
        "GRPCUseTLS" grpc_use_tls: bool,
        /// An operating system service that must be running.
        "OSService" os_service: String,
        /// A command to run.
        "ScriptArgs" script_args: Vec<String>,
        /// The container to run the command in.
        "DockerContainerID" docker_container_id: String,
        /// The shell to use in that container.
        "Shell" shell: String,
        /// A node whose health this check mirrors.
        "AliasNode" alias_node: String,
        /// An instance whose health this check mirrors.
        "AliasService" alias_service: String,
        /// How long a reported status stays good.
        "TTL" ttl: Duration => with_ttl,
        /// How often to run.
        "Interval" interval: Duration => with_interval,
        /// How long a run may take.
        "Timeout" timeout: Duration => with_timeout,
        /// How long the check may be critical before its instance should be removed.
        "DeregisterCriticalServiceAfter" deregister_critical_service_after: Duration,
        /// How many bytes of output to keep.
        "OutputMaxSize" output_max_size: u32,
    }
}

impl CheckDefinition {
    /// A definition with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The value of `Check::check_type` that this definition implies.
    pub(crate) fn check_type(&self) -> &'static str {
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
