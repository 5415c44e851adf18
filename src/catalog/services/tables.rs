//! The tables of nodes, instances and checks, and their indexes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use watchpost_store::{Folded, Index, Table, UniqueIndex, View};

use crate::catalog::writer::Touched;
use crate::catalog::{Place, PlaceKey, Placed, stamped};
use crate::model::{Check, CheckStatus, Node, NodeId, Service, ServiceKind};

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
pub(in crate::catalog) static NODE_BY_ID: UniqueIndex<Arc<Node>, (Folded, u128)> =
    UniqueIndex::optional(&NODES, "id", |node| Some((&*node.peer, node.id.map(NodeId::as_u128)?)));

/// The service instances, those of peers included.
pub static INSTANCES: Table<Instance, OnNodeKey> =
    Table::new("services", |it| (it.service.place(), &it.node, &it.service.id));

/// Only those outside the default namespace. The primary key finds the others.
pub(super) static OTHER_INSTANCES_BY_NODE: Index<Instance, (PlaceKey, Folded)> =
    Index::optional(&INSTANCES, "node", |it| {
        (!it.service.namespace.is_empty()).then(|| (it.service.place().of_nodes(), &*it.node))
    });

/// In all namespaces.
pub(in crate::catalog) fn instances_on<'s, 'w>(
    view: View<'s, 'w>,
    place: Place<'_>,
    node: &str,
) -> impl Iterator<Item = &'s Instance> + use<'s, 'w> {
    let key = (place.of_nodes(), node);
    view.under(&INSTANCES, key).chain(view.list(&OTHER_INSTANCES_BY_NODE, key))
}

pub(super) static INSTANCES_BY_CONNECT_NAME: Index<Instance, (PlaceKey, Folded)> =
    Index::optional(&INSTANCES, "connect", |it| {
        Some((it.service.place(), it.service.connect_name()?))
    });

/// Proxies and gateways alone.
pub(super) static INSTANCES_BY_KIND: Index<Instance, (PlaceKey, u8)> =
    Index::optional(&INSTANCES, "kind", |it| {
        let kind = it.service.kind;
        (kind != ServiceKind::Typical).then(|| (it.service.place(), kind as u8))
    });

/// The checks of nodes and of instances, those of peers included.
pub static CHECKS: Table<Arc<Check>, OnNodeKey> =
    Table::new("checks", |check| (check.place(), &check.node, &check.id));

/// A node's own checks bear on every namespace, so they are all filed in the node's place. An
/// instance's are found in its [joined row](super::Joined).
pub(super) static CHECKS_BY_NODE: Index<Arc<Check>, NodeKey> =
    Index::optional(&CHECKS, "node", |check| {
        check.service_id.is_empty().then(|| (check.place().of_nodes(), &*check.node))
    });

pub(super) static CHECKS_BY_SERVICE: Index<Arc<Check>, (PlaceKey, Folded)> =
    Index::optional(&CHECKS, "service", |check| {
        (!check.service_id.is_empty()).then(|| (check.place(), &*check.service_name))
    });

/// Without those that pass, which are nearly all.
pub(super) static CHECKS_BY_STATUS: Index<Arc<Check>, (PlaceKey, u8)> =
    Index::optional(&CHECKS, "status", |check| {
        (check.status != CheckStatus::Passing).then(|| (check.place(), check.status as u8))
    });
