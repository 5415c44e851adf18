//! The persistent ordered map behind each index. No other module names `imbl`.
//!
//! Entries lie in blocks, blocks in pages, and `imbl` orders the pages. That makes its tree some five
//! hundred times smaller than one of single entries, so that it stays in the cache.

mod batching;
mod block;
mod entries;
mod page;
#[cfg(test)]
mod tests;

use std::ops::Bound;
use std::{iter, mem};

use imbl::ordmap::OrdMap;
use triomphe::Arc;
use watchpost_internals::prefetch::prefetch_all;
use watchpost_internals::{End, KeyBytes, Range};

pub(crate) use self::batching::Batching;
use self::batching::HeldEntry;
use self::block::{Block, New};
use self::entries::{Blocks, Run};
pub(crate) use self::entries::{Entries, Entry};
use self::page::{Growth, Page};
use crate::slots::Slot;

/// A block of entries.
type Leaf = Block<40>;
type Pages = OrdMap<KeyBytes, Arc<Page>>;

/// Entries to slots. A clone is O(1), and a write copies only what a clone shares.
///
/// Each page is filed under a lower bound of its keys, and the first under the empty key.
#[derive(Clone)]
pub(crate) struct Map {
    pages: Pages,
    /// The last page stays outside the tree, where ascending keys and small tables find it at once.
    last: (KeyBytes, Arc<Page>),
    len: usize,
}

/// Where a map finds the ends of the entries that it has cut short.
pub(crate) trait Tails {
    /// The primary key of the row in a slot that the map holds.
    fn key_in(&self, slot: Slot) -> &[u8];
}

/// The [`Tails`] of a map that keeps all its entries whole.
pub(crate) struct Whole;

impl Tails for Whole {
    fn key_in(&self, _: Slot) -> &[u8] {
        &[]
    }
}

impl Tails for KeyBytes {
    /// For one entry, whose row has this key.
    fn key_in(&self, _: Slot) -> &[u8] {
        self
    }
}

/// A page with its bound, and the place of one of its blocks.
#[derive(Clone, Copy)]
struct Spot<'m> {
    bound: &'m KeyBytes,
    page: &'m Page,
    place: usize,
}

const FIRST_PAGE: &str = "the first page is filed under the empty key";

impl Map {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn get(&self, entry: &KeyBytes, tails: &dyn Tails) -> Option<Slot> {
        if self.ends_before(entry, tails) {
            return None;
        }
        let block = self.spot_for(entry).block();
        block.search(entry, tails).ok().map(|at| block.slot(at))
    }

    /// Does nothing if the entry is there already. Its last `tail` bytes end its row's primary key.
    fn insert(&mut self, entry: &KeyBytes, slot: Slot, tail: usize, tails: &dyn Tails) {
        self.insert_into_one_block(entry, [New { key: entry, slot, tail }], tails);
    }

    /// As `insert`, if the entry comes after all the others. Returns whether it does.
    #[inline]
    fn append(&mut self, entry: &KeyBytes, slot: Slot, tail: usize, tails: &dyn Tails) -> bool {
        if !self.ends_before(entry, tails) {
            return false;
        }
        let (page, new) = (Arc::make_mut(&mut self.last.1), New { key: entry, slot, tail });
        let growth =
            page.grow(page.blocks.len() - 1, tails, |block| block.insert(block.len(), new));
        self.note(growth);
        true
    }

    #[inline]
    fn ends_before(&self, entry: &KeyBytes, tails: &dyn Tails) -> bool {
        self.last.1.blocks.last().is_some_and(|block| block.ends_before(entry, tails))
    }

