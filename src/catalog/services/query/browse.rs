//! Goes through one place's records without copying them, for pages that show a few of many.

use std::iter::successors;
use std::ops::Bound::{Excluded, Included, Unbounded};

use crate::catalog::services::joined::{JOINED, JOINED_BY_CONNECT_NAME, Joined, Whole};
use crate::catalog::services::variants::{VARIANTS, VARIANTS_BY_NAME, Variant, watch_instances};
use crate::catalog::services::{
    CHECKS_BY_NODE, CHECKS_BY_STATUS, INSTANCES, INSTANCES_BY_KIND, Instance, NODES,
};
use crate::catalog::{CatalogView, Place, Placed, weight};
use crate::model::{Check, CheckStatus, Node, Service, ServiceKind};

/// Lazy lists of one place. Each costs, watches and spends only as far as it is followed.
#[derive(Clone, Copy, Debug)]
pub struct Browser<'s, 'w> {
    catalog: CatalogView<'s, 'w>,
    place: Place<'s>,
}

/// An instance with its node and checks, borrowed from a snapshot.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "rows stay out of logs")]
pub struct HealthRow<'s>(Whole<'s>);

/// What some instances of a service have in common: its name, their kind and their tags.
pub type Traits<'s> = (&'s str, ServiceKind, &'s [String]);

impl<'s> HealthRow<'s> {
    /// Where it runs.
    pub fn node(self) -> &'s Node {
        &self.0.joined.node
    }

    /// The instance.
    pub fn service(self) -> &'s Service {
        &self.0.joined.service
    }

    /// The node's, then the instance's.
    pub fn checks(self) -> impl Iterator<Item = &'s Check> {
        self.0.checks().map(|check| &**check)
    }

    /// The worst of its checks.
    pub fn status(self) -> CheckStatus {
        self.checks().map(|check| check.status).max().unwrap_or(CheckStatus::Passing)
    }
}

impl<'s, 'w> Browser<'s, 'w> {
    /// Browses the view's scope, or under a wildcard its first place. The selection does not apply.
    pub fn new(catalog: CatalogView<'s, 'w>) -> Self {
        let places = catalog.across(|place, places| {
            places.push(place);
            0
        });
        Self { catalog, place: places.first().value.unwrap_or_default() }
    }

