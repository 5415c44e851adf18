//! A store's watched spans, and the commits that fire them.
//!
//! One lock covers both sides. A commit publishes its version, notes its keys and fires their
//! watchers in one hold; a set checks a read against the noted keys and registers it in one hold.
//! So each commit is either seen by the check or finds the registration, and never fires a read
//! that already included it.

mod interval_tree;
mod ranges;
mod ring;
mod watchers;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, mem};

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use indexmap::map::RawEntryApiV1;
use indexmap::map::raw_entry_v1::RawEntryMut;

use self::ranges::Ranges;
use self::ring::Ring;
use self::watchers::Watchers;
use crate::key_bytes::KeyBytes;
use crate::span::Span;
use crate::sync::{Mutex, MutexGuard};
use crate::trigger::{Cause, Trigger, Wakeups};

/// An index keeps room for about this many spans, which may well be armed again.
const KEPT_SPANS: usize = 1024;

/// What to call an index when a read of it has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexName {
    /// The table's name.
    pub table: &'static str,
    /// The index's name, unless it is the primary one.
    pub index: Option<&'static str>,
}

/// An index entry that a commit added, removed or pointed at a new row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Touched {
    /// The index's position among the registry's names.
    pub index: usize,
    /// The whole entry.
    pub entry: KeyBytes,
    /// How much of the entry is the index's own key.
    pub key_len: usize,
}

/// A registry's counters.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegistryStats {
    /// Sets that are registered.
    pub armed_sets: usize,
    /// Their spans.
    pub armed_spans: usize,
    /// Versions published so far.
    pub commits: u64,
    /// Armed sets fired so far.
    pub wakeups: u64,
}

/// The watchers of one store.
#[repr(C)]
pub struct Registry {
    /// Outside the lock, which a woken waiter would otherwise take twice. First, to share a cache
    /// line with the store's reference count, which that waiter changes too.
    pub(crate) armed_sets: AtomicUsize,
    state: Mutex<Registered>,
    names: Box<[IndexName]>,
}

pub(crate) struct Registered {
    /// The revision of the published version.
    pub(crate) revision: u64,
    stats: RegistryStats,
    /// Reads from before this revision are of a state that has been abandoned.
    floor: u64,
    indexes: Box<[Watched]>,
}

/// A hash map whose entries lie in one array, roughly in the order of their coming. Registering
/// many reads, or firing a crowd, then moves through memory in order.
type Table<K, V> = IndexMap<K, V, RandomState>;

#[derive(Default)]
struct Watched {
    ring: Ring,
    points: Table<KeyBytes, Watchers>,
    ranges: Ranges,
}

/// What the registry knows of a read made at some earlier revision.
pub(crate) enum Since {
    Unchanged,
    Changed,
    Abandoned,
    TooLongAgo,
}

impl Registry {
    /// A registry for a store at revision 0 with these indexes.
    pub fn new(names: Vec<IndexName>) -> Self {
        let state = Registered {
            revision: 0,
            stats: RegistryStats::default(),
            floor: 0,
            indexes: names.iter().map(|_| Watched::default()).collect(),
        };
        Self { names: names.into(), state: Mutex::new(state), armed_sets: AtomicUsize::new(0) }
    }

    /// Runs `publish`, which makes `revision` visible, and fires the watchers of `touched`.
    pub fn commit(&self, revision: u64, touched: &[Touched], publish: impl FnOnce()) -> Wakeups {
        let mut wakeups = Wakeups::default();
        let state = &mut *self.lock();
        state.advance(revision, publish);
        for Touched { index, entry, key_len } in touched {
            let watched = &mut state.indexes[*index];
            watched.ring.push(revision, entry);
            if let Some(watchers) = watched.take_point(&entry[..*key_len]) {
                state.stats.fire(watchers, Cause::Read, &mut wakeups);
            }
            watched
                .ranges
                .take_containing(entry, |all| state.stats.fire(all, Cause::Read, &mut wakeups));
        }
        wakeups
    }

