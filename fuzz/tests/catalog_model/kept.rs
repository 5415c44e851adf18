//! Holds each kept result to the query that gives it from scratch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use watchpost::unstable::{Callee, Fate, KeptHealth, KeptList, KeptServices, Listed, ServicesMark};
use watchpost::{
    CatalogSnapshot, CatalogView, Check, CheckStatus, Indexed, Node, ServiceHealth, ServiceNode,
    WatchSet,
};
use watchpost_fuzz::Reached;

use crate::query::Lens;

/// The kept results of one lens.
pub struct Kept<'a> {
    lens: &'a Lens,
    nodes: List<Node>,
    checks: List<Check>,
    failing: List<Check>,
    services: KeptServices,
    services_watch: Option<WatchSet>,
    all_services: AllServices,
    health: Vec<Health>,
}

#[derive(Default)]
struct AllServices {
    mark: ServicesMark,
    last: BTreeMap<String, BTreeSet<String>>,
    watch: Option<WatchSet>,
}

struct Health {
    callee: Callee<'static>,
    kept: KeptHealth,
    watch: Option<WatchSet>,
}

#[derive(Default)]
struct List<R> {
    kept: KeptList<R>,
    watch: Option<WatchSet>,
}

/// Hides one node, and skips one port.
fn fate(node: &str, port: u16) -> Fate {
    match (node, port) {
        ("Cedar", _) => Fate::Hidden,
        (_, 81) => Fate::Skipped,
        _ => Fate::Shown,
    }
}

/// A result that has changed must have said so, and fired the set of the refresh before.
fn check_news(has_changed: bool, said: bool, earlier: Option<WatchSet>, reached: &Reached) {
    assert!(said || !has_changed, "a change was not reported");
    assert!(!has_changed || earlier.is_none_or(|it| it.fired().is_some()), "a change woke nobody");
    reached.note_if("kept result changed", has_changed);
    reached.note_if("kept result stayed", !said);
}

impl<'a> Kept<'a> {
    pub fn new(lens: &'a Lens) -> Self {
        let (nodes, checks, failing, services, services_watch, all_services) = Default::default();
        let callees = ["web", "API"]
            .into_iter()
            .flat_map(|name| [Callee::Service(name), Callee::InMesh(name)]);
        let health = callees
            .map(|callee| Health { callee, kept: KeptHealth::default(), watch: None })
            .collect();
        Self { lens, nodes, checks, failing, services, services_watch, all_services, health }
    }

    /// Goes back to `snapshot`. No set fires for that.
    pub fn rewind(&mut self, snapshot: &CatalogSnapshot, reached: &Reached) {
        (self.nodes.watch, self.checks.watch, self.failing.watch, self.services_watch) =
            Default::default();
        self.all_services.watch = None;
        self.health.iter_mut().for_each(|it| it.watch = None);
        self.check(snapshot, reached);
    }

    pub fn check(&mut self, snapshot: &CatalogSnapshot, reached: &Reached) {
        let (lens, of_check) = (self.lens, |it: &Arc<Check>| fate(&it.node, 0));
        let failing = |it: &Arc<Check>| {
            if it.status >= CheckStatus::Critical { of_check(it) } else { Fate::Skipped }
        };
        self.nodes.check(snapshot, lens, |view| view.nodes(), |it| fate(&it.name, 0), reached);
        self.checks.check(snapshot, lens, |view| view.checks(), of_check, reached);
        self.failing.check(snapshot, lens, |view| view.failing_checks(), failing, reached);

        self.all_services.check(snapshot, lens, reached);
        self.health.iter_mut().for_each(|it| it.check(snapshot, lens, reached));

        let (watch, selection) = (WatchSet::new(), lens.selection());
        let view = snapshot.watching(&watch).in_scope(&lens.scope).only(&selection);
        let judge = |it: &ServiceNode| fate(&it.node.name, it.service.port);
        let before = Arc::clone(self.services.services());
        let said = self.services.refresh(view, judge);
        let with = |fate| view.untracked().services_where(|it| judge(it) == fate);
        let now = self.services.services();
        assert_eq!(Indexed::new(said.index, (**now).clone()), with(Fate::Shown), "in {lens:?}");
        assert_eq!(self.services.hides_rows(), !with(Fate::Hidden).value.is_empty(), "in {lens:?}");
        reached.note_if("kept services hid some", self.services.hides_rows());
        check_news(*now != before, said.value, self.services_watch.replace(watch), reached);
    }
}

impl AllServices {
    fn check(&mut self, snapshot: &CatalogSnapshot, lens: &Lens, reached: &Reached) {
        let watch = WatchSet::new();
        let view = snapshot.watching(&watch).in_scope(&lens.scope);
        let (said, now) = (self.mark.refresh(view), view.untracked().services());
        assert_eq!(said.index, now.index, "in {lens:?}");
        check_news(now.value != self.last, said.value, self.watch.replace(watch), reached);
        self.last = now.value;
    }
}

impl Health {
    fn check(&mut self, snapshot: &CatalogSnapshot, lens: &Lens, reached: &Reached) {
        let (watch, selection) = (WatchSet::new(), lens.selection());
        let view = snapshot.watching(&watch).in_scope(&lens.scope).only(&selection);
        let judge = |it: &ServiceHealth| fate(&it.node.name, it.service.port);
        let before = self.kept.rows().to_vec();
        let said = self.kept.refresh(view, self.callee, judge);
        let all = view.untracked().health_of(self.callee);
        let with = |fate| Vec::from_iter(all.value.iter().filter(|it| judge(it) == fate).cloned());
        assert_eq!((said.index, self.kept.rows()), (all.index, &*with(Fate::Shown)), "in {lens:?}");
        assert_eq!(self.kept.hides_rows(), !with(Fate::Hidden).is_empty(), "in {lens:?}");
        reached.note_if("kept health hid some", self.kept.hides_rows());
        check_news(self.kept.rows() != before, said.value, self.watch.replace(watch), reached);
    }
}

impl<R: Listed + Eq + std::fmt::Debug> List<R> {
    fn check(
        &mut self,
        snapshot: &CatalogSnapshot,
        lens: &Lens,
        query: fn(CatalogView<'_, '_>) -> Indexed<Vec<Arc<R>>>,
        judge: impl Fn(&Arc<R>) -> Fate,
        reached: &Reached,
    ) {
        let (watch, selection) = (WatchSet::new(), lens.selection());
        let view = snapshot.watching(&watch).in_scope(&lens.scope).only(&selection);
        let before = self.kept.rows().to_vec();
        let said = self.kept.refresh(view, |view| query(view).value, &judge);
        let all = query(view.untracked());
        let with = |fate| Vec::from_iter(all.value.iter().filter(|it| judge(it) == fate).cloned());
        assert_eq!((said.index, self.kept.rows()), (all.index, &*with(Fate::Shown)), "in {lens:?}");
        assert_eq!(self.kept.hides_rows(), !with(Fate::Hidden).is_empty(), "in {lens:?}");
        check_news(self.kept.rows() != before, said.value, self.watch.replace(watch), reached);
    }
}
