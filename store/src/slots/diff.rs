//! Comparing two versions of a table's rows, at a cost that follows the writes between them.

use triomphe::Arc;
use watchpost_internals::KeyBytes;

use super::{Link, Slot, Slots, below, width};
use crate::stored::Stored;

/// A row, and where it is in one version.
pub(crate) type At<'r, R> = (Slot, &'r Stored<R>);

/// A node, unless it is empty, and how far right to shift a slot to choose among its children.
type Node<'r, R> = Option<(&'r Link<R>, u32)>;

/// The rows that only one of two versions has in their slots.
struct Unshared<'r, R> {
    rows: Vec<At<'r, R>>,
    labels: Labels<'r>,
}

/// The rows' keys and versions. These are apart from the rows so that sorting them is compiled
/// once, and not for each type of row.
#[derive(Default)]
struct Labels<'r>(Vec<(&'r KeyBytes, Version, usize)>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Version {
    Older,
    Newer,
}

impl<R> Slots<R> {
    /// Whether nothing has been written between the two versions.
    pub(crate) fn is(&self, other: &Self) -> bool {
        is_shared(self.top(), other.top())
    }

    /// The rows that were written or have moved since `older`, before and after, by primary key.
    pub(crate) fn since<'r>(
        &'r self,
        older: &'r Self,
    ) -> impl Iterator<Item = (Option<At<'r, R>>, Option<At<'r, R>>)> {
        let mut unshared = Unshared { rows: Vec::new(), labels: Labels::default() };
        unshared.compare(older.top(), self.top(), self.shift.max(older.shift), 0);
        // A row that was deleted and put again, or restored, may be in another slot.
        let (rows, pairs) = (unshared.rows, unshared.labels.pair_by_key());
        pairs.map(move |(old, new)| (old.map(|at| rows[at]), new.map(|at| rows[at])))
    }

    fn top(&self) -> Node<'_, R> {
        node(&self.root, self.shift)
    }
}

impl<'r, R> Unshared<'r, R> {
    /// Both nodes hold the slots from `first` on.
    fn compare(&mut self, older: Node<'r, R>, newer: Node<'r, R>, shift: u32, first: usize) {
        for at in 0..width(shift) {
            if shift > 0 {
                let (old, new) = (child(older, shift, at), child(newer, shift, at));
                if !is_shared(old, new) {
                    self.compare(old, new, below(shift), first + (at << shift));
                }
            } else {
                let (old, new) = (row(older, at), row(newer, at));
                if !matches!((old, new), (Some(old), Some(new)) if old.is(new)) {
                    self.add(Version::Older, first + at, old);
                    self.add(Version::Newer, first + at, new);
                }
            }
        }
    }

    fn add(&mut self, version: Version, slot: usize, row: Option<&'r Stored<R>>) {
        if let Some(row) = row {
            self.labels.0.push((row.key(), version, self.rows.len()));
            self.rows.push((Slot::numbered(slot), row));
        }
    }
}

impl Labels<'_> {
    /// For each key in order, the places of its older row and its newer one.
    fn pair_by_key(mut self) -> impl Iterator<Item = (Option<usize>, Option<usize>)> {
        self.0.sort_unstable();
        let mut labels = self.0.into_iter().peekable();
        std::iter::from_fn(move || match labels.next()? {
            (_, Version::Newer, new) => Some((None, Some(new))),
            (key, Version::Older, old) => {
                let new = labels.next_if(|(next, ..)| *next == key);
                Some((Some(old), new.map(|(.., new)| new)))
            }
        })
    }
}

fn node<R>(link: &Link<R>, shift: u32) -> Node<'_, R> {
    match link {
        Link::Empty => None,
        _ => Some((link, shift)),
    }
}

#[inline]
fn is_shared<R>(older: Node<'_, R>, newer: Node<'_, R>) -> bool {
    match (older, newer) {
        (None, None) => true,
        (Some((Link::Branch(old), _)), Some((Link::Branch(new), _))) => Arc::ptr_eq(old, new),
        (Some((Link::Leaf(old), _)), Some((Link::Leaf(new), _))) => Arc::ptr_eq(old, new),
        _ => false,
    }
}

/// The root of a lower tree stands for its own first child, until the walk has come down to it.
#[inline]
fn child<R>(parent: Node<'_, R>, shift: u32, at: usize) -> Node<'_, R> {
    match parent {
        Some((_, own_shift)) if own_shift < shift && at == 0 => parent,
        Some((Link::Branch(branch), own_shift)) if own_shift == shift => {
            node(&branch.children[at], below(shift))
        }
        _ => None,
    }
}

#[inline]
fn row<R>(leaf: Node<'_, R>, at: usize) -> Option<&Stored<R>> {
    match leaf {
        Some((Link::Leaf(leaf), _)) => leaf.rows[at].as_ref(),
        _ => None,
    }
}
