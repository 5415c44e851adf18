//! A short sorted run of entries in one allocation, with their common prefix stored once.

use std::cmp::Ordering;
use std::ops::Range;

use smallvec::SmallVec;
use watchpost_internals::KeyBytes;
use watchpost_internals::prefetch::prefetch;

use crate::key::copy_short;
use crate::slots::Slot;

const MOST_ENTRIES: usize = 32;
const INLINE_BYTES: usize = 512;
/// Long keys go to the heap rather than leave a block with fewer entries than this,
pub(super) const FEWEST_ENTRIES: usize = MOST_ENTRIES / 2;
/// unless they would make it slow to copy.
const MOST_BYTES: usize = 64 * 1024;

/// A scan reads only the first two fields.
#[derive(Default)]
#[repr(C)]
pub(super) struct Block {
    len: u8,
    /// Just after the latest insert, to notice ascending runs.
    after_insert: u8,
    slots: [Slot; MOST_ENTRIES],
    /// Where in `bytes` each entry's suffix ends.
    ends: [u32; MOST_ENTRIES],
    prefix_len: u32,
    /// The prefix, then each suffix.
    bytes: SmallVec<[u8; INLINE_BYTES]>,
}

impl Block {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    pub(super) fn slot(&self, at: usize) -> &Slot {
        &self.slots[at]
    }

    pub(super) fn prefetch_slots(&self) {
        prefetch(&self.len);
        prefetch(&self.slots);
    }

    pub(super) fn key(&self, at: usize) -> KeyBytes {
        let mut key = SmallVec::<[u8; 128]>::from_slice(self.prefix());
        key.extend_from_slice(self.suffix(at));
        KeyBytes::new(&key)
    }

    /// The shortest key that is above this block's and no higher than those of `next`. A short one
    /// lies in the tree's node, so comparing or copying it misses no cache.
    pub(super) fn bound_below(&self, next: &Self) -> KeyBytes {
        let (highest, lowest) = (self.key(self.len() - 1), next.key(0));
        KeyBytes::new(&lowest[..=shared_len(&highest, &lowest)])
    }

