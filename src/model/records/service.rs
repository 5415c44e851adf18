//! Service instances.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Locality, Meta, Tags};
use crate::model::json::{
    FieldValue, FromJson, Input, Plain, Read, ReadFields, ToJson, WriteFields, read_object, record,
};
use crate::model::{PeerMeta, Proxy, ServiceKind};

record! {
    /// One instance of a service on a node: Consul's `NodeService`.
    ///
    /// ```
    /// use watchpost::Service;
    ///
    /// let web = Service::new("web").with_id("web-1").with_port(80).with_tags(["v1"]);
    /// assert_eq!(web.connect_name(), None);
    ///
    /// let sidecar = Service::connect_proxy("web-proxy", "web").with_port(21000);
    /// assert_eq!(sidecar.connect_name(), Some("web"));
    /// ```
    pub struct Service {
        /// The instance's role in the mesh.
        "Kind" kind: ServiceKind => with_kind,
        /// Tells the instance from others on its node. Registration fills an empty one with the
        /// name.
        "ID" (always) id: String => with_id,
        /// The name that all instances of the service share. `Service` in JSON.
        "Service" (always) name: String,
        /// Labels that queries can ask for, ignoring case.
        "Tags" (always) tags: Tags => with_tags,
        /// Where the instance listens; empty for its node's address.
        "Address" (always) address: String => with_address,
        /// Further addresses, under keys such as `lan` and `wan`.
        "TaggedAddresses" tagged_addresses: BTreeMap<String, ServiceAddress> => with_tagged_address,
        /// At most 64 labels. A key is 1 to 128 of `A-Z a-z 0-9 _ -` and does not start with
        /// `consul-`; a value is at most 512 bytes.
        "Meta" (always) meta: Meta => with_meta,
        /// The port; 0 for none.
        "Port" (always) port: u16 => with_port,
        /// A Unix socket that the instance listens on in place of a port.
        "SocketPath" socket_path: String => with_socket_path,
        /// The instance's share of traffic.
        "Weights" (always) weights: Weights => with_weights,
        /// Whether the instance's agent lets others change its tags.
        "EnableTagOverride" (always) enable_tag_override: bool => with_tag_override,
        /// Where the instance runs.
        "Locality" locality: Option<Box<Locality>> => with_locality,
        /// The settings of a proxy or gateway.
        "Proxy" (always) proxy: Option<Box<Proxy>> => with_proxy,
        /// How the instance joins the mesh.
        "Connect" (always) connect: Connect => with_connect,
        /// The partition; empty for the default one.
        "Partition" partition: String => with_partition,
        /// The namespace; empty for the default one.
        "Namespace" namespace: String => with_namespace,
        /// The peer that the instance was imported from; empty if it is local. `PeerName` in JSON.
        "PeerName" peer: String => with_peer,
        /// The index of the write that created the record.
        "CreateIndex" (always) create_index: u64,
        /// The index of the last write that changed the record.
        "ModifyIndex" (always) modify_index: u64 => with_modify_index,
    }
}

impl Service {
    /// An instance of an ordinary service.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A sidecar proxy for the service `destination`. It still needs a port or a socket path.
    pub fn connect_proxy(name: impl Into<String>, destination: impl Into<String>) -> Self {
        Self::new(name).with_kind(ServiceKind::ConnectProxy).with_proxy(Proxy::new(destination))
    }

    /// The service that mesh traffic reaches through this instance: a connect proxy's
    /// destination, or a Connect-native instance's own name.
    pub fn connect_name(&self) -> Option<&str> {
        let name = match self.kind {
            ServiceKind::ConnectProxy => &self.proxy.as_ref()?.destination_service_name,
            _ if self.connect.native => &self.name,
            _ => return None,
        };
        (!name.is_empty()).then_some(name)
    }
}

record! {
    /// One of an instance's tagged addresses.
    pub struct ServiceAddress {
        /// An IP address or host name.
        "Address" (always) address: String,
        /// The port; 0 for the instance's own.
        "Port" (always) port: u16,
    }
}

impl ServiceAddress {
    /// An address and a port.
    pub fn new(address: impl Into<String>, port: u16) -> Self {
        Self { address: address.into(), port }
    }
}

/// An instance's share of traffic, by its health.
///
/// As in Consul, weights that are out of range are not refused: both become 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Weights {
    /// The weight while every check passes; at least 1.
    pub passing: u16,
    /// The weight while a check warns.
    pub warning: u16,
}

impl Weights {
    /// The given weights, or the default if `passing` is 0.
    pub fn new(passing: u16, warning: u16) -> Self {
        match passing {
            0 => Self::default(),
            _ => Self { passing, warning },
        }
    }
}

impl Default for Weights {
    fn default() -> Self {
        Self { passing: 1, warning: 1 }
    }
}

/// Any numbers are read, so that those out of range can fall back.
#[derive(Default)]
struct SentWeights {
    passing: f64,
    warning: f64,
}

record! {
    impl ReadFields for SentWeights {
        "Passing" passing,
        "Warning" warning,
    }
}

impl SentWeights {
    fn checked(self) -> Weights {
        let exact = |weight: f64| Some(weight as u16).filter(|&cast| f64::from(cast) == weight);
        match (exact(self.passing), exact(self.warning)) {
            (Some(passing), Some(warning)) => Weights::new(passing, warning),
            _ => Weights::default(),
        }
    }
}

impl Plain for Weights {}

impl FromJson for Weights {
    fn read(from: &mut dyn Input) -> Read<Self> {
        SentWeights::read(from).map(SentWeights::checked)
    }
}

impl<'de> Deserialize<'de> for Weights {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        read_object(from).map(SentWeights::checked)
    }
}

record! {
    /// How an instance that is not a proxy joins the mesh.
    pub struct Connect {
        /// Whether the instance speaks the mesh's TLS itself, with no proxy.
        "Native" native: bool => with_native,
        /// A sidecar for an agent to register beside the instance. An empty one asks for the
        /// agent's defaults. The catalog only stores it, without the agent's checks and token.
        "SidecarService" sidecar_service: Option<Box<Service>>,
        /// How to reach an imported instance.
        "PeerMeta" peer_meta: Option<Box<PeerMeta>> => with_peer_meta,
    }
}

impl Connect {
    /// Settings for an instance that is outside the mesh.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `sidecar_service`.
    #[must_use]
    pub fn with_sidecar_service(mut self, sidecar_service: Service) -> Self {
        self.sidecar_service = Some(Box::new(sidecar_service));
        self
    }
}

/// A sidecar is written as an agent's definition, which has its name under `Name`.
#[derive(Default)]
struct Sidecar(Box<Service>);

impl ReadFields for Sidecar {
    fn read_field(&mut self, key: &str, value: &mut dyn FieldValue) -> Option<Read<()>> {
        if !key.eq_ignore_ascii_case("Name") {
            return self.0.read_field(key, value);
        }
        Some(value.store("Name", &mut self.0.name))
    }
}

impl FromJson for Option<Box<Service>> {
    fn read(from: &mut dyn Input) -> Read<Self> {
        Sidecar::read(from).map(|Sidecar(service)| Some(service))
    }
}

impl ToJson for Option<Box<Service>> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Some(service) = self else {
            return to.serialize_none();
        };
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("Name", &service.name)?;
        service.write_fields(&mut map)?;
        map.end()
    }
}
