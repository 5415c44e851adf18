//! Every table and index of the catalog.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use watchpost_store::{Folded, Index, Key, StoreBuilder, Table, UniqueIndex};

use super::counters::COUNTERS;
use super::entries::{
    ENTRIES, ENTRIES_BY_EXPORT, ENTRIES_BY_LEGACY_ID, ENTRIES_BY_REFERENCE, ENTRIES_BY_SOURCE,
};
use super::legacy::{LEGACY, LEGACY_BY_NAMES, LEGACY_BY_SOURCE};
use super::peerings::{PEERING_BY_ID, PEERING_SECRETS, PEERINGS};
use super::place::{PlaceKey, Placed};
use super::virtual_ips::{FREE_VIRTUAL_IPS, VIRTUAL_IP_BY_ADDRESS, VIRTUAL_IPS};
use crate::model::{Authority, Check, Node, NodeId, Service, ServiceKind, Token, TrustBundle};

/// A service on a node. The record itself does not name its node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Instance {
    /// The node's name.
    pub node: String,
    /// The record.
    pub service: Arc<Service>,
}

/// A place that holds a record, for wildcards to range over.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct KnownPlace {
    pub(super) peer: String,
    pub(super) partition: String,
    pub(super) namespace: String,
}

/// A setting of the whole catalog, such as a flag that a migration has finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct SystemMetadata {
    /// The name, which is unique when case is ignored.
    pub key: String,
    /// The value.
    pub value: String,
    /// The index of the write that created the record.
    pub create_index: u64,
    /// The index of the last write that changed the record.
    pub modify_index: u64,
}

pub(super) static PLACES: Table<KnownPlace, (Folded, Folded, Folded)> =
    Table::new("scopes", |known| (&known.peer, &known.partition, &known.namespace));

/// The key of a node: its place and its name.
pub type NodeKey = (PlaceKey, Folded);

/// The key of an instance or a check: its place, its node's name and its ID.
pub type OnNodeKey = (PlaceKey, Folded, Folded);

/// The nodes, those of peers included.
pub static NODES: Table<Arc<Node>, NodeKey> =
    Table::new("nodes", |node| (node.place(), &node.name));

/// By peer and ID.
pub(super) static NODE_BY_ID: UniqueIndex<Arc<Node>, (Folded, u128)> =
    UniqueIndex::optional(&NODES, "id", |node| Some((&*node.peer, node.id.map(NodeId::as_u128)?)));

/// The service instances, those of peers included.
pub static INSTANCES: Table<Instance, OnNodeKey> =
    Table::new("services", |it| (it.service.place(), &it.node, &it.service.id));

/// In all namespaces.
pub(super) static INSTANCES_BY_NODE: Index<Instance, (PlaceKey, Folded)> =
    Index::new(&INSTANCES, "node", |it| (it.service.place().of_nodes(), &it.node));

pub(super) static INSTANCES_BY_NAME: Index<Instance, (PlaceKey, Folded)> =
    Index::new(&INSTANCES, "name", |it| (it.service.place(), &it.service.name));

pub(super) static TYPICAL_BY_NAME: Index<Instance, (PlaceKey, Folded)> =
    Index::optional(&INSTANCES, "typical", |it| {
        (it.service.kind == ServiceKind::Typical).then(|| (it.service.place(), &*it.service.name))
    });

pub(super) static INSTANCES_BY_CONNECT_NAME: Index<Instance, (PlaceKey, Folded)> =
    Index::optional(&INSTANCES, "connect", |it| {
        Some((it.service.place(), it.service.connect_name()?))
    });

pub(super) static INSTANCES_BY_KIND: Index<Instance, (PlaceKey, Folded)> =
    Index::new(&INSTANCES, "kind", |it| (it.service.place(), it.service.kind.as_str()));

/// The checks of nodes and of instances, those of peers included.
pub static CHECKS: Table<Arc<Check>, OnNodeKey> =
    Table::new("checks", |check| (check.place(), &check.node, &check.id));

