//! The record of a relationship with another cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::{Secret, SecretHash, Timestamp};
use crate::model::InvalidRecord;
use crate::model::json::keywords;

/// A relationship with another cluster. One side issued a token, and the other dials it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
#[non_exhaustive]
pub struct Peering {
    /// A UUID, which tells it from earlier peerings of the same name.
    #[serde(rename = "ID")]
    pub id: String,
    /// Our name for the peer: the scope of its imports, and the consumer in `exported-services`.
    pub name: String,
    /// Free-form labels.
    pub meta: BTreeMap<String, String>,
    /// As stored, it is never active, failing or suspended: a status has those.
    pub state: PeeringState,
    /// When it was marked for deletion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<Timestamp>,
    /// The peer's datacenter, once it is known.
    pub peer_datacenter: String,
    /// On the side that dials, the peer's ID for the peering; otherwise empty, as are the rest.
    #[serde(rename = "PeerID")]
    pub peer_id: String,
    /// The roots that the peer's servers are checked against.
    #[serde(rename = "PeerCAPems")]
    pub peer_ca_pems: Vec<String>,
    /// The name in their certificates; empty if it is the host that is dialled.
    pub peer_server_name: String,
    /// Their addresses, which the peer keeps up to date.
    pub peer_server_addresses: Vec<String>,
    /// Addresses to dial in place of those, such as a load balancer's.
    pub manual_server_addresses: Vec<String>,
    /// It came in another cluster's snapshot, and has not been resumed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) suspended: bool,
    /// The index of the write that created the record.
    pub create_index: u64,
    /// The index of the last write that changed the record.
    pub modify_index: u64,
}

impl Peering {
    /// Whether this side dials the other.
    pub fn dials(&self) -> bool {
        !self.peer_id.is_empty()
    }

    /// Whether neither side has ended it.
    pub fn is_live(&self) -> bool {
        !matches!(self.state, PeeringState::Deleting | PeeringState::Terminated)
    }

    pub(crate) fn addresses(&self) -> &[String] {
        match &*self.manual_server_addresses {
            [] => &self.peer_server_addresses,
            manual => manual,
        }
    }
}

keywords! {
    /// Where a peering is in its life.
    #[derive(Default)]
    pub enum PeeringState as "peering state" {
        /// A token was issued, and the peer has not connected.
        #[default]
        Pending = "PENDING",
        /// A token was taken, and the stream is being opened.
        Establishing = "ESTABLISHING",
        /// The stream is up.
        Active = "ACTIVE",
        /// The stream was lost, or cannot be opened. The imports stay.
        Failing = "FAILING",
        /// It came in a snapshot, and neither dials nor answers until it is resumed. The imports stay.
        Suspended = "SUSPENDED",
        /// It was deleted here. The record goes once the imports have.
        Deleting = "DELETING",
        /// The peer deleted it. The imports go, and the record stays.
        Terminated = "TERMINATED",
    }
}

/// Kept apart from the record, so that no query can give them away.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct PeeringSecrets {
    pub(crate) peering: String,
    /// The token's, which can be exchanged once.
    pub(crate) establishment: Option<SecretHash>,
    /// What it was exchanged for, until a stream has been opened with it.
    pub(crate) pending: Option<SecretHash>,
    pub(crate) active: Option<SecretHash>,
    /// What the side that dials presents.
    pub(crate) dialling: Option<Secret>,
    /// On the side that is dialled, the other's ID for the peering, if it has given one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) dialler: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) hold: Option<Hold>,
    /// The record of a deleted peering, while its peer may not know.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) untold: Option<Box<Peering>>,
}

/// Why a peer that came back with a new token may not change its imports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Hold {
    /// It has another ID for the peering than it had.
    Changed,
    /// There are no two IDs to compare, so only its trust domain can vouch for it.
    Unproven,
}

impl SecretHash {
    /// Takes as long whether or not they match.
    pub(crate) fn is(self, stored: Option<Self>) -> bool {
        stored.is_some_and(|stored| self.0.ct_eq(&stored.0).into())
    }
}
