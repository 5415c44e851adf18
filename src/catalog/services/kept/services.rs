//! A kept list of services, from only some of their instances.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use watchpost_store::for_hosts::Mark;

use super::{Fate, watch};
use crate::catalog::services::{INSTANCES, Instance, JOINED, NODES, instances_on};
use crate::catalog::{CatalogView, Counted, Indexed, Place, Placed};
use crate::model::{Node, Service, ServiceNode, folded};

/// The result of [`CatalogView::services_where`].
#[derive(Default)]
#[expect(missing_debug_implementations, reason = "rows stay out of logs")]
pub struct KeptServices {
    answer: Arc<BTreeMap<String, BTreeSet<String>>>,
    /// By folded name.
    tallies: HashMap<String, Tally>,
    hidden: isize,
    since: Option<Marks>,
}

/// Not of the joined rows, which would keep old versions of the checks alive.
struct Marks {
    generation: u64,
    instances: Mark<Instance>,
    nodes: Mark<Arc<Node>>,
}

/// How many of a service's shown instances have each spelling and each tag.
#[derive(Default)]
struct Tally {
    spellings: Counts,
    tags: Counts,
    /// Its key in the answer.
    listed_as: Option<String>,
    /// Whether the answer has yet to follow it.
    is_stale: bool,
}

#[derive(Default)]
struct Counts(BTreeMap<String, isize>);

/// One refresh.
struct Pass<'a, 's> {
    view: CatalogView<'s, 'static>,
    judge: &'a dyn Fn(&ServiceNode) -> Fate,
    /// The folded names of the stale tallies.
    stale: Vec<String>,
}

impl KeptServices {
    /// Brings the list up to date, and says whether it may have changed. `judge` must depend on its
    /// row alone, since it is asked about a row again when that goes.
    pub fn refresh(
        &mut self,
        view: CatalogView<'_, '_>,
        judge: impl Fn(&ServiceNode) -> Fate,
    ) -> Indexed<bool> {
        let counters = [Counted::Nodes, Counted::Services];
        let index = view.across::<()>(|place, _| watch(view, place, &counters)).index;
        let (view, generation) = (view.untracked(), view.tables().generation());
        let (instances, nodes) =
            (Mark::of(view.tables(), &INSTANCES), Mark::of(view.tables(), &NODES));
        let now = Marks { generation, instances, nodes };
        let mut pass = Pass { view, judge: &judge, stale: Vec::new() };

        let since = self.since.take().filter(|since| since.generation == generation);
        if let Some(since) = &since {
            self.count_changes(&mut pass, since, &now);
        } else {
            *self = Self::default();
            view.across::<()>(|place, _| {
                let rows = view.tables().under(&JOINED, (place,));
                for row in rows.take_while(|row| view.spend_on_service(&row.service)) {
                    self.count(&mut pass, &row.node, &row.service, 1);
                }
                0
            });
        }
        let mut has_changed = since.is_none();
        for name in std::mem::take(&mut pass.stale) {
            has_changed |= self.list(&pass, &name);
        }
        self.since = Some(now);
        Indexed::new(index, has_changed)
    }

    /// Each name, with the tags of its instances that were judged to be shown.
    pub fn services(&self) -> &Arc<BTreeMap<String, BTreeSet<String>>> {
        &self.answer
    }

    /// Whether any instance was judged to be hidden.
    pub fn hides_rows(&self) -> bool {
        self.hidden > 0
    }

