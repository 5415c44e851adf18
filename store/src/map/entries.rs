//! Iterating over a range of a map, block by block.

use std::ops::Range;

use watchpost_internals::KeyBytes;

use super::Blocks;
use super::block::{Block, FEWEST_ENTRIES};
use crate::slots::Slot;

/// One entry of a map.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'m> {
    block: &'m Block,
    at: usize,
}

impl<'m> Entry<'m> {
    pub(crate) fn key(self) -> KeyBytes {
        self.block.key(self.at)
    }

    #[inline]
    pub(crate) fn slot(self) -> &'m Slot {
        self.block.slot(self.at)
    }
}

/// Some of one block's entries.
pub(super) struct Run<'m>(pub(super) &'m Block, pub(super) Range<usize>);

/// The entries of a range, from either end.
#[derive(Default)]
pub(crate) struct Entries<'m> {
    pub(super) front: Option<Run<'m>>,
    /// The whole blocks between the two runs.
    pub(super) middle: Option<Blocks<'m>>,
    pub(super) back: Option<Run<'m>>,
}

impl<'m> Run<'m> {
    fn whole(block: &'m Block) -> Self {
        Self(block, 0..block.len())
    }
}

impl Entries<'_> {
    /// Uses up the entries a block at a time, and returns how many were left.
    pub(crate) fn skip_all(&mut self) -> usize {
        let Self { front, middle, back } = std::mem::take(self);
        let ends = front.into_iter().chain(back).map(|Run(_, left)| left.len());
        ends.chain(middle.into_iter().flatten().map(|(_, block)| block.len())).sum()
    }

    /// Starts loading the blocks that hold about the next `count` entries.
    #[inline]
    pub(crate) fn prefetch(&self, count: usize) {
        if let (Some(middle), blocks @ 2..) = (&self.middle, count / FEWEST_ENTRIES) {
            middle.clone().take(blocks).for_each(|(_, block)| block.prefetch_slots());
        }
    }
}

impl<'m> Iterator for Entries<'m> {
    type Item = Entry<'m>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'m>> {
        loop {
            if let Some(Run(block, left)) = &mut self.front
                && let Some(at) = left.next()
            {
                return Some(Entry { block, at });
            }
            let block = self.middle.as_mut().and_then(Iterator::next);
            self.front =
                Some(block.map(|(_, block)| Run::whole(block)).or_else(|| self.back.take())?);
        }
    }
}

impl<'m> DoubleEndedIterator for Entries<'m> {
    #[inline]
    fn next_back(&mut self) -> Option<Entry<'m>> {
        loop {
            if let Some(Run(block, left)) = &mut self.back
                && let Some(at) = left.next_back()
            {
                return Some(Entry { block, at });
            }
            let block = self.middle.as_mut().and_then(DoubleEndedIterator::next_back);
            self.back =
                Some(block.map(|(_, block)| Run::whole(block)).or_else(|| self.front.take())?);
        }
    }
}
