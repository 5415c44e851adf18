//! What a set has read, and keeping that in step with the stores' registries.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use crate::fired::ChangedRead;
use crate::registry::{Registered, Since};
use crate::source::{Source, Version};
use crate::span::{Span, Used};
use crate::sync::unlock_fair;
use crate::trigger::{Cause, Trigger};

/// How many reads are handled in one hold of a registry's lock, so that a huge set stalls no commit.
const CHUNK: usize = 128;

/// A read's number in `reads` is its slot.
#[derive(Default)]
pub(crate) struct Reads {
    sources: SmallVec<[Arc<dyn Source>; 1]>,
    origins: SmallVec<[Origin; 1]>,
    reads: SmallVec<[Read; 1]>,
    /// How many of `sources` count this set as armed.
    counted: usize,
}

/// The snapshot behind a run of reads.
struct Origin {
    source: usize,
    revision: u64,
    /// The revision up to which these reads are known to hold.
    checked: u64,
    /// Alive for as long as an iterator over it is. Arming lets go of it if none is left, so that
    /// a crowd of woken waiters does not contend for its count.
    version: Option<Weak<dyn Version>>,
    open_iterators: usize,
}

struct Read {
    /// `None` for an iterator that was dropped untouched.
    span: Option<Span>,
    origin: usize,
    position: usize,
    index: u32,
    /// How many entries the span held, unless an iterator is still going through them.
    entries: Option<usize>,
}

/// Each source's revision at some moment.
pub(crate) struct Revisions(SmallVec<[u64; 2]>);

impl Reads {
    pub(crate) fn len(&self) -> usize {
        self.reads.len()
    }

    /// Forgets everything and keeps the storage. Nothing may be registered.
    pub(crate) fn clear(&mut self) {
        self.sources.clear();
        self.origins.clear();
        self.reads.clear();
    }

