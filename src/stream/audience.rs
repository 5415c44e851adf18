//! The subscribers of one subject, each with a bounded inbox, and the snapshot that they share.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use watchpost_store::Signal;

use super::StreamError;
use crate::runtime::{Timer, Turns, Wakes};

/// Payloads at one index: a commit's for one subject, or a whole snapshot.
pub(super) struct Batch<P> {
    pub(super) index: u64,
    pub(super) payloads: Vec<Arc<P>>,
}

/// Batches in order, up to a number of payloads.
pub(super) struct Backlog<P> {
    batches: VecDeque<Arc<Batch<P>>>,
    payloads: usize,
}

pub(super) struct Inbox<P> {
    /// `None` while the subscriber needs a new snapshot, which makes events pointless.
    pub(super) backlog: Option<Backlog<P>>,
    /// The payloads of its last snapshot, until it has caught up. As many may wait while it reads
    /// that or makes the next, or events would cut off every large snapshot.
    pub(super) catching_up: usize,
    pub(super) closed: Option<StreamError>,
    /// Set while the subscriber waits.
    pub(super) waiting: Option<Signal>,
}

pub(super) struct Audience<P> {
    /// By subscription number. Each is locked after the topic.
    pub(super) inboxes: HashMap<u64, Arc<Mutex<Inbox<P>>>>,
    /// The index of the last batch, if nothing has been missed since.
    pub(super) newest: Option<u64>,
    /// The catalog's last index before anybody saw that batch, to tell which tokens they had.
    pub(super) newest_as_of: u64,
    pub(super) cached: Option<Cached<P>>,
    /// Lets one subscriber at a time take a snapshot, so that the rest can share it.
    pub(super) turns: Turns,
}

/// A snapshot and every batch since, so that it is never out of date.
pub(super) struct Cached<P> {
    pub(super) snapshot: Arc<Batch<P>>,
    pub(super) since: Backlog<P>,
    pub(super) expiry: Timer,
}

impl<P> Backlog<P> {
    /// Returns whether it still fits.
    fn push(&mut self, batch: &Arc<Batch<P>>, capacity: usize) -> bool {
        self.payloads += batch.payloads.len();
        self.batches.push_back(Arc::clone(batch));
        self.fits(capacity)
    }

    /// One batch always does.
    pub(super) fn fits(&self, capacity: usize) -> bool {
        self.payloads <= capacity || self.batches.len() == 1
    }

    fn pop(&mut self) -> Option<Arc<Batch<P>>> {
        self.batches.pop_front().inspect(|batch| self.payloads -= batch.payloads.len())
    }
}

impl<P> Default for Backlog<P> {
    fn default() -> Self {
        Self { batches: VecDeque::new(), payloads: 0 }
    }
}

impl<P> Clone for Backlog<P> {
    fn clone(&self) -> Self {
        Self { batches: self.batches.clone(), payloads: self.payloads }
    }
}

impl<P> Inbox<P> {
    pub(super) fn pop(&mut self) -> Option<Arc<Batch<P>>> {
        let batch = self.backlog.as_mut()?.pop();
        self.note_progress();
        batch
    }

    /// For a subscriber who is past its snapshot.
    pub(super) fn note_progress(&mut self) {
        if self.backlog.as_ref().is_some_and(|backlog| backlog.batches.is_empty()) {
            self.catching_up = 0;
        }
    }
}

impl<P> Audience<P> {
    pub(super) fn deliver(&mut self, batch: Batch<P>, capacity: usize, wakes: &mut Wakes) {
        let batch = Arc::new(batch);
        self.newest = Some(batch.index);
        if let Some(cached) = &mut self.cached
            && (cached.expiry.signal().is_fired() || !cached.since.push(&batch, capacity))
        {
            self.cached = None;
        }
        self.tell_each(wakes, |inbox| {
            let capacity = capacity.max(inbox.catching_up);
            if inbox.backlog.as_mut().is_some_and(|backlog| !backlog.push(&batch, capacity)) {
                inbox.backlog = None;
            }
        });
    }

    /// For when events have been lost: everybody needs a new snapshot.
    pub(super) fn reset(&mut self, wakes: &mut Wakes) {
        (self.newest, self.cached) = (None, None);
        self.tell_each(wakes, |inbox| inbox.backlog = None);
    }

    pub(super) fn close(self, why: &StreamError, wakes: &mut Wakes) {
        self.tell_each(wakes, |inbox| (inbox.backlog, inbox.closed) = (None, Some(why.clone())));
    }

    fn tell_each(&self, wakes: &mut Wakes, tell: impl Fn(&mut Inbox<P>)) {
        for inbox in self.inboxes.values() {
            let inbox = &mut *inbox.lock();
            tell(inbox);
            if let Some(signal) = inbox.waiting.take() {
                wakes.add(signal);
            }
        }
    }
}

impl<P> Default for Audience<P> {
    fn default() -> Self {
        Self {
            inboxes: HashMap::new(),
            newest: None,
            newest_as_of: 0,
            cached: None,
            turns: Turns::default(),
        }
    }
}