    /// The services' names in order, starting at `name`.
    pub fn services_from(self, name: &str) -> impl Iterator<Item = &'s str> + use<'s, 'w> {
        let (view, place) = (self.catalog.view, self.place);
        let first = view.range(&VARIANTS_BY_NAME, (Included((place, name)), Unbounded)).first();
        self.names(first, move |last| {
            view.range(&VARIANTS_BY_NAME, (Excluded((place, last)), Unbounded)).first()
        })
    }

    /// The services' names before `name`, the nearest first.
    pub fn services_before(self, name: &str) -> impl Iterator<Item = &'s str> + use<'s, 'w> {
        let (view, place) = (self.catalog.view, self.place);
        let before = move |name: &str| {
            view.range(&VARIANTS_BY_NAME, (Unbounded, Excluded((place, name)))).last()
        };
        self.names(before(name), before)
    }

    /// The nodes in order, starting at `name`.
    pub fn nodes_from(self, name: &str) -> impl Iterator<Item = &'s Node> + use<'s, 'w> {
        let start = Included((self.place.of_nodes(), name));
        self.own_nodes(self.catalog.view.range(&NODES, (start, Unbounded)).map(|it| &**it))
    }

    /// The nodes before `name`, the nearest first.
    pub fn nodes_before(self, name: &str) -> impl Iterator<Item = &'s Node> + use<'s, 'w> {
        let end = Excluded((self.place.of_nodes(), name));
        self.own_nodes(self.catalog.view.range(&NODES, (Unbounded, end)).rev().map(|it| &**it))
    }

    /// The node with this name.
    pub fn node(self, name: &str) -> Option<&'s Node> {
        self.catalog.view.get(&NODES, (self.place.of_nodes(), name)).map(|it| &**it)
    }

    /// Each different kind and list of tags of each service.
    pub fn traits(self) -> impl Iterator<Item = Traits<'s>> + use<'s, 'w> {
        self.as_traits(self.catalog.view.under(&VARIANTS, (self.place,)))
    }

    /// As [`traits`](Self::traits), of one service.
    pub fn traits_of(self, name: &str) -> impl Iterator<Item = Traits<'s>> {
        self.as_traits(self.catalog.view.list(&VARIANTS_BY_NAME, (self.place, name)))
    }

    /// How many instances a service has, without visiting them.
    pub fn count_of(self, name: &str) -> usize {
        watch_instances(self.catalog.view, self.place, name);
        self.catalog.view.untracked().under(&JOINED, (self.place, name)).count()
    }

    /// A service's instances, by node and ID.
    pub fn instances_of(self, name: &str) -> impl Iterator<Item = HealthRow<'s>> + use<'s, 'w> {
        self.rows(self.catalog.view.under(&JOINED, (self.place, name)))
    }

    /// The proxies and Connect-native instances through which the mesh reaches a service.
    pub fn connect_instances_of(
        self,
        name: &str,
    ) -> impl Iterator<Item = HealthRow<'s>> + use<'s, 'w> {
        self.rows(self.catalog.view.under(&JOINED_BY_CONNECT_NAME, (self.place, name)))
    }

    /// A node's instances, by ID.
    pub fn instances_on(self, node: &str) -> impl Iterator<Item = HealthRow<'s>> + use<'s, 'w> {
        self.join(self.catalog.view.under(&INSTANCES, (self.place, node)))
    }

    /// The instances whose health a check bears on: its own, or all those of its node.
    pub fn instances_under(self, check: &Check) -> Vec<HealthRow<'s>> {
        if check.service_id.is_empty() {
            return self.instances_on(&check.node).collect();
        }
        let key = (self.place, &*check.node, &*check.service_id);
        self.join(self.catalog.view.get(&INSTANCES, key).into_iter()).collect()
    }

    /// Every connect proxy. Checks do not wake its watchers.
    pub fn proxies(self) -> impl Iterator<Item = &'s Instance> + use<'s, 'w> {
        let key = (self.place, ServiceKind::ConnectProxy as u8);
        let all = self.catalog.view.list(&INSTANCES_BY_KIND, key);
        all.take_while(move |_| self.catalog.spend(1))
    }

    /// A node's own checks.
    pub fn checks_of(self, node: &str) -> impl Iterator<Item = &'s Check> + use<'s, 'w> {
        let all = self.catalog.view.list(&CHECKS_BY_NODE, (self.place.of_nodes(), node));
        all.map(|it| &**it).take_while(move |it| self.catalog.spend_on_check(it))
    }

    /// The checks of instances and of nodes that do not pass, in no order.
    pub fn failing_checks(self) -> impl Iterator<Item = &'s Check> + use<'s, 'w> {
        let within = move |place: Place<'s>| {
            let statuses = [CheckStatus::Warning, CheckStatus::Critical, CheckStatus::Maintenance];
            let with =
                move |status| self.catalog.view.list(&CHECKS_BY_STATUS, (place, status as u8));
            let all = statuses.into_iter().flat_map(with);
            all.map(|it| &**it).take_while(move |it| self.catalog.spend_on_check(it))
        };
        // A node's own checks bear on every namespace.
        let nodes = Some(self.place.of_nodes()).filter(|it| !it.is_same(self.place));
        let of_nodes = nodes.into_iter().flat_map(within).filter(|it| it.service_id.is_empty());
        within(self.place).chain(of_nodes)
    }

    /// Steps from name to name, past however many instances each has.
    fn names<F: Fn(&'s str) -> Option<&'s Variant>>(
        self,
        first: Option<&'s Variant>,
        next: F,
    ) -> impl Iterator<Item = &'s str> + use<'s, 'w, F> {
        let is_here = move |it: &&Variant| it.place.place().is_same(self.place);
        let all = successors(first.filter(is_here), move |it: &&'s Variant| {
            next(&it.name).filter(is_here)
        });
        all.map(|it| &*it.name).take_while(move |_| self.catalog.spend(1))
    }

    fn own_nodes<I: Iterator<Item = &'s Node>>(
        self,
        nodes: I,
    ) -> impl Iterator<Item = &'s Node> + use<'s, 'w, I> {
        nodes.take_while(move |it| {
            it.place().is_same(self.place.of_nodes())
                && self.catalog.spend(weight(it.meta.len(), 0))
        })
    }

    fn as_traits<I: Iterator<Item = &'s Variant>>(
        self,
        variants: I,
    ) -> impl Iterator<Item = Traits<'s>> + use<'s, 'w, I> {
        let allowed = variants.take_while(move |it| self.catalog.spend(weight(it.tags.len(), 0)));
        allowed.map(|it| (&*it.name, it.kind, &it.tags[..]))
    }

    fn join<I: Iterator<Item = &'s Instance>>(
        self,
        instances: I,
    ) -> impl Iterator<Item = HealthRow<'s>> + use<'s, 'w, I> {
        let view = self.catalog.view;
        self.rows(instances.filter_map(move |it| Joined::of(view, &it.node, &it.service)))
    }

    fn rows<I: Iterator<Item = &'s Joined>>(
        self,
        joined: I,
    ) -> impl Iterator<Item = HealthRow<'s>> + use<'s, 'w, I> {
        let rows = joined.map(move |it| HealthRow(it.whole(self.catalog.view)));
        rows.take_while(move |it| self.catalog.spend(weight(it.checks().count(), 0)))
    }
}
