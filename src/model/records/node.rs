//! Nodes: the machines that services run on.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::Meta;
use crate::model::json::{FromJson, Input, Part, Read, ToJson, record};
use crate::model::{InvalidRecord, clip};

record! {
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
    pub struct Node {
        /// An identity that outlasts a change of name.
        "ID" (always) id: Option<NodeId> => with_id,
        /// The name, which is unique when case is ignored. `Node` in JSON.
        "Node" (always) name: String,
        /// An IP address or host name.
        "Address" (always) address: String,
        /// The datacenter that the node is in.
        "Datacenter" (always) datacenter: String => with_datacenter,
        /// The partition; empty for the default one.
        "Partition" partition: String => with_partition,
        /// The peer that the node was imported from; empty if it is local. `PeerName` in JSON.
        "PeerName" peer: String => with_peer,
        /// Further addresses, under keys such as `lan` and `wan`.
        "TaggedAddresses" (always) tagged_addresses: BTreeMap<String, String>
            => with_tagged_address,
        /// Free-form labels.
        "Meta" (always) meta: Meta => with_meta,
        /// Where the node runs.
        "Locality" locality: Option<Box<Locality>> => with_locality,
        /// The index of the write that created the record.
        "CreateIndex" (always) create_index: u64,
        /// The index of the last write that changed the record.
        "ModifyIndex" (always) modify_index: u64 => with_modify_index,
    }
}

impl Node {
    /// A local node with no ID.
    pub fn new(name: impl Into<String>, address: impl Into<String>) -> Self {
        Self { name: name.into(), address: address.into(), ..Self::default() }
    }
}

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
    fn read(from: &mut dyn Input) -> Read<Self> {
        match from.text()?.as_str() {
            "" => Ok(None),
            text => text.parse().map(Some).map_err(Error::custom),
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

record! {
    /// Where a node or an instance runs, in a cloud provider's terms.
    pub struct Locality {
        /// The region, such as `us-west-1`.
        "Region" region: String,
        /// The zone within the region.
        "Zone" zone: String,
    }
}

impl Locality {
    /// A zone of a region.
    pub fn new(region: impl Into<String>, zone: impl Into<String>) -> Self {
        Self { region: region.into(), zone: zone.into() }
    }
}

impl Part for Locality {}
