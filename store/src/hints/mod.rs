//! A hash table from primary keys to slots, which spares most lookups the walk down the index.
//!
//! All versions of a table share it, and a commit edits it in place. So what it finds is only a hint:
//! a lookup checks the key of the row in its own version, and asks the index if that differs. Finding
//! nothing is an answer, as long as that version's rows were all in it and no hint has left since.
//!
//! A fork reads its parent's hints and never edits them. It makes its own once it has written
//! enough to pay for that.

mod shard;

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};

use foldhash::fast::RandomState;
use watchpost_internals::prefetch::LOOK_AHEAD;

use self::shard::{Hint, Shard};
use crate::slots::Slot;
use crate::state::StoreId;

/// A table with more rows than this has many shards. Each grows alone, so no commit rehashes them all.
const MOST_IN_ONE_SHARD: usize = 4096;
const MANY_SHARDS: usize = 256;

/// Where a row's newest version is in memory. It is only ever prefetched, so that a lookup waits
/// for the slot and the row together.
pub(crate) type Address = usize;

#[derive(Clone, Default)]
pub(crate) struct Hints {
    hasher: RandomState,
    /// A power of two of them. Older versions keep those that a resize replaces.
    shards: Arc<[Shard]>,
    history: Arc<History>,
    /// How many commits had edited the hints when this version was made.
    edits: u64,
    /// Whether every row of this version had a hint then.
    is_complete: bool,
    /// The one store that may edit the hints.
    owner: Option<StoreId>,
    /// How many rows have been written while the hints were another's.
    unnoted: usize,
}

#[derive(Default)]
struct History {
    edits: AtomicU64,
    /// The last of those edits to remove or move a hint.
    last_removal: AtomicU64,
    /// How many hints each shard holds.
    counts: Box<[AtomicUsize]>,
}

pub(crate) enum Guess {
    At(Slot, Address),
    Absent,
    Unknown,
}

/// What has become of the row in a slot.
#[derive(Clone, Copy)]
pub(crate) enum Edit {
    Added(Address),
    Rewritten(Address),
    Removed,
}

/// Tells its argument of each edit: to the row with some key, in some slot.
pub(crate) type Edits<'e> = &'e dyn Fn(&mut dyn FnMut(&[u8], Slot, Edit));

impl Hints {
    #[inline(always)]
    pub(crate) fn guess(&self, key: &[u8]) -> Guess {
        if self.shards.is_empty() {
            return Guess::Unknown;
        }
        let (shard, hash) = self.hash(key);
        if let Some((slot, address)) = self.shards[shard].find(hash) {
            return Guess::At(slot, address);
        }
        // A search that saw any part of a removal also sees that it was announced.
        fence(Acquire);
        let holds = self.is_complete && self.history.last_removal.load(Relaxed) <= self.edits;
        if holds { Guess::Absent } else { Guess::Unknown }
    }

    /// Starts loading what [`guess`](Self::guess) will read.
    #[cfg(feature = "save")]
    #[inline]
    pub(crate) fn prefetch(&self, key: &[u8]) {
        if !self.shards.is_empty() {
            let (shard, hash) = self.hash(key);
            self.shards[shard].prefetch(hash);
        }
    }

    /// Notes a row that has no hint until its transaction commits.
    #[inline]
    pub(crate) fn note_insert(&mut self) {
        self.is_complete = false;
    }

    /// Whether a commit of this many `writes` should [`renew`](Self::renew) the hints.
    pub(crate) fn should_be_renewed(&mut self, store: StoreId, writes: usize, rows: usize) -> bool {
        if self.owner != Some(store) {
            self.unnoted += writes;
            return self.unnoted > rows / 4;
        }
        let has_wrong_size = match self.shards.len() {
            1 => rows > MOST_IN_ONE_SHARD,
            _ => rows < MOST_IN_ONE_SHARD / 4,
        };
        // A commit that panicked may have edited them, and never been published.
        has_wrong_size || self.history.edits.load(Relaxed) != self.edits
    }

    /// Empties the hints, makes room for this many rows, and makes them `store`'s.
    pub(crate) fn renew(&mut self, store: StoreId, rows: usize) {
        let shards = if rows > MOST_IN_ONE_SHARD { MANY_SHARDS } else { 1 };
        let counts = (0..shards).map(|_| AtomicUsize::new(0)).collect();
        *self = Self {
            shards: (0..shards).map(|_| Shard::with_room_for(rows / shards)).collect(),
            history: Arc::new(History { counts, ..History::default() }),
            owner: Some(store),
            ..Self::default()
        };
    }

