//! A loaded store for a benchmark to read and change.

use watchpost_store::Store;

use crate::keys::KeyList;
use crate::random::Random;
use crate::rows::{Row, make_rows, new_store, put};

/// A loaded store and the current version of each row in it.
#[derive(Debug)]
pub struct Fixture {
    /// The store under test.
    pub store: Store,
    /// Copies, where Go keeps pointers. Keeping `Stored` handles would add a lookup to each write.
    pub rows: Vec<Row>,
}

impl Fixture {
    /// A store of `count` rows, loaded in one transaction.
    pub fn new(count: usize) -> Self {
        let store = new_store();
        put(&store, make_rows(count));
        Self { store, rows: make_rows(count) }
    }

    /// The keys of the first `count` rows that a new random stream picks.
    pub fn random_keys(&self, count: usize) -> KeyList {
        let mut random = Random::new();
        (0..count).map(|_| self.rows[random.below(self.rows.len())].key()).collect()
    }

    /// The keys of `count` odd rows, spread evenly. Writes to even rows touch none of them.
    pub fn odd_keys(&self, count: usize) -> KeyList {
        (0..count).map(|n| self.odd_row(n, count).key()).collect()
    }

    /// Number `n` of `count` odd rows, spread evenly.
    pub(crate) fn odd_row(&self, n: usize, count: usize) -> &Row {
        &self.rows[(n * self.rows.len() / count) | 1]
    }

    /// A copy of row `i` with a new port, for the caller to put.
    #[inline]
    pub fn changed(&mut self, i: usize) -> Row {
        let row = &mut self.rows[i];
        row.port = row.port.wrapping_add(1);
        row.modify_index += 1;
        row.clone()
    }

    /// Commits a change to row `i`.
    #[inline]
    pub fn change(&mut self, i: usize) {
        let row = self.changed(i);
        put(&self.store, [row]);
    }
}
