//! The writer's side of the feeds: what each reader is owed.

use std::collections::VecDeque;
use std::sync::Arc;

use slab::Slab;
use smallvec::SmallVec;
use watchpost_internals::sync::Mutex;
use watchpost_watch::Signal;

use super::changes::Changes;
use crate::error::FeedError;
use crate::journal::Journal;
use crate::snapshot::Snapshot;

/// A snapshot pins kilobytes for each row that later commits change. So only the newest commits
/// keep theirs, which is enough for a reader that keeps up never to rebuild one.
const KEPT_SNAPSHOTS: usize = 16;
const KEPT_SNAPSHOT_ROWS: usize = 256;
/// How many rows of a lost backlog one commit frees. The reader frees the rest when it comes.
const FREED_ROWS: usize = 32;

/// The queues of all a store's feeds.
#[derive(Default)]
pub(crate) struct Feeds(pub(super) Mutex<Slab<Queue>>);

#[derive(Default)]
pub(super) struct Queue {
    pub(super) capacity: usize,
    /// The revision of the snapshot that the feed started from.
    pub(super) after: u64,
    /// The commits that have lost their snapshots, oldest first.
    pub(super) older: Vec<Arc<Changes>>,
    pub(super) newer: VecDeque<(Arc<Changes>, Snapshot)>,
    /// How many commits, and changed rows, the reader has yet to be given.
    pub(super) commits: usize,
    pub(super) rows: usize,
    pub(super) ended: Option<FeedError>,
    /// Set while the reader waits.
    pub(super) ready: Option<Signal>,
}

/// What a commit must do once it has released the store's locks.
#[derive(Default)]
#[must_use]
pub(crate) struct Notices {
    ready: Vec<Signal>,
    snapshots: SmallVec<[Snapshot; 1]>,
    lost: Vec<Changes>,
}

impl Feeds {
    pub(crate) fn deliver(&self, snapshot: &Snapshot, journal: &Journal) -> Notices {
        let (revision, mut changes) = (snapshot.0.revision, None);
        self.for_each_before(revision, |queue, notices| {
            if queue.ended.is_some() {
                return queue.free_some(notices);
            }
            let changes = changes.get_or_insert_with(|| Arc::new(journal.changes(revision)));
            queue.push(changes, snapshot, notices);
            if queue.rows > queue.capacity && queue.commits > 1 {
                queue.lose(FeedError::Lagged, notices);
            }
        })
    }

    pub(crate) fn end(&self, revision: u64, why: FeedError) -> Notices {
        self.for_each_before(revision, |queue, notices| {
            if why == FeedError::Closed {
                // A reader that has lost changes must still learn of that.
                queue.ended.get_or_insert(why);
            } else {
                queue.lose(why, notices);
            }
        })
    }

    /// Visits the feeds that started before `revision`, and notes their waiting readers.
    fn for_each_before(
        &self,
        revision: u64,
        mut visit: impl FnMut(&mut Queue, &mut Notices),
    ) -> Notices {
        let mut notices = Notices::default();
        for (_, queue) in self.0.lock().iter_mut().filter(|(_, queue)| queue.after < revision) {
            visit(queue, &mut notices);
            notices.ready.extend(queue.ready.take());
        }
        notices
    }
}

impl Queue {
    fn push(&mut self, changes: &Arc<Changes>, snapshot: &Snapshot, notices: &mut Notices) {
        (self.commits, self.rows) = (self.commits + 1, self.rows + changes.len());
        let later = self.newer.iter().rev().map(|(changes, _)| changes.len());
        let rows =
            later.scan(changes.len(), |rows, more| Some(std::mem::replace(rows, *rows + more)));
        let kept =
            rows.take(KEPT_SNAPSHOTS - 1).take_while(|rows| *rows <= KEPT_SNAPSHOT_ROWS).count();
        self.keep_snapshots(kept, notices);
        self.newer.push_back((Arc::clone(changes), snapshot.clone()));
    }

    fn keep_snapshots(&mut self, kept: usize, notices: &mut Notices) {
        for (changes, snapshot) in self.newer.drain(..self.newer.len() - kept) {
            self.older.push(changes);
            notices.snapshots.push(snapshot);
        }
    }

    fn lose(&mut self, why: FeedError, notices: &mut Notices) {
        (self.ended, self.commits, self.rows) = (Some(why), 0, 0);
        self.keep_snapshots(0, notices);
        self.free_some(notices);
    }

    fn free_some(&mut self, notices: &mut Notices) {
        let mut allowance = FREED_ROWS;
        while allowance > 0
            && let Some(newest) = self.older.pop()
        {
            // Another feed that holds it will free it.
            let Some(mut changes) = Arc::into_inner(newest) else {
                allowance -= 1;
                continue;
            };
            if changes.len() > allowance {
                notices.lost.push(changes.split_off(allowance));
                return self.older.push(Arc::new(changes));
            }
            allowance -= changes.len();
            notices.lost.push(changes);
        }
        if self.older.is_empty() {
            self.older = Vec::new();
        }
    }
}

impl Drop for Notices {
    /// Wakes the readers, and then lets go of what they no longer need.
    fn drop(&mut self) {
        Signal::fire_all(&self.ready);
    }
}
