//! Comparing two versions of a table's rows, at a cost that follows the writes between them.

use triomphe::Arc;

use super::{Link, Slot, Slots, below, width};
use crate::stored::Stored;

/// A row, and where it is in one version.
pub(crate) type At<'r, R> = (Slot, &'r Stored<R>);

/// A node, unless it is empty, and how far right to shift a slot to choose among its children.
type Node<'r, R> = Option<(&'r Link<R>, u32)>;

/// The rows that only the older version has in their slots, and those that only the newer has.
type Unshared<'r, R> = [Vec<At<'r, R>>; 2];

impl<R> Slots<R> {
    /// Every row, by slot.
    pub(crate) fn all(&self) -> Vec<At<'_, R>> {
        let mut unshared = Unshared::default();
        compare([None, self.top()], self.shift, 0, &mut unshared);
        std::mem::take(&mut unshared[1])
    }

    /// Whether nothing has been written between the two versions.
    pub(crate) fn is(&self, other: &Self) -> bool {
        is_shared([self.top(), other.top()])
    }

    /// The rows that were written or have moved since `older`, before and after, by primary key.
    pub(crate) fn since<'r>(
        &'r self,
        older: &'r Self,
    ) -> impl Iterator<Item = (Option<At<'r, R>>, Option<At<'r, R>>)> {
        let mut unshared = Unshared::default();
        compare([older.top(), self.top()], self.shift.max(older.shift), 0, &mut unshared);
        // A row that was deleted and put again, or restored, may be in another slot.
        let [mut before, mut after] = unshared.map(|mut rows| {
            rows.sort_unstable_by(|(_, left), (_, right)| left.key().cmp(right.key()));
            rows.into_iter().peekable()
        });
        std::iter::from_fn(move || {
            let heads = [before.peek(), after.peek()].into_iter().flatten();
            let key = heads.map(|&(_, row)| row.key()).min()?;
            let has_key = |(_, row): &At<'r, R>| row.key() == key;
            Some((before.next_if(has_key), after.next_if(has_key)))
        })
    }

    fn top(&self) -> Node<'_, R> {
        node(&self.root, self.shift)
    }
}

fn node<R>(link: &Link<R>, shift: u32) -> Node<'_, R> {
    (!matches!(link, Link::Empty)).then_some((link, shift))
}

#[inline]
fn is_shared<R>(nodes: [Node<'_, R>; 2]) -> bool {
    match nodes.map(|node| node.map(|(link, _)| link)) {
        [None, None] => true,
        [Some(Link::Branch(old)), Some(Link::Branch(new))] => Arc::ptr_eq(old, new),
        [Some(Link::Leaf(old)), Some(Link::Leaf(new))] => Arc::ptr_eq(old, new),
        _ => false,
    }
}

/// Both nodes hold the slots from `first` on.
fn compare<'r, R>(nodes: [Node<'r, R>; 2], shift: u32, first: usize, out: &mut Unshared<'r, R>) {
    for at in 0..width(shift) {
        if shift > 0 {
            let children = nodes.map(|node| child(node, shift, at));
            if !is_shared(children) {
                compare(children, below(shift), first + (at << shift), out);
            }
            continue;
        }
        let rows = nodes.map(|node| match node {
            Some((Link::Leaf(leaf), _)) => leaf.rows[at].as_ref(),
            _ => None,
        });
        if !matches!(rows, [Some(old), Some(new)] if old.is(new)) {
            for (out, row) in out.iter_mut().zip(rows) {
                out.extend(row.map(|row| (Slot::numbered(first + at), row)));
            }
        }
    }
}

/// The root of a lower tree stands for its own first child, until the walk has come down to it.
#[inline]
fn child<R>(parent: Node<'_, R>, shift: u32, at: usize) -> Node<'_, R> {
    match parent? {
        (_, own_shift) if own_shift < shift => parent.filter(|_| at == 0),
        (Link::Branch(branch), _) => node(&branch.children[at], below(shift)),
        _ => None,
    }
}
