//! A hash table from primary keys to slots, which spares most lookups the walk down the index.
//!
//! All versions of a table share it, and a commit edits it in place. That is sound because it only
//! gives hints: a lookup checks the key of the row that it finds in its own version, and asks the
//! index if that fails. So a hint may be stale, too new or missing, and colliding keys cost no more
//! than the walk.
//!
//! A fork reads its parent's hints and never edits them. It makes its own once it has written
//! enough to pay for that.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use foldhash::fast::RandomState;
use watchpost_internals::prefetch::{LOOK_AHEAD, prefetch};

use crate::slots::Slot;
use crate::state::StoreId;

const HINTS_IN_BUCKET: usize = 8;
/// With more rows than this for each bucket, over one hint in forty would find its bucket full.
const MOST_LOAD: usize = 5;

/// Two cache lines.
#[derive(Default)]
#[repr(C, align(128))]
struct Bucket {
    hints: [AtomicU64; HINTS_IN_BUCKET],
    addresses: [AtomicUsize; HINTS_IN_BUCKET],
}

/// A key's hash, which is odd, above its row's slot.
#[derive(Clone, Copy, PartialEq)]
struct Hint(u64);

const NO_HINT: Hint = Hint(0);

/// Where a row's newest version is in memory. It is only ever prefetched, so that a lookup waits
/// for the slot and the row together.
pub(crate) type Address = usize;

const DELETED: Address = 0;

#[derive(Clone, Default)]
pub(crate) struct Hints {
    hasher: RandomState,
    buckets: Arc<[Bucket]>,
    /// The one store that may edit the buckets.
    owner: Option<StoreId>,
    /// How many rows have been written while the buckets were another's.
    unnoted: usize,
}

/// A row's key and slot, and its address unless it has left that slot.
pub(crate) type Edit<'k> = (&'k [u8], Slot, Option<Address>);

impl Hints {
    /// Where the row with this key probably is.
    #[inline]
    pub(crate) fn guess(&self, key: &[u8]) -> Option<(Slot, Address)> {
        if self.buckets.is_empty() {
            return None;
        }
        let hash = self.hash(key);
        let bucket = self.bucket(hash)?;
        prefetch(&bucket.addresses[0]);
        let (at, hint) = bucket.find(|hint| hint.hash() == hash)?;
        Some((hint.slot(), bucket.addresses[at].load(Relaxed)))
    }

    /// Whether a commit of this many `writes` should [`renew`](Self::renew) the hints.
    pub(crate) fn should_be_renewed(&mut self, store: StoreId, writes: usize, rows: usize) -> bool {
        self.unnoted += if self.owner == Some(store) { 0 } else { writes };
        self.unnoted > rows / 4
    }

    /// Empties the hints, and makes them `store`'s.
    pub(crate) fn renew(&mut self, store: StoreId) {
        *self = Self { owner: Some(store), ..Self::default() };
    }

    /// Applies a commit's edits, which leave the table with this many rows.
    pub(crate) fn edit<'k>(
        &mut self,
        store: StoreId,
        rows: usize,
        edits: impl Iterator<Item = Edit<'k>>,
    ) {
        if self.owner != Some(store) {
            return;
        }
        let needed = rows.div_ceil(MOST_LOAD);
        let roomy = needed + needed / 2;
        if self.buckets.len() < needed {
            self.resize(roomy);
        }
        // Each edit waits here for a few more, while its bucket is fetched.
        let (mut waiting, mut count) = ([(NO_HINT, DELETED); LOOK_AHEAD], 0);
        edits.for_each(|(key, slot, address)| {
            let edit = (Hint::new(self.hash(key), slot), address.unwrap_or(DELETED));
            self.bucket(edit.0.hash()).inspect(|bucket| prefetch(*bucket));
            let (hint, address) = std::mem::replace(&mut waiting[count % LOOK_AHEAD], edit);
            self.put(hint, address);
            count += 1;
        });
        for at in count.saturating_sub(LOOK_AHEAD)..count {
            self.put(waiting[at % LOOK_AHEAD].0, waiting[at % LOOK_AHEAD].1);
        }
        if self.buckets.len() > 4 * needed.max(1) {
            self.resize(roomy);
        }
    }

    /// Older versions keep the old buckets.
    fn resize(&mut self, buckets: usize) {
        let fresh = (0..buckets).map(|_| Bucket::default()).collect();
        for Bucket { hints, addresses } in &*std::mem::replace(&mut self.buckets, fresh) {
            for (hint, address) in hints.iter().zip(addresses) {
                self.put(Hint(hint.load(Relaxed)), address.load(Relaxed));
            }
        }
    }

    /// Only the one writer gets here.
    #[inline]
    fn put(&self, hint: Hint, address: Address) {
        let Some(bucket) = self.bucket(hint.hash()).filter(|_| hint != NO_HINT) else { return };
        let place = bucket.find(|it| it == hint).or_else(|| bucket.find(|it| it == NO_HINT));
        if let Some((at, _)) = place {
            bucket.hints[at].store(if address == DELETED { NO_HINT.0 } else { hint.0 }, Relaxed);
            bucket.addresses[at].store(address, Relaxed);
        }
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32 | 1
    }

    /// Chosen by the hash's high bits, so that resizing moves through memory in order.
    #[inline]
    fn bucket(&self, hash: u32) -> Option<&Bucket> {
        self.buckets.get(((u64::from(hash) * self.buckets.len() as u64) >> 32) as usize)
    }
}

