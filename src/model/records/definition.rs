//! What an application tells its agent: a service, its checks and its sidecar.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::{CheckDefinition, CheckStatus, Connect, Service};
use crate::model::json::{FieldValue, FromJson, Input, Read, ReadFields, read_object, record};
use crate::model::setters;

/// An instance with the checks that its agent is to run. Its JSON is the body of
/// `PUT /v1/agent/service/register`.
///
/// ```
/// use std::time::Duration;
/// use watchpost::agent::{AgentCheck, ServiceDefinition};
/// use watchpost::Service;
///
/// let built = ServiceDefinition::new(Service::new("web").with_port(80))
///     .with_check(AgentCheck::ttl(Duration::from_secs(10)))
///     .with_sidecar(ServiceDefinition::default());
///
/// let json = r#"{"Name": "web", "Port": 80, "Check": {"TTL": "10s"}, "Connect": {"SidecarService": {}}}"#;
/// assert_eq!(serde_json::from_str::<ServiceDefinition>(json)?, built);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServiceDefinition {
    /// The instance. In JSON its name is under `Name`.
    pub service: Service,
    /// Its checks. JSON may give them under `Check`, `Checks` or both.
    pub checks: Vec<AgentCheck>,
    /// A proxy to register beside it, and to remove with it. What that leaves out gets Consul's
    /// defaults. `Connect.SidecarService` in JSON.
    pub sidecar: Option<Box<ServiceDefinition>>,
    /// Whether the instance loses the checks that are not given here. It is not part of the JSON.
    pub replaces_checks: bool,
}

impl ServiceDefinition {
    /// An instance with no checks.
    pub fn new(service: Service) -> Self {
        Self { service, ..Self::default() }
    }

    setters! {
        with_check => push checks: AgentCheck;
        with_replaces_checks => value replaces_checks: bool;
    }

    /// Sets `sidecar`.
    #[must_use]
    pub fn with_sidecar(self, sidecar: Self) -> Self {
        Self { sidecar: Some(Box::new(sidecar)), ..self }
    }
}

/// A check for an agent to run. Its JSON is the body of `PUT /v1/agent/check/register`.
///
/// `Debug` leaves out how it is run, which may hold secrets.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentCheck {
    /// Tells it from the node's other checks. An empty one is taken from the name, or in a
    /// [`ServiceDefinition`] from the instance. `CheckID` or `ID` in JSON.
    pub id: String,
    /// A name for people.
    pub name: String,
    /// A description for people.
    pub notes: String,
    /// The status until the first result.
    pub status: CheckStatus,
    /// The instance that is checked; empty for a check of the whole node.
    pub service_id: String,
    /// The partition, which must be the default one.
    pub partition: String,
    /// The namespace; empty for the default one.
    pub namespace: String,
    /// How it is run. In JSON these fields stand beside the others.
    pub definition: CheckDefinition,
    /// How many probes in a row must succeed before it passes again.
    pub success_before_passing: u32,
    /// How many must fail before it warns; 0 for no warning on the way to critical.
    pub failures_before_warning: u32,
    /// How many must fail before it is critical.
    pub failures_before_critical: u32,
}

impl AgentCheck {
    /// A check that is run as `definition` says.
    pub fn new(definition: CheckDefinition) -> Self {
        Self { definition, ..Self::default() }
    }

    /// A check whose status the application must report at least this often.
    pub fn ttl(ttl: Duration) -> Self {
        Self::new(CheckDefinition::new().with_ttl(ttl))
    }

    /// A check that has the worst status of an instance and its node. An empty `node` is the
    /// agent's own, and an empty `service_id` asks for the node alone.
    pub fn alias(node: impl Into<String>, service_id: impl Into<String>) -> Self {
        let (alias_node, alias_service) = (node.into(), service_id.into());
        Self::new(CheckDefinition { alias_node, alias_service, ..CheckDefinition::new() })
    }

    setters! {
        with_id => text id;
        with_name => text name;
        with_notes => text notes;
        with_status => value status: CheckStatus;
        for_service => text service_id;
        with_success_before_passing => value success_before_passing: u32;
        with_failures_before_warning => value failures_before_warning: u32;
        with_failures_before_critical => value failures_before_critical: u32;
    }
}

impl fmt::Debug for AgentCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentCheck").field("id", &self.id).finish_non_exhaustive()
    }
}

