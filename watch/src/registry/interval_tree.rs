//! A map from ranges that finds, in logarithmic time, one that holds a given entry.
//!
//! It is an AVL tree ordered by start, in which each node knows how far its subtrees reach.

use std::cmp::Ordering;

use watchpost_internals::{End, KeyBytes, Range};

type Link<V> = Option<Box<Node<V>>>;

#[derive(Default)]
pub(super) struct IntervalTree<V> {
    root: Link<V>,
}

/// The fields that a search reads come first, to share cache lines.
#[repr(C)]
struct Node<V> {
    left: Link<V>,
    right: Link<V>,
    /// The left child's `reach`, repeated so that a search need not visit it to rule it out.
    left_reach: Option<End>,
    range: Range,
    /// The furthest end in this subtree.
    reach: End,
    height: u8,
    value: V,
}

impl<V: Default> IntervalTree<V> {
    /// Edits the value of `range`, which starts as the default if the range is new.
    pub(super) fn upsert(&mut self, range: &Range, edit: impl FnOnce(&mut V)) {
        upsert(&mut self.root, range, edit);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.root.is_none()
    }

    pub(super) fn get_mut(&mut self, range: &Range) -> Option<&mut V> {
        let mut node = self.root.as_mut()?;
        loop {
            node = match range.cmp(&node.range) {
                Ordering::Less => node.left.as_mut()?,
                Ordering::Greater => node.right.as_mut()?,
                Ordering::Equal => return Some(&mut node.value),
            };
        }
    }

    pub(super) fn remove(&mut self, range: &Range) -> Option<V> {
        remove(&mut self.root, range)
    }

    /// Removes any one range that holds `entry`.
    #[inline]
    pub(super) fn pop_containing(&mut self, entry: &KeyBytes) -> Option<V> {
        let range = find(self.root.as_deref()?, entry)?.clone();
        self.remove(&range)
    }

    pub(super) fn show(&self, mut visit: impl FnMut(&Range, &V)) {
        let mut stack = Vec::from_iter(&self.root);
        while let Some(node) = stack.pop() {
            stack.extend(node.left.iter().chain(&node.right));
            visit(&node.range, &node.value);
        }
    }

    pub(super) fn into_values(self) -> impl Iterator<Item = V> {
        let mut stack = Vec::from_iter(self.root);
        std::iter::from_fn(move || {
            let node = stack.pop()?;
            stack.extend(node.left.into_iter().chain(node.right));
            Some(node.value)
        })
    }
}

fn find<'t, V>(mut node: &'t Node<V>, entry: &KeyBytes) -> Option<&'t Range> {
    loop {
        let left_reaches = node.left_reach.as_ref().is_some_and(|end| end.is_after(entry));
        if *entry < node.range.start {
            node = node.left.as_deref().filter(|_| left_reaches)?;
            continue;
        }
        if node.range.contains(entry) {
            return Some(&node.range);
        }
        if left_reaches && let Some(found) = find(node.left.as_deref()?, entry) {
            return Some(found);
        }
        node = node.right.as_deref()?;
    }
}

fn upsert<V: Default>(link: &mut Link<V>, range: &Range, edit: impl FnOnce(&mut V)) {
    let node = link.get_or_insert_with(|| {
        Box::new(Node {
            left: None,
            right: None,
            left_reach: None,
            range: range.clone(),
            reach: range.end.clone(),
            height: 1,
            value: V::default(),
        })
    });
    match range.cmp(&node.range) {
        Ordering::Less => upsert(&mut node.left, range, edit),
        Ordering::Greater => upsert(&mut node.right, range, edit),
        Ordering::Equal => return edit(&mut node.value),
    }
    rebalance(node);
}