/// By place, node and service ID. A node's own checks bear on every namespace, so they are all
/// filed in the node's place, under the empty ID.
pub(super) static CHECKS_BY_OWNER: Index<Arc<Check>, (PlaceKey, Folded, Folded)> =
    Index::new(&CHECKS, "owner", |check| match &*check.service_id {
        "" => (check.place().of_nodes(), &check.node, ""),
        id => (check.place(), &check.node, id),
    });

pub(super) static CHECKS_BY_SERVICE: Index<Arc<Check>, (PlaceKey, Folded)> =
    Index::optional(&CHECKS, "service", |check| {
        (!check.service_id.is_empty()).then(|| (check.place(), &*check.service_name))
    });

pub(super) static CHECKS_BY_STATUS: Index<Arc<Check>, (PlaceKey, u8)> =
    Index::new(&CHECKS, "status", |check| (check.place(), check.status as u8));

pub(super) static SYSTEM_METADATA: Table<Arc<SystemMetadata>, Folded> =
    Table::new("system-metadata", |entry| &entry.key);

pub(super) static TOKENS: Table<Arc<Token>, Folded> = Table::new("tokens", |token| &token.name);

pub(super) static TOKEN_BY_SECRET: UniqueIndex<Arc<Token>, Option<[u8; 32]>> =
    UniqueIndex::new(&TOKENS, "secret", |token| token.secret_hash.map(|hash| hash.0));

/// It has one row at most.
pub(super) static AUTHORITY: Table<Arc<Authority>, String> = Table::new("authority", |_| "");

/// By partition, which is always the default one, and peer.
pub(super) static TRUST_BUNDLES: Table<Arc<TrustBundle>, (Folded, Folded)> =
    Table::new("trust-bundles", |bundle| ("", &bundle.peer));

/// What every table's rows can do.
pub(super) trait CatalogRow:
    Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<R: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static> CatalogRow for R {}

/// Work that must cover every table.
pub(super) trait TableVisitor {
    fn visit<R: CatalogRow, K: Key>(&mut self, table: &'static Table<R, K>);
}

/// The one list of tables, so that a new one cannot be left out of a restore or a saved snapshot.
pub(super) fn for_each_table(visitor: &mut impl TableVisitor) {
    visitor.visit(&NODES);
    visitor.visit(&INSTANCES);
    visitor.visit(&CHECKS);
    visitor.visit(&SYSTEM_METADATA);
    visitor.visit(&TOKENS);
    visitor.visit(&ENTRIES);
    visitor.visit(&VIRTUAL_IPS);
    visitor.visit(&FREE_VIRTUAL_IPS);
    visitor.visit(&AUTHORITY);
    visitor.visit(&TRUST_BUNDLES);
    visitor.visit(&LEGACY);
    visitor.visit(&PEERINGS);
    visitor.visit(&PEERING_SECRETS);
    visitor.visit(&PLACES);
    visitor.visit(&COUNTERS);
}

impl TableVisitor for StoreBuilder {
    fn visit<R: CatalogRow, K: Key>(&mut self, table: &'static Table<R, K>) {
        *self = std::mem::take(self).table(table);
    }
}

pub(super) fn add_tables(builder: StoreBuilder) -> StoreBuilder {
    let mut builder = builder
        .index(&NODE_BY_ID)
        .index(&INSTANCES_BY_NODE)
        .index(&INSTANCES_BY_NAME)
        .index(&INSTANCES_BY_CONNECT_NAME)
        .index(&INSTANCES_BY_KIND)
        .index(&TYPICAL_BY_NAME)
        .index(&LEGACY_BY_NAMES)
        .index(&LEGACY_BY_SOURCE)
        .index(&PEERING_BY_ID)
        .index(&VIRTUAL_IP_BY_ADDRESS)
        .index(&CHECKS_BY_OWNER)
        .index(&CHECKS_BY_SERVICE)
        .index(&CHECKS_BY_STATUS)
        .index(&ENTRIES_BY_REFERENCE)
        .index(&ENTRIES_BY_SOURCE)
        .index(&ENTRIES_BY_EXPORT)
        .index(&ENTRIES_BY_LEGACY_ID)
        .index(&TOKEN_BY_SECRET);
    for_each_table(&mut builder);
    builder
}
