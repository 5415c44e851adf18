//! Ranges that lie among the even rows' entries, in all three indexes, and hold none of them.

use watchpost_store::View;

use crate::fixture::Fixture;
use crate::rows::{BY_NODE, BY_SERVICE, SERVICES};

/// A short range query that no write to an even row affects.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IdleRange {
    index: Which,
    start: String,
    end: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Which {
    Primary { node: String },
    Service,
    Node,
}

impl IdleRange {
    /// `count` ranges, spread evenly over the rows and the indexes. They are all different, if
    /// there are at least as many rows.
    pub fn spread(fixture: &Fixture, count: usize) -> Vec<Self> {
        // With an even number of services, the rows of each are all odd or all even.
        let services_are_odd_or_even = (fixture.rows.len() / 100).is_multiple_of(2);
        let range = |n| {
            let row = fixture.odd_row(n, count);
            // This sorts after `name` and before the next name.
            let gap = |name: &str| format!("{name}/{}", row.id);
            let (index, start, last) = match n % 3 {
                0 => (Which::Primary { node: row.node.clone() }, row.id.clone(), row.id.clone()),
                1 if services_are_odd_or_even => {
                    (Which::Service, row.service.clone(), gap(&row.service))
                }
                1 => (Which::Service, gap(&row.service), gap(&row.service)),
                // Every node has even rows, which leaves only the gaps between nodes.
                _ => (Which::Node, gap(&row.node), gap(&row.node)),
            };
            Self { index, start, end: last + "~" }
        };
        (0..count).map(range).collect()
    }

    /// Counts the rows in the range, so that a watching view watches all of it.
    pub fn count(&self, view: View<'_, '_>) -> usize {
        let (start, end) = (self.start.as_str(), self.end.as_str());
        match &self.index {
            Which::Primary { node } => {
                view.range(&SERVICES, (node.as_str(), start)..(node.as_str(), end)).count()
            }
            Which::Service => view.range(&BY_SERVICE, start..end).count(),
            Which::Node => view.range(&BY_NODE, start..end).count(),
        }
    }
}
