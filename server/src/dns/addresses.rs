//! Who has each address, for reverse lookups. The catalog has no such index, as every write would
//! pay for it. This one follows its tables, from the first such lookup on.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use watchpost::store::Follower;
use watchpost::tables::{INSTANCES, Instance, NODES};
use watchpost::{Catalog, Node};

/// Nodes sort first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Node(String),
    Instance { service: String, node: String, id: String },
}

pub struct Addresses {
    nodes: Follower<Arc<Node>>,
    instances: Follower<Instance>,
    held: BTreeSet<(IpAddr, Holder)>,
}

impl Addresses {
    pub fn new(catalog: &Catalog) -> Self {
        Self {
            nodes: catalog.follow(&NODES),
            instances: catalog.follow(&INSTANCES),
            held: BTreeSet::new(),
        }
    }

    pub fn catch_up(&mut self) {
        follow(&mut self.nodes, &mut self.held, |node| {
            let is_home = node.peer.is_empty() && node.partition.is_empty();
            Some((node.address.parse().ok().filter(|_| is_home)?, Holder::Node(node.name.clone())))
        });
        follow(&mut self.instances, &mut self.held, |Instance { node, service: it, .. }| {
            let is_home = it.peer.is_empty() && it.partition.is_empty() && it.namespace.is_empty();
            let address = it.address.parse().ok().filter(|_| is_home)?;
            Some((
                address,
                Holder::Instance {
                    service: it.name.clone(),
                    node: node.clone(),
                    id: it.id.clone(),
                },
            ))
        });
    }

    pub fn holders(&self, address: IpAddr) -> impl Iterator<Item = &Holder> {
        let from = self.held.range((address, Holder::Node(String::new()))..);
        from.take_while(move |(it, _)| *it == address).map(|(_, holder)| holder)
    }
}

fn follow<R: PartialEq + 'static>(
    table: &mut Follower<R>,
    held: &mut BTreeSet<(IpAddr, Holder)>,
    entry: impl Fn(&R) -> Option<(IpAddr, Holder)>,
) {
    for change in table.recv_timeout(Duration::ZERO).ok().flatten().unwrap_or_default() {
        change.before().and_then(|row| entry(row)).map(|old| held.remove(&old));
        held.extend(change.after().and_then(|row| entry(row)));
    }
}