    #[inline]
    pub(crate) fn push<V: Version + 'static>(
        &mut self,
        version: &Arc<V>,
        index: usize,
        span: Span,
        entries: Option<usize>,
    ) {
        let is_same = |last: &Origin| {
            last.revision == version.revision()
                && Arc::ptr_eq(&self.sources[last.source], version.source())
        };
        if !self.origins.last().is_some_and(is_same) {
            self.push_origin(&**version);
        }
        let last = self.origins.len() - 1;
        let origin = &mut self.origins[last];
        origin.checked = origin.revision;
        if entries.is_none() {
            origin.open_iterators += 1;
            origin.version.get_or_insert_with(|| Arc::<V>::downgrade(version));
        }
        self.reads.push(Read {
            span: Some(span),
            origin: last,
            position: self.reads.len(),
            index: index as u32,
            entries,
        });
    }

    fn push_origin(&mut self, version: &impl Version) {
        let known = self.sources.iter().rposition(|known| Arc::ptr_eq(known, version.source()));
        let source = known.unwrap_or_else(|| {
            self.sources.push(Arc::clone(version.source()));
            self.sources.len() - 1
        });
        let revision = version.revision();
        let (checked, version, open_iterators) = (revision, None, 0);
        self.origins.push(Origin { source, revision, checked, version, open_iterators });
    }

    /// Cuts a read down to what its iterator used. `registered` is the set's trigger if its reads
    /// are registered.
    pub(crate) fn narrow(&mut self, slot: usize, used: Used, registered: Option<&Arc<Trigger>>) {
        self.origins[self.reads[slot].origin].open_iterators -= 1;
        let (front, back) = match used {
            Used::All { entries } => return self.reads[slot].entries = Some(entries),
            Used::Ends { front, back } => (front, back),
        };
        let Read { origin, position, index, .. } = self.reads[slot];
        // The whole has not fired, so the parts hold too, as long as no commit gets in between.
        let mut armed = registered
            .map(|trigger| (self.sources[self.origins[origin].source].registry().lock(), trigger));
        if armed.as_ref().is_some_and(|(_, trigger)| trigger.cause().is_some()) {
            return;
        }
        let Some(whole) = self.reads[slot].span.take() else { return };
        if let Some((registry, trigger)) = &mut armed {
            registry.remove(index as usize, &whole, trigger, slot);
        }
        for ((span, entries), slot) in whole.used_parts(front, back).zip([slot, self.reads.len()]) {
            if let Some((registry, trigger)) = &mut armed {
                registry.insert(index as usize, &span, trigger, slot);
            }
            let part = Read { span: Some(span), origin, position, index, entries: Some(entries) };
            match self.reads.get_mut(slot) {
                Some(whole) => *whole = part,
                None => self.reads.push(part),
            }
        }
    }

    pub(crate) fn describe(&self, slot: usize) -> ChangedRead {
        let read = &self.reads[slot];
        ChangedRead {
            name: self.source_of(read).registry().name(read.index as usize),
            position: read.position,
        }
    }

    /// Also waits out any commit that is visible and has yet to fire its watchers.
    pub(crate) fn revisions(&self) -> Revisions {
        Revisions(self.sources.iter().map(|source| source.registry().lock().revision).collect())
    }

    pub(crate) fn is_checked_through(&self, now: &Revisions) -> bool {
        self.origins.iter().all(|origin| origin.checked == now.0[origin.source])
    }

    /// Notes that every read still held at `now`, so that the next check starts there.
    pub(crate) fn set_checked_through(&mut self, now: &Revisions) {
        for origin in &mut self.origins {
            origin.checked = now.0[origin.source];
        }
    }

    /// Registers the reads from slot `from` on, stopping at one that no longer holds.
    pub(crate) fn register(&mut self, from: usize, trigger: &Arc<Trigger>) -> Result<(), Cause> {
        let outcome = self.check(from, Some(trigger));
        for source in &self.sources[self.counted..] {
            source.registry().armed_sets.fetch_add(1, Ordering::Relaxed);
        }
        self.counted = self.sources.len();
        if let Some(last) = self.origins.last_mut().filter(|last| last.open_iterators == 0) {
            last.version = None;
        }
        outcome
    }

    pub(crate) fn unregister(&mut self, trigger: &Trigger) {
        // A read that fired is no longer registered. Skipping it spares a crowd of woken waiters,
        // each with that one read, from queueing for the lock.
        let mut next = usize::from(matches!(trigger.cause(), Some(Cause::Read(0))));
        while next < self.reads.len() {
            next = self.with_chunk(next, |registry, slot, read, span| {
                registry.remove(read.index as usize, span, trigger, slot);
            });
        }
        for source in &self.sources[..std::mem::take(&mut self.counted)] {
            source.registry().armed_sets.fetch_sub(1, Ordering::Relaxed);
        }
    }

    /// The late check: finds a read, from slot `from` on, that no longer holds. Given a trigger,
    /// it registers each read in the same hold of the lock, but leaves out the one that it finds.
    pub(crate) fn check(&self, from: usize, trigger: Option<&Arc<Trigger>>) -> Result<(), Cause> {
        let mut next = from;
        while next < self.reads.len() {
            let mut outcome = Ok(());
            let mut unsure = Vec::new();
            next = self.with_chunk(next, |registry, slot, read, span| {
                let index = read.index as usize;
                match registry.since(self.origins[read.origin].checked, index, span) {
                    Since::Unchanged => {}
                    Since::TooLongAgo => unsure.push((slot, span)),
                    Since::Changed => outcome = outcome.and(Err(Cause::Read(slot))),
                    Since::Abandoned => outcome = outcome.and(Err(Cause::Abandoned)),
                }
                if let (Some(trigger), Ok(())) = (trigger, outcome) {
                    registry.insert(index, span, trigger, slot);
                }
            });
            outcome?;
            for (slot, span) in unsure {
                let outcome = self.compare_with_store(slot, span);
                if let (Err(_), Some(trigger)) = (outcome, trigger) {
                    let read = &self.reads[slot];
                    let registry = self.source_of(read).registry();
                    registry.lock().remove(read.index as usize, span, trigger, slot);
                }
                outcome?;
            }
        }
        Ok(())
    }

    fn compare_with_store(&self, slot: usize, span: &Span) -> Result<(), Cause> {
        let read = &self.reads[slot];
        let (origin, index) = (&self.origins[read.origin], read.index as usize);
        let newest = self.source_of(read).successor_of(origin.revision).ok_or(Cause::Abandoned)?;
        let now = newest.tally(index, span);
        // The version is gone only if its iterator was leaked. Then firing is the safe answer.
        let count_again = || Some(origin.version.as_ref()?.upgrade()?.tally(index, span).entries);
        if now.newest <= origin.revision && read.entries.or_else(count_again) == Some(now.entries) {
            Ok(())
        } else {
            Err(Cause::Read(slot))
        }
    }

    /// Visits a run of one store's reads under its registry's lock, and returns the next slot.
    fn with_chunk<'r>(
        &'r self,
        from: usize,
        mut visit: impl FnMut(&mut Registered, usize, &'r Read, &'r Span),
    ) -> usize {
        let source = self.origins[self.reads[from].origin].source;
        let same_store = |read: &&Read| self.origins[read.origin].source == source;
        let mut registry = self.sources[source].registry().lock();
        let mut slot = from;
        for read in self.reads[from..].iter().take(CHUNK).take_while(same_store) {
            if let Some(span) = &read.span {
                visit(&mut registry, slot, read, span);
            }
            slot += 1;
        }
        if slot < self.reads.len() {
            unlock_fair(registry);
        }
        slot
    }

    fn source_of(&self, read: &Read) -> &dyn Source {
        &*self.sources[self.origins[read.origin].source]
    }
}
