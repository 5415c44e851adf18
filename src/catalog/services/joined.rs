//! Each instance with its node and checks, joined when they are written and not when they are read.
//!
//! A node's own checks are one row apart, so that their changes rewrite none of its instances.

use std::collections::HashSet;
use std::hint::black_box;
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_store::for_hosts::{checkpoint, get_each, insert_new};
use watchpost_store::{Folded, Index, Table, Txn, View};

use super::tables::{CHECKS_BY_OWNER, INSTANCES, NODES, instances_on};
use super::variants::digest;
use crate::catalog::writer::Touched;
use crate::catalog::{Place, PlaceKey, Placed, Writer, written};
use crate::model::{Check, Node, Service, ServiceHealth, folded, same_name};

/// How many rows are read together. More would not stay in the cache.
pub(in crate::catalog) const BATCH: usize = 128;

type Checks = SmallVec<[Arc<Check>; 1]>;

/// An instance, its node and its own checks.
#[derive(Clone, PartialEq)]
pub(in crate::catalog) struct Joined {
    pub(in crate::catalog) node: Arc<Node>,
    pub(in crate::catalog) service: Arc<Service>,
    own_checks: Checks,
    node_digest: NodeDigest,
}

/// Stands for a node's key, so that finding its checks does not have to wait for the node. It is in
/// halves, since a `u128` would pad each row.
type NodeDigest = (u64, u64);

/// A row of a health query, before it is copied out.
#[derive(Clone, Copy)]
pub(in crate::catalog) struct Whole<'s> {
    pub(in crate::catalog) joined: &'s Joined,
    node_checks: &'s [Arc<Check>],
}

/// A place, a service's name, a node's name and an instance's ID.
type JoinedKey = (PlaceKey, Folded, Folded, Folded);

pub(in crate::catalog) static JOINED: Table<Joined, JoinedKey> =
    Table::new("joined-instances", |it| {
        (it.service.place(), &it.service.name, &it.node.name, &it.service.id)
    });

/// Under the name that the mesh reaches, in place of the service's own.
pub(super) static JOINED_BY_CONNECT_NAME: Index<Joined, JoinedKey> =
    Index::optional(&JOINED, "connect", |it| {
        let name = it.service.connect_name()?;
        Some((it.service.place(), name, &*it.node.name, &*it.service.id))
    });

/// A node that has no checks has no row.
pub(super) static NODE_CHECKS: Table<(NodeDigest, Checks), NodeDigest> =
    Table::new("node-checks", |(node, _)| *node);

impl Joined {
    pub(super) fn of<'s>(view: View<'s, '_>, node: &str, service: &Service) -> Option<&'s Self> {
        view.get(&JOINED, (service.place(), &service.name, node, &service.id))
    }

    pub(in crate::catalog) fn whole<'s>(&'s self, view: View<'s, '_>) -> Whole<'s> {
        Whole::new(self, view.get(&NODE_CHECKS, self.node_digest))
    }

    fn new(view: View<'_, '_>, node: &Arc<Node>, service: &Arc<Service>) -> Self {
        let own_checks = checks_of(view, service.place(), &node.name, &service.id);
        let node_digest = digest_of(node.place(), &node.name);
        Self { node: Arc::clone(node), service: Arc::clone(service), own_checks, node_digest }
    }
}

impl<'s> Whole<'s> {
    /// As [`Joined::whole`] for a batch, whose records it also brings into the cache.
    pub(in crate::catalog) fn of_each(view: View<'s, '_>, rows: &[&'s Joined]) -> Vec<Self> {
        warm(rows, |row| {
            let own_checks = row.own_checks.iter().map(Arc::strong_count).sum::<usize>();
            Arc::strong_count(&row.service) + Arc::strong_count(&row.node) + own_checks
        });
        let keys = rows.iter().map(|row| row.node_digest);
        let found = get_each(view, &NODE_CHECKS, keys).into_iter().zip(rows);
        let wholes = Vec::from_iter(found.map(|(checks, joined)| Self::new(joined, checks)));
        warm(&wholes, |row| row.node_checks.iter().map(Arc::strong_count).sum());
        wholes
    }

    fn new(joined: &'s Joined, node_checks: Option<&'s (NodeDigest, Checks)>) -> Self {
        Self { joined, node_checks: node_checks.map_or(&[], |(_, checks)| checks) }
    }

    /// The node's, then the instance's.
    pub(in crate::catalog) fn checks(self) -> impl Iterator<Item = &'s Arc<Check>> {
        self.node_checks.iter().chain(&self.joined.own_checks)
    }

