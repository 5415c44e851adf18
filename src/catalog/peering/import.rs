//! Makes what is stored for a peer equal what the peer has sent.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::SIDECAR_SUFFIX;
use super::change::Import;
use super::difference::difference;
use super::rules::ensure;
use crate::catalog::services::{distinct_names, instances_on};
use crate::catalog::{ApplyError, HOME, PeeringRefusal, Place, Writer};
use crate::model::{Check, Node, Peering, Service, ServiceHealth, clip, folded};

/// One node of an update. Keys are folded.
struct Group {
    node: Arc<Node>,
    services: BTreeMap<String, Arc<Service>>,
    checks: BTreeMap<String, Arc<Check>>,
}

/// Of duplicates, the first node, the first instance and the last check count.
fn group(rows: Vec<ServiceHealth>) -> Result<BTreeMap<String, Group>, PeeringRefusal> {
    let mut groups = BTreeMap::new();
    for ServiceHealth { node, service, checks } in rows {
        let group = groups.entry(folded(&node.name)).or_insert_with(|| Group {
            node,
            services: BTreeMap::new(),
            checks: BTreeMap::new(),
        });
        group.services.entry(folded(&service.id)).or_insert(service);
        group.checks.extend(checks.into_iter().map(|check| (folded(&check.id), check)));
    }
    let mut names = HashMap::new();
    for Group { node, .. } in groups.values() {
        if let Some(other) = node.id.and_then(|id| names.insert(id, &node.name)) {
            let cause = format!("nodes {:?} and {:?} have one ID", clip(other), clip(&node.name));
            return Err(PeeringRefusal::Inconsistent(cause));
        }
    }
    Ok(groups)
}

impl Writer<'_> {
    pub(super) fn import(&mut self, peering: Peering, import: Import) -> Result<(), ApplyError> {
        let place = Place { peer: &peering.name, ..HOME };
        match import {
            Import::Service { name, rows } => {
                let difference = difference(self.view(), place, &name, rows);
                self.import(peering, difference)?;
            }
            Import::Difference { rows, gone } => self.import_service(place, group(rows)?, &gone)?,
            Import::List(names) => {
                let listed: HashSet<_> = names.iter().map(|name| folded(name)).collect();
                for name in distinct_names(self.view(), place) {
                    let key = folded(&name);
                    let base = key.strip_suffix(SIDECAR_SUFFIX).unwrap_or(&key);
                    if !listed.contains(&key) && !listed.contains(base) {
                        self.import(peering.clone(), Import::Service { name, rows: Vec::new() })?;
                    }
                }
            }
            Import::TrustBundle(mut bundle) => {
                bundle.peer = peering.name;
                self.put_trust_bundle(bundle);
            }
            Import::Addresses(peer_server_addresses) => {
                ensure(peering.dials(), || {
                    "only the side that dials takes server addresses".into()
                })?;
                self.put_peering(Peering { peer_server_addresses, ..peering });
            }
        }
        Ok(())
    }

    fn import_service(
        &mut self,
        place: Place<'_>,
        groups: BTreeMap<String, Group>,
        gone: &[(String, String)],
    ) -> Result<(), ApplyError> {
        gone.iter().for_each(|(node, id)| self.delete_instance(place, node, id));
        // Nodes come first: one that takes another's ID removes that node and what is on it.
        for group in groups.values() {
            self.put_settled_node(Node {
                peer: place.peer.to_owned(),
                ..Node::clone(&group.node)
            })?;
        }
        groups.into_values().try_for_each(|group| self.import_onto_node(place, group))?;
        for (node, _) in gone {
            if instances_on(self.view(), place, node).next().is_none() {
                self.delete_node(place, node);
            }
        }
        Ok(())
    }

    fn import_onto_node(&mut self, place: Place<'_>, group: Group) -> Result<(), ApplyError> {
        let (node, peer) = (&*group.node.name, || place.peer.to_owned());
        let owners = group.services.keys().map(String::as_str).chain([""]);
        let stored = owners.flat_map(|owner| self.checks_of(place, node, owner));
        let stale = stored.filter(|check| !group.checks.contains_key(&folded(&check.id)));
        for check in Vec::from_iter(stale) {
            self.delete_check(place, node, &check.id);
        }
        for service in group.services.into_values().map(Arc::unwrap_or_clone) {
            self.put_instance(node.to_owned(), Service { peer: peer(), ..service })?;
        }
        for check in group.checks.into_values().map(Arc::unwrap_or_clone) {
            self.put_check(Check { peer: peer(), ..check })?;
        }
        Ok(())
    }
}