fn remove<V>(link: &mut Link<V>, range: &Range) -> Option<V> {
    let node = link.as_mut()?;
    let value = match range.cmp(&node.range) {
        Ordering::Less => remove(&mut node.left, range)?,
        Ordering::Greater => remove(&mut node.right, range)?,
        Ordering::Equal => {
            let mut gone = link.take()?;
            *link = match pop_first(&mut gone.right) {
                None => gone.left,
                Some(mut next) => {
                    (next.left, next.right) = (gone.left, gone.right);
                    Some(next)
                }
            };
            gone.value
        }
    };
    if let Some(node) = link {
        rebalance(node);
    }
    Some(value)
}

fn pop_first<V>(link: &mut Link<V>) -> Link<V> {
    let node = link.as_mut()?;
    if node.left.is_some() {
        let first = pop_first(&mut node.left);
        rebalance(node);
        return first;
    }
    let rest = node.right.take();
    std::mem::replace(link, rest)
}

#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

impl Side {
    fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}

impl<V> Node<V> {
    fn child(&mut self, side: Side) -> &mut Link<V> {
        match side {
            Side::Left => &mut self.left,
            Side::Right => &mut self.right,
        }
    }

    fn height_of(&mut self, side: Side) -> u8 {
        self.child(side).as_ref().map_or(0, |child| child.height)
    }

    fn refresh(&mut self) {
        self.height = 1 + self.height_of(Side::Left).max(self.height_of(Side::Right));
        self.left_reach = self.left.as_ref().map(|left| left.reach.clone());
        let children = self.left.iter().chain(&self.right).map(|child| &child.reach);
        self.reach = children.fold(&self.range.end, Ord::max).clone();
    }
}

fn rebalance<V>(node: &mut Box<Node<V>>) {
    for side in [Side::Left, Side::Right] {
        if node.height_of(side) > node.height_of(side.other()) + 1 {
            if let Some(child) = node.child(side)
                && child.height_of(side.other()) > child.height_of(side)
            {
                lift(child, side.other());
            }
            return lift(node, side);
        }
    }
    node.refresh();
}

/// Rotates so that the child on `side` takes the node's place.
fn lift<V>(node: &mut Box<Node<V>>, side: Side) {
    let Some(mut child) = node.child(side).take() else {
        return;
    };
    *node.child(side) = child.child(side.other()).take();
    node.refresh();
    let lowered = std::mem::replace(node, child);
    *node.child(side.other()) = Some(lowered);
    node.refresh();
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn range(start: u8, length: u8) -> Range {
        let end = start.checked_add(length).map(|end| KeyBytes::new(&[end]));
        Range::new(KeyBytes::new(&[start]), end.map_or(End::Open, End::Before))
    }

    fn checked_height<V>(link: &Link<V>) -> u8 {
        let Some(node) = link else { return 0 };
        let (left, right) = (checked_height(&node.left), checked_height(&node.right));
        assert!(left.abs_diff(right) <= 1, "unbalanced");
        assert_eq!(node.height, 1 + left.max(right));
        node.height
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_stays_balanced_and_pops_exactly_the_ranges_that_hold_an_entry(
            steps in prop::collection::vec((0..12_u8, any::<u8>(), 1..9_u8), 0..600),
        ) {
            let mut tree = IntervalTree::<Option<Range>>::default();
            let mut model = BTreeSet::new();
            for (action, start, length) in steps {
                let range = range(start, length);
                match action {
                    0 => {
                        let entry = KeyBytes::new(&[start]);
                        let popped: BTreeSet<_> =
                            std::iter::from_fn(|| tree.pop_containing(&entry)).flatten().collect();
                        let (holding, rest) = model.into_iter().partition(|r: &Range| r.contains(&entry));
                        model = rest;
                        prop_assert_eq!(popped, holding);
                    }
                    1 | 2 => {
                        let range = model.range(&range..).next().cloned().unwrap_or(range);
                        prop_assert_eq!(tree.remove(&range).flatten(), model.take(&range));
                    }
                    _ => {
                        tree.upsert(&range, |value| *value = Some(range.clone()));
                        model.insert(range);
                    }
                }
                checked_height(&tree.root);
            }
            prop_assert_eq!(tree.into_values().flatten().collect::<BTreeSet<_>>(), model);
        }
    }
}
