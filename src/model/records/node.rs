//! Nodes: the machines that services run on.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::model::json::{FromJson, Part, ToJson, json_object};
use crate::model::{InvalidRecord, clip, setters};

/// A machine that services run on.
///
/// ```
/// use watchpost::Node;
///
/// let node = Node::new("host-1", "10.0.0.1").with_meta("zone", "a");
/// let json = r#"{"Node": "host-1", "Address": "10.0.0.1", "Meta": {"zone": "a"}}"#;
/// assert_eq!(serde_json::from_str::<Node>(json)?, node);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// An identity that outlasts a change of name.
    pub id: Option<NodeId>,
    /// The name, which is unique when case is ignored. `Node` in JSON.
    pub name: String,
    /// An IP address or host name.
    pub address: String,
    /// The datacenter that the node is in.
    pub datacenter: String,
    /// The partition; empty for the default one.
    pub partition: String,
    /// The peer that the node was imported from; empty if it is local. `PeerName` in JSON.
    pub peer: String,
    /// Further addresses, under keys such as `lan` and `wan`.
    pub tagged_addresses: BTreeMap<String, String>,
    /// Free-form labels.
    pub meta: BTreeMap<String, String>,
    /// Where the node runs.
    pub locality: Option<Box<Locality>>,
    /// The index of the write that created the record.
    pub create_index: u64,
    /// The index of the last write that changed the record.
    pub modify_index: u64,
}

impl Node {
    /// A local node with no ID.
    pub fn new(name: impl Into<String>, address: impl Into<String>) -> Self {
        Self { name: name.into(), address: address.into(), ..Self::default() }
    }

    /// Sets `id`.
    #[must_use]
    pub fn with_id(mut self, id: NodeId) -> Self {
        self.id = Some(id);
        self
    }

    setters! {
        with_datacenter => text datacenter;
        with_partition => text partition;
        with_peer => text peer;
        with_tagged_address => entry tagged_addresses: String;
        with_meta => entry meta: String;
        with_locality => part locality: Locality;
        with_modify_index => value modify_index: u64;
    }
}

json_object!(Node {
    "ID": id,
    "Node": name,
    "Address": address,
    "Datacenter": datacenter,
    "Partition": partition omit_empty,
    "PeerName": peer omit_empty,
    "TaggedAddresses": tagged_addresses,
    "Meta": meta,
    "Locality": locality omit_empty,
    "CreateIndex": create_index,
    "ModifyIndex": modify_index,
});

/// A node's UUID. It is read in the hyphenated form only, in either case.
///
/// ```
/// use watchpost::NodeId;
///
/// let id: NodeId = "00000000-0000-0000-0000-0000000000FF".parse()?;
/// assert_eq!(id, NodeId::from_u128(255));
/// # Ok::<(), watchpost::InvalidRecord>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(Uuid);

impl NodeId {
    /// The ID whose 32 digits spell `value` in hexadecimal.
    pub const fn from_u128(value: u128) -> Self {
        Self(Uuid::from_u128(value))
    }

    /// The ID as a number. Numbers and IDs sort alike.
    pub const fn as_u128(self) -> u128 {
        self.0.as_u128()
    }
}

impl FromStr for NodeId {
    type Err = InvalidRecord;

    fn from_str(text: &str) -> Result<Self, InvalidRecord> {
        // The parser knows other forms too, each of another length.
        match Uuid::try_parse(text) {
            Ok(id) if text.len() == Hyphenated::LENGTH => Ok(Self(id)),
            _ => Err(InvalidRecord::InvalidNodeId(clip(text))),
        }
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.hyphenated().fmt(f)
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NodeId({self})")
    }
}

impl Serialize for NodeId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for NodeId {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

impl FromJson for Option<NodeId> {
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match String::deserialize(from)?.as_str() {
            "" => Ok(None),
            text => text.parse().map(Some).map_err(D::Error::custom),
        }
    }
}

impl ToJson for Option<NodeId> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Some(id) => id.serialize(to),
            None => to.serialize_str(""),
        }
    }
}

/// Where a node or an instance runs, in a cloud provider's terms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Locality {
    /// The region, such as `us-west-1`.
    pub region: String,
    /// The zone within the region.
    pub zone: String,
}

impl Locality {
    /// A zone of a region.
    pub fn new(region: impl Into<String>, zone: impl Into<String>) -> Self {
        Self { region: region.into(), zone: zone.into() }
    }
}

impl Part for Locality {}

json_object!(Locality {
    "Region": region omit_empty,
    "Zone": zone omit_empty,
});
