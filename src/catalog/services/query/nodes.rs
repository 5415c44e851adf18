//! Queries for nodes, alone or with what is on them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::Serialize;

use crate::catalog::services::{CHECKS, INSTANCES, NODE_BY_ID, NODES};
use crate::catalog::{CatalogView, Counted, Indexed, Place, weight};
use crate::model::{Check, Node, NodeId, Service, same_name};

/// A node and its instances. Its JSON is the answer of `/v1/catalog/node-services`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct NodeServices {
    /// The node.
    pub node: Arc<Node>,
    /// Its instances, by ID.
    pub services: Vec<Arc<Service>>,
}

/// A node, its instances, and the checks of both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct NodeInfo {
    /// The node.
    #[serde(flatten)]
    pub node: Arc<Node>,
    /// Its instances, by ID.
    pub services: Vec<Arc<Service>>,
    /// The checks, by ID.
    pub checks: Vec<Arc<Check>>,
}

impl<'s> CatalogView<'s, '_> {
    /// All nodes.
    pub fn nodes(self) -> Indexed<Vec<Arc<Node>>> {
        self.nodes_from(|place| self.view.under(&NODES, (place,)))
    }

    /// The node with this name.
    pub fn node(self, name: &str) -> Indexed<Option<Arc<Node>>> {
        self.nodes_from(|place| self.view.get(&NODES, (place, name))).first()
    }

    /// The node with this ID.
    pub fn node_by_id(self, id: NodeId) -> Indexed<Option<Arc<Node>>> {
        self.nodes_from(|place| self.sole_node_among(place, id.as_u128()..=id.as_u128())).first()
    }

    /// A node and its instances, by its name or else by its ID. Two or more leading characters of
    /// the ID will do, if no other node's ID starts with them.
    pub fn node_services(self, name_or_id: &str) -> Indexed<Option<NodeServices>> {
        let found = self.across_partitions(|place, rows| {
            let mut node = self.view.get(&NODES, (place, name_or_id));
            let mut counters = Vec::new();
            if node.is_none() {
                counters.push(Counted::NodeExtinction);
                if let Some(ids) = ids_starting_with(name_or_id) {
                    counters.push(Counted::NodeIds);
                    node = self.sole_node_among(place, ids);
                }
            }
            counters.extend(node.map(|node| Counted::Node(&node.name)));
            rows.extend(node.filter(|node| self.selection.has_node(node)).map(|node| {
                NodeServices { node: Arc::clone(node), services: self.services_on(place, node) }
            }));
            self.highest(place, &counters)
        });
        found.first()
    }

    /// A node with all that is on it.
    pub fn node_info(self, name: &str) -> Indexed<Option<NodeInfo>> {
        self.info_from(|place| self.view.get(&NODES, (place, name))).first()
    }

    /// Every node with all that is on it.
    pub fn node_dump(self) -> Indexed<Vec<NodeInfo>> {
        self.info_from(|place| self.view.under(&NODES, (place,)))
    }

    fn spend_on_node(self, node: &Node) -> bool {
        self.allowance.is_none() || self.spend(weight(node.meta.len(), 0))
    }

    fn nodes_from<I>(self, find: impl Fn(Place<'s>) -> I) -> Indexed<Vec<Arc<Node>>>
    where
        I: IntoIterator<Item = &'s Arc<Node>>,
    {
        self.across_partitions(|place, rows| {
            let found = find(place).into_iter().take_while(|node| self.spend_on_node(node));
            rows.extend(found.filter(|node| self.selection.has_node(node)).cloned());
            self.highest(place, &[Counted::Nodes])
        })
    }

    fn info_from<I>(self, find: impl Fn(Place<'s>) -> I) -> Indexed<Vec<NodeInfo>>
    where
        I: IntoIterator<Item = &'s Arc<Node>>,
    {
        self.across_partitions(|nodes, rows| {
            let mut places = Vec::new();
            let index = self.each_namespace(nodes, &mut |place| {
                places.push(place);
                self.highest(place, &[Counted::Nodes, Counted::Services, Counted::Checks])
            });
            for node in find(nodes).into_iter().filter(|node| self.selection.has_node(node)) {
                let checks =
                    places.iter().flat_map(|&at| self.view.under(&CHECKS, (at, &*node.name)));
                let (services, checks) = (self.services_on(nodes, node), checks.cloned().collect());
                rows.push(NodeInfo { node: Arc::clone(node), services, checks });
            }
            index
        })
    }

    fn services_on(self, nodes: Place<'s>, node: &Node) -> Vec<Arc<Service>> {
        let mut services = Vec::new();
        self.each_namespace(nodes, &mut |place| {
            let all = self.view.under(&INSTANCES, (place, &*node.name)).map(|it| &it.service);
            let all = all.take_while(|service| self.spend_on_service(service));
            services.extend(all.filter(|service| self.selection.has_service(service)).cloned());
            0
        });
        services
    }

    fn sole_node_among(self, place: Place<'_>, ids: RangeInclusive<u128>) -> Option<&'s Arc<Node>> {
        let of_peer =
            self.view.range(&NODE_BY_ID, (place.peer, *ids.start())..=(place.peer, *ids.end()));
        let mut nodes = of_peer.filter(|node| same_name(&node.partition, place.partition));
        nodes.next().filter(|_| nodes.next().is_none())
    }
}

/// The IDs whose text starts with `prefix`, if that is two or more characters of an ID.
fn ids_starting_with(prefix: &str) -> Option<RangeInclusive<u128>> {
    let completed = |pattern: &str| {
        let id: NodeId = [prefix, pattern.get(prefix.len()..)?].concat().parse().ok()?;
        Some(id.as_u128())
    };
    let lowest = completed("00000000-0000-0000-0000-000000000000")?;
    let highest = completed("ffffffff-ffff-ffff-ffff-ffffffffffff")?;
    (prefix.len() >= 2).then_some(lowest..=highest)
}
