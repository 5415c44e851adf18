//! The view that queries are made on: its scope, its selection, and how an index is put together.

mod allowance;
mod indexed;
mod selection;

use watchpost_store::for_hosts::is_guests;
use watchpost_store::{Key, Table, View};

pub use self::allowance::Allowance;
pub(super) use self::allowance::weight;
pub use self::indexed::Indexed;
pub use self::selection::Selection;
use super::counters::{FIRST_INDEX, last_index};
use super::{Counted, HOME, PLACES, Place};
use crate::model::{Scope, WILDCARD, same_name};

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
    pub(super) view: View<'s, 'w>,
    scope: &'s Scope,
    pub(super) selection: &'s Selection,
    pub(super) allowance: Option<&'s Allowance>,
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

    /// Stops listing rows once `allowance` is exceeded.
    #[doc(hidden)]
    #[must_use]
    pub fn within(self, allowance: &'s Allowance) -> Self {
        Self { allowance: Some(allowance), ..self }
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
            self.highest(HOME, &[Counted::Table(table.name())])
        } else {
            last_index(self.view)
        }
    }

    /// Whether the scope takes in `place`'s partition.
    pub(super) fn has_partition_of(self, place: Place<'_>) -> bool {
        same_name(self.scope.peer_name(), place.peer)
            && matches_name(self.scope.partition(), place.partition)
    }

    /// Whether the scope takes in `place`.
    pub(super) fn has_place(self, place: Place<'_>) -> bool {
        self.has_partition_of(place) && matches_name(self.scope.namespace(), place.namespace)
    }

    /// Counts `rows` against the allowance, if there is one. Returns whether to go on.
    pub(super) fn spend(self, rows: usize) -> bool {
        self.allowance.is_none_or(|allowance| allowance.spend(rows))
    }

    /// Untracked: these counters move for far more than any one query reads.
    pub(super) fn highest(self, place: Place<'_>, counters: &[Counted<'_>]) -> u64 {
        let indexes = counters.iter().filter_map(|it| it.read(self.view.untracked(), place));
        indexes.max().unwrap_or(FIRST_INDEX)
    }

    fn last_freed_place(self) -> u64 {
        self.highest(HOME, &[Counted::PlaceExtinction])
    }

    /// Stands in for the counters that went when `place` was freed, if it ever was.
    fn floor(self, place: Place<'_>) -> u64 {
        if place.is_home() {
            FIRST_INDEX
        } else if self.view.untracked().get(&PLACES, place.parts()).is_some() {
            self.highest(place, &[Counted::Floor])
        } else {
            self.last_freed_place()
        }
    }

    /// The result of a query of a table that has no scope, and one counter.
    pub(super) fn counted<T>(self, table: Counted<'static>, value: T) -> Indexed<T> {
        Indexed { index: self.highest(HOME, &[table]), value }
    }

    /// Runs `query` in each partition of the scope, and returns the highest index.
    fn each_partition(self, query: &mut dyn FnMut(Place<'s>) -> u64) -> u64 {
        let (peer, partition) = (self.scope.peer_name(), self.scope.partition());
        let mut run = |partition| {
            let place = Place { peer, partition, namespace: "" };
            query(place).max(self.floor(place))
        };
        if partition != WILDCARD {
            return run(partition).max(FIRST_INDEX);
        }
        // A partition's nodes are in its default namespace, so that is always known.
        let known = self.view.under(&PLACES, (peer,)).take_while(|_| self.spend(1));
        let indexes = known.filter(|it| it.namespace.is_empty()).map(|it| run(&it.partition));
        indexes.fold(self.last_freed_place(), u64::max).max(FIRST_INDEX)
    }

    /// Runs `query` in each of the scope's namespaces in one partition, and returns the highest index.
    pub(super) fn each_namespace(
        self,
        nodes: Place<'s>,
        query: &mut dyn FnMut(Place<'s>) -> u64,
    ) -> u64 {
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

    /// Runs `query` in each partition of the scope. It adds its rows and returns its index.
    pub(super) fn across_partitions<T>(
        self,
        mut query: impl FnMut(Place<'s>, &mut Vec<T>) -> u64,
    ) -> Indexed<Vec<T>> {
        let mut rows = Vec::new();
        let index = self.each_partition(&mut |nodes| query(nodes, &mut rows));
        Indexed { index, value: rows }
    }

    /// As [`across_partitions`](Self::across_partitions), in each namespace of each.
    pub(super) fn across<T>(
        self,
        mut query: impl FnMut(Place<'s>, &mut Vec<T>) -> u64,
    ) -> Indexed<Vec<T>> {
        self.across_partitions(|nodes, rows| {
            self.each_namespace(nodes, &mut |place| query(place, rows))
        })
    }
}

fn matches_name(pattern: &str, name: &str) -> bool {
    pattern == WILDCARD || same_name(pattern, name)
}
