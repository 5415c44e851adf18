//! Nodes, the service instances on them, their health checks, and services' virtual IPs.

pub(super) mod admit;
mod changes;
mod query;
mod virtual_ips;
mod write;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use watchpost_store::{Folded, Index, Table, UniqueIndex};

pub(crate) use self::changes::{InstanceChange, instance_changes};
pub(super) use self::query::distinct_names;
pub use self::query::{NodeInfo, NodeServices};
pub(super) use self::virtual_ips::VIRTUAL_IP_SCHEMA;
pub use self::virtual_ips::VirtualIp;
pub(super) use self::write::prepare_operations;
use super::writer::Touched;
use super::{PlaceKey, Placed, Schema, stamped};
use crate::model::{Check, Node, NodeId, Service, ServiceKind};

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

impl From<Instance> for Touched {
    fn from(Instance { node, service }: Instance) -> Self {
        Self::Instance { node, service }
    }
}

stamped!(Node, Service, Check);

/// The key of a node: its place and its name.
pub type NodeKey = (PlaceKey, Folded);

/// The key of an instance or a check: its place, its node's name and its ID.
pub type OnNodeKey = (PlaceKey, Folded, Folded);

/// The nodes, those of peers included.
pub static NODES: Table<Arc<Node>, NodeKey> =
    Table::new("nodes", |node| (node.place(), &node.name));

/// By peer and ID.
static NODE_BY_ID: UniqueIndex<Arc<Node>, (Folded, u128)> =
    UniqueIndex::optional(&NODES, "id", |node| Some((&*node.peer, node.id.map(NodeId::as_u128)?)));

/// The service instances, those of peers included.
pub static INSTANCES: Table<Instance, OnNodeKey> =
    Table::new("services", |it| (it.service.place(), &it.node, &it.service.id));

/// In all namespaces.
pub(super) static INSTANCES_BY_NODE: Index<Instance, (PlaceKey, Folded)> =
    Index::new(&INSTANCES, "node", |it| (it.service.place().of_nodes(), &it.node));

pub(super) static INSTANCES_BY_NAME: Index<Instance, (PlaceKey, Folded)> =
    Index::new(&INSTANCES, "name", |it| (it.service.place(), &it.service.name));

static TYPICAL_BY_NAME: Index<Instance, (PlaceKey, Folded)> =
    Index::optional(&INSTANCES, "typical", |it| {
        (it.service.kind == ServiceKind::Typical).then(|| (it.service.place(), &*it.service.name))
    });

static INSTANCES_BY_CONNECT_NAME: Index<Instance, (PlaceKey, Folded)> =
    Index::optional(&INSTANCES, "connect", |it| {
        Some((it.service.place(), it.service.connect_name()?))
    });

static INSTANCES_BY_KIND: Index<Instance, (PlaceKey, Folded)> =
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

static CHECKS_BY_SERVICE: Index<Arc<Check>, (PlaceKey, Folded)> =
    Index::optional(&CHECKS, "service", |check| {
        (!check.service_id.is_empty()).then(|| (check.place(), &*check.service_name))
    });

static CHECKS_BY_STATUS: Index<Arc<Check>, (PlaceKey, u8)> =
    Index::new(&CHECKS, "status", |check| (check.place(), check.status as u8));

pub(super) static SCHEMA: Schema = Schema {
    tables: &[&NODES, &INSTANCES, &CHECKS],
    indexes: &[
        &NODE_BY_ID,
        &INSTANCES_BY_NODE,
        &INSTANCES_BY_NAME,
        &INSTANCES_BY_CONNECT_NAME,
        &INSTANCES_BY_KIND,
        &TYPICAL_BY_NAME,
        &CHECKS_BY_OWNER,
        &CHECKS_BY_SERVICE,
        &CHECKS_BY_STATUS,
    ],
};
