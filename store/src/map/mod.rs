//! The persistent ordered map behind each index. No other module names `imbl`.
//!
//! `imbl` orders blocks of entries rather than single ones. That makes its tree some twenty times
//! smaller, so that a lookup finds most of it in the cache, and lets neighbouring keys share their
//! prefix.

mod batching;
mod block;
mod entries;

use std::ops::Bound;
use std::{iter, mem};

use imbl::ordmap::{OrdMap, RangedIter};
use imbl::shared_ptr::DefaultSharedPtr;
use triomphe::Arc;
use watchpost_internals::prefetch::prefetch_all;
use watchpost_internals::{End, KeyBytes, Range};

pub(crate) use self::batching::Batching;
use self::block::Block;
use self::entries::Run;
pub(crate) use self::entries::{Entries, Entry};
use crate::slots::Slot;

/// Entries to slots. A clone is O(1), and a write copies only what a clone shares.
///
/// Each block is filed under a lower bound of its keys, and the first under the empty key.
#[derive(Clone)]
pub(crate) struct Map {
    blocks: OrdMap<KeyBytes, Arc<Block>>,
    /// The last block stays outside the tree, where ascending keys and small tables find it at once.
    last: (KeyBytes, Arc<Block>),
    len: usize,
}

type Blocks<'m> = RangedIter<'m, KeyBytes, Arc<Block>, DefaultSharedPtr>;

const FIRST_BLOCK: &str = "the first block is filed under the empty key";

impl Map {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn get(&self, entry: &KeyBytes) -> Option<Slot> {
        let (_, block) = self.block_for(entry);
        block.search(entry).ok().map(|at| *block.slot(at))
    }

    /// Does nothing if the entry is there already.
    fn insert(&mut self, entry: &KeyBytes, slot: Slot) {
        self.insert_into_one_block(entry, [(entry, slot)]);
    }

    fn insert_all(&mut self, mut entries: Vec<(KeyBytes, Slot)>) {
        entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        let mut rest = entries.iter().map(|(entry, slot)| (entry, *slot)).peekable();
        while let Some(&(first, _)) = rest.peek() {
            let end = self.end_of_block_for(first);
            let in_block = iter::from_fn(|| rest.next_if(|(entry, _)| end.is_after(entry)));
            self.insert_into_one_block(first, in_block);
        }
    }

    /// Takes entries that belong in the same block as `first`, until that splits.
    #[inline]
    fn insert_into_one_block<'e>(
        &mut self,
        first: &KeyBytes,
        entries: impl IntoIterator<Item = (&'e KeyBytes, Slot)>,
    ) {
        let (_, block) = self.block_for_mut(first);
        let mut added = 0;
        let upper = entries.into_iter().find_map(|(entry, slot)| {
            let at = block.search(entry).err()?;
            added += 1;
            block.insert(at, entry, slot)
        });
        if let Some(upper) = upper {
            let mut upper = (block.bound_below(&upper), Arc::new(upper));
            if upper.0 > self.last.0 {
                mem::swap(&mut upper, &mut self.last);
            }
            self.blocks.insert(upper.0, upper.1);
        }
        self.len += added;
    }

    fn remove(&mut self, entry: &KeyBytes) {
        let (start, block) = self.block_for_mut(entry);
        let Ok(at) = block.search(entry) else { return };
        block.remove(at);
        if block.is_sparse() && !start.is_empty() {
            let start = start.clone();
            self.dissolve(&start);
        }
        self.len -= 1;
    }

    /// Everything between the range's bounds, which may be in the wrong order.
    pub(crate) fn between(&self, range: &Range) -> Entries<'_> {
        let run = |block, from| match &range.end {
            End::Before(end) => Run(block, from..Block::rank(block, end)),
            End::Open => Run(block, from..Block::len(block)),
        };
        let (start, first) = self.block_for(&range.start);
        let front = run(first, first.rank(&range.start));
        if front.1.end < first.len() || *start == self.last.0 || range.is_empty() {
            return Entries { front: Some(front), ..Entries::default() };
        }
        let end = match &range.end {
            End::Before(end) => Bound::Excluded(end),
            End::Open => Bound::Unbounded,
        };
        let mut middle = self.blocks.range::<_, KeyBytes>((Bound::Excluded(start), end));
        let back = if range.end.is_after(&self.last.0) {
            Some(&self.last.1)
        } else {
            middle.next_back().map(|(_, block)| block)
        };
        Entries { front: Some(front), middle: Some(middle), back: back.map(|block| run(block, 0)) }
    }

    #[inline]
    fn is_in_last_block(&self, entry: &KeyBytes) -> bool {
        *entry >= self.last.0
    }

    fn end_of_block_for(&self, entry: &KeyBytes) -> End {
        if self.is_in_last_block(entry) {
            return End::Open;
        }
        let mut later =
            self.blocks.range::<_, KeyBytes>((Bound::Excluded(entry), Bound::Unbounded));
        End::Before(later.next().map_or(&self.last.0, |(start, _)| start).clone())
    }

    #[inline]
    fn block_for(&self, entry: &KeyBytes) -> (&KeyBytes, &Block) {
        if self.is_in_last_block(entry) {
            return (&self.last.0, &self.last.1);
        }
        let (start, block) = self.blocks.get_prev(entry).expect(FIRST_BLOCK);
        prefetch_all::<Block>(block);
        (start, block)
    }

    #[inline]
    fn block_for_mut(&mut self, entry: &KeyBytes) -> (&KeyBytes, &mut Block) {
        if self.is_in_last_block(entry) {
            return (&self.last.0, Arc::make_mut(&mut self.last.1));
        }
        let start = self.block_for(entry).0.clone();
        let (start, block) =
            self.blocks.get_key_value_mut(&start).expect("the block was just found");
        (start, Arc::make_mut(block))
    }

    /// Hands the entries of a block, which is not the first, to the one before it.
    fn dissolve(&mut self, start: &KeyBytes) {
        let block = self.blocks.remove(start).unwrap_or_else(|| {
            let before = self.blocks.get_max().expect(FIRST_BLOCK).clone();
            self.blocks.remove(&before.0);
            mem::replace(&mut self.last, before).1
        });
        self.len -= block.len();
        (0..block.len()).for_each(|at| self.insert(&block.key(at), *block.slot(at)));
    }
}

