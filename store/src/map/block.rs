//! A short sorted run of entries in one allocation, with their common prefix stored once.
//!
//! Most entries end in their row's primary key, and the first few bytes of a random one already tell
//! it from its neighbours. So a block may leave out an entry's *tail*, and read it from the row on the
//! rare occasions when it matters.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::ops::Range;

use smallvec::SmallVec;
use triomphe::Arc;
use watchpost_internals::KeyBytes;
use watchpost_internals::prefetch::prefetch;

use super::Tails;
use crate::key::copy_short;
use crate::slots::Slot;

/// It leaves a block just under a kibibyte, which allocators serve fastest.
const INLINE_BYTES: usize = 616;
/// Long keys go to the heap rather than leave a block with fewer entries than this,
const FEWEST_ENTRIES: usize = 12;
/// unless they would make it slow to copy.
const MOST_BYTES: usize = 64 * 1024;
/// An entry keeps this many bytes more than it needs, so that later neighbours seldom match them all.
const SPARE_BYTES: usize = 3;
/// A shorter tail saves too little to risk a visit to the row.
const SHORTEST_TAIL: usize = 16;
const WORD: usize = size_of::<u64>();

/// A scan reads only the first fields, up to the slots.
#[repr(C)]
pub(super) struct Block<const MOST: usize> {
    len: u8,
    /// Just after the latest insert, to notice ascending runs.
    after_insert: u8,
    slots: [Slot; MOST],
    /// Where in `bytes` each entry's suffix ends.
    ends: [u32; MOST],
    /// How many bytes are left out after each suffix.
    tails: [u8; MOST],
    prefix_len: u32,
    /// The prefix, each suffix, and a word of padding, so that any suffix can be read as a word.
    bytes: SmallVec<[u8; INLINE_BYTES]>,
}

/// An entry that is to be inserted.
#[derive(Clone, Copy)]
pub(super) struct New<'k> {
    pub(super) key: &'k [u8],
    pub(super) slot: Slot,
    /// How many of the key's last bytes may be left out.
    pub(super) tail: usize,
}

