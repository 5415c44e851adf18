//! Iterating over a range of a map, block by block.

use std::ops::{Bound, Range};

use triomphe::Arc;
use watchpost_internals::KeyBytes;

use super::page::Page;
use super::{Leaf, Pages, Tails};
use crate::slots::Slot;

/// One entry of a map.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'m> {
    block: &'m Leaf,
    at: usize,
}

impl Entry<'_> {
    pub(crate) fn key(self, tails: &dyn Tails) -> KeyBytes {
        self.block.key(self.at, tails)
    }

    #[inline]
    pub(crate) fn slot(self) -> Slot {
        self.block.slot(self.at)
    }
}

/// Some of one block's entries.
#[derive(Clone)]
pub(super) struct Run<'m>(pub(super) &'m Leaf, pub(super) Range<usize>);

/// The entries of a range, from either end. A clone allocates nothing.
#[derive(Clone)]
pub(crate) struct Entries<'m> {
    pub(super) front: Run<'m>,
    pub(super) middle: Blocks<'m>,
    pub(super) back: Run<'m>,
}

/// Whole blocks, from either end.
#[derive(Clone, Default)]
pub(super) struct Blocks<'m> {
    pub(super) front: &'m [Arc<Leaf>],
    /// The pages that lie strictly between two bounds.
    pub(super) middle: Option<(&'m Pages, &'m KeyBytes, &'m KeyBytes)>,
    pub(super) back: &'m [Arc<Leaf>],
}

impl<'m> Run<'m> {
    #[inline]
    fn whole(block: &'m Leaf) -> Self {
        Self(block, 0..block.len())
    }

    /// Leaves this one empty.
    #[inline]
    fn take(&mut self) -> Self {
        Self(self.0, std::mem::take(&mut self.1))
    }
}

impl<'m> Blocks<'m> {
    fn pages(&self) -> impl DoubleEndedIterator<Item = (&'m KeyBytes, &'m Arc<Page>)> + use<'m> {
        self.middle.into_iter().flat_map(|(pages, after, before)| {
            pages.range::<_, KeyBytes>((Bound::Excluded(after), Bound::Excluded(before)))
        })
    }

    #[inline]
    fn next(&mut self) -> Option<&'m Leaf> {
        if self.front.is_empty() && self.middle.is_some() {
            self.turn_page(false);
        }
        Some(self.front.split_off_first().or_else(|| self.back.split_off_first())?)
    }

    #[inline]
    fn next_back(&mut self) -> Option<&'m Leaf> {
        if self.back.is_empty() && self.middle.is_some() {
            self.turn_page(true);
        }
        Some(self.back.split_off_last().or_else(|| self.front.split_off_last())?)
    }

    #[cold]
    fn turn_page(&mut self, at_back: bool) {
        let next = if at_back { self.pages().next_back() } else { self.pages().next() };
        match (next, &mut self.middle) {
            (Some((bound, page)), Some((_, _, before))) if at_back => {
                (*before, self.back) = (bound, &page.blocks);
            }
            (Some((bound, page)), Some((_, after, _))) => {
                (*after, self.front) = (bound, &page.blocks);
            }
            _ => self.middle = None,
        }
    }
}

impl<'m> Entries<'m> {
    /// Uses up the entries a block or a page at a time, and returns how many were left.
    pub(crate) fn skip_all(&mut self) -> usize {
        let blocks = std::mem::take(&mut self.middle);
        let in_runs = self.front.take().1.len() + self.back.take().1.len();
        let in_blocks: usize = blocks.front.iter().chain(blocks.back).map(|it| it.len()).sum();
        in_runs + in_blocks + blocks.pages().map(|(_, page)| page.entries).sum::<usize>()
    }

    /// Starts loading the slots of the next few blocks.
    #[inline]
    pub(crate) fn prefetch(&self) {
        let Blocks { front, back, .. } = self.middle;
        front.iter().chain(back).take(6).for_each(|block| block.prefetch_slots());
    }

    /// Takes the slots of the next entries in one block, up to `most` of them.
    #[inline]
    pub(crate) fn next_slots(&mut self, most: usize) -> Option<&'m [Slot]> {
        let Run(block, left) = self.filled_front()?;
        let taken = left.start..left.end.min(left.start + most);
        left.start = taken.end;
        Some(&block.slots()[taken])
    }

    #[inline]
    fn filled_front(&mut self) -> Option<&mut Run<'m>> {
        (!self.front.1.is_empty() || self.refill_front()).then_some(&mut self.front)
    }

    #[inline(never)]
    fn refill_front(&mut self) -> bool {
        while self.front.1.is_empty() {
            self.front = match self.middle.next() {
                Some(block) => Run::whole(block),
                None if self.back.1.is_empty() => return false,
                None => self.back.take(),
            };
        }
        true
    }
}

impl<'m> Iterator for Entries<'m> {
    type Item = Entry<'m>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'m>> {
        let Run(block, left) = self.filled_front()?;
        left.start += 1;
        Some(Entry { block, at: left.start - 1 })
    }
}

impl<'m> DoubleEndedIterator for Entries<'m> {
    #[inline]
    fn next_back(&mut self) -> Option<Entry<'m>> {
        while self.back.1.is_empty() {
            self.back = match self.middle.next_back() {
                Some(block) => Run::whole(block),
                None if self.front.1.is_empty() => return None,
                None => self.front.take(),
            };
        }
        self.back.1.next_back().map(|at| Entry { block: self.back.0, at })
    }
}