impl Default for Map {
    fn default() -> Self {
        Self { blocks: OrdMap::new(), last: (KeyBytes::new(&[]), Arc::default()), len: 0 }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Short, heap-sized and huge keys, with prefixes that grow and shrink, and the empty key.
    pub(super) fn key(number: u16, padding: usize) -> KeyBytes {
        let mut bytes = number.to_string().into_bytes();
        bytes.splice(1..1, vec![b'-'; padding % 50]);
        bytes.resize(bytes.len() + if number % 7 < 2 { padding } else { 0 }, 0);
        KeyBytes::new(if number == 0 { &[] } else { &bytes })
    }

    pub(super) fn listed<'m>(entries: impl Iterator<Item = Entry<'m>>) -> Vec<(KeyBytes, Slot)> {
        entries.map(|entry| (entry.key(), *entry.slot())).collect()
    }

    #[test]
    fn blocks_stay_well_filled_whatever_the_order_of_inserts() {
        let zigzag = (0..2000).flat_map(|n| [n, 60_000 - n]).collect();
        let descending_after = |run| (0..run).chain((10_000..14_000).rev()).collect();
        let orders: [Vec<u16>; 6] = [
            (0..4000).collect(),
            zigzag,
            descending_after(0),
            descending_after(31),
            descending_after(32),
            descending_after(1024),
        ];
        for (number, order) in orders.iter().enumerate() {
            let mut map = Map::default();
            order
                .iter()
                .for_each(|n| map.insert(&KeyBytes::new(&n.to_be_bytes()), Slot::default()));
            assert!(map.len() / map.blocks.len() >= 12, "order {number}: {}", map.blocks.len());
        }
    }

    #[test]
    fn blocks_are_freed_when_most_of_their_entries_are_removed() {
        for kept_one_in in [4, 8, 16] {
            let (mut map, key) = (Map::default(), |n: u16| KeyBytes::new(&n.to_be_bytes()));
            (0..8000).for_each(|n| map.insert(&key(n), Slot::default()));
            (0..8000).filter(|n| n % kept_one_in != 0).for_each(|n| map.remove(&key(n)));
            assert!(map.len() / map.blocks.len() >= 11, "{kept_one_in}: {}", map.blocks.len());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_agrees_with_a_btree_through_splits_and_merges(
            padding in prop::sample::select(&[0, 0, 30, 149, 40_000][..]),
            steps in prop::collection::vec((0..5_u8, 0..1500_u16, 1..120_u16, 1..4_usize), 1..40),
        ) {
            let (mut map, mut model) = (Map::default(), BTreeMap::new());
            let everything = Range::new(KeyBytes::new(&[]), End::Open);
            for (action, from, count, stride) in steps {
                let before = (map.clone(), model.clone());
                let mut numbers: Vec<_> = (from.saturating_sub(20)..from + count).step_by(stride).collect();
                if action % 2 == 1 {
                    numbers.reverse();
                }
                for number in numbers {
                    let (key, slot) = (key(number, padding), Slot::numbered(number.into()));
                    if action < 3 {
                        map.insert(&key, slot);
                        model.insert(key.clone(), slot);
                    } else {
                        map.remove(&key);
                        model.remove(&key);
                    }
                    prop_assert_eq!(map.get(&key), model.get(&key).copied());
                }
                prop_assert_eq!(map.len(), model.len());
                prop_assert_eq!(listed(before.0.between(&everything)), Vec::from_iter(before.1));

                let range = Range::new(key(from / 2, padding), End::Before(key(from + count, padding)));
                let mut expected: Vec<_> = model.clone().into_iter().filter(|(key, _)| range.contains(key)).collect();
                let mut entries = map.between(&range);
                let mut found = listed(entries.by_ref().take(count.into()));
                found.extend(listed(entries.rev()).into_iter().rev());
                prop_assert_eq!(&found, &expected);
                expected.reverse();
                prop_assert_eq!(listed(map.between(&range).rev()), expected);
            }
            model.keys().for_each(|key| map.remove(key));
            prop_assert_eq!((map.len(), map.blocks.len()), (0, 0));
        }
    }
}
