//! The watched ranges of one index.
//!
//! A search of one big tree would miss the cache at most of its levels. So each range is filed
//! under the bytes that its bounds share, which every entry in it begins with. A search hashes the
//! entry's prefixes, and goes on only in the few, small trees that it finds.

use watchpost_internals::{End, KeyBytes, Range};

use super::KEPT_SPANS;
use super::interval_tree::IntervalTree;
use super::sharded::Sharded;
use super::watchers::Watchers;

/// Bounds the number of hash lookups for one entry.
const LONGEST_PREFIX: usize = 38;

pub(super) struct Ranges {
    trees: Sharded<KeyBytes, IntervalTree<Watchers>, KEPT_SPANS>,
    /// How many of the prefixes in `trees` have each length.
    prefixes_of_length: [usize; LONGEST_PREFIX + 1],
    /// A bit for each length that has any.
    lengths: u64,
}

impl Ranges {
    pub(super) fn upsert(&mut self, range: &Range, edit: impl FnOnce(&mut Watchers)) {
        let prefix = shared_prefix(range);
        let tree = self.trees.get_or_insert_with(KeyBytes::new(prefix), || {
            self.prefixes_of_length[prefix.len()] += 1;
            self.lengths |= 1 << prefix.len();
            IntervalTree::default()
        });
        tree.upsert(range, edit);
    }

    /// Shows `is_spent` the range's watchers, if it has any, and removes the range if it agrees.
    pub(super) fn remove_if(
        &mut self,
        range: &Range,
        is_spent: impl FnOnce(&mut Watchers) -> bool,
    ) {
        self.edit(shared_prefix(range), |tree| {
            if tree.get_mut(range).is_some_and(is_spent) {
                tree.remove(range);
            }
        });
    }

    /// Removes every range that holds `entry`.
    #[inline]
    pub(super) fn take_containing(&mut self, entry: &KeyBytes, mut take: impl FnMut(Watchers)) {
        let mut lengths = self.lengths;
        while lengths != 0
            && let Some(prefix) = entry.get(..lengths.trailing_zeros() as usize)
        {
            self.edit(prefix, |tree| {
                std::iter::from_fn(|| tree.pop_containing(entry)).for_each(&mut take);
            });
            lengths &= lengths - 1;
        }
    }

    pub(super) fn trees_in(
        &self,
        shard: usize,
    ) -> Option<impl Iterator<Item = &IntervalTree<Watchers>>> {
        Some(self.trees.shard(shard)?.values())
    }

    pub(super) fn into_watchers(self) -> impl Iterator<Item = Watchers> {
        self.trees.into_values().flat_map(IntervalTree::into_values)
    }

    /// Edits the tree under `prefix` if there is one, and drops it if that empties it.
    #[inline]
    fn edit(&mut self, prefix: &[u8], edit: impl FnOnce(&mut IntervalTree<Watchers>)) {
        let is_emptied = |tree: &mut IntervalTree<Watchers>| {
            edit(tree);
            tree.is_empty()
        };
        if self.trees.take_if(prefix, is_emptied).is_some() {
            self.prefixes_of_length[prefix.len()] -= 1;
            if self.prefixes_of_length[prefix.len()] == 0 {
                self.lengths &= !(1 << prefix.len());
            }
        }
    }
}

impl Default for Ranges {
    fn default() -> Self {
        Self { trees: Sharded::default(), prefixes_of_length: [0; LONGEST_PREFIX + 1], lengths: 0 }
    }
}

fn shared_prefix(range: &Range) -> &[u8] {
    let End::Before(end) = &range.end else { return &[] };
    let pairs = range.start.iter().zip(end.iter()).take(LONGEST_PREFIX);
    &range.start[..pairs.take_while(|(start, end)| start == end).count()]
}
