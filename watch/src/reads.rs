//! What a set has read, and keeping that in step with the stores' registries.

mod check;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;
use watchpost_internals::{Range, Span, Used};

use crate::fired::ChangedRead;
use crate::trigger::Trigger;
use crate::version::{Version, WatchedStore};

/// A read's number is its place in `reads`.
#[derive(Default)]
pub(crate) struct Reads {
    stores: SmallVec<[ReadStore; 1]>,
    origins: SmallVec<[Origin; 1]>,
    reads: SmallVec<[Read; 1]>,
    /// The reads below this number are registered, unless the set has fired.
    registered: u32,
    /// The reads below this number are known to hold at their store's `checked`.
    checked: u32,
}

/// A store that the set has read.
struct ReadStore {
    store: Arc<dyn WatchedStore>,
    checked: u64,
    /// Every read of this store is known to hold from its own revision up to this one.
    holds_through: u64,
    /// A bit for each index that has been read, by its number modulo 64.
    indexes: u64,
    reads: u32,
    /// How many of the reads the store counts as armed.
    counted: u32,
}

/// The snapshot behind a run of reads.
struct Origin {
    store: u32,
    open_iterators: u32,
    revision: u64,
    /// Alive for as long as an iterator over it is. Arming lets go of it if none is left, so that
    /// a crowd of woken waiters does not contend for its count.
    version: Option<Weak<dyn Version>>,
}

struct Read {
    /// `None` for an iterator that was dropped untouched.
    span: Option<Span>,
    origin: u32,
    position: u32,
    index: u32,
    /// How many entries the span held, or [`UNCOUNTED`].
    entries: u32,
}

/// An iterator is still going through the entries.
const UNCOUNTED: u32 = u32::MAX;

#[inline]
fn narrowed(count: usize) -> u32 {
    let count = u32::try_from(count).ok().filter(|count| *count != UNCOUNTED);
    count.expect("a set holds under 2^32 reads, and a read under 2^32 entries")
}

impl ReadStore {
    #[inline]
    fn add_read_at(&mut self, revision: u64, index: usize) {
        self.indexes |= 1 << (index % 64);
        self.holds_through = self.holds_through.min(revision);
        self.reads += 1;
    }
}

impl Reads {
    pub(crate) fn len(&self) -> usize {
        self.reads.len()
    }

    /// Forgets everything and keeps the storage. Nothing may be registered or counted.
    pub(crate) fn clear(&mut self) {
        self.stores.clear();
        self.origins.clear();
        self.reads.clear();
        self.checked = 0;
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.reads.shrink_to_fit();
    }