    /// A copy that no store owns yet, or no hints at all if a later version has begun to edit them.
    #[cfg(feature = "save")]
    pub(crate) fn detached(&self) -> Self {
        let is_newest = || self.history.edits.load(Relaxed) == self.edits;
        if !is_newest() {
            return Self::default();
        }
        let counts = self.history.counts.iter().map(|it| AtomicUsize::new(it.load(Relaxed)));
        let copy = Self {
            hasher: self.hasher.clone(),
            shards: self.shards.iter().map(Shard::detached).collect(),
            history: Arc::new(History { counts: counts.collect(), ..History::default() }),
            is_complete: self.is_complete,
            ..Self::default()
        };
        // A copy that saw any part of an edit also sees that it was announced.
        fence(Acquire);
        if is_newest() { copy } else { Self::default() }
    }

    /// Makes a [`detached`](Self::detached) copy `store`'s, if it still fits a table of so many rows.
    pub(crate) fn claim(&mut self, store: StoreId, rows: usize) -> bool {
        // With no row inserted, an equal count means that none was removed.
        let count = || self.history.counts.iter().map(|it| it.load(Relaxed)).sum::<usize>();
        let fits = self.owner.is_none() && self.is_complete && count() == rows;
        if fits {
            self.owner = Some(store);
        }
        fits
    }

    /// Applies all of a commit's edits.
    pub(crate) fn edit(&mut self, store: StoreId, edits: Edits<'_>) {
        if self.owner != Some(store) {
            return;
        }
        self.edits += 1;
        self.history.edits.store(self.edits, Relaxed);
        fence(Release);
        // Each edit waits here for a few more, while its bucket is fetched.
        let (mut waiting, mut count) = ([None; LOOK_AHEAD], 0);
        edits(&mut |key, slot, edit| {
            let (shard, hash) = self.hash(key);
            self.shards[shard].prefetch(hash);
            let due = waiting[count % LOOK_AHEAD].replace((shard, Hint::new(hash, slot), edit));
            due.into_iter().for_each(|due| self.apply(due));
            count += 1;
        });
        for at in count.saturating_sub(LOOK_AHEAD)..count {
            waiting[at % LOOK_AHEAD].into_iter().for_each(|due| self.apply(due));
        }
        self.is_complete = true;
    }

    /// Only the one writer gets here.
    #[inline]
    fn apply(&mut self, (number, hint, edit): (usize, Hint, Edit)) {
        let (shard, count) = (&self.shards[number], &self.history.counts[number]);
        let now = match edit {
            Edit::Rewritten(address) => return shard.set_address(hint, address),
            Edit::Added(address) => {
                shard.add(hint, address);
                count.load(Relaxed) + 1
            }
            Edit::Removed => {
                self.history.last_removal.store(self.edits, Relaxed);
                fence(Release);
                shard.remove(hint);
                count.load(Relaxed) - 1
            }
        };
        count.store(now, Relaxed);
        let is_growing = matches!(edit, Edit::Added(_));
        if if is_growing { shard.is_crowded_by(now) } else { shard.is_wasted_on(now) } {
            Arc::make_mut(&mut self.shards)[number] = self.shards[number].resized_for(now);
        }
    }