impl<const MOST: usize> Block<MOST> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    pub(super) fn slots(&self) -> &[Slot] {
        &self.slots[..self.len()]
    }

    #[inline]
    pub(super) fn slot(&self, at: usize) -> Slot {
        self.slots[at]
    }

    pub(super) fn tail_len(&self, at: usize) -> usize {
        self.tails[at].into()
    }

    pub(super) fn prefetch_slots(&self) {
        prefetch(&self.len);
        prefetch(&self.slots);
    }

    pub(super) fn key(&self, at: usize, tails: &dyn Tails) -> KeyBytes {
        let mut key = SmallVec::<[u8; 128]>::from_slice(self.prefix());
        key.extend_from_slice(self.suffix(at));
        key.extend_from_slice(self.tail(at, tails));
        KeyBytes::new(&key)
    }

    /// The shortest key that is above this block's and no higher than those of `next`.
    pub(super) fn bound_below(&self, next: &Self, tails: &dyn Tails) -> KeyBytes {
        let (highest, lowest) = (self.key(self.len() - 1, tails), next.key(0, tails));
        KeyBytes::new(&lowest[..=shared_len(&highest, &lowest)])
    }

    /// As `binary_search` on a slice.
    pub(super) fn search(&self, key: &[u8], tails: &dyn Tails) -> Result<usize, usize> {
        let (bytes, suffix) = (&self.bytes[..], self.strip_prefix(key)?);
        let (word, word_len) = (first_word(suffix), suffix.len().min(WORD));
        let (mut low, mut high) = (0, self.len());
        // Keys often arrive in order, so the place of the latest is tried first.
        let mut middle = usize::from(self.after_insert).min(high).saturating_sub(1);
        while low < high {
            // Words decide nearly every step, and need no branch that could be mispredicted.
            let Range { start, end } = self.bounds(middle);
            let theirs = u64::from_be_bytes(*bytes[start..].first_chunk().expect("it is padded"));
            let mut is_below = theirs < word;
            let are_alike = (theirs ^ word) & LEADING_BYTES[(end - start).min(word_len)] == 0;
            // An entry that begins with all of a short key is above it, as the words say.
            if are_alike & (suffix.len() >= (end - start).min(WORD + 1)) {
                match self.compare(middle, suffix, tails) {
                    Ordering::Equal => return Ok(middle),
                    order => is_below = order.is_lt(),
                }
            }
            (low, high, middle) = select_unpredictable(
                is_below,
                (middle + 1, high, (middle + 1 + high) / 2),
                (low, middle, (low + middle) / 2),
            );
        }
        Err(low)
    }

    /// Whether the block has entries, and `key` comes after them all.
    #[inline]
    pub(super) fn ends_before(&self, key: &[u8], tails: &dyn Tails) -> bool {
        match self.strip_prefix(key) {
            Ok(suffix) => self.len > 0 && self.compare(self.len() - 1, suffix, tails).is_lt(),
            Err(rank) => rank > 0,
        }
    }

    /// What follows the block's prefix in `key`, or else the key's rank.
    #[inline]
    fn strip_prefix<'k>(&self, key: &'k [u8]) -> Result<&'k [u8], usize> {
        let prefix = self.prefix();
        let shared = shared_len(prefix, key);
        if shared == prefix.len() {
            return Ok(&key[shared..]);
        }
        Err(if key.get(shared) < prefix.get(shared) { 0 } else { self.len() })
    }

    /// Compares an entry with a key, both less the prefix.
    #[inline]
    fn compare(&self, at: usize, suffix: &[u8], tails: &dyn Tails) -> Ordering {
        let kept = self.suffix(at);
        let shared = shared_len(kept, suffix);
        if shared < kept.len() {
            return kept.get(shared).cmp(&suffix.get(shared));
        }
        match self.tail(at, tails) {
            [] => shared.cmp(&suffix.len()),
            tail => tail.cmp(&suffix[shared..]),
        }
    }

    /// How many entries come before `key`.
    #[inline]
    pub(super) fn rank(&self, key: &[u8], tails: &dyn Tails) -> usize {
        self.search(key, tails).unwrap_or_else(|at| at)
    }

    /// Inserts a new key at its rank. If there is no room, returns the upper part as a new block.
    #[inline]
    pub(super) fn insert(&mut self, at: usize, new: New<'_>) -> Option<Arc<Self>> {
        let shared = shared_len(self.prefix(), new.key);
        let tail = self.tail_to_leave_out(at, new, shared);
        let new = New { key: &new.key[..new.key.len() - tail], tail, ..new };
        if self.has_room_for(new.key, shared) {
            self.insert_sharing(shared, at, new);
            return None;
        }
        Some(self.split_to_insert(at, new))
    }

    #[cold]
    fn split_to_insert(&mut self, at: usize, new: New<'_>) -> Arc<Self> {
        // An ascending run leaves full blocks behind it, not half-full ones.
        let is_ascending = at == usize::from(self.after_insert);
        if at == self.len() && (is_ascending || self.len == 1) {
            // The run has moved on. Whatever lands here next must not start a block of its own too.
            self.after_insert = 0;
            // The keys to come will share about as much as these did.
            let shared = self.shared_with(0, new.key, shared_len(self.prefix(), new.key));
            let mut next = self.with_prefix(0..0, &new.key[..shared]);
            next.insert_sharing(shared, 0, new);
            return Arc::new(next);
        }
        let cut = if is_ascending { at.max(self.len() / 2) } else { self.len() / 2 };
        let mut upper = self.copy_of(cut..self.len());
        *self = self.copy_of(0..cut);
        let (part, at) = if at > cut { (&mut upper, at - cut) } else { (&mut *self, at) };
        part.insert_sharing(shared_len(part.prefix(), new.key), at, new);
        Arc::new(upper)
    }

    pub(super) fn remove(&mut self, at: usize) {
        let (len, gone) = (self.len(), self.bounds(at));
        self.bytes.copy_within(gone.end.., gone.start);
        self.bytes.truncate(self.bytes.len() - gone.len());
        self.slots.copy_within(at + 1..len, at);
        self.tails.copy_within(at + 1..len, at);
        self.ends.copy_within(at + 1..len, at);
        self.ends[at..len - 1].iter_mut().for_each(|end| *end -= gone.len() as u32);
        self.len -= 1;
    }

    /// Whether the block should hand its entries to a neighbour.
    pub(super) fn is_sparse(&self) -> bool {
        let is_third_full = self.len() > MOST / 3 || self.bytes.len() > INLINE_BYTES / 3;
        !is_third_full || self.len() < FEWEST_ENTRIES / 3
    }

    #[inline]
    fn prefix(&self) -> &[u8] {
        &self.bytes[..self.prefix_len as usize]
    }

    #[inline]
    fn start(&self, at: usize) -> usize {
        select_unpredictable(at == 0, self.prefix_len, self.ends[at.saturating_sub(1)]) as usize
    }

    #[inline]
    fn bounds(&self, at: usize) -> Range<usize> {
        self.start(at)..self.ends[at] as usize
    }

    #[inline]
    fn suffix(&self, at: usize) -> &[u8] {
        &self.bytes[self.bounds(at)]
    }

    #[inline]
    fn tail<'t>(&self, at: usize, tails: &'t dyn Tails) -> &'t [u8] {
        match self.tail_len(at) {
            0 => &[],
            len => {
                let key = tails.key_in(self.slots[at]);
                &key[key.len() - len..]
            }
        }
    }

    /// How much of what is kept of an entry begins `key`. That has the first `shared` bytes of the
    /// prefix, here and in the functions below.
    #[inline]
    fn shared_with(&self, at: usize, key: &[u8], shared: usize) -> usize {
        let has_prefix = shared == self.prefix().len();
        shared + if has_prefix { shared_len(self.suffix(at), &key[shared..]) } else { 0 }
    }

    /// Any answer is correct. A good one leaves enough to tell the key from its neighbours.
    #[inline]
    fn tail_to_leave_out(&self, at: usize, new: New<'_>, shared: usize) -> usize {
        if new.tail < SHORTEST_TAIL || self.len == 0 {
            return 0;
        }
        let mut kept = new.key.len() - new.tail.min(u8::MAX.into());
        for neighbour in at.saturating_sub(1)..self.len().min(at + 1) {
            let alike = self.shared_with(neighbour, new.key, shared);
            // Where the two differ is then somewhere in the neighbour's tail.
            if alike == self.prefix().len() + self.suffix(neighbour).len() {
                return 0;
            }
            kept = kept.max(alike);
        }
        let tail = new.key.len().saturating_sub(kept + 1 + SPARE_BYTES);
        if tail < SHORTEST_TAIL { 0 } else { tail }
    }

    #[inline]
    fn has_room_for(&self, key: &[u8], shared: usize) -> bool {
        let regained = (self.prefix().len() - shared) * self.len();
        let bytes = self.bytes.len() + regained + key.len() - shared;
        match self.len() {
            0 => true,
            1..FEWEST_ENTRIES => bytes <= MOST_BYTES,
            len => len < MOST && bytes <= INLINE_BYTES,
        }
    }

    /// `new` has had its tail cut off.
    fn insert_sharing(&mut self, shared: usize, at: usize, new: New<'_>) {
        if shared < self.prefix().len() {
            *self = self.with_prefix(0..self.len(), &new.key[..shared]);
        }
        let (len, start, suffix) = (self.len(), self.start(at), &new.key[shared..]);
        self.bytes.insert_from_slice(start, suffix);
        let grown = offset(self.bytes.len()) - (self.bytes.len() - suffix.len()) as u32;
        if at < len {
            self.slots.copy_within(at..len, at + 1);
            self.tails.copy_within(at..len, at + 1);
            self.ends.copy_within(at..len, at + 1);
            self.ends[at + 1..=len].iter_mut().for_each(|end| *end += grown);
        }
        (self.slots[at], self.tails[at]) = (new.slot, new.tail as u8);
        self.ends[at] = start as u32 + grown;
        self.len += 1;
        self.after_insert = at as u8 + 1;
    }

    /// Some of the entries, under the longest prefix that they share.
    fn copy_of(&self, part: Range<usize>) -> Self {
        let Some(shortest) = part.clone().map(|at| self.bounds(at).len()).min() else {
            return Self::default();
        };
        let (first, last) = (self.suffix(part.start), self.suffix(part.end - 1));
        let prefix = self.prefix().iter().chain(&first[..shared_len(first, last).min(shortest)]);
        self.with_prefix(part, &prefix.copied().collect::<SmallVec<[u8; 128]>>())
    }

    /// Some of the entries, which all begin with `prefix`.
    fn with_prefix(&self, part: Range<usize>, prefix: &[u8]) -> Self {
        let regained = self.prefix().get(prefix.len()..).unwrap_or_default();
        let dropped = prefix.len().saturating_sub(self.prefix().len());
        let suffixes = self.start(part.end) - self.start(part.start);
        let size = prefix.len() + suffixes + part.len() * regained.len() - part.len() * dropped;
        let bytes = SmallVec::from_elem(0, size + WORD);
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
            copy.ends[to] = append(&self.suffix(from)[dropped..]);
            (copy.slots[to], copy.tails[to]) = (self.slots[from], self.tails[from]);
        }
        copy
    }
}