    /// Returns the read's number.
    #[inline]
    pub(crate) fn push<V: Version + 'static>(
        &mut self,
        version: &Arc<V>,
        index: usize,
        span: Span,
        entries: Option<usize>,
    ) -> u32 {
        let is_same = |last: &Origin| {
            last.revision == version.revision()
                && Arc::ptr_eq(&self.stores[last.store as usize].store, version.store())
        };
        if !self.origins.last().is_some_and(is_same) {
            self.push_origin(&**version);
        }
        let (last, position) = (self.origins.len() - 1, narrowed(self.reads.len()));
        let origin = &mut self.origins[last];
        if entries.is_none() {
            origin.open_iterators += 1;
            origin.version.get_or_insert_with(|| Arc::<V>::downgrade(version));
        }
        self.stores[origin.store as usize].add_read_at(origin.revision, index);
        let (origin, index) = (last as u32, index as u32);
        let entries = entries.map_or(UNCOUNTED, narrowed);
        self.reads.push(Read { span: Some(span), origin, position, index, entries });
        position
    }

    fn push_origin(&mut self, version: &impl Version) {
        let (revision, store) = (version.revision(), version.store());
        let known = self.stores.iter().rposition(|known| Arc::ptr_eq(&known.store, store));
        let store = known.unwrap_or_else(|| {
            let (store, holds_through) = (Arc::clone(store), revision);
            self.stores.push(ReadStore {
                store,
                checked: 0,
                holds_through,
                indexes: 0,
                reads: 0,
                counted: 0,
            });
            self.stores.len() - 1
        });
        self.origins.push(Origin {
            store: store as u32,
            open_iterators: 0,
            revision,
            version: None,
        });
    }

    /// Cuts a read down to what its iterator used.
    pub(crate) fn narrow(&mut self, number: u32, used: Used, trigger: &Arc<Trigger>) {
        let read = &mut self.reads[number as usize];
        self.origins[read.origin as usize].open_iterators -= 1;
        let (front, back) = match used {
            Used::All { entries } => return read.entries = narrowed(entries),
            Used::Ends { front, back } => (front, back),
        };
        let Some(whole) = &read.span else { return };
        let mut parts = whole.used_parts(front, back);
        let (first, second) = (parts.next(), parts.next());
        if let Some((span, entries)) = second {
            // It is registered, and checked once more, when the set is next armed or looked at.
            let second = Read { span: Some(span), entries: narrowed(entries), ..*read };
            let origin = &self.origins[second.origin as usize];
            self.stores[origin.store as usize].add_read_at(origin.revision, second.index as usize);
            self.reads.push(second);
        }
        self.respan(number, first, None, trigger);
    }

    pub(crate) fn share_position(&mut self, number: u32, first: u32) {
        self.reads[number as usize].position = self.reads[first as usize].position;
    }

    /// Makes one read of the newest and an earlier one that it adjoins. If only one of the two is
    /// registered, this does nothing and returns `false`.
    pub(crate) fn join_newest(&mut self, earlier: u32, trigger: &Arc<Trigger>) -> bool {
        let newest = self.reads.len() - 1;
        let [left, right] = [earlier as usize, newest].map(|number| &self.reads[number]);
        let are_alike = (earlier < self.registered) == (newest < self.registered as usize);
        let (Some(one), Some(other), true) = (&left.span, &right.span, are_alike) else {
            return false;
        };
        let (one, other) = (one.to_range(), other.to_range());
        let union = Range::new(one.start.min(other.start), one.end.max(other.end));
        let entries = left.entries as usize + right.entries as usize;
        if !self.respan(earlier, Some((union.into(), entries)), Some(newest as u32), trigger) {
            return false;
        }
        if let Some(gone) = self.reads.pop() {
            self.stores[self.origins[gone.origin as usize].store as usize].reads -= 1;
        }
        self.registered = self.registered.min(newest as u32);
        // What was added to the read holds only as far as the registry has seen.
        self.checked = self.checked.min(earlier);
        true
    }

    /// Gives a read another span, which must lie within its own and that of the read `absorbed`.
    /// Those have not fired, so the new one holds too, as long as no commit gets in between.
    fn respan(
        &mut self,
        number: u32,
        new: Option<(Span, usize)>,
        absorbed: Option<u32>,
        trigger: &Arc<Trigger>,
    ) -> bool {
        let (span, entries) = new.unzip();
        if number < self.registered {
            let index = self.reads[number as usize].index as usize;
            let mut registry = self.store_of(&self.reads[number as usize]).store.registry().lock();
            if trigger.cause().is_some() {
                return false;
            }
            for number in absorbed.into_iter().chain([number]) {
                if let Some(old) = &self.reads[number as usize].span {
                    registry.remove(index, old, trigger, number);
                }
            }
            if let Some(span) = &span {
                registry.insert(index, span, trigger, number);
            }
        }
        let read = &mut self.reads[number as usize];
        (read.span, read.entries) = (span, entries.map_or(0, narrowed));
        true
    }

    pub(crate) fn describe(&self, number: u32) -> ChangedRead {
        let read = &self.reads[number as usize];
        let name = self.store_of(read).store.registry().name(read.index as usize);
        ChangedRead { name, position: read.position as usize }
    }

    /// Brings the stores' counts of armed sets and spans up to date.
    #[inline]
    pub(crate) fn count_as_armed(&mut self, is_armed: bool) {
        for ReadStore { store, reads, counted, .. } in &mut self.stores {
            let now = if is_armed { *reads } else { 0 };
            let (before, now) = (std::mem::replace(counted, now) as usize, now as usize);
            if before != now {
                let sets = usize::from(now > 0).wrapping_sub(usize::from(before > 0));
                store.registry().armed_sets.fetch_add(sets, Ordering::Relaxed);
                store.registry().armed_spans.fetch_add(now.wrapping_sub(before), Ordering::Relaxed);
            }
        }
    }

    #[inline]
    fn store_of(&self, read: &Read) -> &ReadStore {
        &self.stores[self.origins[read.origin as usize].store as usize]
    }
}
