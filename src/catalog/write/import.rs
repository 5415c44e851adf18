//! Makes what is stored for a peer equal what the peer has sent.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;

use super::Writer;
use crate::catalog::peerings::{Import, PeeringRefusal, SIDECAR_SUFFIX};
use crate::catalog::place::Place;
use crate::catalog::query::distinct_names;
use crate::catalog::tables::{CHECKS_BY_OWNER, INSTANCES_BY_NAME, INSTANCES_BY_NODE};
use crate::catalog::{ApplyError, VirtualIp};
use crate::model::{Check, Node, Peering, Service, ServiceHealth, clip, folded, same_name};

const MOST_INSTANCES: usize = 100_000;
const MOST_CHECKS: usize = 400_000;
const MOST_SERVICES: usize = 100_000;
const MOST_ROOTS: usize = 64;
const MOST_ADDRESSES: usize = 256;

pub(crate) fn at_most(
    what: &'static str,
    found: usize,
    limit: usize,
) -> Result<(), PeeringRefusal> {
    if found <= limit { Ok(()) } else { Err(PeeringRefusal::TooLarge { what, found, limit }) }
}

/// An IPv6 host needs its brackets, or its last group would pass for the port.
pub(crate) fn is_host_and_port(address: &str) -> bool {
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    let is_name = (1..=254).contains(&host.len())
        && host.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it));
    (is_name || address.parse::<SocketAddr>().is_ok())
        && !port.starts_with('+')
        && port.parse().is_ok_and(|port: u16| port != 0)
}

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), PeeringRefusal> {
    if holds { Ok(()) } else { Err(PeeringRefusal::Inconsistent(otherwise())) }
}

pub(super) fn prepare(import: &mut Import) -> Result<(), ApplyError> {
    match import {
        Import::Service { name, rows } => {
            ensure(!name.is_empty(), || "ResourceID is empty: it must name the service".into())?;
            at_most("instances in an update", rows.len(), MOST_INSTANCES)?;
            at_most(
                "checks in an update",
                rows.iter().map(|it| it.checks.len()).sum(),
                MOST_CHECKS,
            )?;
            rows.iter_mut().try_for_each(|row| prepare_row(name, row))?;
        }
        Import::List(names) => at_most("services in the list", names.len(), MOST_SERVICES)?,
        Import::TrustBundle(bundle) => {
            at_most("roots in a trust bundle", bundle.root_pems.len(), MOST_ROOTS)?;
            let is_whole = !bundle.trust_domain.is_empty() && !bundle.root_pems.is_empty();
            ensure(is_whole, || "a trust bundle needs a TrustDomain and RootPEMs".into())?;
        }
        Import::Addresses(addresses) => {
            at_most("server addresses", addresses.len(), MOST_ADDRESSES)?;
            let is_whole = !addresses.is_empty() && !addresses.contains(&String::new());
            ensure(is_whole, || {
                "neither the server addresses nor any of them may be empty".into()
            })?;
            // They replace the ones that work.
            for address in addresses.iter() {
                ensure(is_host_and_port(address), || {
                    format!("server address {:?} is not of the form host:port", clip(address))
                })?;
            }
        }
    }
    Ok(())
}

/// Erases whatever scope the sender claims. The peer's name is filled in when the row is written.
fn prepare_row(name: &str, row: &mut ServiceHealth) -> Result<(), ApplyError> {
    let (node, service) = (Arc::make_mut(&mut row.node), Arc::make_mut(&mut row.service));
    (node.peer, node.partition) = Default::default();
    node.normalize();
    node.validate_stored()?;
    (service.peer, service.partition, service.namespace) = Default::default();
    // Before the defaults are filled in, which would hide a missing ID.
    service.validate_stored()?;
    service.normalize();
    service.tagged_addresses.remove(VirtualIp::TAG);
    let id = || clip(&service.id);
    ensure(same_name(&service.name, name), || {
        format!("instance {:?} is of service {:?}, not {:?}", id(), clip(&service.name), clip(name))
    })?;
    for check in row.checks.iter_mut().map(Arc::make_mut) {
        (check.peer, check.partition, check.namespace) = Default::default();
        check.node.clone_from(&node.name);
        check.validate_stored()?;
        check.normalize();
        ensure(check.service_id.is_empty() || same_name(&check.service_id, &service.id), || {
            format!("check {:?} comes with instance {:?}, but is of another", clip(&check.id), id())
        })?;
    }
    Ok(())
}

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
        let place = Place { peer: &peering.name, ..Place::default() };
        match import {
            Import::Service { name, rows } => self.import_service(place, &name, group(rows)?)?,
            Import::List(names) => {
                let listed: HashSet<_> = names.iter().map(|name| folded(name)).collect();
                for name in distinct_names(self.view(), &INSTANCES_BY_NAME, place) {
                    let key = folded(&name);
                    let base = key.strip_suffix(SIDECAR_SUFFIX).unwrap_or(&key);
                    if !listed.contains(&key) && !listed.contains(base) {
                        self.import_service(place, &name, BTreeMap::new())?;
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
        name: &str,
        groups: BTreeMap<String, Group>,
    ) -> Result<(), ApplyError> {
        let stored = self.view().list(&INSTANCES_BY_NAME, (place, name));
        let stale = stored.filter(|it| {
            let group = groups.get(&folded(&it.node));
            !group.is_some_and(|group| group.services.contains_key(&folded(&it.service.id)))
        });
        let stale = Vec::from_iter(stale.cloned());
        stale.iter().for_each(|it| self.delete_instance(place, &it.node, &it.service.id));
        // Nodes come first: one that takes another's ID removes that node and what is on it.
        for group in groups.values() {
            self.put_exported_node(Node {
                peer: place.peer.to_owned(),
                ..Node::clone(&group.node)
            })?;
        }
        groups.into_values().try_for_each(|group| self.import_onto_node(place, group))?;
        for instance in &stale {
            if self.view().list(&INSTANCES_BY_NODE, (place, &instance.node)).first().is_none() {
                self.delete_node(place, &instance.node);
            }
        }
        Ok(())
    }

    fn import_onto_node(&mut self, place: Place<'_>, group: Group) -> Result<(), ApplyError> {
        let (node, peer) = (&*group.node.name, || place.peer.to_owned());
        let owners = group.services.keys().map(String::as_str).chain([""]);
        let stored =
            owners.flat_map(|owner| self.view().list(&CHECKS_BY_OWNER, (place, node, owner)));
        let stale = stored.filter(|check| !group.checks.contains_key(&folded(&check.id)));
        for check in Vec::from_iter(stale.cloned()) {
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
