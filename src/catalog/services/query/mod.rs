//! Queries for nodes, instances and checks, and how a selection by node applies to the last two.

mod browse;
mod checks;
mod instances;
mod names;
mod nodes;

pub use self::browse::{Browser, HealthRow, Traits};
pub use self::instances::Callee;
pub(in crate::catalog) use self::names::distinct_names;
pub use self::nodes::{NodeInfo, NodeServices};
use super::NODES;
use crate::catalog::{CatalogView, Counted, Place};

impl CatalogView<'_, '_> {
    /// The index of a query on one table, which a selection by node makes depend on nodes too.
    fn table_index(self, place: Place<'_>, table: Counted<'static>) -> u64 {
        if self.selection.looks_at_nodes() {
            self.highest(place, &[table, Counted::Nodes])
        } else {
            self.highest(place, &[table])
        }
    }

    /// Reads the node only if the selection asks about it, so as not to watch it otherwise.
    pub(super) fn selects_node_named(self, place: Place<'_>, name: &str) -> bool {
        let node = || self.view.get(&NODES, (place.of_nodes(), name));
        !self.selection.looks_at_nodes() || node().is_some_and(|node| self.selection.has_node(node))
    }
}
