//! Bounds what answers repeat: an instance's tags in each of its checks, and a node with its checks
//! in each of its instances. Either is a product, which many small commands can build up.
//!
//! Only growth is refused. What is past a limit already can be rewritten, shrunk and removed.

use std::borrow::Cow;
use std::collections::BTreeMap;

use watchpost_store::View;

use super::sizes;
use crate::catalog::limits::{Growth, at_most};
use crate::catalog::services::joined::checks_of;
use crate::catalog::services::{CHECKS, INSTANCES, NODES, instances_on};
use crate::catalog::{ApplyError, Place, Placed};
use crate::model::{Check, Node, Service, as_folded, clip, same_name};

/// Of one instance, or of a node itself.
pub(super) const MOST_CHECKS: usize = 10_000;
const MOST_REPEATED_IN_CHECKS: usize = 4 << 20;
const MOST_REPEATED_IN_INSTANCES: usize = 16 << 20;
/// A node that is no larger, with its checks, may have any number of instances.
const ORDINARY_NODE: usize = 8 << 10;
/// With its names. A check that repeats no more costs little, however many come at once.
const ORDINARY_TAGS: usize = 4 << 10;
/// Consul's agents cut output to this. It is never the reason to refuse a check's new result.
const ORDINARY_OUTPUT: usize = 4 << 10;

/// A partition or namespace, and a name in it. Comparing empty strings is [slow](crate::model::same_text).
type Key<'a> = (Option<Cow<'a, str>>, Cow<'a, str>);

fn key<'a>(scope: &'a str, name: &'a str) -> Key<'a> {
    ((!scope.is_empty()).then(|| as_folded(scope)), as_folded(name))
}

/// The records that a command writes. What it removes is not counted in its favour.
pub(super) struct Writes<'a> {
    view: View<'a, 'static>,
    /// By partition and name, as one command writes for one peer. The maps' values are boxed, which
    /// keeps their nodes small enough for the allocator's quickest path.
    nodes: BTreeMap<Key<'a>, Box<OnNode<'a>>>,
}

#[derive(Default)]
struct OnNode<'a> {
    place: Place<'a>,
    name: &'a str,
    /// The largest version that is written.
    size: Option<usize>,
    /// Its own, by namespace and ID.
    checks: BTreeMap<Key<'a>, (Place<'a>, &'a Check)>,
    /// By namespace and ID.
    instances: BTreeMap<Key<'a>, Box<OnInstance<'a>>>,
}

#[derive(Default)]
struct OnInstance<'a> {
    place: Place<'a>,
    id: &'a str,
    /// The most that a version which is written has its checks repeat.
    repeated: Option<usize>,
    new_checks: usize,
}

impl<'a> Writes<'a> {
    pub(super) fn new(view: View<'a, '_>) -> Self {
        Self { view: view.untracked(), nodes: BTreeMap::new() }
    }

    pub(super) fn is_stored(&self, node: &Node) -> bool {
        self.view.get(&NODES, (node.place(), &node.name)).is_some()
    }

    pub(super) fn node(&mut self, place: Place<'a>, node: &'a Node) {
        let written = self.on_node(place, &node.name);
        written.size = written.size.max(Some(sizes::of_node(node)));
    }

    pub(super) fn instance(&mut self, place: Place<'a>, node: &'a str, service: &'a Service) {
        let written = self.on_node(place, node).on_instance(place, &service.id);
        written.repeated = written.repeated.max(Some(sizes::of_names_and_tags(service)));
    }

    pub(super) fn check(&mut self, place: Place<'a>, check: &'a Check) {
        if check.service_id.is_empty() {
            let key = key(place.namespace, &check.id);
            self.on_node(place, &check.node).checks.insert(key, (place, check));
        } else if stored_for_same_owner(self.view, place, check).is_none() {
            self.on_node(place, &check.node).on_instance(place, &check.service_id).new_checks += 1;
        }
    }

    pub(super) fn judge(&self) -> Result<Growth, ApplyError> {
        let mut nodes = self.nodes.values();
        nodes.try_fold(Growth::Ordinary, |most, node| Ok(most.max(node.judge(self.view)?)))
    }

