//! Queries for instances: alone, with their nodes, and with their health.

use std::collections::{BTreeMap, BTreeSet};
use std::hint::black_box;
use std::sync::Arc;

use watchpost_store::{Folded, Index};

use crate::catalog::services::{
    CHECKS_BY_OWNER, INSTANCES, INSTANCES_BY_CONNECT_NAME, INSTANCES_BY_KIND, INSTANCES_BY_NAME,
    Instance, NODES,
};
use crate::catalog::{CatalogView, Counted, Indexed, Place, PlaceKey, Placed, weight};
use crate::model::{Node, Service, ServiceHealth, ServiceKind, ServiceNode, fold, folded};

type ByName = Index<Instance, (PlaceKey, Folded)>;

const JOIN_BATCH: usize = 128;

impl<'s> CatalogView<'s, '_> {
    /// The instances of a service, each with its node and checks.
    ///
    /// Its cost depends on the service's size alone, and it records one read, whatever that size.
    pub fn health(self, service: &str) -> Indexed<Vec<ServiceHealth>> {
        self.health_by(&INSTANCES_BY_NAME, service, Counted::Service(service))
    }

    /// As [`health`](Self::health), for the proxies and Connect-native instances through which
    /// the mesh reaches a service.
    pub fn connect_health(self, service: &str) -> Indexed<Vec<ServiceHealth>> {
        self.health_by(&INSTANCES_BY_CONNECT_NAME, service, Counted::ConnectName(service))
    }

    /// As [`health`](Self::health), for all instances of a kind.
    pub fn health_of_kind(self, kind: ServiceKind) -> Indexed<Vec<ServiceHealth>> {
        self.across(|place, rows| {
            let instances = self.view.untracked().list(&INSTANCES_BY_KIND, (place, kind.as_str()));
            self.untracked().join_health(instances, rows);
            self.index_of_kind(place, Counted::Kind(kind))
        })
    }

    /// Every instance, with its node and checks.
    pub fn service_dump(self) -> Indexed<Vec<ServiceHealth>> {
        self.across(|place, rows| {
            self.untracked().join_health(self.view.untracked().under(&INSTANCES, (place,)), rows);
            let kinds = Counted::watch_kinds(self.view, place);
            kinds.max(self.highest(place, &[Counted::Nodes, Counted::Services, Counted::Checks]))
        })
    }

    /// The instances of a service, each with its node. Checks do not wake its watchers.
    pub fn service_nodes(self, service: &str) -> Indexed<Vec<ServiceNode>> {
        self.nodes_by(&INSTANCES_BY_NAME, service, Counted::Service(service))
    }

    /// As [`service_nodes`](Self::service_nodes), for the proxies and Connect-native instances
    /// through which the mesh reaches a service.
    pub fn connect_service_nodes(self, service: &str) -> Indexed<Vec<ServiceNode>> {
        self.nodes_by(&INSTANCES_BY_CONNECT_NAME, service, Counted::ConnectName(service))
    }

    /// The instance with this ID on a node.
    pub fn service(self, node: &str, id: &str) -> Indexed<Option<Arc<Service>>> {
        let found = self.services_from(|place| self.view.get(&INSTANCES, (place, node, id)));
        found.first().map(|service| service.cloned())
    }

    /// Each service's name, with the tags of all its instances. Of names that differ only in case,
    /// the first instance's spelling stands for all.
    pub fn services(self) -> Indexed<BTreeMap<String, BTreeSet<String>>> {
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
            names.sort_by(|left, right| fold(left).cmp(fold(right)));
            names
        })
    }

    /// Every instance of every peer, partition and namespace.
    pub(crate) fn health_everywhere(self) -> Vec<ServiceHealth> {
        self.view.all(&INSTANCES).filter_map(|instance| self.health_of(instance)).collect()
    }

    pub(super) fn spend_on_service(self, service: &Service) -> bool {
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

    /// `counter` moves exactly when one of the joined rows does, so it is all that is watched.
    fn health_by(
        self,
        index: &ByName,
        name: &str,
        counter: Counted<'_>,
    ) -> Indexed<Vec<ServiceHealth>> {
        self.across(|place, rows| {
            self.untracked().join_health(self.view.untracked().list(index, (place, name)), rows);
            let absent = || {
                self.index_of_absent(place, &[Counted::Nodes, Counted::Services, Counted::Checks])
            };
            counter.read(self.view, place).unwrap_or_else(absent)
        })
    }

    fn nodes_by(
        self,
        index: &ByName,
        name: &str,
        counter: Counted<'_>,
    ) -> Indexed<Vec<ServiceNode>> {
        self.across(|place, rows| {
            rows.extend(
                self.allowed(self.view.list(index, (place, name)))
                    .filter_map(|it| self.join_node(place, it)),
            );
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

    fn join_node(self, place: Place<'_>, instance: &Instance) -> Option<ServiceNode> {
        let service = &instance.service;
        if !self.selection.has_service(service) {
            return None;
        }
        let node = self.view.get(&NODES, (place.of_nodes(), &instance.node))?;
        self.selection
            .has_node(node)
            .then(|| ServiceNode::new(Arc::clone(node), Arc::clone(service)))
    }

    fn join_health(
        self,
        instances: impl Iterator<Item = &'s Instance>,
        rows: &mut Vec<ServiceHealth>,
    ) {
        let mut instances = self.allowed(instances).peekable();
        while instances.peek().is_some() {
            let batch = Vec::from_iter(instances.by_ref().take(JOIN_BATCH));
            warm(&batch);
            rows.extend(batch.into_iter().filter_map(|instance| self.health_of(instance)));
        }
    }

    pub(in crate::catalog::services) fn health_of(
        self,
        instance: &Instance,
    ) -> Option<ServiceHealth> {
        let place = instance.service.place();
        let ServiceNode { node, service } = self.join_node(place, instance)?;
        let of_node = self.view.list(&CHECKS_BY_OWNER, (place.of_nodes(), &instance.node, ""));
        let of_service = self.view.list(&CHECKS_BY_OWNER, (place, &instance.node, &service.id));
        let checks = of_node.chain(of_service).take_while(|check| self.spend_on_check(check));
        let row = ServiceHealth::new(node, service, checks.cloned().collect());
        self.selection.has_health(&row).then_some(row)
    }
}

/// Reads what the instances' keys are made of. In this short loop the cache misses overlap, where
/// in the join each would wait for the last.
fn warm(instances: &[&Instance]) {
    let first_byte = |text: &str| text.bytes().next().map_or(0, usize::from);
    let touch = |Instance { node, service }: &&Instance| {
        let Place { peer, partition, namespace } = service.place();
        let scope = peer.len() + partition.len() + namespace.len();
        scope + first_byte(node) + first_byte(&service.id) + Arc::strong_count(service)
    };
    black_box(instances.iter().map(touch).sum::<usize>());
}

fn tags_by_name(instances: Vec<&Arc<Service>>) -> BTreeMap<String, BTreeSet<String>> {
    let mut by_spelling = BTreeMap::<&str, BTreeSet<&str>>::new();
    let mut spellings = BTreeMap::<String, &str>::new();
    for service in instances {
        let name = match by_spelling.get_key_value(&*service.name) {
            Some((name, _)) => name,
            None => *spellings.entry(folded(&service.name)).or_insert(&service.name),
        };
        by_spelling.entry(name).or_default().extend(service.tags.iter().map(String::as_str));
    }
    let owned = |tags: BTreeSet<&str>| tags.into_iter().map(str::to_owned).collect();
    by_spelling.into_iter().map(|(name, tags)| (name.to_owned(), owned(tags))).collect()
}