    /// Takes entries in key order.
    fn insert_all<'e>(&mut self, entries: impl Iterator<Item = &'e HeldEntry>, tails: &dyn Tails) {
        let mut rest = entries.peekable();
        while let Some(&(first, ..)) = rest.peek() {
            let end = self.end_of_block_for(first);
            let in_block = iter::from_fn(|| rest.next_if(|(entry, ..)| end.is_after(entry)));
            let in_block =
                in_block.map(|(key, slot, tail)| New { key, slot: *slot, tail: (*tail).into() });
            self.insert_into_one_block(first, in_block, tails);
        }
    }

    /// Takes entries that belong in the same block as `first`, until that splits.
    #[inline]
    fn insert_into_one_block<'e>(
        &mut self,
        first: &KeyBytes,
        entries: impl IntoIterator<Item = New<'e>>,
        tails: &dyn Tails,
    ) {
        let (page, place) = self.spot_for_mut(first);
        let growth = page.grow(place, tails, |block| {
            entries.into_iter().find_map(|new| {
                let at = block.search(new.key, tails).err()?;
                block.insert(at, new)
            })
        });
        self.note(growth);
    }

    #[inline]
    fn note(&mut self, Growth { added, split_off }: Growth) {
        self.len += added;
        if let Some((bound, block)) = split_off {
            self.add_block(&bound, block);
        }
    }

    fn end_of_block_for(&self, entry: &KeyBytes) -> End {
        let Spot { bound, page, place } = self.spot_for(entry);
        if place + 1 < page.blocks.len() {
            return End::Before(page.bound(place + 1));
        }
        if self.is_last_page(page) {
            return End::Open;
        }
        let mut later = self.pages.range::<_, KeyBytes>((Bound::Excluded(bound), Bound::Unbounded));
        End::Before(later.next().map_or(&self.last.0, |(bound, _)| bound).clone())
    }

    fn remove(&mut self, entry: &KeyBytes, tails: &dyn Tails) {
        let (page, place) = self.spot_for_mut(entry);
        let block = Arc::make_mut(&mut page.blocks[place]);
        let Ok(at) = block.search(entry, tails) else { return };
        block.remove(at);
        page.entries -= 1;
        if block.is_sparse() {
            self.dissolve_block_for(entry, tails);
        }
        self.len -= 1;
    }

    /// Everything between the range's bounds, which may be in the wrong order.
    #[inline]
    pub(crate) fn between(&self, range: &Range, tails: &dyn Tails) -> Entries<'_> {
        // Both blocks are found before either is read, so that their cache misses overlap.
        let first = self.spot_for(&range.start);
        let last = match &range.end {
            End::Open => Spot::last_of(&self.last.0, &self.last.1),
            End::Before(end) if *end <= range.start => first,
            End::Before(end) => Some(Spot::of(end, first.bound, first.page))
                .filter(|it| it.place + 1 < it.page.blocks.len() || self.is_last_page(it.page))
                .unwrap_or_else(|| self.spot_for(end)),
        };
        let (after, before) =
            (&first.page.blocks[first.place + 1..], &last.page.blocks[..last.place]);
        let middle = if std::ptr::eq(first.page, last.page) {
            Blocks { front: before.get(first.place + 1..).unwrap_or_default(), ..Blocks::default() }
        } else {
            Blocks {
                front: after,
                middle: Some((&self.pages, first.bound, last.bound)),
                back: before,
            }
        };
        let (first, last) = (first.block(), last.block());
        let from = first.rank(&range.start, tails);
        let to = match &range.end {
            End::Before(end) => last.rank(end, tails),
            End::Open => last.len(),
        };
        let (front, back) =
            if std::ptr::eq(first, last) { (from..to, 0..0) } else { (from..first.len(), 0..to) };
        Entries { front: Run(first, front), middle, back: Run(last, back) }
    }

    #[inline]
    fn is_last_page(&self, page: &Page) -> bool {
        std::ptr::eq(page, &*self.last.1)
    }

    #[inline]
    fn is_in_last_page(&self, entry: &KeyBytes) -> bool {
        *entry >= self.last.0
    }

    #[inline]
    fn spot_for(&self, entry: &KeyBytes) -> Spot<'_> {
        if self.is_in_last_page(entry) {
            // Ascending keys and small tables keep this page's blocks in the cache.
            let (bound, page) = &self.last;
            return Spot { bound, page, place: page.place_for(entry) };
        }
        let (bound, page) = self.pages.get_prev(entry).expect(FIRST_PAGE);
        Spot::of(entry, bound, page)
    }

    /// The block is on its way to the cache while the path to it is copied.
    #[inline]
    fn spot_for_mut(&mut self, entry: &KeyBytes) -> (&mut Page, usize) {
        let Spot { bound, page, place } = self.spot_for(entry);
        let page = match (!self.is_last_page(page)).then(|| bound.clone()) {
            Some(bound) => self.pages.get_mut(&bound).expect("the page was just found"),
            None => &mut self.last.1,
        };
        (Arc::make_mut(page), place)
    }

    fn add_block(&mut self, bound: &KeyBytes, block: Arc<Leaf>) {
        if let Some(upper) = self.spot_for_mut(bound).0.add(bound, block) {
            let mut upper = (upper.bound(0), Arc::new(upper));
            if upper.0 > self.last.0 {
                mem::swap(&mut upper, &mut self.last);
            }
            self.pages.insert(upper.0, upper.1);
        }
    }

    /// Hands a block's entries to the block before it, if there is one.
    fn dissolve_block_for(&mut self, entry: &KeyBytes, tails: &dyn Tails) {
        let bound = self.spot_for(entry).bound.clone();
        let (page, place) = self.spot_for_mut(entry);
        if bound.is_empty() && place == 0 {
            return;
        }
        let block = page.remove(place);
        if !bound.is_empty() && (place == 0 || page.is_sparse()) {
            self.dissolve_page(&bound);
        }
        self.len -= block.len();
        for at in 0..block.len() {
            self.insert(&block.key(at, tails), block.slot(at), block.tail_len(at), tails);
        }
    }

    /// Hands the blocks of a page, which is not the first, to the one before it.
    fn dissolve_page(&mut self, bound: &KeyBytes) {
        let page = self.pages.remove(bound).unwrap_or_else(|| {
            let before = self.pages.get_max().expect(FIRST_PAGE).clone();
            self.pages.remove(&before.0);
            mem::replace(&mut self.last, before).1
        });
        for (place, block) in page.blocks.iter().enumerate() {
            self.add_block(&page.bound(place), block.clone());
        }
    }
}

impl<'m> Spot<'m> {
    /// Starts loading the block.
    #[inline]
    fn of(entry: &KeyBytes, bound: &'m KeyBytes, page: &'m Page) -> Self {
        let spot = Self { bound, page, place: page.place_for(entry) };
        prefetch_all(spot.block());
        spot
    }

    fn last_of(bound: &'m KeyBytes, page: &'m Page) -> Self {
        Self { bound, page, place: page.blocks.len() - 1 }
    }

    #[inline]
    fn block(self) -> &'m Leaf {
        &self.page.blocks[self.place]
    }
}

impl Default for Map {
    fn default() -> Self {
        Self { pages: OrdMap::new(), last: (KeyBytes::new(&[]), Arc::new(Page::first())), len: 0 }
    }
}