    fn on_node(&mut self, place: Place<'a>, name: &'a str) -> &mut OnNode<'a> {
        let new = || Box::new(OnNode { place: place.of_nodes(), name, ..OnNode::default() });
        self.nodes.entry(key(place.partition, name)).or_insert_with(new)
    }
}

impl<'a> OnNode<'a> {
    fn on_instance(&mut self, place: Place<'a>, id: &'a str) -> &mut OnInstance<'a> {
        let new = || Box::new(OnInstance { place, id, ..OnInstance::default() });
        self.instances.entry(key(place.namespace, id)).or_insert_with(new)
    }

    fn judge(&self, view: View<'_, '_>) -> Result<Growth, ApplyError> {
        let (mut new_instances, mut growth) = (0, Growth::Ordinary);
        for instance in self.instances.values() {
            let stored = view.get(&INSTANCES, (instance.place, self.name, instance.id));
            new_instances += usize::from(stored.is_none());
            growth = growth.max(instance.judge(view, self.name, stored.map(|it| &*it.service))?);
        }
        let stored = view.get(&NODES, (self.place, self.name)).map(|it| sizes::of_node(it));
        let mut grows = new_instances > 0 || self.size > stored;
        let (mut added, mut replaced, mut new_checks) = (self.size.or(stored).unwrap_or(0), 0, 0);
        for &(place, check) in self.checks.values() {
            let old = stored_for_same_owner(view, place, check);
            grows |= old.is_none_or(|old| {
                sizes::of_check(check) > sizes::of_check(old)
                    || check.output.len() > old.output.len().max(ORDINARY_OUTPUT)
            });
            added += with_output(check);
            replaced += old.map_or(0, with_output);
            new_checks += usize::from(old.is_none());
        }
        if !grows {
            return Ok(growth);
        }
        let held = checks_of(view, self.place, self.name, "");
        let (checks, bytes) = (held.len(), held.iter().map(|it| with_output(it)).sum::<usize>());
        let name = || clip(self.name);
        if new_checks > 0 {
            at_most(checks + new_checks, MOST_CHECKS, || format!("checks of node {:?}", name()))?;
        }
        let size = bytes + added - replaced;
        if size <= ORDINARY_NODE {
            return Ok(growth);
        }
        let instances = instances_on(view, self.place, self.name).count() + new_instances;
        at_most(size.saturating_mul(instances), MOST_REPEATED_IN_INSTANCES, || {
            format!(
                "bytes that answers would repeat for node {:?} ({size} of the node and its own \
                 checks, for each of {instances} instances)",
                name()
            )
        })?;
        Ok(Growth::Multiplied)
    }
}

impl OnInstance<'_> {
    fn judge(
        &self,
        view: View<'_, '_>,
        node: &str,
        stored: Option<&Service>,
    ) -> Result<Growth, ApplyError> {
        let stored = stored.map(sizes::of_names_and_tags);
        if self.new_checks == 0 && self.repeated <= stored {
            return Ok(Growth::Ordinary);
        }
        let held = stored.map(|_| checks_of(view, self.place, node, self.id).len());
        let checks = held.unwrap_or(0) + self.new_checks;
        let instance = || format!("service {:?} on node {:?}", clip(self.id), clip(node));
        if self.new_checks > 0 {
            at_most(checks, MOST_CHECKS, || format!("checks of {}", instance()))?;
        }
        let Place { peer, partition, namespace } = self.place;
        let names: usize = [peer, partition, namespace, node].map(str::len).iter().sum();
        let size = names + self.repeated.or(stored).unwrap_or(0);
        at_most(size.saturating_mul(checks), MOST_REPEATED_IN_CHECKS, || {
            format!(
                "bytes that answers would repeat for {} ({size} of tags and names, in each of \
                 {checks} checks)",
                instance()
            )
        })?;
        Ok(if size <= ORDINARY_TAGS { Growth::Ordinary } else { Growth::Multiplied })
    }
}

fn stored_for_same_owner<'s>(
    view: View<'s, '_>,
    place: Place<'_>,
    check: &Check,
) -> Option<&'s Check> {
    let stored = view.get(&CHECKS, (place, &check.node, &check.id))?;
    same_name(&stored.service_id, &check.service_id).then_some(stored)
}

fn with_output(check: &Check) -> usize {
    sizes::of_check(check) + check.output.len()
}
