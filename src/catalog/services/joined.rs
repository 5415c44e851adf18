//! Each instance with its node and checks, joined when they are written and not when they are read.
//!
//! A node's own checks are one row apart, so that their changes rewrite none of its instances.

use std::hint::black_box;
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_store::for_hosts::{checkpoint, get_each, insert_new};
use watchpost_store::{Folded, Index, Table, Txn, View};

use super::digest::digest_of_names;
use super::prefetch;
use super::tables::{CHECKS, CHECKS_BY_NODE, INSTANCES, NODES, instances_on};
use crate::catalog::{Place, PlaceKey, Placed, written};
use crate::model::{Check, Node, Service, ServiceHealth, compare_names};

/// How many rows are read together. More would not stay in the cache.
pub(super) const BATCH: usize = 128;

/// In key order.
pub(super) type Checks = SmallVec<[Arc<Check>; 1]>;

/// An instance, its node and its own checks.
#[derive(Clone, PartialEq)]
pub(in crate::catalog) struct Joined {
    pub(in crate::catalog) node: Arc<Node>,
    pub(in crate::catalog) service: Arc<Service>,
    pub(super) own_checks: Checks,
    node_digest: NodeDigest,
}

/// Stands for a node's key, so that finding its checks does not have to wait for the node. It is in
/// halves, since a `u128` would pad each row.
type NodeDigest = (u64, u64);

/// A row of a health query, before it is copied out.
#[derive(Clone, Copy)]
pub(in crate::catalog) struct Whole<'s> {
    pub(in crate::catalog) joined: &'s Joined,
    pub(super) node_checks: &'s [Arc<Check>],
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

    pub(super) fn new(node: &Arc<Node>, service: &Arc<Service>, own_checks: Checks) -> Self {
        let node_digest = digest_of(node.place(), &node.name);
        Self { node: Arc::clone(node), service: Arc::clone(service), own_checks, node_digest }
    }
}

impl Drop for Joined {
    /// A restore frees every record from here, when none is in the cache.
    fn drop(&mut self) {
        if Arc::strong_count(&self.service) == 1 {
            prefetch::record(&self.service);
            self.own_checks.iter().for_each(prefetch::record);
            prefetch::texts_of_instance(&self.service, &self.own_checks);
        }
    }
}

impl<'s> Whole<'s> {
    /// As [`Joined::whole`] for a batch, whose records it also brings into the cache.
    pub(super) fn of_each(view: View<'s, '_>, rows: &[&'s Joined]) -> Vec<Self> {
        warm(rows, |row| {
            let own_checks = row.own_checks.iter().map(Arc::strong_count).sum::<usize>();
            Arc::strong_count(&row.service) + Arc::strong_count(&row.node) + own_checks
        });
        let wholes = Self::look_up(view, rows);
        warm(&wholes, |row| row.node_checks.iter().map(Arc::strong_count).sum());
        wholes
    }

    /// As [`of_each`](Self::of_each), without reading the records.
    pub(in crate::catalog) fn look_up(view: View<'s, '_>, rows: &[&'s Joined]) -> Vec<Self> {
        let found = get_each(view, &NODE_CHECKS, rows.iter().map(|row| row.node_digest));
        found.into_iter().zip(rows).map(|(checks, joined)| Self::new(joined, checks)).collect()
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
pub(super) fn warm<T: Copy>(rows: &[T], read: impl Fn(T) -> usize) {
    black_box(rows.iter().copied().map(read).sum::<usize>());
}

pub(super) fn digest_of(place: Place<'_>, node: &str) -> NodeDigest {
    let whole = digest_of_names(&[place.peer, place.partition, node]);
    ((whole >> 64) as u64, whole as u64)
}

/// The checks of one instance, or with an empty ID a node's own, from every namespace. Within a
/// command, ask its [writer](crate::catalog::Writer::checks_of).
pub(super) fn checks_of<'s>(
    view: View<'s, '_>,
    place: Place<'_>,
    node: &str,
    id: &str,
) -> &'s [Arc<Check>] {
    if id.is_empty() {
        return view.get(&NODE_CHECKS, digest_of(place, node)).map_or(&[], |(_, checks)| checks);
    }
    let instance = view.get(&INSTANCES, (place, node, id));
    let row = instance.and_then(|it| Joined::of(view, node, &it.service));
    row.map_or(&[], |row| &row.own_checks)
}

/// `None` if it has none.
pub(super) fn node_checks_row(
    view: View<'_, '_>,
    place: Place<'_>,
    node: &str,
) -> Option<(NodeDigest, Checks)> {
    let checks: Checks = view.list(&CHECKS_BY_NODE, (place, node)).cloned().collect();
    (!checks.is_empty()).then(|| (digest_of(place, node), checks))
}

pub(super) fn fill(txn: &mut Txn<'_>) {
    let loaded = checkpoint(txn);
    let view = loaded.view();
    let of_nodes = view.all(&NODES).filter_map(|it| node_checks_row(view, it.place(), &it.name));
    written(insert_new(txn, &NODE_CHECKS, of_nodes));
    written(insert_new(txn, &JOINED, view.all(&NODES).flat_map(|node| join_anew(view, node))));
}

/// A node's rows, from the saved tables alone.
fn join_anew(view: View<'_, '_>, node: &Arc<Node>) -> Vec<Joined> {
    let node_digest = digest_of(node.place(), &node.name);
    let services =
        Vec::from_iter(instances_on(view, node.place(), &node.name).map(|it| &it.service));
    warm(&services, |it| Arc::strong_count(it) + it.id.len() + it.name.len() + it.namespace.len());
    let mut rows = Vec::from_iter(services.into_iter().map(|service| Joined {
        node: Arc::clone(node),
        service: Arc::clone(service),
        own_checks: Checks::new(),
        node_digest,
    }));
    for namespace in rows.chunk_by_mut(|a, b| a.service.place().is_same(b.service.place())) {
        let checks =
            Vec::from_iter(view.under(&CHECKS, (namespace[0].service.place(), &*node.name)));
        warm(&checks, |it| Arc::strong_count(it) + it.service_id.len());
        for check in checks {
            let order = |row: &Joined| compare_names(&row.service.id, &check.service_id);
            if let Ok(owner) = namespace.binary_search_by(order) {
                namespace[owner].own_checks.push(Arc::clone(check));
            }
        }
    }
    rows
}
