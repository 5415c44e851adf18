//! The certificates that the mesh trusts: its own authority's, and its peers'.

use serde::{Deserialize, Serialize};

use super::{Secret, Timestamp};

/// The roots of the mesh's certificate authority. Its JSON is the answer of `/v1/connect/ca/roots`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct CaRoots {
    /// The root that signs new leaves.
    #[serde(rename = "ActiveRootID")]
    pub active_root_id: String,
    /// The host of every SPIFFE ID in the mesh.
    pub trust_domain: String,
    /// Every root that is still trusted.
    pub roots: Vec<CaRoot>,
}

impl CaRoots {
    /// The first of `roots` becomes the active one.
    pub fn new(trust_domain: impl Into<String>, mut roots: Vec<CaRoot>) -> Self {
        roots.iter_mut().enumerate().for_each(|(position, root)| root.active = position == 0);
        let active_root_id = roots.first().map(|root| root.id.clone()).unwrap_or_default();
        Self { active_root_id, trust_domain: trust_domain.into(), roots }
    }
}

/// One root certificate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct CaRoot {
    /// Tells the root from the others.
    #[serde(rename = "ID")]
    pub id: String,
    /// The certificate.
    #[serde(rename = "RootCert")]
    pub pem: String,
    /// When it becomes valid.
    pub not_before: Timestamp,
    /// When it expires.
    pub not_after: Timestamp,
    /// Whether it signs new leaves.
    pub active: bool,
}

impl CaRoot {
    /// A root that is valid for the given time.
    pub fn new(
        id: impl Into<String>,
        pem: impl Into<String>,
        not_before: Timestamp,
        not_after: Timestamp,
    ) -> Self {
        Self { id: id.into(), pem: pem.into(), not_before, not_after, active: false }
    }
}

/// What the built-in certificate authority keeps in the catalog. An [`Apply`](crate::Apply) only
/// carries it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Authority {
    /// The roots.
    pub(crate) roots: CaRoots,
    /// The active root's private key, in PEM.
    pub(crate) signing_key: Secret,
    /// A root that is published, and does not sign yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) next: Option<NextRoot>,
    /// The index of the write that created the record.
    pub(crate) create_index: u64,
    /// The index of the last write that changed the record.
    pub(crate) modify_index: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct NextRoot {
    #[serde(rename = "ID")]
    pub(crate) id: String,
    pub(crate) signing_key: Secret,
    pub(crate) signs_from: Timestamp,
}

/// The roots that a peer's certificates are checked against.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct TrustBundle {
    /// Our name for the peer.
    #[serde(rename = "PeerName")]
    pub peer: String,
    /// The host of the peer's SPIFFE IDs.
    pub trust_domain: String,
    /// The peer's root certificates.
    #[serde(rename = "RootPEMs")]
    pub root_pems: Vec<String>,
    /// The peer's partition that the exports come from.
    pub exported_partition: String,
    /// The index of the write that created the record.
    pub create_index: u64,
    /// The index of the last write that changed the record.
    pub modify_index: u64,
}

impl TrustBundle {
    /// A bundle for the peer's default partition.
    pub fn new(
        peer: impl Into<String>,
        trust_domain: impl Into<String>,
        root_pems: Vec<String>,
    ) -> Self {
        Self {
            peer: peer.into(),
            trust_domain: trust_domain.into(),
            root_pems,
            exported_partition: "default".to_owned(),
            ..Self::default()
        }
    }
}
