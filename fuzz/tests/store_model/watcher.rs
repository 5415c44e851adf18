//! A set beside the model's account of what it read, and the verdict on whether it should fire.

use std::ops::Range;

use watchpost_store::{Fired, Selectable, Snapshot, WatchSet};

use crate::model::{Cover, Ends, History};
use crate::query::{Cursor, Query, Take};
use crate::reached::{Class, Reached};
use crate::task::Task;

/// How many written entries an index remembers. It only sorts runs into classes.
const RING: usize = 128;
/// The most reads that a waiter stops to unregister.
const SMALL_SET: usize = 32;

pub struct Watcher<'a> {
    set: &'a WatchSet,
    reads: Vec<Read>,
    iterators: Vec<OpenIterator<'a>>,
    waiters: Vec<Waiter<'a>>,
    was_armed: bool,
    fired: Option<Fired>,
    reached: &'a Reached,
}

#[derive(Debug)]
struct Read {
    cover: Cover,
    /// The set's reads that the query recorded.
    positions: Range<usize>,
    version: usize,
    /// The version at which the set was last seen to be quiet.
    quiet_at: usize,
}

struct OpenIterator<'a> {
    cursor: Cursor<'a, 'a>,
    read: Option<usize>,
    ends: Option<Ends>,
}

enum Waiter<'a> {
    Future(Task<'a, Fired>),
    Channel(Selectable<'a>),
}

/// Why the set is being looked at.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    CommitWhileArmed,
    ReadWhileArmed,
    LateCheck,
}

impl<'a> Watcher<'a> {
    pub fn new(set: &'a WatchSet, reached: &'a Reached) -> Self {
        let (reads, iterators, waiters) = Default::default();
        Self { set, reads, iterators, waiters, was_armed: false, fired: None, reached }
    }

    pub fn has_fired(&self) -> bool {
        self.fired.is_some()
    }

    /// Whether the store should count this set as armed.
    pub fn is_waiting_on_reads(&self) -> bool {
        !self.waiters.is_empty() && !self.set.is_empty()
    }

    /// Whether the set may stay registered when nothing waits on it.
    pub fn may_linger(&self) -> bool {
        self.was_armed && self.set.len() > SMALL_SET
    }