    /// As [`commit`](Self::commit) without the entries, if nobody is registered. Returns whether it did.
    pub fn commit_if_unwatched(&self, revision: u64, publish: impl FnOnce()) -> bool {
        let state = &mut *self.lock();
        if state.stats.armed_spans > 0 {
            return false;
        }
        state.advance(revision, publish);
        state.indexes.iter_mut().for_each(|watched| watched.ring.forget_through(revision));
        true
    }

    /// Runs `publish`, which swaps in a whole new state, and fires every watcher of the old one.
    pub fn abandon(&self, revision: u64, publish: impl FnOnce()) -> Wakeups {
        let mut wakeups = Wakeups::default();
        let state = &mut *self.lock();
        state.advance(revision, publish);
        state.floor = revision;
        for Watched { points, ranges, .. } in state.indexes.iter_mut().map(mem::take) {
            for watchers in points.into_values().chain(ranges.into_watchers()) {
                state.stats.fire(watchers, |_| Cause::Abandoned, &mut wakeups);
            }
        }
        wakeups
    }

    /// The counters as they stand.
    pub fn stats(&self) -> RegistryStats {
        RegistryStats { armed_sets: self.armed_sets.load(Ordering::Relaxed), ..self.lock().stats }
    }

    pub(crate) fn name(&self, index: usize) -> IndexName {
        self.names[index]
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Registered> {
        self.state.lock()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("names", &self.names).finish_non_exhaustive()
    }
}

impl Registered {
    fn advance(&mut self, revision: u64, publish: impl FnOnce()) {
        publish();
        self.revision = revision;
        self.stats.commits += 1;
    }

    #[inline]
    pub(crate) fn since(&self, revision: u64, index: usize, span: &Span) -> Since {
        if revision < self.floor {
            return Since::Abandoned;
        }
        match self.indexes[index].ring.touched_since(revision, span) {
            Some(false) => Since::Unchanged,
            Some(true) => Since::Changed,
            None => Since::TooLongAgo,
        }
    }

    pub(crate) fn insert(
        &mut self,
        index: usize,
        span: &Span,
        trigger: &Arc<Trigger>,
        slot: usize,
    ) {
        let (watched, trigger) = (&mut self.indexes[index], Arc::clone(trigger));
        match span {
            Span::Key(key) => watched.points.entry(key.clone()).or_default().insert(trigger, slot),
            Span::Range(range) => watched.ranges.upsert(range, |all| all.insert(trigger, slot)),
        }
        self.stats.armed_spans += 1;
    }

    /// Does nothing if the read is not registered, as when a commit has fired it.
    pub(crate) fn remove(&mut self, index: usize, span: &Span, trigger: &Trigger, slot: usize) {
        let Watched { points, ranges, .. } = &mut self.indexes[index];
        let mut leave = |watchers: &mut Watchers| {
            self.stats.armed_spans -= usize::from(watchers.remove(trigger, slot));
            watchers.is_empty()
        };
        match span {
            Span::Key(key) => {
                if let RawEntryMut::Occupied(mut point) = points.raw_entry_mut_v1().from_key(key)
                    && leave(point.get_mut())
                {
                    point.swap_remove();
                    shrink(points, KEPT_SPANS);
                }
            }
            Span::Range(range) if ranges.get_mut(range).is_some_and(leave) => ranges.remove(range),
            Span::Range(_) => {}
        }
    }
}

/// Gives back the room that departed watchers took.
#[inline]
fn shrink<K, V>(table: &mut Table<K, V>, kept: usize) {
    if table.capacity() > 8 * table.len().max(kept) {
        table.shrink_to(2 * table.len());
    }
}

impl Watched {
    #[inline]
    fn take_point(&mut self, key: &[u8]) -> Option<Watchers> {
        if self.points.is_empty() {
            return None;
        }
        self.points.swap_remove(key).inspect(|_| shrink(&mut self.points, KEPT_SPANS))
    }
}

impl RegistryStats {
    fn fire(&mut self, watchers: Watchers, cause: fn(usize) -> Cause, wakeups: &mut Wakeups) {
        watchers.for_each(|trigger, slot| {
            self.armed_spans -= 1;
            self.wakeups += u64::from(trigger.fire(cause(slot), wakeups));
        });
    }
}
