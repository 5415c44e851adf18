//! Service instances.

use std::collections::BTreeMap;

use serde::de::MapAccess;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Locality;
use crate::model::json::{
    FromJson, ReadFields, ToJson, WriteFields, json_input, json_object, plain_value, read_object,
    read_value,
};
use crate::model::{PeerMeta, Proxy, ServiceKind, setters};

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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Service {
    /// The instance's role in the mesh.
    pub kind: ServiceKind,
    /// Tells the instance from others on its node. Registration fills an empty one with the name.
    pub id: String,
    /// The name that all instances of the service share. `Service` in JSON.
    pub name: String,
    /// Labels that queries can ask for, ignoring case.
    pub tags: Vec<String>,
    /// Where the instance listens; empty for its node's address.
    pub address: String,
    /// Further addresses, under keys such as `lan` and `wan`.
    pub tagged_addresses: BTreeMap<String, ServiceAddress>,
    /// At most 64 labels. A key is 1 to 128 of `A-Z a-z 0-9 _ -` and does not start with
    /// `consul-`; a value is at most 512 bytes.
    pub meta: BTreeMap<String, String>,
    /// The port; 0 for none.
    pub port: u16,
    /// A Unix socket that the instance listens on in place of a port.
    pub socket_path: String,
    /// The instance's share of traffic.
    pub weights: Weights,
    /// Whether the instance's agent lets others change its tags.
    pub enable_tag_override: bool,
    /// Where the instance runs.
    pub locality: Option<Box<Locality>>,
    /// The settings of a proxy or gateway.
    pub proxy: Option<Box<Proxy>>,
    /// How the instance joins the mesh.
    pub connect: Connect,
    /// The partition; empty for the default one.
    pub partition: String,
    /// The namespace; empty for the default one.
    pub namespace: String,
    /// The peer that the instance was imported from; empty if it is local. `PeerName` in JSON.
    pub peer: String,
    /// The index of the write that created the record.
    pub create_index: u64,
    /// The index of the last write that changed the record.
    pub modify_index: u64,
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

    setters! {
        with_kind => value kind: ServiceKind;
        with_id => text id;
        with_tags => texts tags;
        with_address => text address;
        with_tagged_address => entry tagged_addresses: ServiceAddress;
        with_meta => entry meta: String;
        with_port => value port: u16;
        with_socket_path => text socket_path;
        with_weights => value weights: Weights;
        with_tag_override => value enable_tag_override: bool;
        with_locality => part locality: Locality;
        with_proxy => part proxy: Proxy;
        with_connect => value connect: Connect;
        with_partition => text partition;
        with_namespace => text namespace;
        with_peer => text peer;
        with_modify_index => value modify_index: u64;
    }
}

plain_value!(Option<Service>);

json_object!(Service {
    "Kind": kind omit_empty,
    "ID": id,
    "Service": name,
    "Tags": tags,
    "Address": address,
    "TaggedAddresses": tagged_addresses omit_empty,
    "Meta": meta,
    "Port": port,
    "SocketPath": socket_path omit_empty,
    "Weights": weights,
    "EnableTagOverride": enable_tag_override,
    "Locality": locality omit_empty,
    "Proxy": proxy,
    "Connect": connect,
    "Partition": partition omit_empty,
    "Namespace": namespace omit_empty,
    "PeerName": peer omit_empty,
    "CreateIndex": create_index,
    "ModifyIndex": modify_index,
});

/// One of an instance's tagged addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServiceAddress {
    /// An IP address or host name.
    pub address: String,
    /// The port; 0 for the instance's own.
    pub port: u16,
}

impl ServiceAddress {
    /// An address and a port.
    pub fn new(address: impl Into<String>, port: u16) -> Self {
        Self { address: address.into(), port }
    }
}

json_object!(ServiceAddress {
    "Address": address,
    "Port": port,
});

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

// Any numbers are read, so that those out of range can fall back.
json_input!(SentWeights {
    "Passing": passing as f64,
    "Warning": warning as f64,
});

plain_value!(Weights);

impl<'de> Deserialize<'de> for Weights {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let sent = SentWeights::deserialize(from)?;
        let exact = |weight: f64| Some(weight as u16).filter(|&cast| f64::from(cast) == weight);
        Ok(match (exact(sent.passing), exact(sent.warning)) {
            (Some(passing), Some(warning)) => Self::new(passing, warning),
            _ => Self::default(),
        })
    }
}

/// How an instance that is not a proxy joins the mesh.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Connect {
    /// Whether the instance speaks the mesh's TLS itself, with no proxy.
    pub native: bool,
    /// A sidecar for an agent to register beside the instance. An empty one asks for the
    /// agent's defaults. The catalog only stores it, without the agent's checks and token.
    pub sidecar_service: Option<Box<Service>>,
    /// How to reach an imported instance.
    pub peer_meta: Option<Box<PeerMeta>>,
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

    setters! {
        with_native => value native: bool;
        with_peer_meta => part peer_meta: PeerMeta;
    }
}

json_object!(Connect {
    "Native": native omit_empty,
    "SidecarService": sidecar_service omit_empty,
    "PeerMeta": peer_meta omit_empty,
});

/// A sidecar is written as an agent's definition, which has its name under `Name`.
#[derive(Default)]
struct Sidecar(Box<Service>);

impl ReadFields for Sidecar {
    fn read_field<'de, A: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut A,
    ) -> Result<bool, A::Error> {
        if !key.eq_ignore_ascii_case("Name") {
            return self.0.read_field(key, map);
        }
        self.0.name = read_value("Name", map)?;
        Ok(true)
    }
}

impl FromJson for Option<Box<Service>> {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        read_object(from).map(|Sidecar(service)| Some(service))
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
