//! A table's rows, in a persistent array that its indexes point into.
//!
//! An index holds a row's slot and not the row, so an update that keeps its keys copies one short
//! path here and no index at all. `imbl::Vector` would copy 64 reference counts at each level, each
//! a cache miss in its turn, and could not reuse or free the slots of deleted rows.

mod diff;

use std::hint::black_box;

use triomphe::Arc;

use crate::map::Tails;
use crate::stored::Stored;

const BITS: u32 = 5;
const WIDTH: usize = 1 << BITS;
/// Copying a leaf counts a reference to each of its rows, and those are seldom in the cache.
const LEAF_BITS: u32 = 4;
const LEAF_WIDTH: usize = 1 << LEAF_BITS;
const LARGEST_BATCH: usize = 256;

/// Where a row is. It keeps its slot until it is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot(pub(crate) u32);

impl Slot {
    pub(crate) fn numbered(number: usize) -> Self {
        Self(number.try_into().expect("a table has at most 2^32 rows"))
    }

    /// Which child leads to the slot, in a branch at this shift.
    #[inline]
    fn child(self, shift: u32) -> usize {
        (self.0 >> shift) as usize % WIDTH
    }

    #[inline]
    fn place_in_leaf(self) -> usize {
        self.0 as usize % LEAF_WIDTH
    }
}

/// How many children a node at this shift has.
#[inline]
fn width(shift: u32) -> usize {
    if shift == 0 { LEAF_WIDTH } else { WIDTH }
}

/// The shift of a branch's children.
#[inline]
fn below(shift: u32) -> u32 {
    shift.saturating_sub(BITS)
}

/// A radix tree. A clone is O(1), and a write copies only the nodes that a clone shares.
pub(crate) struct Slots<R> {
    root: Link<R>,
    /// How far right to shift a slot to choose among the root's children.
    shift: u32,
    nursery: Nursery<R>,
}

/// Makes a transaction's new leaves, in batches that grow. Those of a bulk load then share memory
/// pages with each other rather than with rows, and lookups translate far fewer addresses.
struct Nursery<R> {
    made: usize,
    spare: Vec<Arc<Leaf<R>>>,
}

/// A node's kind is kept beside the pointer to it, so a lookup reads one cache line of each node.
enum Link<R> {
    Empty,
    Branch(Arc<Branch<R>>),
    Leaf(Arc<Leaf<R>>),
}

struct Branch<R> {
    /// A bit for each child with no free slot.
    full: u32,
    children: [Link<R>; WIDTH],
}

struct Leaf<R> {
    /// A bit for each row.
    used: u32,
    rows: [Option<Stored<R>>; LEAF_WIDTH],
}

impl<R> Slots<R> {
    pub(crate) fn new() -> Self {
        Self { root: Link::Empty, shift: 0, nursery: Nursery::new() }
    }

    #[inline]
    pub(crate) fn get(&self, slot: Slot) -> Option<&Stored<R>> {
        self.cell(slot)?.as_ref()
    }

    /// Finds where the row's pointer is without reading it, so that the caller can prefetch that.
    #[inline]
    pub(crate) fn cell(&self, slot: Slot) -> Option<&Option<Stored<R>>> {
        let (mut link, mut shift) = (self.spans(slot).then_some(&self.root)?, self.shift);
        loop {
            match link {
                Link::Branch(branch) => link = &branch.children[slot.child(shift)],
                Link::Leaf(leaf) => return Some(&leaf.rows[slot.place_in_leaf()]),
                Link::Empty => return None,
            }
            // It is not used again once it has passed the last branch.
            shift = shift.wrapping_sub(BITS);
        }
    }

    /// Visits every row, by slot.
    pub(crate) fn for_each(&self, visit: &mut dyn FnMut(Slot, &Stored<R>)) {
        self.root.for_each(self.shift, 0, visit);
    }

    /// Other rows, each in the slot of the one that it is made from.
    #[cfg(feature = "save")]
    pub(crate) fn map(&self, make: &mut dyn FnMut(&Stored<R>) -> Stored<R>) -> Self {
        Self { root: self.root.map(make), shift: self.shift, nursery: Nursery::new() }
    }

