//! A short run of blocks, each under a lower bound of its keys.

use smallvec::SmallVec;
use triomphe::Arc;
use watchpost_internals::KeyBytes;

use super::block::{Block, New};
use super::{Leaf, Tails, Whole};
use crate::slots::{Slot, warm};

const MOST_BLOCKS: usize = 24;

#[derive(Default)]
pub(super) struct Page {
    /// Most writes leave these alone, so versions of the page share them.
    bounds: Arc<Block<MOST_BLOCKS>>,
    pub(super) blocks: SmallVec<[Arc<Leaf>; MOST_BLOCKS + 1]>,
    /// How many entries the blocks hold.
    pub(super) entries: usize,
}

/// What inserting into a block did.
pub(super) struct Growth {
    pub(super) added: usize,
    /// The block's upper part with its bound, which no page holds yet.
    pub(super) split_off: Option<(KeyBytes, Arc<Leaf>)>,
}

impl Page {
    /// The page of an empty map.
    pub(super) fn first() -> Self {
        let mut page = Self::default();
        page.add(&[], Arc::default());
        page
    }

    /// The place of the block for a key, which is no lower than the page's own bound.
    #[inline]
    pub(super) fn place_for(&self, key: &[u8]) -> usize {
        self.bounds.search(key, &Whole).unwrap_or_else(|above| above - 1)
    }

    pub(super) fn bound(&self, place: usize) -> KeyBytes {
        self.bounds.key(place, &Whole)
    }

    /// Has `insert` add entries to the block at `place`, and return any part that splits off.
    #[inline]
    pub(super) fn grow(
        &mut self,
        place: usize,
        tails: &dyn Tails,
        insert: impl FnOnce(&mut Leaf) -> Option<Arc<Leaf>>,
    ) -> Growth {
        let block = Arc::make_mut(&mut self.blocks[place]);
        let before = block.len();
        let upper = insert(block);
        self.entries = self.entries + block.len() - before;
        let added = block.len() + upper.as_ref().map_or(0, |upper| upper.len()) - before;
        Growth { added, split_off: upper.map(|upper| (block.bound_below(&upper, tails), upper)) }
    }

    /// Files a block under `bound`. If there is no room, returns the upper part as a new page.
    pub(super) fn add(&mut self, bound: &[u8], block: Arc<Leaf>) -> Option<Self> {
        let bounds = Arc::make_mut(&mut self.bounds);
        let place = bounds.rank(bound, &Whole);
        self.entries += block.len();
        self.blocks.insert(place, block);
        let upper = bounds.insert(place, New { key: bound, slot: Slot::default(), tail: 0 })?;
        let blocks = SmallVec::from_iter(self.blocks.drain(bounds.len()..));
        let entries = blocks.iter().map(|block: &Arc<Leaf>| block.len()).sum();
        self.entries -= entries;
        Some(Self { bounds: upper, blocks, entries })
    }

    pub(super) fn remove(&mut self, place: usize) -> Arc<Leaf> {
        Arc::make_mut(&mut self.bounds).remove(place);
        self.entries -= self.blocks[place].len();
        self.blocks.remove(place)
    }

    pub(super) fn is_sparse(&self) -> bool {
        self.bounds.is_sparse()
    }
}

impl Clone for Page {
    #[inline]
    fn clone(&self) -> Self {
        warm(self.blocks.iter().map(Arc::strong_count));
        Self { bounds: self.bounds.clone(), blocks: self.blocks.clone(), entries: self.entries }
    }
}
