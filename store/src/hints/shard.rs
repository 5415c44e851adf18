//! One array of hints, with open addressing a bucket at a time.
//!
//! A hint is in its home bucket, or else in a later one with only full buckets between. Within a
//! bucket the hints are packed at the front.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use watchpost_internals::prefetch::{prefetch, prefetch_line};

use super::Address;
use crate::slots::Slot;

const HINTS_IN_BUCKET: usize = 8;
/// With more hints than this for each bucket, over one bucket in seven would be full.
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
pub(super) struct Hint(u64);

const NO_HINT: Hint = Hint(0);

#[derive(Clone)]
pub(super) struct Shard(Arc<[Bucket]>);

impl Shard {
    /// It has room for a third more.
    pub(super) fn with_room_for(hints: usize) -> Self {
        Self((0..=(hints + hints / 3) / MOST_LOAD).map(|_| Bucket::default()).collect())
    }

    /// A copy with buckets of its own.
    #[cfg(feature = "save")]
    pub(super) fn detached(&self) -> Self {
        let copy = |bucket: &Bucket| Bucket {
            hints: bucket.hints.each_ref().map(|it| it.load(Relaxed).into()),
            addresses: bucket.addresses.each_ref().map(|it| it.load(Relaxed).into()),
        };
        Self(self.0.iter().map(copy).collect())
    }

    pub(super) fn is_crowded_by(&self, hints: usize) -> bool {
        hints > self.0.len() * MOST_LOAD
    }

    pub(super) fn is_wasted_on(&self, hints: usize) -> bool {
        hints + 1 < self.0.len()
    }

    #[cold]
    pub(super) fn resized_for(&self, hints: usize) -> Self {
        let resized = Self::with_room_for(hints);
        for bucket in &*self.0 {
            (0..bucket.len()).for_each(|at| resized.add(bucket.hint(at), bucket.address(at)));
        }
        resized
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: u32) {
        prefetch(&self.0[self.home(hash)]);
    }

    #[inline]
    pub(super) fn find(&self, hash: u32) -> Option<(Slot, Address)> {
        prefetch_line(&self.0[self.home(hash)].addresses);
        let (number, at) = self.search(hash, |hint| hint.hash() == hash)?;
        Some((self.0[number].hint(at).slot(), self.0[number].address(at)))
    }

    #[inline]
    pub(super) fn add(&self, hint: Hint, address: Address) {
        let mut number = self.home(hint.hash());
        while self.0[number].is_full() {
            number = self.after(number);
        }
        self.0[number].set(self.0[number].len(), hint, address);
    }

    #[inline]
    pub(super) fn set_address(&self, hint: Hint, address: Address) {
        let (number, at) = self.place_of(hint);
        self.0[number].addresses[at].store(address, Relaxed);
    }

    pub(super) fn remove(&self, hint: Hint) {
        let (mut number, mut at) = self.place_of(hint);
        while let Some((later, from)) = self.displaced_past(number) {
            self.0[number].set(at, self.0[later].hint(from), self.0[later].address(from));
            (number, at) = (later, from);
        }
        let (bucket, last) = (&self.0[number], self.0[number].len() - 1);
        bucket.set(at, bucket.hint(last), bucket.address(last));
        bucket.set(last, NO_HINT, 0);
    }

    /// A hint in a later bucket that could not be found if this one were not full.
    fn displaced_past(&self, hole: usize) -> Option<(usize, usize)> {
        let (mut number, size) = (hole, self.0.len());
        while self.0[number].is_full() {
            number = self.after(number);
            let back_to = |earlier: usize| (number + size - earlier) % size;
            let passed = |hint: Hint| back_to(self.home(hint.hash())) >= back_to(hole);
            if let Some(at) = self.0[number].find(|hint| hint != NO_HINT && passed(hint)) {
                return Some((number, at));
            }
        }
        None
    }

    #[inline]
    fn place_of(&self, hint: Hint) -> (usize, usize) {
        self.search(hint.hash(), |it| it == hint).expect("every committed row has a hint")
    }

    /// Some bucket always has room, so this ends.
    #[inline]
    fn search(&self, hash: u32, is_it: impl Fn(Hint) -> bool) -> Option<(usize, usize)> {
        let mut number = self.home(hash);
        loop {
            if let Some(at) = self.0[number].find(&is_it) {
                return Some((number, at));
            }
            if !self.0[number].is_full() {
                return None;
            }
            number = self.after(number);
        }
    }

    /// Chosen by the hash's high bits, so that resizing moves through memory in order.
    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.0.len() as u64) >> 32) as usize
    }

    #[inline]
    fn after(&self, number: usize) -> usize {
        if number + 1 == self.0.len() { 0 } else { number + 1 }
    }
}

impl Bucket {
    #[inline]
    fn hint(&self, at: usize) -> Hint {
        Hint(self.hints[at].load(Relaxed))
    }

    #[inline]
    fn address(&self, at: usize) -> Address {
        self.addresses[at].load(Relaxed)
    }

    #[inline]
    fn set(&self, at: usize, hint: Hint, address: Address) {
        self.hints[at].store(hint.0, Relaxed);
        self.addresses[at].store(address, Relaxed);
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.hint(HINTS_IN_BUCKET - 1) != NO_HINT
    }

    #[inline]
    fn len(&self) -> usize {
        self.find(|hint| hint == NO_HINT).unwrap_or(HINTS_IN_BUCKET)
    }

    /// Tests every hint without a branch, since which one matches cannot be predicted.
    #[inline]
    fn find(&self, is_it: impl Fn(Hint) -> bool) -> Option<usize> {
        let bit = |at| u32::from(is_it(self.hint(at))) << at;
        let at = (0..HINTS_IN_BUCKET).map(bit).sum::<u32>().trailing_zeros() as usize;
        (at < HINTS_IN_BUCKET).then_some(at)
    }
}

impl Hint {
    #[inline]
    pub(super) fn new(hash: u32, slot: Slot) -> Self {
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
