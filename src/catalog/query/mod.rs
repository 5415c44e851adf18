//! The view that queries are made on: its scope, its selection, and how an index is put together.

mod allowance;
mod checks;
mod config;
mod indexed;
mod intentions;
mod legacy;
mod metadata;
mod names;
mod nodes;
mod peerings;
mod selection;
mod services;
mod stored_intentions;
mod tokens;
mod trust;

use watchpost_store::for_hosts::is_guests;
use watchpost_store::{Key, Table, View};

pub use self::allowance::Allowance;
pub use self::config::IngressBinding;
pub use self::indexed::Indexed;
pub use self::intentions::{Decision, IntentionCheck};
pub(super) use self::names::distinct_names;
pub use self::nodes::{NodeInfo, NodeServices};
pub(super) use self::peerings::nodes_of_peer;
pub use self::selection::Selection;
use super::counters::{Counted, FIRST_INDEX, last_index};
use super::place::Place;
use super::tables::{NODES, PLACES};
use crate::model::{Scope, WILDCARD};

/// Queries on one [`CatalogSnapshot`](crate::CatalogSnapshot).
///
/// Names match in any case. Lists follow the lower-cased node name, then the instance's or check's
/// ID. Results share their records with the catalog, and outlive the snapshot.
///
/// ```
/// use watchpost::{Catalog, Node, Registration, Scope, Selection, Service};
///
/// let catalog = Catalog::new();
/// let web = Service::new("web").with_tags(["v2"]).with_namespace("shop");
/// catalog.apply(Registration::new(Node::new("host-1", "10.0.0.1")).with_service(web))?;
///
/// let snapshot = catalog.read();
/// assert!(snapshot.view().health("web").value.is_empty());
///
/// let (everywhere, v2) = (Scope::local().with_namespace("*"), Selection::new().with_tag("v2"));
/// assert_eq!(snapshot.view().in_scope(&everywhere).only(&v2).health("WEB").value.len(), 1);
/// # Ok::<(), watchpost::ApplyError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct CatalogView<'s, 'w> {
    view: View<'s, 'w>,
    scope: &'s Scope,
    selection: &'s Selection,
    allowance: Option<&'s Allowance>,
}

static EVERYTHING: Selection = Selection::new();

impl<'s, 'w> CatalogView<'s, 'w> {
    /// The catalog's queries on the view of a derivation, a job or a follower's snapshot. They are
    /// watched as `view` is. Inside a derivation, every index is 1.
    ///
    /// Its queries panic unless `view` is of a catalog's store.
    pub fn new(view: View<'s, 'w>) -> Self {
        static LOCAL: Scope = Scope::local();
        Self { view, scope: &LOCAL, selection: &EVERYTHING, allowance: None }
    }

    /// Reads another peer, partition or namespace in place of the local defaults.
    ///
    /// Under a wildcard, lists go through the partitions and namespaces in order, and a query for
    /// one record gives the first.
    #[must_use]
    pub fn in_scope(self, scope: &'s Scope) -> Self {
        Self { scope, ..self }
    }

    /// Leaves out of every result what `selection` does not match.
    #[must_use]
    pub fn only(self, selection: &'s Selection) -> Self {
        Self { selection, ..self }
    }

    pub(crate) fn unselected(self) -> Self {
        self.only(&EVERYTHING)
    }

    /// The same data, without recording reads.
    pub fn untracked(self) -> CatalogView<'s, 'static> {
        let Self { view, scope, selection, allowance } = self;
        CatalogView { view: view.untracked(), scope, selection, allowance }
    }

    /// Reads [tables](crate::tables), your own or the catalog's, at the same moment and with the same
    /// watch. The scope and the selection do not apply.
    pub fn tables(self) -> View<'s, 'w> {
        self.view
    }

