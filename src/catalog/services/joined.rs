//! Each instance with its node and checks, joined when they are written and not when they are read.

use std::collections::HashSet;
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_store::for_hosts::checkpoint;
use watchpost_store::{Folded, Index, Table, Txn, View};

use super::tables::{CHECKS_BY_OWNER, INSTANCES, Instance, NODES, instances_on};
use crate::catalog::writer::Touched;
use crate::catalog::{Place, PlaceKey, Placed, Writer, written};
use crate::model::{Check, Node, Service, ServiceHealth, same_name};

/// A row of a health query, before it is copied out.
#[derive(Clone, PartialEq)]
pub(in crate::catalog) struct Joined {
    pub(in crate::catalog) host: Arc<Host>,
    pub(in crate::catalog) service: Arc<Service>,
    own_checks: SmallVec<[Arc<Check>; 1]>,
}

/// A node and its own checks. Its instances share one, or memory would follow their product.
#[derive(PartialEq, Eq)]
pub(in crate::catalog) struct Host {
    pub(in crate::catalog) node: Arc<Node>,
    checks: SmallVec<[Arc<Check>; 1]>,
}

/// A place, a service's name, a node's name and an instance's ID.
type JoinedKey = (PlaceKey, Folded, Folded, Folded);

pub(in crate::catalog) static JOINED: Table<Joined, JoinedKey> =
    Table::new("joined-instances", |it| {
        (it.service.place(), &it.service.name, &it.host.node.name, &it.service.id)
    });

/// Under the name that the mesh reaches, in place of the service's own.
pub(super) static JOINED_BY_CONNECT_NAME: Index<Joined, JoinedKey> =
    Index::optional(&JOINED, "connect", |it| {
        let name = it.service.connect_name()?;
        Some((it.service.place(), name, &*it.host.node.name, &*it.service.id))
    });

impl Joined {
    pub(super) fn of<'s>(view: View<'s, '_>, node: &str, service: &Service) -> Option<&'s Self> {
        view.get(&JOINED, (service.place(), &service.name, node, &service.id))
    }

    /// The node's, then the instance's.
    pub(in crate::catalog) fn checks(&self) -> impl Iterator<Item = &Arc<Check>> {
        self.host.checks.iter().chain(&self.own_checks)
    }

    pub(super) fn to_health(&self) -> ServiceHealth {
        let (node, service) = (Arc::clone(&self.host.node), Arc::clone(&self.service));
        ServiceHealth::new(node, service, self.checks().cloned().collect())
    }

    fn new(view: View<'_, '_>, host: Arc<Host>, service: Arc<Service>) -> Self {
        let checks = view.list(&CHECKS_BY_OWNER, (service.place(), &host.node.name, &service.id));
        let own_checks = checks.cloned().collect();
        Self { host, service, own_checks }
    }
}

impl Host {
    fn new(view: View<'_, '_>, node: &Arc<Node>) -> Arc<Self> {
        let checks = view.list(&CHECKS_BY_OWNER, (node.place(), &node.name, ""));
        Arc::new(Self { node: Arc::clone(node), checks: checks.cloned().collect() })
    }
}

pub(super) fn fill(txn: &mut Txn<'_>) {
    let loaded = checkpoint(txn);
    let view = loaded.view();
    for node in view.all(&NODES) {
        let host = Host::new(view, node);
        for Instance { service, .. } in instances_on(view, node.place(), &node.name) {
            written(txn.put(&JOINED, Joined::new(view, Arc::clone(&host), Arc::clone(service))));
        }
    }
}

/// What one command has joined so far, by the addresses of the stored records.
#[derive(Default)]
struct Done {
    nodes: HashSet<*const Node>,
    services: HashSet<*const Service>,
}

impl Writer<'_> {
    /// Brings the joined rows up to date, each once however many of its records were touched.
    pub(super) fn rejoin(&mut self, touched: &[Touched]) {
        let mut done = Done::default();
        // Whole nodes come first, so that every host is true by the time that an instance takes it.
        for touched in touched {
            match touched {
                Touched::Node(node) => self.rejoin_node(node.place(), &node.name, &mut done),
                Touched::Check(check) if check.service_id.is_empty() => {
                    self.rejoin_node(check.place(), &check.node, &mut done);
                }
                _ => {}
            }
        }
        for touched in touched {
            match touched {
                Touched::Instance { node, service } => {
                    let now = self.rejoin_instance(service.place(), node, &service.id, &mut done);
                    if now.is_none_or(|now| !same_name(&now.name, &service.name)) {
                        let key = (service.place(), &*service.name, &**node, &*service.id);
                        written(self.txn.delete(&JOINED, key));
                    }
                }
                Touched::Check(check) if !check.service_id.is_empty() => {
                    self.rejoin_instance(check.place(), &check.node, &check.service_id, &mut done);
                }
                _ => {}
            }
        }
    }

    fn rejoin_node(&mut self, place: Place<'_>, name: &str, done: &mut Done) {
        let (view, key) = (self.view(), (place.of_nodes(), name));
        let Some(node) = view.get(&NODES, key).filter(|it| done.nodes.insert(Arc::as_ptr(it)))
        else {
            return;
        };
        let host = Host::new(view, node);
        let rows = instances_on(view, place, name).map(|Instance { service, .. }| {
            let host = Arc::clone(&host);
            if let Some(Joined { service, own_checks, .. }) = Joined::of(view, name, service) {
                // If these were touched too, the instance still gets its own turn.
                return Joined {
                    host,
                    service: Arc::clone(service),
                    own_checks: own_checks.clone(),
                };
            }
            done.services.insert(Arc::as_ptr(service));
            Joined::new(view, host, Arc::clone(service))
        });
        for row in Vec::from_iter(rows) {
            written(self.txn.put(&JOINED, row));
        }
    }

    /// Returns the stored instance.
    fn rejoin_instance(
        &mut self,
        place: Place<'_>,
        node: &str,
        id: &str,
        done: &mut Done,
    ) -> Option<Arc<Service>> {
        let service = Arc::clone(&self.view().get(&INSTANCES, (place, node, id))?.service);
        if !done.services.insert(Arc::as_ptr(&service)) {
            return Some(service);
        }
        let before = self.before.view();
        let neighbour = || {
            let first = instances_on(before, place, node).next()?;
            Joined::of(before, node, &first.service)
        };
        match Joined::of(self.view(), node, &service).or_else(neighbour) {
            Some(earlier) => {
                let row = Joined::new(self.view(), Arc::clone(&earlier.host), Arc::clone(&service));
                written(self.txn.put(&JOINED, row));
            }
            None => self.rejoin_node(place, node, done),
        }
        Some(service)
    }
}
