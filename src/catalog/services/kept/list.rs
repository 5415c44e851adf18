//! A kept list of nodes or of checks.

use std::cmp::Ordering;
use std::sync::Arc;

use watchpost_store::View;
use watchpost_store::for_hosts::Mark;

use super::{Fate, watch};
use crate::catalog::services::{CHECKS, NODES};
use crate::catalog::{CatalogView, Counted, Indexed, Placed};
use crate::model::{Check, Node, compare_names};

/// Each change moves the rows after it. Past this many, the query itself is quicker.
const MOST_CHANGES: usize = 1000;

/// The result of a query for nodes or for checks.
#[expect(missing_debug_implementations, reason = "rows stay out of logs")]
pub struct KeptList<R> {
    shown: Vec<Arc<R>>,
    hidden: Vec<Arc<R>>,
    since: Option<Marks<R>>,
}

struct Marks<R> {
    generation: u64,
    rows: Mark<Arc<R>>,
    nodes: Mark<Arc<Node>>,
}

/// A record that a [`KeptList`] can hold. This trait is sealed.
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait Listed: Record {}

impl Listed for Node {}
impl Listed for Check {}

trait Record: Eq + Sized + 'static {
    fn mark(view: View<'_, '_>) -> Mark<Arc<Self>>;
    /// Watches the table, and gives the index of queries on it.
    fn index(view: CatalogView<'_, '_>) -> u64;
    /// Partition, namespace, node and ID.
    fn key(&self) -> [&str; 4];
    fn is_in_scope(&self, view: CatalogView<'_, '_>) -> bool;
    /// The stored row with this one's key, if the view selects it.
    fn selected<'s>(&self, view: CatalogView<'s, 'static>) -> Option<&'s Arc<Self>>;
    /// The rows that are selected or not by what `node` is like, besides its own.
    fn on_node(view: CatalogView<'_, 'static>, node: &Node) -> Vec<Arc<Self>>;
}

impl<R: Listed> KeptList<R> {
    /// Brings the list up to date, and says whether it may have changed. The index is `query`'s.
    ///
    /// `query` gives the list from scratch, and `judge` must skip every row that it would leave out.
    pub fn refresh(
        &mut self,
        view: CatalogView<'_, '_>,
        query: impl FnOnce(CatalogView<'_, '_>) -> Vec<Arc<R>>,
        judge: impl Fn(&Arc<R>) -> Fate,
    ) -> Indexed<bool> {
        let (index, view) = (R::index(view), view.untracked());
        let (generation, rows) = (view.tables().generation(), R::mark(view.tables()));
        let now = Marks { generation, rows, nodes: Mark::of(view.tables(), &NODES) };
        let touched = self.since.take().and_then(|since| now.touched_since(&since, view));
        self.since = Some(now);

        let Some(touched) = touched else {
            (self.shown, self.hidden) = Default::default();
            for row in query(view) {
                match judge(&row) {
                    Fate::Shown => self.shown.push(row),
                    Fate::Hidden => self.hidden.push(row),
                    Fate::Skipped => {}
                }
            }
            return Indexed::new(index, true);
        };
        let mut has_changed = false;
        for row in touched {
            let stored = row.selected(view).map(|stored| (stored, judge(stored)));
            let with = |fate| stored.filter(|it| it.1 == fate).map(|it| it.0);
            has_changed |= place(&mut self.shown, &row, with(Fate::Shown));
            place(&mut self.hidden, &row, with(Fate::Hidden));
        }
        Indexed::new(index, has_changed)
    }

    /// The rows that were judged to be shown, in the query's order.
    pub fn rows(&self) -> &[Arc<R>] {
        &self.shown
    }

    /// Whether any row was judged to be hidden.
    pub fn hides_rows(&self) -> bool {
        !self.hidden.is_empty()
    }
}

impl<R> Default for KeptList<R> {
    fn default() -> Self {
        Self { shown: Vec::new(), hidden: Vec::new(), since: None }
    }
}

