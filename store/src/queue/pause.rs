//! Pausing a queue, so that what its table lacks can be pruned from the outside world.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use watchpost_watch::WatchSet;

use super::WorkQueue;
use super::state::Queue;
use crate::error::Closed;
use crate::pace::Budget;
use crate::receive::{self, Attempt};
use crate::snapshot::Snapshot;
use crate::view::View;

/// While this is held it is safe to prune. Made by [`WorkQueue::pause_to_prune`].
///
/// The table is [ready](View::is_ready), no job is under way, and none is given out. So whatever the
/// outside world has and [`view`](Self::view) lacks is left over, and no worker is about to rely on it.
#[must_use = "the queue goes on when this is dropped"]
pub struct Pause<R> {
    _claim: Claim<R>,
    snapshot: Snapshot,
}

/// Keeps jobs from being given out.
struct Claim<R>(Arc<Queue<R>>);

impl<R> Pause<R> {
    /// The store as it was when the pause began.
    pub fn view(&self) -> View<'_, 'static> {
        self.snapshot.view()
    }
}

impl<R: PartialEq + Send + Sync + 'static> WorkQueue<R> {
    /// Blocks until it is safe to prune: until the table is [ready](View::is_ready), and the jobs
    /// under way have ended. So do not call it while you hold a job.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn pause_to_prune(&self) -> Result<Pause<R>, Closed> {
        receive::block(self.attempts_to_pause())
    }

    /// As [`pause_to_prune`](Self::pause_to_prune), but gives `None` after `timeout`, which may be zero.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn pause_to_prune_timeout(&self, timeout: Duration) -> Result<Option<Pause<R>>, Closed> {
        receive::block_for(timeout, self.attempts_to_pause())
    }

    /// As [`pause_to_prune`](Self::pause_to_prune), but awaits. Dropping the future lets the queue go on.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub async fn pause_to_prune_async(&self) -> Result<Pause<R>, Closed> {
        receive::wait(&mut Budget::default(), self.attempts_to_pause()).await
    }

    fn attempts_to_pause(&self) -> impl FnMut() -> Result<Attempt<Pause<R>>, Closed> {
        let (queue, mut claim) = (&self.queue, None);
        move || {
            let watch = WatchSet::new();
            watch.add_signal(&queue.store.closed);
            // Workers go on until the table is ready. Then they are held back, or they could
            // overlap each other for ever.
            if !queue.store.newest()?.watching(&watch).is_table_ready(queue.place.table) {
                claim = None;
                return Ok(Attempt::after_set(watch, None));
            }
            claim.get_or_insert_with(|| Claim::new(queue));
            let (busy, snapshot) =
                queue.catch_up(|state| (state.schedule.held > 0).then(|| state.news()))?;
            // If it is no longer ready, the set has fired.
            let is_ready = snapshot.view().is_table_ready(queue.place.table);
            busy.iter().for_each(|news| watch.add_signal(news));
            Ok(match claim.take_if(|_| is_ready && busy.is_none()) {
                Some(claim) => Attempt::Ready(Pause { _claim: claim, snapshot }),
                None => Attempt::after_set(watch, None),
            })
        }
    }
}

impl<R> Claim<R> {
    fn new(queue: &Arc<Queue<R>>) -> Self {
        queue.edit(|state| state.pauses += 1);
        Self(Arc::clone(queue))
    }
}

impl<R> Drop for Claim<R> {
    fn drop(&mut self) {
        self.0.edit(|state| state.pauses -= 1);
    }
}

impl<R> fmt::Debug for Pause<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pause").finish_non_exhaustive()
    }
}
