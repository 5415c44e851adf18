//! Tells whoever tracks a view's reads how far an iterator has gone.

use std::sync::Arc;

use smallvec::SmallVec;
use watchpost_internals::sync::Mutex;
use watchpost_internals::{End, KeyBytes, Range, Span, Used};
use watchpost_watch::for_stores::{ReadNumber, Recorder, Version};

use crate::state::State;

/// What one run of a derivation has read: indexes, and spans of them.
#[derive(Default)]
pub(crate) struct ReadLog(Mutex<Reads>);

/// An iterator takes back its whole span when it narrows it.
type Reads = Vec<Option<(usize, Span)>>;

impl ReadLog {
    /// Returns the read's place in the log.
    pub(crate) fn add(&self, index: usize, span: Span) -> usize {
        let mut reads = self.0.lock();
        reads.push(Some((index, span)));
        reads.len() - 1
    }

    pub(crate) fn reads(&mut self) -> &mut Reads {
        self.0.get_mut()
    }
}

/// The trackers of one iterator, but for the common one: an unarmed set that reads its own store.
pub(crate) struct Trackers<'s, 'w> {
    index: usize,
    span: Span,
    /// What neither end has reached.
    unread: Range,
    own: Option<SetRead<'s, 'w>>,
    /// A fork's reads also count as reads of the version that it began from.
    origins: Vec<SetRead<'s, 's>>,
    log: Option<(&'s ReadLog, usize)>,
}

struct SetRead<'s, 'w> {
    set: Recorder<'w>,
    version: &'s Arc<State>,
    recorded: Recorded,
}

enum Recorded {
    /// The whole span, to be narrowed in the end.
    Whole(ReadNumber),
    /// A read for each end, which grows with each row, since the set is armed.
    Ends([Option<ReadNumber>; 2]),
}

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Front,
    Back,
}

impl<'s, 'w> Trackers<'s, 'w> {
    pub(crate) fn new(index: usize, span: Span) -> Box<Self> {
        Box::new(Self {
            index,
            unread: span.to_range(),
            span,
            own: None,
            origins: Vec::new(),
            log: None,
        })
    }

    pub(crate) fn add_set(&mut self, set: Recorder<'w>, version: &'s Arc<State>) {
        self.own = Some(SetRead::open(set, version, self.index, &self.span));
    }

    pub(crate) fn add_origin(&mut self, set: Recorder<'s>, version: &'s Arc<State>) {
        self.origins.push(SetRead::open(set, version, self.index, &self.span));
    }

    pub(crate) fn add_log(&mut self, log: &'s ReadLog) {
        self.log = Some((log, log.add(self.index, self.span.clone())));
    }

    /// Notes that one end has reached an entry.
    pub(crate) fn reached(&mut self, side: Side, entry: &dyn Fn() -> KeyBytes) {
        if !self.goes_by_steps() {
            return;
        }
        let (entry, Range { start, end, .. }) = (entry(), self.unread.clone());
        let step;
        (step, self.unread) = match (side, End::after_all_beginning_with(&entry)) {
            (Side::Back, _) => {
                (Range::new(entry.clone(), end), Range::new(start, End::Before(entry)))
            }
            (Side::Front, End::Open) => (Range::new(start, End::Open), Range::empty()),
            (Side::Front, End::Before(next)) => {
                (Range::new(start, End::Before(next.clone())), Range::new(next, end))
            }
        };
        self.extend(side, &step, Some(1));
    }

    /// Notes that the reader has seen, or is about to see, all that is left.
    pub(crate) fn reached_all(&mut self) {
        let rest = std::mem::replace(&mut self.unread, Range::empty());
        self.extend(Side::Front, &rest, None);
    }

    pub(crate) fn finish(&self, used: &Used) {
        if let Some(SetRead { set, recorded: Recorded::Whole(read), .. }) = &self.own {
            set.narrow(*read, used.clone());
        }
        for SetRead { set, version, recorded } in &self.origins {
            if let Recorded::Whole(read) = recorded {
                set.narrow(*read, self.recounted(used.clone(), version));
            }
        }
        if let (Some((log, whole)), Used::Ends { front, back }) = (self.log, used.clone()) {
            let mut reads = log.0.lock();
            reads[whole] = None;
            reads.extend(
                self.span.used_parts(front, back).map(|(part, _)| Some((self.index, part))),
            );
        }
    }

    fn goes_by_steps(&self) -> bool {
        let by_steps = |read: &SetRead<'_, '_>| matches!(read.recorded, Recorded::Ends(_));
        !self.unread.is_empty()
            && (self.own.as_ref().is_some_and(by_steps) || self.origins.iter().any(by_steps))
    }

    fn extend(&mut self, side: Side, step: &Range, entries: Option<usize>) {
        self.own.iter_mut().for_each(|read| read.extend(self.index, side, step, entries));
        self.origins.iter_mut().for_each(|read| read.extend(self.index, side, step, None));
    }

    /// The same spans hold other entries in the version that a fork began from.
    fn recounted(&self, mut used: Used, version: &State) -> Used {
        match &mut used {
            Used::All { entries } => *entries = version.count(self.index, &self.span),
            Used::Ends { front, back } => {
                let parts: SmallVec<[_; 2]> =
                    self.span.used_parts(front.clone(), back.clone()).collect();
                for (end, (part, _)) in front.iter_mut().chain(back).zip(parts) {
                    end.entries = version.count(self.index, &part);
                }
            }
        }
        used
    }
}

impl<'s, 'w> SetRead<'s, 'w> {
    fn open(set: Recorder<'w>, version: &'s Arc<State>, index: usize, span: &Span) -> Self {
        let whole = set.record_unless_armed(version, index, span.clone());
        Self { set, version, recorded: whole.map_or(Recorded::Ends([None; 2]), Recorded::Whole) }
    }

    fn extend(&mut self, index: usize, side: Side, step: &Range, entries: Option<usize>) {
        if let (Recorded::Ends(ends), false) = (&mut self.recorded, step.is_empty()) {
            let entries =
                entries.unwrap_or_else(|| self.version.count(index, &step.clone().into()));
            let (both, step) =
                ([ends[side as usize], ends[1 - side as usize]], (step.clone(), entries));
            ends[side as usize] = Some(self.set.extend(both, self.version, index, step));
        }
    }
}
