//! Raises the counters that health queries watch, once the command's net effect is known.
//!
//! Raising them at each write would wake watchers for a record that the same command goes on to
//! replace or remove.

use std::sync::Arc;

use foldhash::HashSet;

use crate::catalog::services::joined::warm;
use crate::catalog::services::variants::{has_kind, has_several_spellings, typical_spelling};
use crate::catalog::services::{INSTANCES_BY_CONNECT_NAME, JOINED, instances_on};
use crate::catalog::writer::Touched;
use crate::catalog::{Counted, Place, Placed, Writer, written};
use crate::model::{Check, Service, ServiceKind, as_folded, same_name};

impl Writer<'_> {
    pub(crate) fn settle(&mut self) {
        // However many of a node's checks changed, its instances are gone through once.
        let mut whole_nodes = HashSet::default();
        // The two versions of an instance, or those of an import, come in a run under one name.
        let mut last_named = None;
        let touched = std::mem::take(&mut self.touched);
        self.rejoin(&touched);
        for touched in &touched {
            let (place, node) = match touched {
                Touched::Node(node) => (node.place(), &node.name),
                Touched::Instance { node, service } => {
                    if last_named.is_none_or(|last| !is_named_alike(last, service)) {
                        self.settle_name(service);
                    }
                    last_named = Some(&**service);
                    self.settle_instance(node, service);
                    continue;
                }
                Touched::Check(check) => {
                    let bears_on_whole_node = self.settle_check(check);
                    if !bears_on_whole_node {
                        continue;
                    }
                    (check.place(), &check.node)
                }
            };
            if whole_nodes.insert([place.peer, place.partition, node].map(as_folded)) {
                self.raise_for_instances_on(place, node);
            }
        }
    }

    fn settle_instance(&mut self, node: &str, service: &Arc<Service>) {
        if service.modify_index < self.index {
            self.raise_for_departed(service);
        } else if is_same(self.instance(service.place(), node, &service.id), service) {
            self.raise_for_instance(service);
        }
    }

    /// Raises or frees what goes with a name rather than with its instances.
    fn settle_name(&mut self, service: &Service) {
        let place = service.place();
        let spelling = |view| typical_spelling(view, place, &service.name);
        if service.kind == ServiceKind::Typical
            && (self.has_other_variants || has_several_spellings(self.view(), place, &service.name))
            && spelling(self.before.view()) != spelling(self.view())
        {
            self.raise_for_kind(service.place(), service.kind, Counted::TypicalNames);
        }
        if let Some(name) = service.connect_name()
            && self.view().list(&INSTANCES_BY_CONNECT_NAME, (place, name)).first().is_none()
        {
            self.free_virtual_ip(service.place(), name);
        }
    }

    /// Returns whether the change bears on every instance of the node, which is left to the caller.
    fn settle_check(&mut self, check: &Arc<Check>) -> bool {
        let place = check.place();
        let stored = self.check(place, &check.node, &check.id);
        let shows = if check.modify_index < self.index {
            // A successor with the same owner raises the same counters.
            stored.is_none_or(|stored| !same_name(&stored.service_id, &check.service_id))
        } else {
            is_same(stored, check)
        };
        let owner = shows.then(|| self.instance(place, &check.node, &check.service_id)).flatten();
        // An instance that the command wrote raises them itself.
        if let Some(service) = owner.filter(|it| it.modify_index != self.index).cloned() {
            self.raise_for_instance(&service);
        }
        shows && check.service_id.is_empty()
    }

    /// For a change to an instance, its node or a check of either.
    fn raise_for_instance(&mut self, service: &Service) {
        self.raise(
            service.place(),
            &[Counted::Service(&service.name), Counted::Kind(service.kind)],
        );
        if let Some(name) = service.connect_name() {
            self.raise(service.place(), &[Counted::ConnectName(name)]);
        }
    }

    fn raise_for_instances_on(&mut self, place: Place<'_>, node: &str) {
        let found = Vec::from_iter(instances_on(self.view(), place, node).map(|it| &it.service));
        // Each service, its name and its counter lie apart, so they are fetched a step at a time.
        warm(&found, |service| Arc::strong_count(service) + service.name.len());
        warm(&found, |service| service.name.bytes().take(1).map(usize::from).sum());
        Counted::prefetch(
            self.view(),
            found.iter().map(|it| (it.place(), Counted::Service(&it.name))),
        );
        for service in Vec::from_iter(found.into_iter().cloned()) {
            self.raise_for_instance(&service);
        }
    }

    /// Where the place may be freed, the counter goes with the kind's last instance. Going later,
    /// with the place, it would wake its watchers for nothing.
    fn raise_for_kind<'p>(&mut self, place: Place<'p>, kind: ServiceKind, counter: Counted<'p>) {
        if self.may_free(place) && !has_kind(self.view(), place, kind) {
            written(counter.remove(&mut self.txn, place));
            self.raise(place, &[Counted::KindExtinction]);
        } else {
            self.raise(place, &[counter]);
        }
    }

    /// For the lists that `old` was in, whether or not any instance is left in them.
    fn raise_for_departed(&mut self, old: &Service) {
        let place = old.place();
        self.raise_for_kind(place, old.kind, Counted::Kind(old.kind));
        let is_left = self.view().under(&JOINED, (place, &*old.name)).first().is_some();
        self.raise_or_drop(place, Counted::Service(&old.name), is_left);
        if let Some(name) = old.connect_name() {
            let is_left =
                self.view().list(&INSTANCES_BY_CONNECT_NAME, (place, name)).first().is_some();
            self.raise_or_drop(place, Counted::ConnectName(name), is_left);
        }
    }

    fn raise_or_drop<'p>(&mut self, place: Place<'p>, counter: Counted<'p>, is_in_use: bool) {
        if is_in_use {
            self.raise(place, &[counter]);
        } else {
            written(counter.remove(&mut self.txn, place));
            self.raise(place, &[Counted::ServiceExtinction]);
        }
    }
}

fn is_same<R>(stored: Option<&Arc<R>>, written: &Arc<R>) -> bool {
    stored.is_some_and(|stored| Arc::ptr_eq(stored, written))
}

fn is_named_alike(a: &Service, b: &Service) -> bool {
    (a.kind, &a.name, a.connect_name()) == (b.kind, &b.name, b.connect_name())
        && a.place().is_same(b.place())
}
