//! Keeps the joined rows true: each is rewritten once, when its command has made all its writes.

use std::sync::Arc;

use foldhash::HashSet;
use smallvec::SmallVec;

use crate::catalog::services::digest::key_of_names;
use crate::catalog::services::joined::{
    Checks, NODE_CHECKS, checks_of, digest_of, node_checks_row,
};
use crate::catalog::services::{CHECKS_BY_NODE, INSTANCES, JOINED, Joined, NODES, instances_on};
use crate::catalog::writer::Touched;
use crate::catalog::{Place, Placed, Writer, written};
use crate::model::{Check, Node, Service, compare_names, same_name};

/// What one command has joined so far, by the addresses of the stored records.
#[derive(Default)]
struct Done {
    nodes: HashSet<*const Node>,
    node_checks: HashSet<*const Node>,
    services: HashSet<*const Service>,
}

fn owner(place: Place<'_>, node: &str, id: &str) -> SmallVec<[u8; 64]> {
    key_of_names(&[place.peer, place.partition, place.namespace, node, id])
}

impl Writer<'_> {
    /// The checks of one instance, or with an empty ID a node's own, from every namespace.
    pub(in crate::catalog) fn checks_of(&self, place: Place<'_>, node: &str, id: &str) -> Checks {
        if id.is_empty() {
            return self.view().list(&CHECKS_BY_NODE, (place.of_nodes(), node)).cloned().collect();
        }
        let edited = self.edited_checks.get(&owner(place, node, id));
        edited.cloned().unwrap_or_else(|| checks_of(self.before.view(), place, node, id).into())
    }

    /// Gives an instance's checks, to keep in step with the table.
    pub(super) fn edit_checks_of(&mut self, place: Place<'_>, node: &str, id: &str) -> &mut Checks {
        let unedited = || checks_of(self.before.view(), place, node, id).into();
        self.edited_checks.entry(owner(place, node, id)).or_insert_with(unedited)
    }

    /// Notes that `check` is now stored, or else that it no longer is.
    pub(super) fn note_check(&mut self, check: &Arc<Check>, is_stored: bool) {
        if check.service_id.is_empty() {
            return;
        }
        let checks = self.edit_checks_of(check.place(), &check.node, &check.service_id);
        match (checks.binary_search_by(|it| compare_names(&it.id, &check.id)), is_stored) {
            (Ok(at), true) => checks[at] = Arc::clone(check),
            (Err(at), true) => checks.insert(at, Arc::clone(check)),
            (Ok(at), false) => drop(checks.remove(at)),
            (Err(_), false) => {}
        }
    }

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
                Touched::Check(_) => {}
            }
        }
        for touched in touched {
            if let Touched::Check(check) = touched {
                self.rejoin_own_checks(check.place(), &check.node, &check.service_id);
            }
        }
    }

    /// For an instance whose checks alone have changed. The others' edits have been taken by now.
    fn rejoin_own_checks(&mut self, place: Place<'_>, node: &str, id: &str) {
        if let Some(checks) = self.take_edited_checks(place, node, id)
            && let Some(service) = self.instance(place, node, id).cloned()
        {
            let key = (place, &*service.name, node, id);
            written(self.txn.update(&JOINED, key, |row| row.own_checks = checks));
        }
    }

    fn rejoin_node(&mut self, node: &Node, done: &mut Done) {
        let stored = self.view().get(&NODES, (node.place(), &node.name)).cloned();
        let Some(node) = stored.filter(|it| done.nodes.insert(Arc::as_ptr(it))) else { return };
        let instances = instances_on(self.view(), node.place(), &node.name);
        for service in Vec::from_iter(instances.map(|it| Arc::clone(&it.service))) {
            if done.services.insert(Arc::as_ptr(&service)) {
                self.put_joined(&node, &service);
            }
        }
    }

    fn rejoin_node_checks(&mut self, place: Place<'_>, node: &str, done: &mut Done) {
        let stored = self.view().get(&NODES, (place, node));
        if stored.is_some_and(|it| !done.node_checks.insert(Arc::as_ptr(it))) {
            return;
        }
        match node_checks_row(self.view(), place, node) {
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
        let service = Arc::clone(&self.view().get(&INSTANCES, (place, node, id))?.service);
        if done.services.insert(Arc::as_ptr(&service)) {
            let node = Arc::clone(self.view().get(&NODES, (place.of_nodes(), node))?);
            self.put_joined(&node, &service);
        }
        Some(service)
    }

    fn put_joined(&mut self, node: &Arc<Node>, service: &Arc<Service>) {
        let (place, id) = (service.place(), &*service.id);
        let edited = self.take_edited_checks(place, &node.name, id);
        let checks =
            edited.unwrap_or_else(|| checks_of(self.before.view(), place, &node.name, id).into());
        written(self.txn.put(&JOINED, Joined::new(node, service, checks)));
    }

    fn take_edited_checks(&mut self, place: Place<'_>, node: &str, id: &str) -> Option<Checks> {
        // This spares most commands the key.
        if self.edited_checks.is_empty() {
            return None;
        }
        self.edited_checks.remove(&owner(place, node, id))
    }
}
