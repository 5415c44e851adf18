//! What a queue's handles, jobs and pauses share.

use std::sync::Arc;
use std::time::Duration;

use watchpost_internals::sync::Mutex;
use watchpost_watch::Signal;

use super::inbox::Inbox;
use super::schedule::Schedule;
use crate::change::changes_between;
use crate::clock::Clock;
use crate::error::Closed;
use crate::handle::Identity;
use crate::receive::Name;
use crate::slots::Slots;
use crate::snapshot::Snapshot;
use crate::state::Place;
use crate::store::Shared;

pub(super) struct Queue<R> {
    pub(super) store: Arc<Shared>,
    pub(super) table: &'static Identity,
    pub(super) place: Place,
    pub(super) inbox: Arc<Inbox>,
    /// No set is armed and no waker runs while it is held.
    pub(super) state: Mutex<QueueState<R>>,
}

pub(super) struct QueueState<R> {
    pub(super) schedule: Schedule<R>,
    pub(super) clock: Clock,
    /// The table as the schedule knows it.
    pub(super) seen: Slots<R>,
    pub(super) generation: u64,
    /// How many pauses are being waited for or held. No job is given out meanwhile.
    pub(super) pauses: usize,
    /// What those who are waiting wait for.
    pub(super) news: Option<Signal>,
    pub(super) name: Name,
}

impl<R> Queue<R> {
    /// Runs `edit` under the lock. Afterwards it wakes those who are waiting, if they may now go on.
    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut QueueState<R>) -> T) -> T {
        let mut state = self.state.lock();
        let before = state.outlook();
        let result = edit(&mut state);
        let news = if state.is_better_than(before) { state.news.take() } else { None };
        let spent = std::mem::take(&mut state.schedule.spent);
        drop(state);
        news.inspect(Signal::fire);
        drop(spent);
        result
    }
}

impl<R: PartialEq + 'static> Queue<R> {
    /// As [`edit`](Self::edit), once the schedule knows of the newest snapshot and of the time.
    pub(super) fn catch_up<T>(
        &self,
        edit: impl FnOnce(&mut QueueState<R>) -> T,
    ) -> Result<(T, Snapshot), Closed> {
        let mut passed = None;
        self.edit(|state| {
            // Taken under the lock, so that the schedule never goes back to an older one.
            let snapshot = self.store.newest()?;
            let rows = &snapshot.0.table(self.place.table).rows;
            let is_ready = || snapshot.view().is_table_ready(self.place.table);
            let is_replaced =
                std::mem::replace(&mut state.generation, snapshot.generation()) != state.generation;
            if !rows.is(&state.seen) {
                // The rows that a replace took away may only be waiting to be loaded again.
                state
                    .schedule
                    .rows_changed(&changes_between(&state.seen, rows), is_replaced && !is_ready());
                passed = Some(std::mem::replace(&mut state.seen, rows.clone()));
            }
            if state.schedule.is_withholding && is_ready() {
                state.schedule.release_deletes();
            }
            self.inbox
                .take()
                .iter()
                .for_each(|(key, turn)| state.schedule.read_changed(key, *turn));
            if state.schedule.next_timer().is_some() {
                state.schedule.time_passed(state.clock.uptime());
            }
            Ok((edit(state), snapshot))
        })
    }
}

/// Whether a job or a pause can be had, and when the next timer is.
type Outlook = (bool, bool, Option<Duration>);

impl<R> QueueState<R> {
    /// Fires when there may be a job or a pause to be had.
    pub(super) fn news(&mut self) -> Signal {
        self.news.get_or_insert_default().clone()
    }

    fn outlook(&self) -> Outlook {
        let schedule = &self.schedule;
        let next_timer = schedule.next_timer().filter(|_| self.pauses == 0);
        (
            self.pauses == 0 && schedule.queued() > 0,
            self.pauses > 0 && schedule.held == 0,
            next_timer,
        )
    }

    fn is_better_than(&self, (had_job, had_pause, timer): Outlook) -> bool {
        let (has_job, has_pause, next_timer) = self.outlook();
        let is_sooner = next_timer.is_some_and(|next| timer.is_none_or(|timer| next < timer));
        has_job && !had_job || has_pause && !had_pause || is_sooner
    }
}
