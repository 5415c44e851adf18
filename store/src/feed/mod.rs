//! The change feed: each commit's changes, in order, for readers that may fall behind.

mod changes;
mod commit;
mod queues;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;
use watchpost_watch::Signal;

pub(crate) use self::changes::{Changes, TableChanges};
use self::commit::Backlog;
pub use self::commit::Commit;
pub(crate) use self::queues::Feeds;
use self::queues::Queue;
use crate::error::{Closed, FeedError};
use crate::receive::{self, Attempt, Receiving};
use crate::snapshot::Snapshot;
use crate::store::Shared;

/// The commits after a snapshot, in order, with none missed or repeated. Made by
/// [`Store::feed`](crate::Store::feed).
///
/// After an error it gives that error until it is [restarted](Self::restart).
///
/// It is a [`Stream`] of what [`recv_async`](Self::recv_async) gives. That yields `Lagged` or `Replaced`
/// once and then ends, until it is restarted. It also ends with the store.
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
    /// The older commits that the reader has taken from its queue, and the place of the next.
    backlog: Option<(Arc<Backlog>, usize)>,
    receiving: Receiving,
    stream_has_ended: bool,
}

impl Feed {
    pub(crate) fn open(shared: &Arc<Shared>, capacity: usize) -> Result<(Snapshot, Self), Closed> {
        // Ended, so that it collects nothing before its start is known.
        let unstarted = Queue { capacity, ended: Some(FeedError::Lagged), ..Queue::default() };
        let queue = shared.feeds.0.lock().insert(unstarted);
        let mut feed = Self {
            shared: Arc::clone(shared),
            queue,
            backlog: None,
            receiving: Receiving::default(),
            stream_has_ended: false,
        };
        Ok((feed.restart()?, feed))
    }

    /// Drops what is pending, and goes on from the snapshot that this returns.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn restart(&mut self) -> Result<Snapshot, Closed> {
        let mut queues = self.shared.feeds.0.lock();
        let queue = &mut queues[self.queue];
        // Read under the lock, so that any later commit has yet to be delivered.
        let snapshot = self.shared.newest()?;
        let (capacity, after, ready) = (queue.capacity, snapshot.0.revision, queue.ready.take());
        let pending =
            std::mem::replace(queue, Queue { capacity, after, ready, ..Queue::default() });
        drop(queues);
        drop((pending, self.backlog.take()));
        self.stream_has_ended = false;
        Ok(snapshot)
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
        let mut budget = std::mem::take(&mut self.receiving.budget);
        let result = receive::wait(&mut budget, || self.attempt()).await;
        self.receiving.budget = budget;
        result
    }

    /// A signal that fires once the feed has a commit or an error to give. Add it to a
    /// [`WatchSet`](crate::WatchSet) to wait for the feed and other things, and ask again for each wait.
    #[must_use]
    pub fn ready(&self) -> Signal {
        let mut queues = self.shared.feeds.0.lock();
        let queue = &mut queues[self.queue];
        if queue.commits == 0 && queue.ended.is_none() {
            return queue.ready.get_or_insert_default().clone();
        }
        receive::fired_signal()
    }

    fn attempt(&mut self) -> Result<Attempt<Commit>, FeedError> {
        // Declared before the lock is taken, so that rows are freed after it is released.
        let (_lost, mut finished);
        finished = self.backlog.take();
        let queue = &mut self.shared.feeds.0.lock()[self.queue];
        if queue.commits == 0 {
            _lost = std::mem::take(&mut queue.older);
            return queue
                .ended
                .map_or_else(|| Ok(Attempt::after(queue.ready.get_or_insert_default())), Err);
        }
        self.backlog = finished.take_if(|(backlog, next)| backlog.has(*next)).or_else(|| {
            let next = queue.newer.front().filter(|_| !queue.older.is_empty())?.clone();
            Some((Backlog::new(std::mem::take(&mut queue.older), next), 0))
        });
        let commit = match &mut self.backlog {
            Some((backlog, next)) => backlog.commit(std::mem::replace(next, *next + 1)),
            None => {
                let (changes, snapshot) = queue.newer.pop_front().expect("a commit is owed");
                Commit::new(changes, snapshot)
            }
        };
        (queue.commits, queue.rows) = (queue.commits - 1, queue.rows - commit.changes.len());
        Ok(Attempt::Ready(commit))
    }
}

impl Stream for Feed {
    type Item = Result<Commit, FeedError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.stream_has_ended {
            return Poll::Ready(None);
        }
        let mut receiving = std::mem::take(&mut self.receiving);
        let next = receiving.poll(context, || self.attempt());
        (self.receiving, self.stream_has_ended) = (receiving, matches!(next, Poll::Ready(Err(_))));
        next.map(|next| Some(next).filter(|it| !matches!(it, Err(FeedError::Closed))))
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let _queue = self.shared.feeds.0.lock().remove(self.queue);
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}