    pub(in crate::catalog) fn to_health(self) -> ServiceHealth {
        let (node, service) = (Arc::clone(&self.joined.node), Arc::clone(&self.joined.service));
        ServiceHealth::new(node, service, self.checks().cloned().collect())
    }
}

/// Reads what the next step needs of each row. In so short a loop the cache misses overlap, where
/// each lookup or atomic update would wait for the last.
fn warm<T: Copy>(rows: &[T], read: impl Fn(T) -> usize) {
    black_box(rows.iter().copied().map(read).sum::<usize>());
}

fn digest_of(place: Place<'_>, node: &str) -> NodeDigest {
    let whole = digest(&[place.peer, place.partition, node].map(folded));
    ((whole >> 64) as u64, whole as u64)
}

/// `None` if it has none.
fn checks_of_node(
    view: View<'_, '_>,
    place: Place<'_>,
    node: &str,
) -> Option<(NodeDigest, Checks)> {
    let checks = checks_of(view, place, node, "");
    (!checks.is_empty()).then(|| (digest_of(place, node), checks))
}

fn checks_of(view: View<'_, '_>, place: Place<'_>, node: &str, service_id: &str) -> Checks {
    view.list(&CHECKS_BY_OWNER, (place, node, service_id)).cloned().collect()
}

fn rows_on<'s>(view: View<'s, '_>, node: &'s Arc<Node>) -> impl Iterator<Item = Joined> {
    instances_on(view, node.place(), &node.name).map(move |it| Joined::new(view, node, &it.service))
}

pub(super) fn fill(txn: &mut Txn<'_>) {
    let loaded = checkpoint(txn);
    let view = loaded.view();
    let of_nodes = view.all(&NODES).filter_map(|it| checks_of_node(view, it.place(), &it.name));
    written(insert_new(txn, &NODE_CHECKS, of_nodes));
    written(insert_new(txn, &JOINED, view.all(&NODES).flat_map(|node| rows_on(view, node))));
}

/// What one command has joined so far, by the addresses of the stored records.
#[derive(Default)]
struct Done {
    nodes: HashSet<*const Node>,
    node_checks: HashSet<*const Node>,
    services: HashSet<*const Service>,
}

impl Writer<'_> {
    /// Brings the joined rows up to date, each once however many of its records were touched.
    pub(super) fn rejoin(&mut self, touched: &[Touched]) {
        let mut done = Done::default();
        for touched in touched {
            match touched {
                Touched::Node(node) => self.rejoin_node(node, &mut done),
                Touched::Instance { node, service } => {
                    let now = self.rejoin_instance(service.place(), node, &service.id, &mut done);
                    if now.is_none_or(|now| !same_name(&now.name, &service.name)) {
                        let key = (service.place(), &*service.name, &**node, &*service.id);
                        written(self.txn.delete(&JOINED, key));
                    }
                }
                Touched::Check(check) if check.service_id.is_empty() => {
                    self.rejoin_node_checks(check.place().of_nodes(), &check.node, &mut done);
                }
                Touched::Check(check) => {
                    self.rejoin_instance(check.place(), &check.node, &check.service_id, &mut done);
                }
            }
        }
    }

    fn rejoin_node(&mut self, node: &Node, done: &mut Done) {
        let stored = self.view().get(&NODES, (node.place(), &node.name));
        let Some(node) = stored.filter(|it| done.nodes.insert(Arc::as_ptr(it))) else { return };
        for row in Vec::from_iter(rows_on(self.view(), node)) {
            if done.services.insert(Arc::as_ptr(&row.service)) {
                written(self.txn.put(&JOINED, row));
            }
        }
    }

    fn rejoin_node_checks(&mut self, place: Place<'_>, node: &str, done: &mut Done) {
        let stored = self.view().get(&NODES, (place, node));
        if stored.is_some_and(|it| !done.node_checks.insert(Arc::as_ptr(it))) {
            return;
        }
        match checks_of_node(self.view(), place, node) {
            Some(row) => written(self.txn.put(&NODE_CHECKS, row)),
            None => written(self.txn.delete(&NODE_CHECKS, digest_of(place, node))),
        };
    }

    /// Returns the stored instance.
    fn rejoin_instance(
        &mut self,
        place: Place<'_>,
        node: &str,
        id: &str,
        done: &mut Done,
    ) -> Option<Arc<Service>> {
        let view = self.view();
        let service = Arc::clone(&view.get(&INSTANCES, (place, node, id))?.service);
        if done.services.insert(Arc::as_ptr(&service)) {
            let row = Joined::new(view, view.get(&NODES, (place.of_nodes(), node))?, &service);
            written(self.txn.put(&JOINED, row));
        }
        Some(service)
    }
}