    /// The lowest free slot, which keeps the rows dense.
    pub(crate) fn vacant(&self) -> Slot {
        let (mut link, mut shift, mut slot) = (&self.root, self.shift, 0);
        loop {
            let child = link.first_with_room();
            slot += child << shift;
            match link {
                Link::Branch(branch) if child < WIDTH => link = &branch.children[child],
                _ => return Slot::numbered(slot),
            }
            shift = below(shift);
        }
    }

    /// Fills, replaces or frees a slot that is in use or came from `vacant`.
    pub(crate) fn set(&mut self, slot: Slot, row: Option<Stored<R>>) {
        if !self.spans(slot) {
            let mut children = [const { Link::Empty }; WIDTH];
            children[0] = std::mem::replace(&mut self.root, Link::Empty);
            self.root = Link::Branch(Arc::new(Branch { full: 1, children }));
            self.shift += width(self.shift).ilog2();
        }
        self.root.set(self.shift, slot, row, &mut self.nursery);
    }

    #[inline]
    fn spans(&self, slot: Slot) -> bool {
        ((slot.0 >> self.shift) as usize) < width(self.shift)
    }
}

impl<R> Tails for Slots<R> {
    fn key_in(&self, slot: Slot) -> &[u8] {
        self.get(slot).expect("an entry's slot is in use").key()
    }
}

impl<R> Link<R> {
    /// Returns whether the node is now full. One that is left empty is freed.
    fn set(
        &mut self,
        shift: u32,
        slot: Slot,
        row: Option<Stored<R>>,
        nursery: &mut Nursery<R>,
    ) -> bool {
        let (child, frees) = (slot.child(shift) % width(shift), row.is_none());
        let is_empty = match self {
            Self::Empty => {
                *self = nursery.node(shift);
                return self.set(shift, slot, row, nursery);
            }
            Self::Branch(branch) => {
                let Branch { full, children } = Arc::make_mut(branch);
                let is_full = children[child].set(below(shift), slot, row, nursery);
                *full = *full & !(1 << child) | u32::from(is_full) << child;
                frees && children.iter().all(|child| matches!(child, Self::Empty))
            }
            Self::Leaf(leaf) => {
                let Leaf { used, rows } = Arc::make_mut(leaf);
                rows[child] = row;
                *used = *used & !(1 << child) | u32::from(!frees) << child;
                *used == 0
            }
        };
        if is_empty {
            *self = Self::Empty;
        }
        self.first_with_room() == width(shift)
    }

    /// The node holds the slots from `first` on.
    fn for_each(&self, shift: u32, first: usize, visit: &mut dyn FnMut(Slot, &Stored<R>)) {
        match self {
            Self::Empty => {}
            Self::Branch(branch) => {
                for at in 0..WIDTH {
                    branch.children[at].for_each(below(shift), first + (at << shift), visit);
                }
            }
            Self::Leaf(leaf) => {
                warm(leaf.rows.iter().flatten().map(Stored::holders));
                for at in 0..LEAF_WIDTH {
                    if let Some(row) = &leaf.rows[at] {
                        visit(Slot::numbered(first + at), row);
                    }
                }
            }
        }
    }

    #[cfg(feature = "save")]
    fn map(&self, make: &mut dyn FnMut(&Stored<R>) -> Stored<R>) -> Self {
        match self {
            Self::Empty => Self::Empty,
            Self::Branch(branch) => {
                let children = branch.children.each_ref().map(|child| child.map(make));
                Self::Branch(Arc::new(Branch { full: branch.full, children }))
            }
            Self::Leaf(leaf) => {
                warm(leaf.rows.iter().flatten().map(Stored::holders));
                let rows = leaf.rows.each_ref().map(|row| row.as_ref().map(&mut *make));
                Self::Leaf(Arc::new(Leaf { used: leaf.used, rows }))
            }
        }
    }