    pub fn read(
        &mut self,
        history: &History,
        (version, snapshot): (usize, &'a Snapshot),
        query: &Query,
        take: &Take,
        hold: bool,
    ) {
        let answer = history.0[version].tables.answer(query);
        let start = self.set.len();
        let mut cursor = query.open(snapshot.watching(self.set));
        let (expected, ends) = query.expect(answer.entries, take);
        assert_eq!(cursor.take(take), expected, "{query:?} {take:?}");

        let positions = start..self.set.len();
        let read = |cover| Read { cover, positions: positions.clone(), version, quiet_at: version };
        self.reads.extend(answer.longer.map(read));
        let slot = answer.rows.is_some().then_some(self.reads.len());
        self.reads.extend(answer.rows.map(read));
        // In an armed set, an iterator never watches more than it has consumed.
        if let Some(slot) = slot.filter(|_| !self.waiters.is_empty()) {
            self.reads[slot].cover.ends.clone_from(&ends);
            let whole = self.reads[slot].cover.unnarrowed();
            let is_spared = !history.differs_since(version, &self.reads[slot].cover);
            self.reached.note_if(
                Class::SparedWhileArmed,
                is_spared && history.differs_since(version, &whole),
            );
        }
        self.judge_waiters(history, Occasion::ReadWhileArmed);

        let keep = hold && cursor.is_alive();
        self.iterators.push(OpenIterator { cursor, read: slot, ends });
        if !keep {
            self.drop_iterator();
        }
    }

    pub fn drop_iterator(&mut self) {
        let Some(OpenIterator { cursor, read, ends }) = self.iterators.pop() else { return };
        drop(cursor);
        if let (Some(read), Some(ends)) = (read, ends) {
            self.reached
                .note_if(Class::NarrowedAtBothEnds, ends.front.is_some() && ends.back.is_some());
            self.reached.note_if(Class::NarrowedWhileArmed, !self.waiters.is_empty());
            self.reads[read].cover.ends = Some(ends);
        }
    }

    pub fn arm(&mut self, history: &History, as_channel: bool) {
        self.reached.note_if(Class::Rearmed, self.was_armed && self.waiters.is_empty());
        self.was_armed = true;
        let (waiter, fired) = if as_channel {
            let channel = self.set.selectable();
            let fired = channel.try_recv().ok().map(|()| self.cause());
            (Waiter::Channel(channel), fired)
        } else {
            let mut task = Task::new(self.set.changed(), || ());
            let fired = task.poll();
            (Waiter::Future(task), fired)
        };
        self.waiters.push(waiter);
        self.judge(history, fired, Occasion::LateCheck);
    }

    pub fn disarm(&mut self) {
        self.waiters.pop();
    }

    pub fn check(&mut self, history: &History) {
        self.judge(history, self.set.fired(), Occasion::LateCheck);
    }

    pub fn after_step(&mut self, history: &History) {
        self.judge_waiters(history, Occasion::CommitWhileArmed);
    }

    fn cause(&self) -> Fired {
        self.set.fired().expect("a waiter was woken by a set that has not fired")
    }

    /// Goes by the wakers alone, since asking the set would let it catch up.
    fn judge_waiters(&mut self, history: &History, occasion: Occasion) {
        if self.waiters.is_empty() || self.has_fired() {
            return;
        }
        let wakes = Vec::from_iter(self.waiters.iter().map(|waiter| match waiter {
            Waiter::Future(task) => task.wakes(),
            Waiter::Channel(channel) => channel.len(),
        }));
        assert!(wakes.iter().all(|&count| count == wakes[0].min(1)), "wake-ups: {wakes:?}");
        let fired = (wakes[0] == 1).then(|| self.cause());
        for waiter in self.waiters.extract_if(.., |_| fired.is_some()) {
            if let Waiter::Future(task) = waiter {
                assert_eq!(Some(task.woken()), fired);
            }
        }
        self.judge(history, fired, occasion);
    }

    fn judge(&mut self, history: &History, fired: Option<Fired>, occasion: Occasion) {
        if self.has_fired() {
            return assert_eq!(fired, self.fired, "firing is sticky");
        }
        match &fired {
            None => self.expect_quiet(history, occasion),
            Some(Fired::Changed(named)) => {
                let is_named = |read: &&Read| {
                    read.positions.contains(&named.position())
                        && read.cover.source.names() == (named.table(), named.index())
                };
                let mut named_reads = self.reads.iter().filter(is_named);
                let Some(read) = named_reads.find(|read| read.may_fire(history, occasion)) else {
                    panic!(
                        "needless wake-up: {named} at {}, of {:#?}",
                        named.position(),
                        self.reads
                    );
                };
                self.classify_fired(history, read, occasion);
            }
            Some(Fired::Abandoned) => {
                let is_abandoned = self.reads.iter().any(|read| read.is_abandoned(history));
                assert!(is_abandoned, "needlessly abandoned: {:#?}", self.reads);
                self.reached.note(Class::Abandoned);
            }
            Some(other) => panic!("needless wake-up: {other}"),
        }
        self.fired = fired;
    }

    fn expect_quiet(&mut self, history: &History, occasion: Occasion) {
        let is_late = occasion != Occasion::CommitWhileArmed;
        for (slot, read) in self.reads.iter_mut().enumerate() {
            if read.quiet_at == history.now() {
                continue;
            }
            assert!(!read.is_abandoned(history), "missed a replace: {read:#?}");
            if !read.is_recorded() && history.is_replaced_since(read.version) {
                continue;
            }
            assert!(!history.differs_since(read.version, &read.cover), "missed wake-up: {read:#?}");

            let reached = self.reached;
            reached.note(if is_late { Class::LateQuiet } else { Class::ArmedQuiet });
            if is_late && read.is_recorded() && read.is_past_ring(history) {
                reached.note(Class::PastRingQuiet);
                let is_open = self.iterators.iter().any(|open| open.read == Some(slot));
                reached.note_if(Class::PastRingWithOpenIterator, is_open);
            }
            if read.cover.ends.is_some() && read.is_recorded() {
                let is_spared = history.is_written_since(read.quiet_at, &read.cover.unnarrowed());
                reached.note_if(Class::NarrowedQuiet, is_spared);
            }
            read.quiet_at = history.now();
        }
    }

    fn classify_fired(&self, history: &History, read: &Read, occasion: Occasion) {
        self.reached.note(match occasion {
            Occasion::CommitWhileArmed => Class::ArmedFired,
            Occasion::ReadWhileArmed => Class::FiredByAddedRead,
            Occasion::LateCheck => Class::LateFired,
        });
        self.reached.note_if(Class::NarrowedFired, read.cover.ends.is_some());
        if !history.differs_since(read.version, &read.cover) {
            self.reached.note(Class::RowCameAndWent);
        } else if occasion != Occasion::CommitWhileArmed && read.is_past_ring(history) {
            let [then, now] =
                [read.version, history.now()].map(|at| history.0[at].tables.entries(&read.cover));
            let is_old = |revision| then.iter().any(|(_, old)| old.revision == revision);
            let only_deletes = now.iter().all(|(_, row)| is_old(row.revision));
            self.reached.note(if only_deletes {
                Class::PastRingFiredByDelete
            } else {
                Class::PastRingFiredByWrite
            });
        }
    }
}

impl Read {
    /// False for an empty range, and for an iterator that was dropped untouched.
    fn is_recorded(&self) -> bool {
        !self.positions.is_empty() && self.cover.ends != Some(Ends::default())
    }

    fn is_abandoned(&self, history: &History) -> bool {
        self.is_recorded() && history.is_replaced_since(self.version)
    }

    /// The one latitude is a row that came and went while nothing waited on the read.
    fn may_fire(&self, history: &History, occasion: Occasion) -> bool {
        let is_late = occasion != Occasion::CommitWhileArmed;
        !history.is_replaced_since(self.version)
            && (history.differs_since(self.version, &self.cover)
                || is_late && history.is_written_since(self.quiet_at, &self.cover))
    }

    fn is_past_ring(&self, history: &History) -> bool {
        history.entries_written_since(self.quiet_at, self.cover.source) > RING
    }
}
