//! Registering reads, and the late check: has a read changed since it was made?

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_internals::Span;
use watchpost_internals::sync::unlock_fair;

use super::{Read, ReadStore, Reads, UNCOUNTED};
use crate::registry::{Registered, Since};
use crate::trigger::{Cause, Trigger};

/// How many reads are handled in one hold of a registry's lock, so that a huge set stalls no commit.
const CHUNK: usize = 128;

impl Reads {
    /// Accounts for every commit so far. If there has been none, it takes no lock.
    pub(crate) fn catch_up(&mut self, trigger: &Trigger) -> Result<(), Cause> {
        if self.stores.iter().all(|it| it.store.registry().is_at(it.holds_through)) {
            return Ok(());
        }
        let news = |it: &ReadStore| it.store.registry().news_since(it.holds_through, it.indexes);
        let now: SmallVec<[_; 2]> = self.stores.iter().map(news).collect();
        if !now.iter().all(|(_, is_untouched)| *is_untouched) {
            self.check(None)?;
        }
        if trigger.cause().is_none() {
            self.checked = self.reads.len() as u32;
            for (store, (now, _)) in self.stores.iter_mut().zip(now) {
                (store.checked, store.holds_through) = (now, now);
            }
        }
        Ok(())
    }

    /// Registers the reads that are not yet, and stops at one that no longer holds.
    pub(crate) fn register(&mut self, trigger: &Arc<Trigger>) -> Result<(), Cause> {
        let outcome = self.check(Some(trigger));
        self.registered = self.reads.len() as u32;
        if let Some(last) = self.origins.last_mut().filter(|last| last.open_iterators == 0) {
            last.version = None;
        }
        outcome
    }

    pub(crate) fn unregister(&mut self, trigger: &Trigger) {
        let end = std::mem::take(&mut self.registered);
        // A read that fired is no longer registered. Skipping it spares a crowd of woken waiters,
        // each with that one read, from queueing for the lock.
        let mut next = u32::from(end > 0 && matches!(trigger.cause(), Some(Cause::Read(0))));
        while next < end
            && let Continue(rest) = self.with_chunk(next, end, |registry, number, read, span| {
                registry.remove(read.index as usize, span, trigger, number);
                Continue(())
            })
        {
            next = rest;
        }
    }

    /// Finds an unregistered read that no longer holds. Given a trigger, it registers each read in
    /// the same hold of the lock, but leaves out the one that it finds.
    fn check(&self, trigger: Option<&Arc<Trigger>>) -> Result<(), Cause> {
        let (mut next, end) = (self.registered, self.reads.len() as u32);
        while next < end {
            let mut unsure = Vec::new();
            let chunk = self.with_chunk(next, end, |registry, number, read, span| {
                let index = read.index as usize;
                match registry.since(self.known_to_hold_at(number, read), index, span) {
                    Since::Unchanged => {}
                    Since::TooLongAgo => unsure.push((number, span)),
                    Since::Changed => return Break(Cause::Read(number)),
                    Since::Abandoned => return Break(Cause::Abandoned),
                }
                trigger.inspect(|trigger| registry.insert(index, span, trigger, number));
                Continue(())
            });
            match chunk {
                Continue(rest) => next = rest,
                Break(cause) => return Err(cause),
            }
            for (number, span) in unsure {
                let outcome = self.compare_with_store(number, span);
                if let (Err(_), Some(trigger)) = (outcome, trigger) {
                    let read = &self.reads[number as usize];
                    let registry = self.store_of(read).store.registry();
                    registry.lock().remove(read.index as usize, span, trigger, number);
                }
                outcome?;
            }
        }
        Ok(())
    }

    fn known_to_hold_at(&self, number: u32, read: &Read) -> u64 {
        if number < self.checked {
            self.store_of(read).checked
        } else {
            self.origins[read.origin as usize].revision
        }
    }

    fn compare_with_store(&self, number: u32, span: &Span) -> Result<(), Cause> {
        let read = &self.reads[number as usize];
        let (origin, index) = (&self.origins[read.origin as usize], read.index as usize);
        let store = &self.store_of(read).store;
        let newest = store.successor_of(origin.revision).ok_or(Cause::Abandoned)?;
        let entries = match read.entries {
            UNCOUNTED => {
                origin.version.as_ref().and_then(|it| Some(it.upgrade()?.count(index, span)))
            }
            entries => Some(entries as usize),
        };
        // The version is gone only if its iterator was leaked. Then firing is the safe answer.
        if entries.is_none_or(|entries| newest.differs(index, span, origin.revision, entries)) {
            return Err(Cause::Read(number));
        }
        Ok(())
    }

    /// Visits a run of one store's reads under its registry's lock, and gives the next read's number.
    fn with_chunk<'r>(
        &'r self,
        from: u32,
        end: u32,
        mut visit: impl FnMut(&mut Registered, u32, &'r Read, &'r Span) -> ControlFlow<Cause>,
    ) -> ControlFlow<Cause, u32> {
        let reads = &self.reads[from as usize..end as usize];
        let store = self.store_of(&reads[0]);
        let same_store = |read: &&Read| std::ptr::eq(self.store_of(read), store);
        let mut registry = store.store.registry().lock();
        let mut number = from;
        for read in reads.iter().take(CHUNK).take_while(same_store) {
            if let Some(span) = &read.span {
                visit(&mut registry, number, read, span)?;
            }
            number += 1;
        }
        if number < end {
            unlock_fair(registry);
        }
        Continue(number)
    }
}
