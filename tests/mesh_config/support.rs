//! Short ways to write entries and intentions, and to ask about them.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use watchpost::chain::{Chain, ChainRequest};
use watchpost::config::{ConfigEntry, ConfigKind, Intention, IntentionAction, IntentionOp};
use watchpost::mesh::VirtualIp;
use watchpost::{
    ApplyError, Catalog, CatalogView, Command, Indexed, Node, Registration, Service, Timestamp,
};

use crate::refusing::assert_refused;

pub fn entry(kind: &str, name: &str, mut fields: Value) -> ConfigEntry {
    fields["Kind"] = kind.into();
    if kind != "mesh" {
        fields["Name"] = name.into();
    }
    serde_json::from_value(fields).expect("the entry is well formed")
}

pub fn speaks(service: &str, protocol: &str) -> ConfigEntry {
    entry("service-defaults", service, json!({"Protocol": protocol}))
}

pub fn all_speak(protocol: &str) -> ConfigEntry {
    entry("proxy-defaults", "global", json!({"Config": {"protocol": protocol}}))
}

pub fn resolver(service: &str, fields: Value) -> ConfigEntry {
    entry("service-resolver", service, fields)
}

pub fn redirect(from: &str, to: &str) -> ConfigEntry {
    resolver(from, json!({"Redirect": {"Service": to}}))
}

pub fn failover(from: &str, to: &str) -> ConfigEntry {
    resolver(from, json!({"Failover": {"*": {"Service": to}}}))
}

pub fn split(from: &str, to: &str) -> ConfigEntry {
    entry("service-splitter", from, json!({"Splits": [{"Weight": 100, "Service": to}]}))
}

/// The gateway `edge`, with one listener on port 80.
pub fn listener(protocol: &str, services: &[&str]) -> ConfigEntry {
    let services = Vec::from_iter(services.iter().map(|name| json!({"Name": name})));
    let listener = json!({"Port": 80, "Protocol": protocol, "Services": services});
    entry("ingress-gateway", "edge", json!({"Listeners": [listener]}))
}

pub fn export(service: &str) -> ConfigEntry {
    let service = json!({"Name": service, "Consumers": [{"Peer": "east"}]});
    entry("exported-services", "default", json!({"Services": [service]}))
}

/// Lets `source` reach one path of `destination`.
pub fn by_path(source: &str, destination: &str) -> ConfigEntry {
    let permission = json!({"Action": "allow", "HTTP": {"PathPrefix": "/open"}});
    let source = json!({"Name": source, "Permissions": [permission]});
    entry("service-intentions", destination, json!({"Sources": [source]}))
}

pub fn delete(kind: ConfigKind, name: &str) -> Command {
    Command::delete_config(kind, name, None)
}

pub fn allow(source: &str, destination: &str) -> Intention {
    Intention::new(source, destination, IntentionAction::Allow)
}

pub fn deny(source: &str, destination: &str) -> Intention {
    Intention::new(source, destination, IntentionAction::Deny)
}

pub fn id(number: u8) -> String {
    format!("00000000-0000-0000-0000-{number:012x}")
}

pub fn time(seconds: u64) -> Option<Timestamp> {
    Some((SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).into())
}

/// With the ID of that number, and made at that second.
pub fn numbered(number: u8, mut intention: Intention) -> Intention {
    intention.id = id(number);
    (intention.created_at, intention.updated_at) = (time(number.into()), time(number.into()));
    intention
}

pub fn create(number: u8, intention: Intention) -> IntentionOp {
    IntentionOp::Create(numbered(number, intention))
}

pub fn remove(source: &str, destination: &str) -> IntentionOp {
    IntentionOp::remove(source, "", destination)
}

/// Each as `source>destination`.
pub fn pairs(intentions: Indexed<Vec<Intention>>) -> Vec<String> {
    intentions
        .value
        .iter()
        .map(|it| format!("{}>{}", it.source_name, it.destination_name))
        .collect()
}

pub fn instance(node: &str, service: &str) -> Registration {
    Registration::new(Node::new(node, "10.0.0.1")).with_service(Service::new(service))
}

pub fn sidecar(destination: &str) -> Registration {
    let proxy = Service::connect_proxy(format!("{destination}-proxy"), destination);
    Registration::new(Node::new("host", "10.0.0.1")).with_service(proxy.with_port(21000))
}

pub fn give_virtual_ips() -> Command {
    Command::set_system_metadata(VirtualIp::SWITCH, "on")
}

pub fn chain(view: CatalogView<'_, '_>, service: &str) -> Indexed<Chain> {
    let request = ChainRequest::new(service, "dc1", "example.consul");
    view.discovery_chain(&request).expect("the chain compiles")
}

pub fn catalog_of<C: Into<Command>>(commands: impl IntoIterator<Item = C>) -> Catalog {
    let catalog = Catalog::new();
    for command in commands {
        catalog.ok(command);
    }
    catalog
}

pub trait Shorthand {
    /// Applies a command that must change something, and returns its index.
    fn ok(&self, command: impl Into<Command>) -> u64;
    /// Applies a command that must fail with these words, and change nothing.
    fn refuses(&self, command: impl Into<Command>, words: &str) -> ApplyError;
    fn ask<T>(&self, query: impl FnOnce(CatalogView<'_, '_>) -> T) -> T;
}

impl Shorthand for Catalog {
    #[track_caller]
    fn ok(&self, command: impl Into<Command>) -> u64 {
        let applied = self.apply(command).expect("the command is accepted");
        assert!(applied.changed, "the command changed nothing");
        applied.index
    }

    #[track_caller]
    fn refuses(&self, command: impl Into<Command>, words: &str) -> ApplyError {
        assert_refused(self, command, words)
    }

    fn ask<T>(&self, query: impl FnOnce(CatalogView<'_, '_>) -> T) -> T {
        query(self.read().view())
    }
}
