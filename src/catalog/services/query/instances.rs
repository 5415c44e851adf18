//! Queries for instances: alone, with their nodes, and with their health.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use watchpost_store::Rows;

use super::names::TagsByName;
use crate::catalog::services::joined::{BATCH, JOINED, JOINED_BY_CONNECT_NAME, Joined, Whole};
use crate::catalog::services::{
    INSTANCES, INSTANCES_BY_CONNECT_NAME, INSTANCES_BY_KIND, Instance, NODES, variants,
};
use crate::catalog::{CatalogView, Counted, Indexed, Place, weight};
use crate::model::{Node, Service, ServiceHealth, ServiceKind, ServiceNode, compare_names};

/// Whose instances a health query is for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Callee<'a> {
    /// As in [`CatalogView::health`].
    Service(&'a str),
    /// As in [`CatalogView::connect_health`].
    InMesh(&'a str),
}

impl<'s> CatalogView<'s, '_> {
    /// The instances of a service, each with its node and checks.
    ///
    /// Its cost depends on the service's size alone, and it records one read, whatever that size.
    pub fn health(self, service: &str) -> Indexed<Vec<ServiceHealth>> {
        self.health_of(Callee::Service(service))
    }

    /// As [`health`](Self::health), for the proxies and Connect-native instances through which
    /// the mesh reaches a service.
    pub fn connect_health(self, service: &str) -> Indexed<Vec<ServiceHealth>> {
        self.health_of(Callee::InMesh(service))
    }

    /// As [`health`](Self::health), for all instances of a kind.
    pub fn health_of_kind(self, kind: ServiceKind) -> Indexed<Vec<ServiceHealth>> {
        self.across(|place, rows| {
            let view = self.view.untracked();
            let instances = match kind {
                ServiceKind::Typical => view.under(&INSTANCES, (place,)),
                _ => view.list(&INSTANCES_BY_KIND, (place, kind as u8)),
            };
            self.copy_health(self.joined(instances.filter(|it| it.service.kind == kind)), rows);
            self.index_of_kind(place, Counted::Kind(kind))
        })
    }

    /// Every instance, with its node and checks.
    pub fn service_dump(self) -> Indexed<Vec<ServiceHealth>> {
        self.across(|place, rows| {
            self.copy_health(self.joined(self.view.untracked().under(&INSTANCES, (place,))), rows);
            let kinds = Counted::watch_kinds(self.view, place);
            kinds.max(self.highest(place, &[Counted::Nodes, Counted::Services, Counted::Checks]))
        })
    }

    /// The instances of a service, each with its node. Checks do not wake its watchers.
    pub fn service_nodes(self, service: &str) -> Indexed<Vec<ServiceNode>> {
        let find = |place| {
            variants::watch_instances(self.view, place, service);
            let rows = self.view.untracked().under(&JOINED, (place, service));
            rows.map(|it| (&*it.node.name, &it.service))
        };
        self.nodes_by(find, Counted::Service(service))
    }

    /// As [`service_nodes`](Self::service_nodes), for the proxies and Connect-native instances
    /// through which the mesh reaches a service.
    pub fn connect_service_nodes(self, service: &str) -> Indexed<Vec<ServiceNode>> {
        let find = |place| {
            let instances = self.view.list(&INSTANCES_BY_CONNECT_NAME, (place, service));
            instances.map(|it| (&*it.node, &it.service))
        };
        self.nodes_by(find, Counted::ConnectName(service))
    }

    /// The instance with this ID on a node.
    pub fn service(self, node: &str, id: &str) -> Indexed<Option<Arc<Service>>> {
        let found = self.services_from(|place| self.view.get(&INSTANCES, (place, node, id)));
        found.first().map(|service| service.cloned())
    }

    /// Each service's name, with the tags of all its instances. Of names that differ only in case,
    /// the first instance's spelling stands for all.
    ///
    /// Without a selection, its cost follows the services and their different lists of tags, and not
    /// the instances.
    pub fn services(self) -> Indexed<BTreeMap<String, BTreeSet<String>>> {
        if !self.selection.looks_at_instances() {
            return self.all_services();
        }
        self.services_from(|place| self.view.under(&INSTANCES, (place,))).map(tags_by_name)
    }

    /// As [`services`](Self::services), from only the instances that `keep` accepts.
    pub fn services_where(
        self,
        keep: impl Fn(&ServiceNode) -> bool,
    ) -> Indexed<BTreeMap<String, BTreeSet<String>>> {
        let kept = self.across(|place, rows| {
            // A node's instances come together, so it is read, and watched, once.
            let mut last: Option<(&str, Option<&Arc<Node>>)> = None;
            let is_kept = |it: &&'s Instance| {
                if !self.selection.has_service(&it.service) {
                    return false;
                }
                let node = match last {
                    Some((name, node)) if name == it.node => node,
                    _ => self.view.get(&NODES, (place.of_nodes(), &it.node)),
                };
                last = Some((&it.node, node));
                node.is_some_and(|node| {
                    self.selection.has_node(node)
                        && keep(&ServiceNode::new(Arc::clone(node), Arc::clone(&it.service)))
                })
            };
            rows.extend(
                self.allowed(self.view.under(&INSTANCES, (place,)))
                    .filter(is_kept)
                    .map(|it| &it.service),
            );
            self.highest(place, &[Counted::Nodes, Counted::Services])
        });
        kept.map(tags_by_name)
    }

    /// The names of [`services`](Self::services), in lower-cased order.
    pub fn service_names(self) -> Indexed<Vec<String>> {
        self.services().map(|services| {
            let mut names = Vec::from_iter(services.into_keys());
            names.sort_by(|left, right| compare_names(left, right));
            names
        })
    }

    /// Every instance of every peer, partition and namespace.
    pub(crate) fn health_everywhere(self) -> Vec<ServiceHealth> {
        let rows = self.joined(self.view.all(&INSTANCES));
        rows.map(|row| row.whole(self.view.untracked()).to_health()).collect()
    }

    pub(in crate::catalog::services) fn spend_on_service(self, service: &Service) -> bool {
        self.allowance.is_none() || self.spend(weight(service.tags.len(), 0))
    }

    fn allowed(
        self,
        instances: impl Iterator<Item = &'s Instance>,
    ) -> impl Iterator<Item = &'s Instance> {
        instances.take_while(move |it| self.spend_on_service(&it.service))
    }

    fn services_from<I>(self, find: impl Fn(Place<'s>) -> I) -> Indexed<Vec<&'s Arc<Service>>>
    where
        I: IntoIterator<Item = &'s Instance>,
    {
        self.across(|place, rows| {
            let selected = |it: &&Instance| {
                self.selection.has_service(&it.service) && self.selects_node_named(place, &it.node)
            };
            rows.extend(
                self.allowed(find(place).into_iter()).filter(selected).map(|it| &it.service),
            );
            self.table_index(place, Counted::Services)
        })
    }

    /// [`health`](Self::health) or [`connect_health`](Self::connect_health).
    #[doc(hidden)]
    pub fn health_of(self, callee: Callee<'_>) -> Indexed<Vec<ServiceHealth>> {
        self.across(|place, rows| {
            let (found, index) = self.joined_for(callee, place);
            self.copy_health(found, rows);
            index
        })
    }

    /// With their index. Its counter moves exactly when one of the rows does, so it is all that is
    /// watched.
    pub(in crate::catalog::services) fn joined_for(
        self,
        callee: Callee<'_>,
        place: Place<'s>,
    ) -> (Rows<'s, 'static, Joined>, u64) {
        let view = self.view.untracked();
        let (rows, counter) = match callee {
            Callee::Service(name) => (view.under(&JOINED, (place, name)), Counted::Service(name)),
            Callee::InMesh(name) => {
                (view.under(&JOINED_BY_CONNECT_NAME, (place, name)), Counted::ConnectName(name))
            }
        };
        let absent =
            || self.index_of_absent(place, &[Counted::Nodes, Counted::Services, Counted::Checks]);
        (rows, counter.read(self.view, place).unwrap_or_else(absent))
    }

    /// `find` gives each instance after its node's name.
    fn nodes_by<I: Iterator<Item = (&'s str, &'s Arc<Service>)>>(
        self,
        find: impl Fn(Place<'s>) -> I,
        counter: Counted<'_>,
    ) -> Indexed<Vec<ServiceNode>> {
        self.across(|place, rows| {
            let allowed = find(place).take_while(|(_, service)| self.spend_on_service(service));
            rows.extend(allowed.filter_map(|(node, service)| self.join_node(place, node, service)));
            let absent = || self.index_of_absent(place, &[Counted::Nodes, Counted::Services]);
            counter.read(self.view.untracked(), place).unwrap_or_else(absent)
        })
    }

    /// Watches `counter`.
    pub(super) fn index_of_kind(self, place: Place<'_>, counter: Counted<'static>) -> u64 {
        counter
            .read(self.view, place)
            .unwrap_or_else(|| self.highest(place, &[Counted::KindExtinction]))
    }

    /// Until any service has gone, the counters of the `tables` that the query reads stand in.
    fn index_of_absent(self, place: Place<'_>, tables: &[Counted<'_>]) -> u64 {
        let extinction = Counted::ServiceExtinction.read(self.view.untracked(), place);
        extinction.unwrap_or_else(|| self.highest(place, tables))
    }

    fn join_node(
        self,
        place: Place<'_>,
        node: &str,
        service: &Arc<Service>,
    ) -> Option<ServiceNode> {
        if !self.selection.has_service(service) {
            return None;
        }
        let node = self.view.get(&NODES, (place.of_nodes(), node))?;
        self.selection
            .has_node(node)
            .then(|| ServiceNode::new(Arc::clone(node), Arc::clone(service)))
    }

    fn joined(
        self,
        instances: impl Iterator<Item = &'s Instance>,
    ) -> impl Iterator<Item = &'s Joined> {
        let view = self.view.untracked();
        instances.filter_map(move |it| Joined::of(view, &it.node, &it.service))
    }

    fn copy_health(self, found: impl Iterator<Item = &'s Joined>, rows: &mut Vec<ServiceHealth>) {
        let (mut found, view) = (found.fuse(), self.view.untracked());
        let mut batch = Vec::with_capacity(BATCH);
        loop {
            batch.extend(found.by_ref().take(BATCH));
            let allowed =
                Whole::of_each(view, &batch).into_iter().take_while(|row| self.spend_on_row(*row));
            rows.extend(allowed.filter(|row| self.selects(*row)).map(Whole::to_health));
            if batch.len() < BATCH || !self.spend(0) {
                return;
            }
            batch.clear();
        }
    }

    pub(in crate::catalog::services) fn spend_on_row(self, row: Whole<'_>) -> bool {
        self.allowance.is_none()
            || self.spend_on_service(&row.joined.service)
                && row.checks().all(|check| self.spend_on_check(check))
    }

    pub(in crate::catalog::services) fn selects(self, row: Whole<'_>) -> bool {
        self.selection.has_service(&row.joined.service)
            && self.selection.has_node(&row.joined.node)
            && self.selection.has_checks(row.checks())
    }
}

fn tags_by_name(instances: Vec<&Arc<Service>>) -> BTreeMap<String, BTreeSet<String>> {
    let mut all = TagsByName::default();
    instances.into_iter().for_each(|service| all.add(&service.name, &service.tags));
    all.finish()
}
