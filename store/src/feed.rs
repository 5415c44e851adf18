//! The change feed: each commit's changes, in order, for readers that may fall behind.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use slab::Slab;
use watchpost_watch::Signal;
use watchpost_watch::hook::Mutex;

use crate::error::{Closed, FeedError};
use crate::handle::Table;
use crate::handle::sealed::Identified;
use crate::journal::{Change, Changes, Journal};
use crate::key::Key;
use crate::receive::{self, Attempt};
use crate::state::Snapshot;
use crate::store::Shared;

/// The commits after a snapshot, in order, with none missed or repeated. Made by
/// [`Store::feed`](crate::Store::feed).
///
/// After an error it gives that error until it is [restarted](Self::restart).
///
/// ```
/// use watchpost_store::{Store, Table};
///
/// static FLAGS: Table<(char, bool), char> = Table::new("flags", |flag| flag.0);
///
/// let store = Store::builder().table(&FLAGS).build()?;
/// let (_start, mut feed) = store.feed(1000);
///
/// let mut txn = store.write();
/// txn.put(&FLAGS, ('a', false))?;
/// txn.put(&FLAGS, ('a', true))?;
/// txn.commit();
///
/// let commit = feed.recv()?;
/// let [change] = commit.changes(&FLAGS) else { panic!("changes are net") };
/// assert!(change.before().is_none());
/// assert_eq!(**change.after().unwrap(), ('a', true));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Feed {
    shared: Arc<Shared>,
    queue: usize,
}

/// One commit's net changes, and the state that it led to.
#[derive(Clone)]
pub struct Commit {
    snapshot: Snapshot,
    changes: Arc<Changes>,
}

/// The queues of all a store's feeds.
#[derive(Default)]
pub(crate) struct Feeds(Mutex<Slab<Queue>>);

#[derive(Default)]
struct Queue {
    capacity: usize,
    /// The revision of the snapshot that the feed started from.
    after: u64,
    commits: VecDeque<Commit>,
    /// The changed rows in `commits`.
    rows: usize,
    ended: Option<FeedError>,
    /// Set while the reader waits.
    ready: Option<Signal>,
}

/// Work that is done when this is dropped, outside the store's locks: waking readers, and
/// freeing the commits that they lost.
#[derive(Default)]
pub(crate) struct Notices {
    ready: Vec<Signal>,
    lost: Vec<Commit>,
}

impl Feed {
    pub(crate) fn open(shared: &Arc<Shared>, capacity: usize) -> Result<(Snapshot, Self), Closed> {
        // Ended, so that it collects nothing before its start is known.
        let unstarted = Queue { capacity, ended: Some(FeedError::Lagged), ..Queue::default() };
        let queue = shared.feeds.0.lock().insert(unstarted);
        let mut feed = Self { shared: Arc::clone(shared), queue };
        Ok((feed.restart()?, feed))
    }

    /// Drops what is pending, and goes on from the snapshot that this returns.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn restart(&mut self) -> Result<Snapshot, Closed> {
        let mut notices = Notices::default();
        let queue = &mut self.shared.feeds.0.lock()[self.queue];
        // Read under the lock, so that any later commit has yet to be delivered.
        let state = self.shared.current.load().ok_or(Closed)?;
        queue.discard(&mut notices);
        (queue.after, queue.ended) = (state.revision, None);
        Ok(Snapshot(state))
    }

    /// Blocks until the next commit.
    ///
    /// # Errors
    ///
    /// If the feed has lagged, or the store was replaced or dropped. Commits from before a drop
    /// are still delivered.
    pub fn recv(&mut self) -> Result<Commit, FeedError> {
        receive::block(|| self.attempt())
    }

    /// The next commit, or `None` after `timeout`, which may be zero.
    ///
    /// # Errors
    ///
    /// As [`recv`](Self::recv).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Commit>, FeedError> {
        receive::block_for(timeout, || self.attempt())
    }

    /// Awaits the next commit. Dropping the future loses nothing.
    ///
    /// # Errors
    ///
    /// As [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Commit, FeedError> {
        receive::wait(|| self.attempt()).await
    }

    /// A signal that fires once the feed has a commit or an error to give. Add it to a
    /// [`WatchSet`](crate::WatchSet) to wait for the feed and other things, and ask again for each wait.
    #[must_use]
    pub fn ready(&self) -> Signal {
        let mut queues = self.shared.feeds.0.lock();
        let queue = &mut queues[self.queue];
        if queue.commits.is_empty() && queue.ended.is_none() {
            return queue.ready.get_or_insert_default().clone();
        }
        let already = Signal::new();
        already.fire();
        already
    }

    fn attempt(&self) -> Result<Attempt<Commit>, FeedError> {
        let queue = &mut self.shared.feeds.0.lock()[self.queue];
        if let Some(commit) = queue.commits.pop_front() {
            queue.rows -= commit.changes.len();
            return Ok(Attempt::Ready(commit));
        }
        match queue.ended {
            Some(error) => Err(error),
            None => Ok(Attempt::after(queue.ready.get_or_insert_default())),
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let _queue = self.shared.feeds.0.lock().remove(self.queue);
    }
}

impl Commit {
    /// The store as this commit left it.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// One change for each row of `table` that differs, in the order they were first written.
    ///
    /// # Panics
    ///
    /// If the table was not given to the store's builder.
    #[track_caller]
    pub fn changes<R: 'static, K: Key>(&self, table: &Table<R, K>) -> &[Change<R>] {
        self.changes.of(self.snapshot.0.expect_place(table.identity()).table)
    }
}

impl Feeds {
    pub(crate) fn deliver(&self, snapshot: &Snapshot, journal: &mut Journal) -> Notices {
        let mut changes = None;
        self.for_each_before(snapshot.0.revision, |queue, notices| {
            if queue.ended.is_some() {
                return;
            }
            let changes = changes.get_or_insert_with(|| Arc::new(journal.take_changes()));
            let commit = Commit { snapshot: snapshot.clone(), changes: Arc::clone(changes) };
            queue.rows += changes.len();
            queue.commits.push_back(commit);
            if queue.rows > queue.capacity && queue.commits.len() > 1 {
                queue.discard(notices);
                queue.ended = Some(FeedError::Lagged);
            }
        })
    }

    pub(crate) fn end(&self, revision: u64, why: FeedError) -> Notices {
        self.for_each_before(revision, |queue, notices| {
            if why == FeedError::Closed {
                // A reader that has lost changes must still learn of that.
                queue.ended.get_or_insert(why);
            } else {
                queue.discard(notices);
                queue.ended = Some(why);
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
    fn discard(&mut self, notices: &mut Notices) {
        notices.lost.extend(std::mem::take(&mut self.commits));
        self.rows = 0;
    }
}

impl Drop for Notices {
    fn drop(&mut self) {
        Signal::fire_all(&self.ready);
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}

impl fmt::Debug for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Commit").field("changes", &self.changes.len()).finish_non_exhaustive()
    }
}