record! {
    impl AgentCheck {
        "CheckID" id,
        "Name" name,
        "Notes" notes,
        "Status" status,
        "ServiceID" service_id,
        "Partition" partition,
        "Namespace" namespace,
        "SuccessBeforePassing" success_before_passing,
        "FailuresBeforeWarning" failures_before_warning,
        "FailuresBeforeCritical" failures_before_critical,
        "HTTP" definition.http,
        "Header" definition.header,
        "Method" definition.method,
        "Body" definition.body,
        "DisableRedirects" definition.disable_redirects,
        "TLSServerName" definition.tls_server_name,
        "TLSSkipVerify" definition.tls_skip_verify,
        "TCP" definition.tcp,
        "TCPUseTLS" definition.tcp_use_tls,
        "UDP" definition.udp,
        "H2PING" definition.h2ping,
        "H2PingUseTLS" definition.h2ping_use_tls,
        "GRPC" definition.grpc,
        "GRPCUseTLS" definition.grpc_use_tls,
        "OSService" definition.os_service,
        "ScriptArgs" definition.script_args,
        "DockerContainerID" definition.docker_container_id,
        "Shell" definition.shell,
        "AliasNode" definition.alias_node,
        "AliasService" definition.alias_service,
        "TTL" definition.ttl,
        "Interval" definition.interval,
        "Timeout" definition.timeout,
        "DeregisterCriticalServiceAfter" definition.deregister_critical_service_after,
        "OutputMaxSize" definition.output_max_size,
    }
    reads {
        "ID": String::read => id,
        "Args": refuse_arguments,
        "Script": refuse_script,
    }
}

/// Why a script check is refused, however it is spelled.
pub(crate) const NO_SCRIPTS: &str = "script checks are refused: Watchpost never runs a caller's \
    command. Run it yourself, and report its result to a TTL check";

fn refuse_arguments(from: &mut dyn Input) -> Read<()> {
    refuse_unless(Vec::<String>::read(from)?.is_empty())
}

fn refuse_script(from: &mut dyn Input) -> Read<()> {
    refuse_unless(from.text()?.is_empty())
}

fn refuse_unless(is_blank: bool) -> Read<()> {
    if is_blank { Ok(()) } else { Err(serde::de::Error::custom(NO_SCRIPTS)) }
}

impl<'de> Deserialize<'de> for AgentCheck {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        read_object(from)
    }
}

#[derive(Default)]
struct SentDefinition {
    service: Service,
    name: String,
    check: AgentCheck,
    checks: Vec<AgentCheck>,
    connect: SentConnect,
}

#[derive(Default)]
struct SentConnect {
    connect: Connect,
    sidecar: Option<Box<ServiceDefinition>>,
}

impl ReadFields for SentDefinition {
    fn read_field(&mut self, key: &str, value: &mut dyn FieldValue) -> Option<Read<()>> {
        Some(match &*key.to_ascii_lowercase() {
            "name" => value.store("Name", &mut self.name),
            "check" => value.store("Check", &mut self.check),
            "checks" => value.store("Checks", &mut self.checks),
            "connect" => value.store("Connect", &mut self.connect),
            _ => return self.service.read_field(key, value),
        })
    }
}

impl ReadFields for SentConnect {
    fn read_field(&mut self, key: &str, value: &mut dyn FieldValue) -> Option<Read<()>> {
        if key.eq_ignore_ascii_case("SidecarService") {
            return Some(value.store("SidecarService", &mut self.sidecar));
        }
        self.connect.read_field(key, value)
    }
}

impl From<SentDefinition> for ServiceDefinition {
    fn from(SentDefinition { service, name, check, checks, connect }: SentDefinition) -> Self {
        // Clients send an absent check as null, as `{}`, or with every field empty.
        let checks = [check].into_iter().chain(checks).filter(|it| *it != AgentCheck::default());
        Self {
            service: Service { name, connect: connect.connect, ..service },
            checks: checks.collect(),
            sidecar: connect.sidecar,
            replaces_checks: false,
        }
    }
}

impl FromJson for Option<Box<ServiceDefinition>> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        SentDefinition::read(from).map(|sent| Some(Box::new(sent.into())))
    }
}

impl<'de> Deserialize<'de> for ServiceDefinition {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        read_object::<SentDefinition, D>(from).map(Self::from)
    }
}