impl<const MOST: usize> Default for Block<MOST> {
    fn default() -> Self {
        Self {
            len: 0,
            after_insert: 0,
            slots: [Slot::default(); MOST],
            ends: [0; MOST],
            tails: [0; MOST],
            prefix_len: 0,
            bytes: SmallVec::from_slice(&[0; WORD]),
        }
    }
}

impl<const MOST: usize> Clone for Block<MOST> {
    #[inline]
    fn clone(&self) -> Self {
        // `SmallVec::clone` would copy a byte at a time.
        Self { bytes: SmallVec::from_slice(&self.bytes), ..*self }
    }
}

/// For each count, a mask of that many of a word's first bytes.
const LEADING_BYTES: [u64; WORD + 1] = {
    let (mut masks, mut count) = ([u64::MAX; WORD + 1], 0);
    while count < WORD {
        masks[count] = !(u64::MAX >> (8 * count));
        count += 1;
    }
    masks
};

/// The first bytes as a big-endian word, padded with zeros.
#[inline]
pub(super) fn first_word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(word) => u64::from_be_bytes(*word),
        None => bytes.iter().rev().fold(0, |word, byte| word >> 8 | u64::from(*byte) << 56),
    }
}

/// How many bytes the two begin with in common. On short keys a call to `memcmp` costs more.
#[inline]
pub(super) fn shared_len(left: &[u8], right: &[u8]) -> usize {
    let len = left.len().min(right.len());
    let Some(last) = len.checked_sub(WORD) else {
        return left.iter().zip(right).take_while(|(left, right)| left == right).count();
    };
    let mut at = 0;
    loop {
        let unlike = first_word(&left[at..at + WORD]) ^ first_word(&right[at..at + WORD]);
        if unlike != 0 || at == last {
            return at + unlike.leading_zeros() as usize / 8;
        }
        at = last.min(at + WORD);
    }
}

fn offset(len: usize) -> u32 {
    len.try_into().expect("a key is shorter than 2 GiB")
}
