//! A store's watched spans, and the commits that fire them.
//!
//! One lock covers both sides. A commit publishes its version, notes its keys and fires their
//! watchers in one hold; a set checks a read against the noted keys and registers it in one hold.
//! So each commit is either seen by the check or finds the registration, and never fires a read
//! that already included it.

mod interval_tree;
mod listing;
mod ranges;
mod ring;
mod sharded;
mod watchers;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, mem, ops};

use watchpost_internals::sync::{AtomicU64, Mutex, MutexGuard};
use watchpost_internals::{KeyBytes, Span};

use self::ranges::Ranges;
use self::ring::Ring;
use self::sharded::Sharded;
use self::watchers::Watchers;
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

impl fmt::Display for IndexName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.table)?;
        self.index.map_or(Ok(()), |index| write!(f, ".{index}"))
    }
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

/// What a commit wrote in one table.
#[derive(Clone, Debug)]
pub enum Written<'a> {
    /// These entries.
    Listed(&'a [Touched]),
    /// Too many entries of these indexes to list them for nobody.
    Unlisted(ops::Range<usize>),
}

/// A registry's counters.
#[derive(Clone, Debug, Default)]
pub struct RegistryStats {
    /// Sets that are being waited on.
    pub armed_sets: usize,
    /// Their reads of this store.
    pub armed_spans: usize,
    /// The spans that commits look through.
    pub registered_spans: usize,
    /// Versions published so far.
    pub commits: u64,
    /// For each index, how many registered sets a read of it has fired so far.
    pub wakeups: Vec<u64>,
}

/// The watchers of one store.
#[repr(C)]
pub struct Registry {
    /// These two are outside the lock, which a woken waiter would otherwise take twice. They come
    /// first, to share a cache line with the store's reference count, which that waiter changes too.
    pub(crate) armed_sets: AtomicUsize,
    pub(crate) armed_spans: AtomicUsize,
    /// Raised under the lock, before its version is published. So no reader can have seen a later one.
    revision: AtomicU64,
    state: Mutex<Registered>,
    names: Arc<[IndexName]>,
}

pub(crate) struct Registered {
    revision: u64,
    commits: u64,
    /// Reads from before this revision are of a state that has been abandoned.
    floor: u64,
    indexes: Box<[Watched]>,
}

#[derive(Default)]
struct Watched {
    ring: Ring,
    points: Sharded<KeyBytes, Watchers, KEPT_SPANS>,
    ranges: Ranges,
    /// How many reads are in those two.
    reads: usize,
    wakeups: u64,
}

/// What the registry knows of a read made at some earlier revision.
pub(crate) enum Since {
    Unchanged,
    Changed,
    Abandoned,
    TooLongAgo,
}

impl Registry {
    /// A registry for a store with these indexes, whose first version has this revision.
    pub fn new(names: Arc<[IndexName]>, revision: u64) -> Self {
        let indexes = names.iter().map(|_| Watched::default()).collect();
        let state = Mutex::new(Registered { revision, commits: 0, floor: 0, indexes });
        let (armed_sets, armed_spans) = Default::default();
        Self { armed_sets, armed_spans, revision: AtomicU64::new(revision), state, names }
    }

    /// Returns once any commit that is firing sets has fired them all.
    pub fn wait_for_commit(&self) {
        drop(self.lock());
    }