/// Makes `rows` hold `wanted`, or nothing, under `like`'s key. Returns whether that changed them.
fn place<R: Record>(rows: &mut Vec<Arc<R>>, like: &R, wanted: Option<&Arc<R>>) -> bool {
    let order = |row: &Arc<R>| {
        let parts = row.key().into_iter().zip(like.key());
        parts.map(|(a, b)| compare_names(a, b)).find(|it| it.is_ne()).unwrap_or(Ordering::Equal)
    };
    match (rows.binary_search_by(order), wanted) {
        (Ok(at), Some(row)) if !Arc::ptr_eq(&rows[at], row) => rows[at] = Arc::clone(row),
        (Ok(at), None) => drop(rows.remove(at)),
        (Err(at), Some(row)) => rows.insert(at, Arc::clone(row)),
        _ => return false,
    }
    true
}

impl<R: Record> Marks<R> {
    /// A version of each row whose place in the list may differ, unless there are too many.
    fn touched_since(&self, older: &Self, view: CatalogView<'_, 'static>) -> Option<Vec<Arc<R>>> {
        if self.generation != older.generation {
            return None;
        }
        let changes = self.rows.changes_since(&older.rows);
        let mut touched = Vec::from_iter(changes.iter().map(|change| Arc::clone(change.row())));
        if view.selection.looks_at_nodes() {
            for change in self.nodes.changes_since(&older.nodes) {
                let sides = [change.before(), change.after()];
                let [before, after] = sides.map(|it| it.map(|node| view.selection.has_node(node)));
                if before != after && view.has_partition_of(change.row().place()) {
                    touched.extend(R::on_node(view, change.row()));
                }
            }
        }
        touched.retain(|row| row.is_in_scope(view));
        (touched.len() <= MOST_CHANGES).then_some(touched)
    }
}

impl Record for Node {
    fn mark(view: View<'_, '_>) -> Mark<Arc<Self>> {
        Mark::of(view, &NODES)
    }

    fn index(view: CatalogView<'_, '_>) -> u64 {
        view.across_partitions::<()>(|place, _| watch(view, place, &[Counted::Nodes])).index
    }

    fn key(&self) -> [&str; 4] {
        [&self.partition, "", &self.name, ""]
    }

    fn is_in_scope(&self, view: CatalogView<'_, '_>) -> bool {
        view.has_partition_of(self.place())
    }

    fn selected<'s>(&self, view: CatalogView<'s, 'static>) -> Option<&'s Arc<Self>> {
        let stored = view.tables().get(&NODES, (self.place(), &self.name));
        stored.filter(|node| view.selection.has_node(node))
    }

    fn on_node(_: CatalogView<'_, 'static>, _: &Node) -> Vec<Arc<Self>> {
        Vec::new()
    }
}

impl Record for Check {
    fn mark(view: View<'_, '_>) -> Mark<Arc<Self>> {
        Mark::of(view, &CHECKS)
    }

    fn index(view: CatalogView<'_, '_>) -> u64 {
        let counters: &[_] = if view.selection.looks_at_nodes() {
            &[Counted::Checks, Counted::Nodes]
        } else {
            &[Counted::Checks]
        };
        view.across::<()>(|place, _| watch(view, place, counters)).index
    }

    fn key(&self) -> [&str; 4] {
        [&self.partition, &self.namespace, &self.node, &self.id]
    }

    fn is_in_scope(&self, view: CatalogView<'_, '_>) -> bool {
        view.has_place(self.place())
    }

    fn selected<'s>(&self, view: CatalogView<'s, 'static>) -> Option<&'s Arc<Self>> {
        let stored = view.tables().get(&CHECKS, (self.place(), &self.node, &self.id));
        stored.filter(|_| view.selects_node_named(self.place(), &self.node))
    }

    fn on_node(view: CatalogView<'_, 'static>, node: &Node) -> Vec<Arc<Self>> {
        let checks = view.across(|place, checks| {
            if place.of_nodes().is_same(node.place()) {
                checks.extend(view.tables().under(&CHECKS, (place, &*node.name)).cloned());
            }
            0
        });
        checks.value
    }
}
