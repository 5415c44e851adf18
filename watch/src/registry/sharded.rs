//! A hash map that never rehashes more than a few thousand entries at once.
//!
//! The registry edits its maps under the lock that commits need, and one big map would stall them
//! each time it doubled. This one grows by linear hashing: it splits one shard at a time.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use indexmap::map::RawEntryApiV1;
use indexmap::map::raw_entry_v1::RawEntryMut;
use indexmap::{Equivalent, IndexMap};

/// A shard is split off when they hold this many entries on average.
const SHARD_ENTRIES: usize = 8192;

/// Its entries lie in one array, roughly in the order of their coming. Registering many reads, or
/// firing a crowd, then moves through memory in order.
pub(super) type Shard<K, V> = IndexMap<K, V, RandomState>;

/// An emptied map keeps room for about `KEPT` entries.
pub(super) struct Sharded<K, V, const KEPT: usize> {
    first: Shard<K, V>,
    others: Vec<Shard<K, V>>,
    chooser: RandomState,
    len: usize,
}

impl<K: Hash + Eq, V, const KEPT: usize> Sharded<K, V, KEPT> {
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The value under `key`, which `make` gives if there is none.
    #[inline]
    pub(super) fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        if self.len > SHARD_ENTRIES * self.shards() {
            self.split();
        }
        let (shard, len) = self.shard_for(&key);
        shard.entry(key).or_insert_with(|| {
            *len += 1;
            make()
        })
    }

    /// Shows `is_spent` the value under `key`, if there is one, and takes the value out if it agrees.
    #[inline]
    pub(super) fn take_if<Q>(&mut self, key: &Q, is_spent: impl FnOnce(&mut V) -> bool) -> Option<V>
    where
        Q: Hash + Equivalent<K> + ?Sized,
    {
        if self.is_empty() {
            return None;
        }
        let (shard, len) = self.shard_for(key);
        let RawEntryMut::Occupied(mut entry) = shard.raw_entry_mut_v1().from_key(key) else {
            return None;
        };
        let value = is_spent(entry.get_mut()).then(|| entry.swap_remove())?;
        *len -= 1;
        if shard.capacity() > 8 * shard.len().max(KEPT) {
            shard.shrink_to(2 * shard.len());
        }
        if self.len < SHARD_ENTRIES / 4 * self.others.len() {
            self.merge();
        }
        Some(value)
    }

    pub(super) fn shard(&self, number: usize) -> Option<&Shard<K, V>> {
        number.checked_sub(1).map_or(Some(&self.first), |at| self.others.get(at))
    }

    pub(super) fn into_shards(self) -> impl Iterator<Item = Shard<K, V>> {
        [self.first].into_iter().chain(self.others)
    }

    pub(super) fn into_values(self) -> impl Iterator<Item = V> {
        self.into_shards().flat_map(Shard::into_values)
    }

    fn shards(&self) -> usize {
        self.others.len() + 1
    }

    #[inline]
    fn shard_for<Q: Hash + ?Sized>(&mut self, key: &Q) -> (&mut Shard<K, V>, &mut usize) {
        let number = match self.shards() {
            1 => 0,
            shards => choose(self.chooser.hash_one(key), shards),
        };
        (number.checked_sub(1).map_or(&mut self.first, |at| &mut self.others[at]), &mut self.len)
    }

    #[cold]
    fn split(&mut self) {
        let new = self.shards();
        let parent = (new - (1 << new.ilog2())).checked_sub(1);
        let parent = std::mem::take(parent.map_or(&mut self.first, |at| &mut self.others[at]));
        self.others.push(Shard::default());
        self.refile(parent);
    }

    #[cold]
    fn merge(&mut self) {
        let last = self.others.pop().unwrap_or_default();
        self.refile(last);
    }

    fn refile(&mut self, entries: Shard<K, V>) {
        for (key, value) in entries {
            self.shard_for(&key).0.insert(key, value);
        }
    }
}

/// Takes one more bit of the hash where that names a shard that has been split off.
fn choose(hash: u64, shards: usize) -> usize {
    let round = shards.next_power_of_two();
    let number = hash as usize % round;
    if number < shards { number } else { number - round / 2 }
}

impl<K, V, const KEPT: usize> Default for Sharded<K, V, KEPT> {
    fn default() -> Self {
        Self {
            first: Shard::default(),
            others: Vec::new(),
            chooser: RandomState::default(),
            len: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_stay_small_as_the_map_grows_and_go_as_it_shrinks() {
        const ENTRIES: usize = 11 * SHARD_ENTRIES;
        let mut map = Sharded::<usize, usize, 1>::default();
        (0..ENTRIES).for_each(|key| _ = map.get_or_insert_with(key, || !key));
        let largest = map.others.iter().chain([&map.first]).map(Shard::len).max();
        assert!(largest < Some(3 * SHARD_ENTRIES), "{largest:?}");

        for key in 0..ENTRIES {
            assert_eq!(map.take_if(&key, |_| false), None);
            assert_eq!(map.take_if(&key, |_| true), Some(!key));
        }
        assert!(map.is_empty() && map.others.is_empty() && map.first.capacity() < 16);
    }
}
