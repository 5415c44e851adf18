//! The waiting loops that feeds, live queries, followers and work queues share.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use watchpost_internals::sync::block_on;
use watchpost_watch::{Signal, WatchSet};

use crate::clock::Timer;
use crate::pace::Budget;

/// The outcome of one try.
pub(crate) enum Attempt<T> {
    Ready(T),
    After(Wait),
}

pub(crate) type Sets = SmallVec<[Arc<WatchSet>; 1]>;

/// Try again when one of these sets has fired.
pub(crate) struct Wait {
    sets: Sets,
    /// One of the sets holds its signal.
    _timer: Option<Timer>,
}

impl<T> Attempt<T> {
    pub(crate) fn after_any(sets: Sets) -> Self {
        Self::After(Wait { sets, _timer: None })
    }

    pub(crate) fn after_set(set: WatchSet, timer: Option<Timer>) -> Self {
        timer.iter().for_each(|timer| set.add_signal(timer.signal()));
        Self::After(Wait { sets: [Arc::new(set)].into(), _timer: timer })
    }

    pub(crate) fn after(signal: &Signal) -> Self {
        let set = WatchSet::new();
        set.add_signal(signal);
        Self::after_set(set, None)
    }
}

impl Wait {
    pub(crate) fn block(&self) {
        block_on(self.over(), None);
    }

    async fn over(&self) {
        let mut sets: SmallVec<[_; 1]> = self.sets.iter().map(|set| set.changed()).collect();
        poll_fn(|context| {
            let has_fired = sets.iter_mut().any(|set| Pin::new(set).poll(context).is_ready());
            if has_fired { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

/// What a handle calls its sets.
pub(crate) type Name = Option<Arc<str>>;

pub(crate) fn set_named(name: Option<&Arc<str>>) -> WatchSet {
    name.cloned().map_or_else(WatchSet::new, WatchSet::named)
}

pub(crate) fn fired_signal() -> Signal {
    let signal = Signal::new();
    signal.fire();
    signal
}

pub(crate) fn block<T, E>(mut attempt: impl FnMut() -> Result<Attempt<T>, E>) -> Result<T, E> {
    loop {
        match attempt()? {
            Attempt::Ready(value) => return Ok(value),
            Attempt::After(wait) => wait.block(),
        }
    }
}

pub(crate) fn block_for<T, E>(
    timeout: Duration,
    mut attempt: impl FnMut() -> Result<Attempt<T>, E>,
) -> Result<Option<T>, E> {
    let deadline = Instant::now().checked_add(timeout);
    loop {
        let wait = match attempt()? {
            Attempt::Ready(value) => return Ok(Some(value)),
            Attempt::After(wait) => wait,
        };
        let is_late = deadline.is_some_and(|deadline| deadline <= Instant::now());
        if is_late || block_on(wait.over(), deadline).is_none() {
            return Ok(None);
        }
    }
}

/// What a handle carries from one async call to the next.
#[derive(Default)]
pub(crate) struct Receiving {
    pub(crate) budget: Budget,
    /// What its stream is waiting for. That has the budget meanwhile.
    pause: Option<Pin<Box<dyn Future<Output = Budget> + Send + Sync>>>,
}

impl Receiving {
    /// As [`wait`], for a stream, which cannot hold a future that borrows it.
    pub(crate) fn poll<T, E>(
        &mut self,
        context: &mut Context<'_>,
        mut attempt: impl FnMut() -> Result<Attempt<T>, E>,
    ) -> Poll<Result<T, E>> {
        loop {
            if let Some(pause) = &mut self.pause {
                (self.budget, self.pause) = (ready!(pause.as_mut().poll(context)), None);
            }
            let wait = match (!self.budget.is_spent())
                .then(|| self.budget.spend(&mut attempt))
                .transpose()?
            {
                Some(Attempt::Ready(value)) => return Poll::Ready(Ok(value)),
                Some(Attempt::After(wait)) => Some(wait),
                None => None,
            };
            let mut budget = std::mem::take(&mut self.budget);
            self.pause = Some(Box::pin(async move {
                match wait {
                    Some(wait) => budget.wait(wait.over()).await,
                    None => budget.give_way_if_spent().await,
                }
                budget
            }));
        }
    }
}

pub(crate) async fn wait<T, E>(
    budget: &mut Budget,
    mut attempt: impl FnMut() -> Result<Attempt<T>, E>,
) -> Result<T, E> {
    // Before the attempt, so that dropping the future still loses nothing.
    budget.give_way_if_spent().await;
    loop {
        let wait = match budget.spend(&mut attempt)? {
            Attempt::Ready(value) => return Ok(value),
            Attempt::After(wait) => wait,
        };
        budget.wait(wait.over()).await;
    }
}
