//! What each commit did to the rows of health queries, worked out from the store's change feed.

use std::collections::BTreeMap;
use std::sync::Arc;

use watchpost_store::{Change, Commit, Stored};

use super::{CHECKS, INSTANCES, Instance, Joined, NODES, instances_on};
use crate::catalog::Placed;
use crate::model::{Node, ServiceHealth, folded};

/// One instance whose record, node or checks a commit changed.
pub(crate) struct InstanceChange {
    /// The record that the commit replaced or removed, with no checks and only its node's identity.
    pub(crate) replaced: Option<ServiceHealth>,
    /// The whole row as committed, unless it is gone.
    pub(crate) now: Option<ServiceHealth>,
}

/// In key order, and each instance once.
pub(crate) fn instance_changes(commit: &Commit) -> Vec<InstanceChange> {
    let view = commit.snapshot().view();
    let mut changed = BTreeMap::new();
    let mut note = |instance: &Instance, old: Option<&Instance>, new: Option<&Instance>| {
        let (place, id) = (instance.service.place(), &instance.service.id);
        let key = [place.peer, place.partition, place.namespace, &instance.node, id];
        changed.entry(key.map(folded)).or_insert_with(|| InstanceChange {
            replaced: old.map(outline),
            now: new
                .and_then(|new| Joined::of(view, &new.node, &new.service))
                .map(|row| row.whole(view).to_health()),
        });
    };

    // First, since only these know what they replaced.
    for change in commit.changes(&INSTANCES) {
        let (old, new) = (change.before().map(|it| &**it), change.after().map(|it| &**it));
        if let Some(instance) = new.or(old) {
            note(instance, old, new);
        }
    }
    let mut whole_nodes =
        Vec::from_iter(both_sides(commit.changes(&NODES)).map(|it| (it.place(), &*it.name)));
    for check in both_sides(commit.changes(&CHECKS)) {
        if check.service_id.is_empty() {
            whole_nodes.push((check.place().of_nodes(), &check.node));
        } else if let Some(owner) =
            view.get(&INSTANCES, (check.place(), &check.node, &check.service_id))
        {
            note(owner, None, Some(owner));
        }
    }
    whole_nodes.dedup_by_key(|(place, name)| (place.peer, place.partition, *name));
    for (place, name) in whole_nodes {
        instances_on(view, place, name).for_each(|instance| note(instance, None, Some(instance)));
    }
    changed.into_values().collect()
}

fn both_sides<R>(changes: &[Change<R>]) -> impl Iterator<Item = &Stored<R>> {
    changes.iter().flat_map(|change| change.before().into_iter().chain(change.after()))
}

fn outline(Instance { node, service }: &Instance) -> ServiceHealth {
    let node = Node::new(node, "").with_partition(&service.partition).with_peer(&service.peer);
    ServiceHealth::new(node, Arc::clone(service), Vec::new())
}