    /// Takes out each changed pair of a node and an instance as it was, and counts it as it is.
    fn count_changes(&mut self, pass: &mut Pass<'_, '_>, since: &Marks, now: &Marks) {
        let view = pass.view;
        let key = |place: Place<'_>, node: &str| [node, place.partition, place.peer].map(folded);
        let nodes = now.nodes.changes_since(&since.nodes);
        let old_nodes: HashMap<_, _> =
            nodes.iter().map(|it| (key(it.row().place(), &it.row().name), it.before())).collect();

        let mut counted = HashSet::new();
        for change in now.instances.changes_since(&since.instances) {
            let (place, name) = (change.row().service.place(), &*change.row().node);
            if !view.has_place(place) || !view.spend(1) {
                continue;
            }
            let node = view.tables().get(&NODES, (place.of_nodes(), name));
            let old_node = old_nodes.get(&key(place, name)).map_or(node, |it| it.map(|it| &**it));
            if let Some((node, old)) = old_node.zip(change.before()) {
                self.count(pass, node, &old.service, -1);
            }
            if let Some((node, new)) = node.zip(change.after()) {
                self.count(pass, node, &new.service, 1);
                counted.insert(Arc::as_ptr(&new.service));
            }
        }
        // A node that came or went has no instance that stayed.
        for (old, new) in nodes.iter().filter_map(|it| it.before().zip(it.after())) {
            for Instance { service, .. } in instances_on(view.tables(), new.place(), &new.name) {
                let is_due =
                    view.has_place(service.place()) && !counted.contains(&Arc::as_ptr(service));
                if is_due && view.spend(1) {
                    self.count(pass, old, service, -1);
                    self.count(pass, new, service, 1);
                }
            }
        }
    }

    fn count(
        &mut self,
        pass: &mut Pass<'_, '_>,
        node: &Arc<Node>,
        service: &Arc<Service>,
        more: isize,
    ) {
        match pass.fate(node, service) {
            Fate::Skipped => {}
            Fate::Hidden => self.hidden += more,
            Fate::Shown => {
                let tally = self.tallies.entry(folded(&service.name)).or_default();
                let mut is_news = tally.spellings.add(&service.name, more);
                for tag in &service.tags {
                    is_news |= tally.tags.add(tag, more);
                }
                // Of several spellings, any instance may bring another one first.
                if (is_news || tally.spellings.0.len() > 1) && !tally.is_stale {
                    tally.is_stale = true;
                    pass.stale.push(folded(&service.name));
                }
            }
        }
    }

    /// Makes the answer follow one tally, and returns whether that changed it.
    fn list(&mut self, pass: &Pass<'_, '_>, name: &str) -> bool {
        let tally = self.tallies.get_mut(name).expect("it was counted");
        tally.is_stale = false;
        let spelling = match tally.spellings.0.len() {
            0 | 1 => tally.spellings.0.keys().next().cloned(),
            _ => pass.first_spelling(name),
        };
        let tags = tally.tags.0.keys();
        let is_listed = |spelling: &String| self.answer[spelling].iter().eq(tags.clone());
        let has_changed = spelling != tally.listed_as || !spelling.as_ref().is_none_or(is_listed);
        if has_changed {
            let answer = Arc::make_mut(&mut self.answer);
            tally.listed_as.iter().for_each(|old| drop(answer.remove(old)));
            answer.extend(spelling.clone().map(|spelling| (spelling, tags.cloned().collect())));
            tally.listed_as = spelling;
        }
        if tally.spellings.0.is_empty() {
            self.tallies.remove(name);
        }
        has_changed
    }
}

impl Counts {
    /// Returns whether `key` has come or gone.
    fn add(&mut self, key: &str, more: isize) -> bool {
        match self.0.get_mut(key) {
            Some(count) if *count + more != 0 => {
                *count += more;
                return false;
            }
            Some(_) => self.0.remove(key),
            None => self.0.insert(key.to_owned(), more),
        };
        true
    }
}

impl Pass<'_, '_> {
    fn fate(&self, node: &Arc<Node>, service: &Arc<Service>) -> Fate {
        if !(self.view.selection.has_service(service) && self.view.selection.has_node(node)) {
            return Fate::Skipped;
        }
        (self.judge)(&ServiceNode::new(Arc::clone(node), Arc::clone(service)))
    }

    fn first_spelling(&self, name: &str) -> Option<String> {
        let firsts = self.view.across(|place, firsts| {
            let mut rows = self.view.tables().under(&JOINED, (place, name));
            firsts.extend(rows.find(|row| self.fate(&row.node, &row.service) == Fate::Shown));
            0
        });
        firsts.value.first().map(|row| row.service.name.clone())
    }
}