    /// The node's width if there is none.
    fn first_with_room(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Branch(branch) => branch.full.trailing_ones() as usize,
            Self::Leaf(leaf) => leaf.used.trailing_ones() as usize,
        }
    }

    fn holders(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Branch(branch) => Arc::strong_count(branch),
            Self::Leaf(leaf) => Arc::strong_count(leaf),
        }
    }
}

impl<R> Nursery<R> {
    fn new() -> Self {
        Self { made: 0, spare: Vec::new() }
    }

    #[cold]
    fn node(&mut self, shift: u32) -> Link<R> {
        if shift > 0 {
            let children = [const { Link::Empty }; WIDTH];
            return Link::Branch(Arc::new(Branch { full: 0, children }));
        }
        let leaf = || Arc::new(Leaf { used: 0, rows: [const { None }; LEAF_WIDTH] });
        if self.spare.is_empty() {
            self.spare.resize_with((self.made / 4).min(LARGEST_BATCH), leaf);
        }
        self.made += 1;
        Link::Leaf(self.spare.pop().unwrap_or_else(leaf))
    }
}

/// Reads reference counts that are about to be changed. Plain loads miss the cache all at once,
/// where atomic updates would miss one after another.
pub(crate) fn warm(holders: impl Iterator<Item = usize>) {
    black_box(holders.sum::<usize>());
}

impl<R> Clone for Branch<R> {
    fn clone(&self) -> Self {
        warm(self.children.iter().map(Link::holders));
        Self { full: self.full, children: self.children.clone() }
    }
}

impl<R> Clone for Leaf<R> {
    fn clone(&self) -> Self {
        warm(self.rows.iter().flatten().map(Stored::holders));
        Self { used: self.used, rows: self.rows.clone() }
    }
}

impl<R> Drop for Leaf<R> {
    fn drop(&mut self) {
        self.rows.iter().flatten().filter(|row| row.holders() == 1).for_each(Stored::prefetch_key);
    }
}

impl<R> Clone for Link<R> {
    #[inline]
    fn clone(&self) -> Self {
        match self {
            Self::Empty => Self::Empty,
            Self::Branch(branch) => Self::Branch(branch.clone()),
            Self::Leaf(leaf) => Self::Leaf(leaf.clone()),
        }
    }
}

impl<R> Clone for Slots<R> {
    fn clone(&self) -> Self {
        Self { root: self.root.clone(), shift: self.shift, nursery: Nursery::new() }
    }
}

#[cfg(test)]
mod tests {
    use watchpost_internals::KeyBytes;

    use super::*;

    fn fill(slots: &mut Slots<u32>, count: usize) -> Vec<u32> {
        let fill_one = |_| {
            let slot = slots.vacant();
            slots.set(slot, Some(Stored::new(KeyBytes::new(&[]), 0, slot.0)));
            slot.0
        };
        (0..count).map(fill_one).collect()
    }

    #[test]
    fn freed_slots_are_reused_lowest_first_and_clones_keep_their_rows() {
        let mut slots = Slots::new();
        assert!(fill(&mut slots, 1024).into_iter().eq(0..1024));
        let before = slots.clone();

        let freed: Vec<_> = [3, 15].into_iter().chain(256..600).chain([1023]).collect();
        freed.iter().rev().for_each(|&slot| slots.set(Slot(slot), None));
        for slot in 0..1024 {
            assert_eq!(slots.get(Slot(slot)).is_none(), freed.contains(&slot));
            assert_eq!(**before.get(Slot(slot)).unwrap(), slot);
        }
        assert_eq!(fill(&mut slots, freed.len() + 2), [&freed[..], &[1024, 1025]].concat());
    }

    #[test]
    fn deleting_every_row_frees_every_node() {
        let mut slots = Slots::new();
        fill(&mut slots, 300).into_iter().for_each(|slot| slots.set(Slot(slot), None));
        assert!(matches!(slots.root, Link::Empty));
        assert!(fill(&mut slots, 5000).into_iter().eq(0..5000));
    }
}
