//! A table's rows, in a persistent array that its indexes point into.
//!
//! An index holds a row's slot and not the row, so an update that keeps its keys copies one short
//! path here and no index at all. `imbl::Vector` would copy 64 reference counts at each level, each
//! a cache miss in its turn, and could not reuse or free the slots of deleted rows.

use std::hint::black_box;

use triomphe::Arc;

use crate::stored::Stored;

const BITS: u32 = 4;
const WIDTH: usize = 1 << BITS;

/// Where a row is. It keeps its slot until it is deleted.
#[derive(Clone, Copy)]
pub(crate) struct Slot(usize);

/// A radix tree. A clone is O(1), and a write copies only the nodes that a clone shares.
pub(crate) struct Slots<R> {
    root: Option<Arc<Node<R>>>,
    /// How far right to shift a slot to choose among the root's children.
    shift: u32,
}

enum Node<R> {
    /// `full` has a bit for each child with no free slot.
    Branch {
        full: u16,
        children: [Option<Arc<Self>>; WIDTH],
    },
    Leaf([Option<Stored<R>>; WIDTH]),
}

impl<R> Slots<R> {
    pub(crate) fn new() -> Self {
        Self { root: None, shift: 0 }
    }

    #[inline]
    pub(crate) fn get(&self, Slot(slot): Slot) -> Option<&Stored<R>> {
        let (mut node, mut shift) = (self.root.as_deref()?, self.shift);
        loop {
            match node {
                Node::Branch { children, .. } => {
                    node = children[(slot >> shift) % WIDTH].as_deref()?
                }
                Node::Leaf(rows) => return rows[slot % WIDTH].as_ref(),
            }
            shift -= BITS;
        }
    }

    /// Looks up to `N` slots up a level at a time, so that their cache misses overlap.
    #[inline]
    pub(crate) fn get_each<'s, const N: usize>(
        &'s self,
        slots: &[&Slot],
    ) -> impl Iterator<Item = Option<&'s Stored<R>>> {
        let mut nodes = [self.root.as_deref(); N];
        for level in (1..=self.shift / BITS).rev() {
            for (node, Slot(slot)) in nodes.iter_mut().zip(slots) {
                if let Some(Node::Branch { children, .. }) = node {
                    *node = children[(slot >> (level * BITS)) % WIDTH].as_deref();
                }
            }
        }
        nodes.into_iter().zip(slots).map(|(node, Slot(slot))| match node {
            Some(Node::Leaf(rows)) => rows[slot % WIDTH].as_ref(),
            _ => None,
        })
    }

    /// The lowest free slot, which keeps the rows dense.
    pub(crate) fn vacant(&self) -> Slot {
        let (mut next, mut shift, mut slot) = (self.root.as_deref(), self.shift, 0);
        while let Some(node) = next {
            let child = node.first_with_room();
            slot += child << shift;
            let Node::Branch { children, .. } = node else { break };
            (next, shift) = (children.get(child).and_then(Option::as_deref), shift - BITS);
        }
        Slot(slot)
    }

    /// Fills, replaces or frees a slot that is in use or came from `vacant`.
    pub(crate) fn set(&mut self, Slot(slot): Slot, row: Option<Stored<R>>) {
        if slot >> self.shift >= WIDTH {
            let mut children = [const { None }; WIDTH];
            children[0] = self.root.take();
            self.root = Some(Arc::new(Node::Branch { full: 1, children }));
            self.shift += BITS;
        }
        set(&mut self.root, self.shift, slot, row);
    }
}

/// Returns whether the node is now full. One that is left empty is freed.
fn set<R>(
    link: &mut Option<Arc<Node<R>>>,
    shift: u32,
    slot: usize,
    row: Option<Stored<R>>,
) -> bool {
    let frees = row.is_none();
    let node = Arc::make_mut(link.get_or_insert_with(|| Arc::new(Node::empty(shift))));
    let child = (slot >> shift) % WIDTH;
    let is_empty = match node {
        Node::Branch { full, children } => {
            let is_full = set(&mut children[child], shift - BITS, slot, row);
            *full = *full & !(1 << child) | u16::from(is_full) << child;
            frees && children.iter().all(Option::is_none)
        }
        Node::Leaf(rows) => {
            rows[child] = row;
            frees && rows.iter().all(Option::is_none)
        }
    };
    let is_full = node.first_with_room() == WIDTH;
    if is_empty {
        *link = None;
    }
    is_full
}

impl<R> Node<R> {
    fn empty(shift: u32) -> Self {
        match shift {
            0 => Self::Leaf([const { None }; WIDTH]),
            _ => Self::Branch { full: 0, children: [const { None }; WIDTH] },
        }
    }

    /// `WIDTH` if there is none.
    fn first_with_room(&self) -> usize {
        match self {
            Self::Branch { full, .. } => full.trailing_ones() as usize,
            Self::Leaf(rows) => rows.iter().position(Option::is_none).unwrap_or(WIDTH),
        }
    }

    /// Reads the children's reference counts before they are changed. Plain loads miss the cache
    /// all at once, where atomic updates would miss one after another.
    fn warm(&self) {
        black_box(match self {
            Self::Branch { children, .. } => children.iter().flatten().map(Arc::strong_count).sum(),
            Self::Leaf(rows) => rows.iter().flatten().map(Stored::holders).sum::<usize>(),
        });
    }
}

impl<R> Clone for Node<R> {
    fn clone(&self) -> Self {
        self.warm();
        match self {
            Self::Branch { full, children } => {
                Self::Branch { full: *full, children: children.clone() }
            }
            Self::Leaf(rows) => Self::Leaf(rows.clone()),
        }
    }
}

impl<R> Drop for Node<R> {
    fn drop(&mut self) {
        self.warm();
    }
}

impl<R> Clone for Slots<R> {
    fn clone(&self) -> Self {
        Self { root: self.root.clone(), shift: self.shift }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(slots: &mut Slots<usize>, count: usize) -> Vec<usize> {
        let fill_one = |_| {
            let slot = slots.vacant();
            slots.set(slot, Some(Stored::new(0, slot.0)));
            slot.0
        };
        (0..count).map(fill_one).collect()
    }

    #[test]
    fn freed_slots_are_reused_lowest_first_and_clones_keep_their_rows() {
        let mut slots = Slots::new();
        assert!(fill(&mut slots, 4096).into_iter().eq(0..4096));
        let before = slots.clone();

        let freed: Vec<_> = [3, 15].into_iter().chain(256..600).chain([4095]).collect();
        freed.iter().rev().for_each(|&slot| slots.set(Slot(slot), None));
        for slot in 0..4096 {
            assert_eq!(slots.get(Slot(slot)).is_none(), freed.contains(&slot));
            assert_eq!(**before.get(Slot(slot)).unwrap(), slot);
        }
        assert_eq!(fill(&mut slots, freed.len() + 2), [&freed[..], &[4096, 4097]].concat());
    }

    #[test]
    fn deleting_every_row_frees_every_node() {
        let mut slots = Slots::new();
        fill(&mut slots, 300).into_iter().for_each(|slot| slots.set(Slot(slot), None));
        assert!(slots.root.is_none());
        assert!(fill(&mut slots, 5000).into_iter().eq(0..5000));
    }
}