    /// As `binary_search` on a slice.
    pub(super) fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let prefix = self.prefix();
        let Some(suffix) = key.strip_prefix(prefix) else {
            return Err(if key < prefix { 0 } else { self.len() });
        };
        let (mut low, mut high) = (0, self.len());
        // Keys often arrive in order, so the place of the latest is tried first.
        let mut middle = usize::from(self.after_insert).min(high).saturating_sub(1);
        while low < high {
            match self.suffix(middle).cmp(suffix) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok(middle),
                Ordering::Greater => high = middle,
            }
            middle = (low + high) / 2;
        }
        Err(low)
    }

    /// How many entries come before `key`.
    pub(super) fn rank(&self, key: &[u8]) -> usize {
        self.search(key).unwrap_or_else(|at| at)
    }

    /// Inserts a new key at its rank. If there is no room, returns the upper part as a new block.
    pub(super) fn insert(&mut self, at: usize, key: &[u8], slot: Slot) -> Option<Self> {
        let shared = shared_len(self.prefix(), key);
        if self.has_room_for(key, shared) {
            self.insert_sharing(shared, at, key, slot);
            return None;
        }
        // An ascending run leaves full blocks behind it, not half-full ones.
        let is_ascending = at == usize::from(self.after_insert);
        if at == self.len() && (is_ascending || self.len == 1) {
            // The run has moved on. Whatever lands here next must not start a block of its own too.
            self.after_insert = 0;
            // The keys to come will share about as much as these did.
            let shared = shared_len(&self.key(0), key);
            let mut next = self.with_prefix(0..0, &key[..shared]);
            next.insert_sharing(shared, 0, key, slot);
            return Some(next);
        }
        let cut = if is_ascending { at.max(self.len() / 2) } else { self.len() / 2 };
        let mut upper = self.copy_of(cut..self.len());
        *self = self.copy_of(0..cut);
        let (part, at) = if at > cut { (&mut upper, at - cut) } else { (&mut *self, at) };
        part.insert_sharing(shared_len(part.prefix(), key), at, key, slot);
        Some(upper)
    }

    pub(super) fn remove(&mut self, at: usize) {
        let (len, gone) = (self.len(), self.bounds(at));
        self.bytes.copy_within(gone.end.., gone.start);
        self.bytes.truncate(self.bytes.len() - gone.len());
        self.slots.copy_within(at + 1..len, at);
        self.ends.copy_within(at + 1..len, at);
        self.ends[at..len - 1].iter_mut().for_each(|end| *end -= gone.len() as u32);
        self.len -= 1;
    }

    /// Whether the block should hand its entries to a neighbour.
    pub(super) fn is_sparse(&self) -> bool {
        let is_third_full = self.len() > MOST_ENTRIES / 3 || self.bytes.len() > INLINE_BYTES / 3;
        !is_third_full || self.len() < FEWEST_ENTRIES / 4
    }

    #[inline]
    fn prefix(&self) -> &[u8] {
        &self.bytes[..self.prefix_len as usize]
    }

    #[inline]
    fn start(&self, at: usize) -> usize {
        at.checked_sub(1).map_or(self.prefix_len, |before| self.ends[before]) as usize
    }

    #[inline]
    fn bounds(&self, at: usize) -> Range<usize> {
        self.start(at)..self.ends[at] as usize
    }

    #[inline]
    fn suffix(&self, at: usize) -> &[u8] {
        &self.bytes[self.bounds(at)]
    }

    /// `key` has the first `shared` bytes of the prefix, here and in the next function.
    #[inline]
    fn has_room_for(&self, key: &[u8], shared: usize) -> bool {
        let regained = (self.prefix().len() - shared) * self.len();
        let bytes = self.bytes.len() + regained + key.len() - shared;
        match self.len() {
            0 => true,
            1..FEWEST_ENTRIES => bytes <= MOST_BYTES,
            FEWEST_ENTRIES..MOST_ENTRIES => bytes <= INLINE_BYTES,
            _ => false,
        }
    }

    fn insert_sharing(&mut self, shared: usize, at: usize, key: &[u8], slot: Slot) {
        if shared < self.prefix().len() {
            *self = self.with_prefix(0..self.len(), &key[..shared]);
        }
        let (start, suffix) = (self.start(at), &key[self.prefix().len()..]);
        self.bytes.insert_from_slice(start, suffix);
        let grown = offset(self.bytes.len()) - (self.bytes.len() - suffix.len()) as u32;
        for moved in (at..self.len()).rev() {
            (self.slots[moved + 1], self.ends[moved + 1]) =
                (self.slots[moved], self.ends[moved] + grown);
        }
        (self.slots[at], self.ends[at]) = (slot, start as u32 + grown);
        self.len += 1;
        self.after_insert = at as u8 + 1;
    }

    /// Some of the entries, under the longest prefix that they share.
    fn copy_of(&self, part: Range<usize>) -> Self {
        if part.is_empty() {
            return Self::default();
        }
        let (first, last) = (self.suffix(part.start), self.suffix(part.end - 1));
        let prefix = self.prefix().iter().chain(&first[..shared_len(first, last)]);
        self.with_prefix(part, &prefix.copied().collect::<SmallVec<[u8; 128]>>())
    }

    /// Some of the entries, which all begin with `prefix`.
    fn with_prefix(&self, part: Range<usize>, prefix: &[u8]) -> Self {
        let regained = self.prefix().get(prefix.len()..).unwrap_or_default();
        let dropped = prefix.len().saturating_sub(self.prefix().len());
        let suffixes = self.start(part.end) - self.start(part.start);
        let size = prefix.len() + suffixes + part.len() * regained.len() - part.len() * dropped;
        let bytes = SmallVec::from_elem(0, size);
        let mut copy = Self {
            len: part.len() as u8,
            prefix_len: offset(prefix.len()),
            bytes,
            ..Self::default()
        };
        let (bytes, mut end) = (&mut copy.bytes[..], 0);
        let mut append = |more: &[u8]| {
            copy_short(&mut bytes[end..end + more.len()], more);
            end += more.len();
            offset(end)
        };
        append(prefix);
        for (to, from) in part.enumerate() {
            append(regained);
            (copy.slots[to], copy.ends[to]) =
                (self.slots[from], append(&self.suffix(from)[dropped..]));
        }
        copy
    }
}

impl Clone for Block {
    fn clone(&self) -> Self {
        // `SmallVec::clone` would copy a byte at a time.
        Self { bytes: SmallVec::from_slice(&self.bytes), ..*self }
    }
}

#[inline]
fn shared_len(left: &[u8], right: &[u8]) -> usize {
    if right.starts_with(left) {
        return left.len();
    }
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

fn offset(len: usize) -> u32 {
    len.try_into().expect("a key is shorter than 2 GiB")
}