    /// The index of whatever is read from `table`, to make an [`Indexed`] result of it. It rises
    /// with each change to the table. Asking for it watches nothing.
    ///
    /// # Panics
    ///
    /// If the table is not in this catalog.
    #[track_caller]
    pub fn index_of<R, K: Key>(self, table: &Table<R, K>) -> u64 {
        if is_guests(self.view, table) {
            self.highest(Place::default(), [Counted::OwnTable(table.name())])
        } else {
            last_index(self.view)
        }
    }

    /// Untracked: these counters move for far more than any one query reads.
    fn highest<'p>(self, place: Place<'p>, counters: impl IntoIterator<Item = Counted<'p>>) -> u64 {
        let indexes = counters.into_iter().filter_map(|it| it.read(self.view.untracked(), place));
        indexes.max().unwrap_or(FIRST_INDEX)
    }

    fn last_freed_place(self) -> u64 {
        self.highest(Place::default(), [Counted::PlaceExtinction])
    }

    /// Stands in for the counters that went when `place` was freed, if it ever was.
    fn floor(self, place: Place<'_>) -> u64 {
        if place.is_home() {
            FIRST_INDEX
        } else if self.view.untracked().get(&PLACES, place.parts()).is_some() {
            self.highest(place, [Counted::Floor])
        } else {
            self.last_freed_place()
        }
    }

    /// The result of a query of a table that has no scope, and one counter.
    fn counted<T>(self, table: Counted<'static>, value: T) -> Indexed<T> {
        Indexed { index: self.highest(Place::default(), [table]), value }
    }

    /// The index of a query on one table, which a selection by node makes depend on nodes too.
    fn table_index(self, place: Place<'_>, table: Counted<'static>) -> u64 {
        let nodes = self.selection.looks_at_nodes().then_some(Counted::Nodes);
        self.highest(place, [table].into_iter().chain(nodes))
    }

    /// Reads the node only if the selection asks about it, so as not to watch it otherwise.
    fn selects_node_named(self, place: Place<'_>, name: &str) -> bool {
        let node = || self.view.get(&NODES, (place.of_nodes(), name));
        !self.selection.looks_at_nodes() || node().is_some_and(|node| self.selection.has_node(node))
    }

    /// Runs `query` in each partition of the scope. It adds its rows and returns its index.
    fn across_partitions<T>(
        self,
        mut query: impl FnMut(Place<'s>, &mut Vec<T>) -> u64,
    ) -> Indexed<Vec<T>> {
        let (peer, partition) = (self.scope.peer_name(), self.scope.partition());
        let mut all = Indexed { index: FIRST_INDEX, value: Vec::new() };
        let mut run = |partition| {
            let place = Place { peer, partition, namespace: "" };
            all.index = all.index.max(query(place, &mut all.value)).max(self.floor(place));
        };
        if partition == WILDCARD {
            // A partition's nodes are in its default namespace, so that is always known.
            let known = self.view.under(&PLACES, (peer,)).take_while(|_| self.spend(1));
            known.filter(|it| it.namespace.is_empty()).for_each(|it| run(&it.partition));
            all.index = all.index.max(self.last_freed_place());
        } else {
            run(partition);
        }
        all
    }

    /// Runs `query` in each of the scope's namespaces in one partition, and returns the highest index.
    fn across_namespaces(self, nodes: Place<'s>, mut query: impl FnMut(Place<'s>) -> u64) -> u64 {
        let mut run = |namespace| {
            let place = Place { namespace, ..nodes };
            query(place).max(self.floor(place))
        };
        if self.scope.namespace() != WILDCARD {
            return run(self.scope.namespace());
        }
        let known = self.view.under(&PLACES, (nodes.peer, nodes.partition));
        let indexes = known.take_while(|_| self.spend(1)).map(|it| run(&it.namespace));
        indexes.fold(self.last_freed_place(), u64::max)
    }

    /// Runs `query` in each namespace of each partition of the scope.
    fn across<T>(self, mut query: impl FnMut(Place<'s>, &mut Vec<T>) -> u64) -> Indexed<Vec<T>> {
        self.across_partitions(|nodes, rows| {
            self.across_namespaces(nodes, |place| query(place, rows))
        })
    }
}