    /// A shard's number, and the hash to find there.
    #[inline]
    fn hash(&self, key: &[u8]) -> (usize, u32) {
        let hash = self.hasher.hash_one(key);
        ((hash >> 32) as usize & (self.shards.len() - 1), hash as u32 | 1)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    const ROWS: u32 = 20_000;

    fn owned(rows: usize) -> (Hints, StoreId) {
        let (mut hints, store) = (Hints::default(), StoreId::new());
        hints.renew(store, rows);
        (hints, store)
    }

    fn write(hints: &mut Hints, store: StoreId, numbers: Range<u32>, edit: Edit) {
        hints.edit(store, &|note| {
            numbers.clone().for_each(|n| note(&n.to_be_bytes(), Slot(n), edit));
        });
    }

    /// How many of the keys are found at `address`, and how many are said to be absent.
    fn answers(hints: &Hints, numbers: Range<u32>, address: Address) -> (u32, u32) {
        numbers.fold((0, 0), |(found, absent), n| match hints.guess(&n.to_be_bytes()) {
            Guess::At(slot, at) if (slot, at) == (Slot(n), address) => (found + 1, absent),
            Guess::Absent => (found, absent + 1),
            _ => (found, absent),
        })
    }

    /// Two keys may share a hash, and then one finds the other's hint.
    #[track_caller]
    fn assert_nearly((found, absent): (u32, u32), expected: (u32, u32)) {
        let is_near = |got, wanted: u32| (wanted.saturating_sub(5)..=wanted).contains(&got);
        assert!(is_near(found, expected.0) && is_near(absent, expected.1), "{found}, {absent}");
    }

    #[test]
    fn hints_follow_a_table_as_it_grows_changes_and_shrinks() {
        for (mut hints, store) in [0, 2 * MOST_IN_ONE_SHARD].map(owned) {
            (0..ROWS).for_each(|n| write(&mut hints, store, n..n + 1, Edit::Added(1)));
            assert_nearly(answers(&hints, 0..2 * ROWS, 1), (ROWS, ROWS));

            write(&mut hints, store, 0..ROWS, Edit::Rewritten(2));
            write(&mut hints, store, 1000..ROWS, Edit::Removed);
            assert_nearly(answers(&hints, 0..1000, 2), (1000, 0));
            assert_nearly(answers(&hints, 1000..ROWS, 2), (0, ROWS - 1000));
            assert!(
                hints.shards.iter().all(|it| !it.is_wasted_on(3 * 1000 / hints.shards.len() + 20))
            );
        }
    }

    #[test]
    fn a_version_whose_rows_may_lack_hints_calls_no_key_absent() {
        let (mut hints, store) = owned(0);
        write(&mut hints, store, 0..10, Edit::Added(1));
        let (older, mut draft) = (hints.clone(), hints.clone());
        draft.note_insert();
        assert_eq!(answers(&draft, 10..20, 1), (0, 0));

        write(&mut hints, store, 10..12, Edit::Added(1));
        assert_nearly(answers(&older, 100..200, 1), (0, 100));
        write(&mut hints, store, 0..5, Edit::Removed);
        assert_eq!(answers(&older, 0..200, 1).1, 0);
    }

    #[test]
    fn the_edits_of_a_commit_that_was_never_published_are_not_built_on() {
        let (mut hints, store) = owned(0);
        write(&mut hints, store, 0..10, Edit::Added(1));
        assert!(!hints.should_be_renewed(store, 1, 10));
        write(&mut hints.clone(), store, 0..5, Edit::Removed);
        assert!(hints.should_be_renewed(store, 1, 10));
    }

    #[test]
    #[cfg(feature = "save")]
    fn a_copy_serves_another_store_only_if_it_is_of_the_same_rows() {
        let ((mut hints, store), other) = (owned(0), StoreId::new());
        write(&mut hints, store, 0..100, Edit::Added(1));
        let (older, mut copy, mut grown) = (hints.clone(), hints.detached(), hints.detached());
        grown.note_insert();
        assert!(!grown.claim(other, 100) && !copy.claim(other, 99) && !hints.claim(other, 100));
        assert!(copy.claim(other, 100));

        write(&mut copy, other, 0..50, Edit::Removed);
        write(&mut hints, store, 0..100, Edit::Rewritten(2));
        assert_nearly(answers(&copy, 0..100, 1), (50, 50));
        assert_nearly(answers(&hints, 0..100, 2), (100, 0));
        assert!(!older.detached().claim(other, 100));
    }

    #[test]
    fn a_fork_leaves_its_parents_hints_alone_and_in_time_makes_its_own() {
        let ((mut hints, parent), fork) = (owned(0), StoreId::new());
        write(&mut hints, parent, 0..100, Edit::Added(1));
        let mut borrowed = hints.clone();
        write(&mut borrowed, fork, 0..100, Edit::Rewritten(2));
        assert_eq!(answers(&hints, 0..100, 2), (0, 0));

        assert!(!hints.should_be_renewed(parent, 100, 100));
        let renewals = [20, 20].map(|writes| borrowed.should_be_renewed(fork, writes, 100));
        assert_eq!(renewals, [false, true]);
    }
}