impl Bucket {
    /// Tests every hint without a branch, since which one matches cannot be predicted.
    #[inline]
    fn find(&self, is_it: impl Fn(Hint) -> bool) -> Option<(usize, Hint)> {
        let hint = |at: usize| Hint(self.hints[at].load(Relaxed));
        let matches = (0..HINTS_IN_BUCKET).map(|at| u32::from(is_it(hint(at))) << at).sum::<u32>();
        let at = matches.trailing_zeros() as usize;
        (at < HINTS_IN_BUCKET).then(|| (at, hint(at)))
    }
}

impl Hint {
    #[inline]
    fn new(hash: u32, slot: Slot) -> Self {
        Self(u64::from(hash) << 32 | u64::from(slot.0))
    }

    #[inline]
    fn hash(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    fn slot(self) -> Slot {
        Slot(self.0 as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: u32 = 20_000;

    type Numbers = std::ops::Range<u32>;

    fn write(hints: &mut Hints, store: StoreId, numbers: Numbers, to: Option<Address>, rows: u32) {
        let keys = Vec::from_iter(numbers.map(|number| (number.to_be_bytes(), Slot(number))));
        hints.edit(store, rows as usize, keys.iter().map(|(key, slot)| (&key[..], *slot, to)));
    }

    fn hits(hints: &Hints, numbers: Numbers, address: Address) -> u32 {
        let is_hit = |n: &u32| hints.guess(&n.to_be_bytes()) == Some((Slot(*n), address));
        numbers.filter(is_hit).count() as u32
    }

    #[test]
    fn hints_follow_a_table_as_it_grows_changes_and_shrinks() {
        let (mut hints, store) = (Hints::default(), StoreId::new());
        hints.renew(store);
        (0..ROWS).for_each(|n| write(&mut hints, store, n..n + 1, Some(1), n + 1));
        assert!(hits(&hints, 0..ROWS, 1) > ROWS / 10 * 9);

        write(&mut hints, store, 0..ROWS, Some(2), ROWS);
        assert!(hits(&hints, 0..ROWS, 2) > ROWS / 10 * 9);

        write(&mut hints, store, 1000..ROWS, None, 1000);
        assert_eq!((hits(&hints, 1000..ROWS, 2), hints.buckets.len()), (0, 300));
        assert!(hits(&hints, 0..1000, 2) > 900);
    }

    #[test]
    fn a_fork_leaves_its_parents_hints_alone_and_in_time_makes_its_own() {
        let (mut hints, [parent, fork]) = (Hints::default(), [(); 2].map(|()| StoreId::new()));
        hints.renew(parent);
        write(&mut hints, parent, 0..100, Some(1), 100);
        let mut borrowed = hints.clone();
        write(&mut borrowed, fork, 0..100, Some(2), 100);
        assert_eq!(hits(&hints, 0..100, 2), 0);

        assert!(!hints.should_be_renewed(parent, 100, 100));
        assert_eq!(
            [20, 20].map(|writes| borrowed.should_be_renewed(fork, writes, 100)),
            [false, true]
        );
    }
}