    /// Runs `publish`, which makes `revision` visible, and fires the watchers of what it wrote.
    ///
    /// If an unlisted index has watchers, it does nothing and gives `None`.
    pub fn commit<'a>(
        &self,
        revision: u64,
        tables: impl Iterator<Item = Written<'a>> + Clone,
        publish: impl FnOnce(),
    ) -> Option<Wakeups> {
        let mut wakeups = Wakeups::default();
        let state = &mut *self.lock();
        let is_watched = |table| match table {
            Written::Listed(_) => false,
            Written::Unlisted(indexes) => state.indexes[indexes].iter().any(|it| it.reads > 0),
        };
        if tables.clone().any(is_watched) {
            return None;
        }
        self.advance(state, revision, publish);
        for table in tables {
            match table {
                Written::Listed(all) => all.iter().for_each(|it| state.touch(it, &mut wakeups)),
                Written::Unlisted(indexes) => {
                    state.indexes[indexes].iter_mut().for_each(|it| it.ring.skip(revision));
                }
            }
        }
        Some(wakeups)
    }

    /// Runs `publish`, which swaps in a whole new state, and fires every watcher of the old one.
    pub fn abandon(&self, revision: u64, publish: impl FnOnce()) -> Wakeups {
        let mut wakeups = Wakeups::default();
        let state = &mut *self.lock();
        self.advance(state, revision, publish);
        state.floor = revision;
        for watched in &mut state.indexes {
            let fresh = Watched { wakeups: watched.wakeups, ..Watched::default() };
            let Watched { points, ranges, .. } = mem::replace(watched, fresh);
            for watchers in points.into_values().chain(ranges.into_watchers()) {
                watchers.for_each(|trigger, _| {
                    watched.wakeups += u64::from(trigger.fire(Cause::Abandoned, &mut wakeups));
                });
            }
        }
        wakeups
    }

    /// The counters as they stand.
    pub fn stats(&self) -> RegistryStats {
        let state = self.lock();
        RegistryStats {
            armed_sets: self.armed_sets.load(Ordering::Relaxed),
            armed_spans: self.armed_spans.load(Ordering::Relaxed),
            registered_spans: state.indexes.iter().map(|watched| watched.reads).sum(),
            commits: state.commits,
            wakeups: state.indexes.iter().map(|watched| watched.wakeups).collect(),
        }
    }

    /// Whether no commit after `revision` can be visible. This takes no lock.
    #[inline]
    pub(crate) fn is_at(&self, revision: u64) -> bool {
        self.revision.load(Ordering::SeqCst) == revision
    }

    /// The newest revision, and whether nothing in these indexes has changed after `revision`. Each
    /// index has the bit of its number modulo 64. This waits out a commit that is visible and has
    /// yet to fire its watchers.
    pub(crate) fn news_since(&self, revision: u64, indexes: u64) -> (u64, bool) {
        let state = self.lock();
        let mut read =
            state.indexes.iter().enumerate().filter(|(at, _)| indexes >> (at % 64) & 1 == 1);
        (
            state.revision,
            state.floor <= revision && read.all(|(_, it)| it.ring.newest() <= revision),
        )
    }

    pub(crate) fn name(&self, index: usize) -> IndexName {
        self.names[index]
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Registered> {
        self.state.lock()
    }

    fn advance(&self, state: &mut Registered, revision: u64, publish: impl FnOnce()) {
        self.revision.store(revision, Ordering::SeqCst);
        publish();
        state.revision = revision;
        state.commits += 1;
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("names", &self.names).finish_non_exhaustive()
    }
}

impl Registered {
    #[inline]
    fn touch(&mut self, Touched { index, entry, key_len }: &Touched, wakeups: &mut Wakeups) {
        let Watched { ring, points, ranges, reads, wakeups: fired } = &mut self.indexes[*index];
        ring.push(self.revision, entry);
        let mut fire = |watchers: Watchers| {
            watchers.for_each(|trigger, read| {
                *reads -= 1;
                *fired += u64::from(trigger.fire(Cause::Read(read), wakeups));
            });
        };
        points.take_if(&entry[..*key_len], |_| true).into_iter().for_each(&mut fire);
        ranges.take_containing(entry, fire);
    }

    #[inline]
    pub(crate) fn since(&self, revision: u64, index: usize, span: &Span) -> Since {
        if revision < self.floor {
            return Since::Abandoned;
        }
        self.indexes[index].ring.since(revision, span)
    }

    pub(crate) fn insert(&mut self, index: usize, span: &Span, trigger: &Arc<Trigger>, read: u32) {
        let Watched { points, ranges, reads, .. } = &mut self.indexes[index];
        let trigger = Arc::clone(trigger);
        match span {
            Span::Key(key) => {
                points.get_or_insert_with(key.clone(), Watchers::default).insert(trigger, read);
            }
            Span::Range(range) => ranges.upsert(range, |all| all.insert(trigger, read)),
        }
        *reads += 1;
    }

    /// Does nothing if the read is not registered, as when a commit has fired it.
    pub(crate) fn remove(&mut self, index: usize, span: &Span, trigger: &Trigger, read: u32) {
        let Watched { points, ranges, reads, .. } = &mut self.indexes[index];
        let was_last = |watchers: &mut Watchers| {
            let (was_here, has_others) = watchers.remove(trigger, read);
            *reads -= usize::from(was_here);
            !has_others
        };
        match span {
            Span::Key(key) => drop(points.take_if(key, was_last)),
            Span::Range(range) => ranges.remove_if(range, was_last),
        }
    }
}
