//! Each instance with its node and checks, joined when they are written and not when they are read.
//!
//! A node's own checks are one row apart, so that their changes rewrite none of its instances.

use std::collections::HashSet;
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_store::for_hosts::{checkpoint, insert_new};
use watchpost_store::{Folded, Index, Table, Txn, View};

use super::tables::{CHECKS_BY_OWNER, INSTANCES, NODES, NodeKey, instances_on};
use crate::catalog::writer::Touched;
use crate::catalog::{Place, PlaceKey, Placed, Writer, written};
use crate::model::{Check, Node, Service, ServiceHealth, same_name};

type Checks = SmallVec<[Arc<Check>; 1]>;

/// An instance, its node and its own checks.
#[derive(Clone, PartialEq)]
pub(in crate::catalog) struct Joined {
    pub(in crate::catalog) node: Arc<Node>,
    pub(in crate::catalog) service: Arc<Service>,
    own_checks: Checks,
}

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
pub(super) static NODE_CHECKS: Table<Checks, NodeKey> =
    Table::new("node-checks", |checks| (checks[0].place().of_nodes(), &checks[0].node));

impl Joined {
    pub(super) fn of<'s>(view: View<'s, '_>, node: &str, service: &Service) -> Option<&'s Self> {
        view.get(&JOINED, (service.place(), &service.name, node, &service.id))
    }

    pub(in crate::catalog) fn whole<'s>(&'s self, view: View<'s, '_>) -> Whole<'s> {
        let found = view.get(&NODE_CHECKS, (self.node.place(), &self.node.name));
        Whole { joined: self, node_checks: found.map_or(&[], |it| it) }
    }

    fn new(view: View<'_, '_>, node: &Arc<Node>, service: &Arc<Service>) -> Self {
        let own_checks = checks_of(view, service.place(), &node.name, &service.id);
        Self { node: Arc::clone(node), service: Arc::clone(service), own_checks }
    }
}

impl<'s> Whole<'s> {
    /// The node's, then the instance's.
    pub(in crate::catalog) fn checks(self) -> impl Iterator<Item = &'s Arc<Check>> {
        self.node_checks.iter().chain(&self.joined.own_checks)
    }

    pub(in crate::catalog) fn to_health(self) -> ServiceHealth {
        let (node, service) = (Arc::clone(&self.joined.node), Arc::clone(&self.joined.service));
        ServiceHealth::new(node, service, self.checks().cloned().collect())
    }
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
    let of_nodes = view.all(&NODES).map(|node| checks_of(view, node.place(), &node.name, ""));
    written(insert_new(txn, &NODE_CHECKS, of_nodes.filter(|checks| !checks.is_empty())));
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
        match checks_of(self.view(), place, node, "") {
            none if none.is_empty() => written(self.txn.delete(&NODE_CHECKS, (place, node))),
            checks => written(self.txn.put(&NODE_CHECKS, checks)),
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
