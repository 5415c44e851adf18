//! A hash table from primary keys to slots, which spares most lookups the walk down the index.
//!
//! All versions of a table share it, and a commit edits it in place. That is sound because it only
//! gives hints: a lookup checks the key of the row that it finds in its own version, and asks the
//! index if that fails. So a hint may be stale, too new or missing, and colliding keys cost no more
//! than the walk.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use foldhash::fast::RandomState;
use smallvec::SmallVec;
use watchpost_watch::hook::{LOOK_AHEAD, prefetch};

use crate::slots::Slot;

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
pub(crate) struct Shortcuts {
    hasher: RandomState,
    buckets: Arc<[Bucket]>,
    /// A transaction's edits wait here, so that an abort leaves no trace.
    pending: SmallVec<[(Hint, Address); 2]>,
}

impl Shortcuts {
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

    /// Notes that a row was written, or deleted if there is no address.
    #[inline]
    pub(crate) fn note(&mut self, key: &[u8], slot: Slot, address: Option<Address>) {
        self.pending.push((Hint::new(self.hash(key), slot), address.unwrap_or(DELETED)));
    }

    /// Applies the pending edits, which leave the table with this many rows.
    pub(crate) fn commit(&mut self, rows: usize) {
        let needed = rows.div_ceil(MOST_LOAD);
        let roomy = needed + needed / 2;
        if self.buckets.len() < needed {
            self.resize(roomy);
        }
        let pending = std::mem::take(&mut self.pending);
        for (at, &(hint, address)) in pending.iter().enumerate() {
            let ahead = pending.get(at + LOOK_AHEAD);
            ahead.and_then(|(hint, _)| self.bucket(hint.hash())).into_iter().for_each(prefetch);
            self.put(hint, address);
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

    fn write(shortcuts: &mut Shortcuts, number: u32, address: Option<Address>) {
        shortcuts.note(&number.to_be_bytes(), Slot(number), address);
    }

    fn hits(shortcuts: &Shortcuts, numbers: std::ops::Range<u32>, address: Address) -> u32 {
        let is_hit = |n: &u32| shortcuts.guess(&n.to_be_bytes()) == Some((Slot(*n), address));
        numbers.filter(is_hit).count() as u32
    }

    #[test]
    fn hints_follow_a_table_as_it_grows_changes_and_shrinks() {
        let mut shortcuts = Shortcuts::default();
        for number in 0..ROWS {
            write(&mut shortcuts, number, Some(1));
            shortcuts.commit(number as usize + 1);
        }
        assert!(hits(&shortcuts, 0..ROWS, 1) > ROWS / 10 * 9);

        (0..ROWS).for_each(|number| write(&mut shortcuts, number, Some(2)));
        assert_eq!(hits(&shortcuts, 0..ROWS, 2), 0, "nothing shows before the commit");
        shortcuts.commit(ROWS as usize);
        assert!(hits(&shortcuts, 0..ROWS, 2) > ROWS / 10 * 9);

        (1000..ROWS).for_each(|number| write(&mut shortcuts, number, None));
        shortcuts.commit(1000);
        assert_eq!((hits(&shortcuts, 1000..ROWS, 2), shortcuts.buckets.len()), (0, 300));
        assert!(hits(&shortcuts, 0..1000, 2) > 900);
    }
}
