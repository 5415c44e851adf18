//! Holds back a long run of inserts, to make them in key order.
//!
//! Sorted entries reach each block once, where scattered ones each walk the tree twice.

use std::sync::OnceLock;

use watchpost_internals::KeyBytes;
use watchpost_internals::prefetch::{LOOK_AHEAD, prefetch, prefetch_line};

use super::block::{first_word, shared_len};
use super::{Map, Tails};
use crate::slots::Slot;

/// Inserts are held back after this many in a row. A read among them costs one more copy of a
/// path, so this also says how seldom that can happen.
pub(super) const LONG_RUN: usize = 256;

/// Of entries that tie. More would not stay in the cache.
const MOST_PREFETCHED: usize = 1024;

/// A map whose readers cannot tell that inserts were held back.
#[derive(Clone, Default)]
pub(crate) struct Batching {
    map: Map,
    /// Inserts since the map was last settled.
    run: usize,
    held: Option<Box<Held>>,
}

/// An entry, its slot, and the length of its tail.
pub(super) type HeldEntry = (KeyBytes, Slot, u8);

#[derive(Clone, Default)]
struct Held {
    entries: Vec<HeldEntry>,
    /// The map with those entries, if a read has needed it. The next write goes on from there.
    merged: OnceLock<Map>,
}

impl Batching {
    #[inline]
    pub(crate) fn read(&self, tails: &dyn Tails) -> &Map {
        self.held.as_ref().map_or(&self.map, |held| held.merged_with(&self.map, tails))
    }

    /// The entry's last `tail` bytes end its row's primary key.
    #[inline]
    pub(crate) fn insert(&mut self, entry: &KeyBytes, slot: Slot, tail: usize, tails: &dyn Tails) {
        if self.held.as_ref().is_some_and(|held| held.merged.get().is_some()) {
            self.settle(tails);
        }
        self.run += 1;
        if self.run <= LONG_RUN {
            self.map.insert(entry, slot, tail, tails);
        } else if !self.map.append(entry, slot, tail, tails) {
            let tail = tail.try_into().unwrap_or(u8::MAX);
            self.held.get_or_insert_default().entries.push((entry.clone(), slot, tail));
        }
    }

    pub(crate) fn remove(&mut self, entry: &KeyBytes, tails: &dyn Tails) {
        self.settle(tails);
        self.map.remove(entry, tails);
    }

    /// A copy that holds nothing back.
    #[inline]
    pub(crate) fn settled(&self, tails: &dyn Tails) -> Self {
        Self { map: self.read(tails).clone(), run: 0, held: None }
    }

    /// Makes the inserts that were held back.
    #[inline]
    pub(crate) fn settle(&mut self, tails: &dyn Tails) {
        self.run = 0;
        let Some(held) = self.held.take() else { return };
        match held.merged.into_inner() {
            Some(merged) => self.map = merged,
            None => self.map.insert_all(in_key_order(&held.entries), tails),
        }
    }
}

impl Held {
    #[cold]
    fn merged_with(&self, map: &Map, tails: &dyn Tails) -> &Map {
        self.merged.get_or_init(|| {
            let mut merged = map.clone();
            merged.insert_all(in_key_order(&self.entries), tails);
            merged
        })
    }
}

/// Sorts a word for each entry, from where the entries begin to differ, and then only the ties
/// by their whole keys. Whole entries are slower to move and to compare.
fn in_key_order(entries: &[HeldEntry]) -> impl Iterator<Item = &HeldEntry> {
    let key = |at: usize| &entries[at].0;
    let shared = (0..entries.len()).map(|at| shared_len(key(0), key(at))).min().unwrap_or(0);
    let mut order =
        Vec::from_iter((0..entries.len()).map(|at| (first_word(&key(at)[shared..]), at)));
    order.sort_unstable_by_key(|(word, at)| u128::from(*word) << 64 | *at as u128);
    for ties in order.chunk_by_mut(|left, right| left.0 == right.0).filter(|it| it.len() > 1) {
        ties.iter().take(MOST_PREFETCHED).for_each(|(_, at)| prefetch(&entries[*at]));
        ties.iter().take(MOST_PREFETCHED).for_each(|(_, at)| prefetch_line(key(*at).as_ptr()));
        ties.sort_unstable_by_key(|(_, at)| key(*at));
    }
    (0..order.len()).map(move |place| {
        order.get(place + 2 * LOOK_AHEAD).inspect(|(_, ahead)| prefetch(&entries[*ahead]));
        // A long key's bytes lie apart from its entry.
        order.get(place + LOOK_AHEAD).inspect(|(_, ahead)| prefetch_line(key(*ahead).as_ptr()));
        &entries[order[place].1]
    })
}
