//! Holds back a long run of inserts, to make them in key order.
//!
//! Sorted entries reach each block once, where scattered ones each walk the tree twice.

use std::sync::OnceLock;

use watchpost_internals::KeyBytes;

use super::Map;
use crate::slots::Slot;

/// Inserts are held back after this many in a row. A read among them costs one more copy of a
/// path, so this also says how seldom that can happen.
const LONG_RUN: usize = 256;

/// A map whose readers cannot tell that inserts were held back.
#[derive(Clone, Default)]
pub(crate) struct Batching {
    map: Map,
    /// Inserts since the map was last settled.
    run: usize,
    held: Option<Box<Held>>,
}

#[derive(Clone, Default)]
struct Held {
    entries: Vec<(KeyBytes, Slot)>,
    /// The map with those entries, if a read has needed it. The next write goes on from there.
    merged: OnceLock<Map>,
}

impl Batching {
    #[inline]
    pub(crate) fn read(&self) -> &Map {
        self.held.as_ref().map_or(&self.map, |held| held.merged_with(&self.map))
    }

    #[inline]
    pub(crate) fn insert(&mut self, entry: &KeyBytes, slot: Slot) {
        if self.held.as_ref().is_some_and(|held| held.merged.get().is_some()) {
            self.settle();
        }
        self.run += 1;
        if self.run <= LONG_RUN || self.map.is_in_last_block(entry) {
            self.map.insert(entry, slot);
        } else {
            self.held.get_or_insert_default().entries.push((entry.clone(), slot));
        }
    }

    pub(crate) fn remove(&mut self, entry: &KeyBytes) {
        self.settle();
        self.map.remove(entry);
    }

    /// A copy that holds nothing back.
    #[inline]
    pub(crate) fn settled(&self) -> Self {
        Self { map: self.read().clone(), run: 0, held: None }
    }

    /// Makes the inserts that were held back.
    #[inline]
    pub(crate) fn settle(&mut self) {
        self.run = 0;
        let Some(held) = self.held.take() else { return };
        match held.merged.into_inner() {
            Some(merged) => self.map = merged,
            None => self.map.insert_all(held.entries),
        }
    }
}

impl Held {
    #[cold]
    fn merged_with(&self, map: &Map) -> &Map {
        self.merged.get_or_init(|| {
            let mut merged = map.clone();
            merged.insert_all(self.entries.clone());
            merged
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use watchpost_internals::{End, Range};

    use super::super::tests::{key, listed};
    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_agrees_with_a_btree_whatever_ends_a_run(
            padding in prop::sample::select(&[0, 0, 30, 149][..]),
            runs in prop::collection::vec((0..4_u8, any::<u16>(), 1..4 * LONG_RUN, any::<u16>()), 1..8),
        ) {
            let (mut map, mut model) = (Batching::default(), BTreeMap::new());
            let everything = Range::new(KeyBytes::new(&[]), End::Open);
            for (ending, mut number, count, stride) in runs {
                for _ in 0..count {
                    number = number.wrapping_add(stride) % 9000;
                    map.insert(&key(number, padding), Slot::numbered(number.into()));
                    model.insert(key(number, padding), Slot::numbered(number.into()));
                }
                if ending % 2 == 1 {
                    prop_assert_eq!(listed(map.read().between(&everything)), Vec::from_iter(model.clone()));
                }
                if ending >= 2 {
                    map.remove(&key(number, padding));
                    model.remove(&key(number, padding));
                }
            }
            map.settle();
            prop_assert_eq!(map.read().len(), model.len());
            prop_assert!(model.iter().all(|(key, slot)| map.read().get(key) == Some(*slot)));
            prop_assert_eq!(listed(map.read().between(&everything)), Vec::from_iter(model));
        }
    }
}
