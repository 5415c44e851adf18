//! One subscriber's way through a snapshot and the events after it.

use std::fmt;
use std::future::ready;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use watchpost_store::{Pace, WatchSet};

use super::audience::Batch;
use super::dispatcher::Dispatcher;
use super::router::{Router, Seat};
use super::{Event, Payload, StreamError};
use crate::acl::{Authorizer, Permissions};
use crate::model::SecretHash;

/// As many as tokio lets a task take from its channels at once.
const MOST_STEPS_AT_ONCE: u32 = 128;

/// What to subscribe to, from where, and for whom.
#[derive(Clone)]
pub struct Subscribe<S> {
    subject: Option<S>,
    index: u64,
    caller: Caller,
}

#[derive(Clone)]
enum Caller {
    Embedder,
    Presenting(Option<SecretHash>),
    JudgedBy(Arc<dyn Authorizer>),
}

impl<S> Subscribe<S> {
    /// One subject, from a snapshot on, with nothing hidden.
    pub fn to(subject: S) -> Self {
        Self { subject: Some(subject), ..Self::to_all() }
    }

    /// Every subject, if the topic allows that.
    pub fn to_all() -> Self {
        Self { subject: None, index: 0, caller: Caller::Embedder }
    }

    /// Resumes after the last batch that an earlier subscription gave, once its snapshot had ended.
    ///
    /// If that is still the subject's newest batch, and the subject has had subscribers ever
    /// since, only live events follow. Otherwise [`Event::NewSnapshotToFollow`] comes first, as it
    /// does [for a caller](Self::for_caller) if any token has changed since that batch.
    #[must_use]
    pub fn after(mut self, index: u64) -> Self {
        self.index = index;
        self
    }

    /// Shows only what the caller who presented `secret` may read, and ends when their token changes.
    #[must_use]
    pub fn for_caller(mut self, secret: Option<SecretHash>) -> Self {
        self.caller = Caller::Presenting(secret);
        self
    }

    /// Shows only what `authorizer` lets through, asking as each event is read.
    #[must_use]
    pub fn authorized_by(mut self, authorizer: impl Authorizer + 'static) -> Self {
        self.caller = Caller::JudgedBy(Arc::new(authorizer));
        self
    }
}

/// A stream of [`Event`]s. Made by [`Topic::subscribe`](super::Topic::subscribe); dropping it unsubscribes.
#[must_use = "dropping it unsubscribes"]
pub struct Subscription<P: Payload> {
    seat: Seat<P>,
    dispatcher: Arc<Dispatcher>,
    caller: Caller,
    /// What the caller's token allowed at the start.
    permissions: Option<Permissions>,
    generation: u64,
    /// [`Event::NewSnapshotToFollow`] is due.
    announces_snapshot: bool,
    /// The snapshot being read, and how far.
    snapshot: Option<(Arc<Batch<P>>, usize)>,
    /// Batches up to this index are already in the subscriber's view.
    seen: u64,
    ended: Option<StreamError>,
    pace: Pace,
    /// Those that `recv_async` has taken since it last gave way.
    steps: u32,
}

/// An event, or a set that fires when there may be one.
type Step<P> = Result<ControlFlow<Event<P>, WatchSet>, StreamError>;

impl<P: Payload> Subscription<P> {
    pub(super) fn start(
        router: &Arc<Router<P>>,
        dispatcher: &Arc<Dispatcher>,
        request: Subscribe<P::Subject>,
    ) -> Result<Self, StreamError> {
        let Subscribe { subject, index, caller } = request;
        let catalog = dispatcher.catalog.read();
        let permissions = match caller {
            Caller::Presenting(secret) => Some(Permissions::resolve(catalog.view(), secret)?),
            Caller::Embedder | Caller::JudgedBy(_) => None,
        };
        // After this no cached snapshot is from before a restore, or lacks a commit.
        dispatcher.catch_up();
        let tokens_index = permissions.as_ref().map_or(0, |found| found.index);
        let (seat, resumes) = router.seat(subject, index, tokens_index)?;
        let mut subscription = Self {
            seat,
            dispatcher: Arc::clone(dispatcher),
            caller,
            permissions: permissions.map(|found| found.value),
            generation: catalog.generation(),
            announces_snapshot: index > 0 && !resumes,
            snapshot: None,
            seen: index,
            ended: None,
            pace: Pace::new(),
            steps: 0,
        };
        if !resumes {
            subscription.take_snapshot()?;
        }
        Ok(subscription)
    }

    /// Blocks until the next event.
    ///
    /// # Errors
    ///
    /// Once the subscription has been closed, even if events were pending.
    pub fn recv(&mut self) -> Result<Event<P>, StreamError> {
        loop {
            match self.step()? {
                ControlFlow::Break(event) => return Ok(event),
                ControlFlow::Continue(watch) => watch.wait(),
            };
        }
    }

    /// The next event, or `None` after `timeout`. With a timeout of zero it gives the events of
    /// every command applied so far, and then `None`.
    ///
    /// # Errors
    ///
    /// As [`recv`](Self::recv).
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Event<P>>, StreamError> {
        let (start, mut is_last_try) = (Instant::now(), false);
        loop {
            let watch = match self.step()? {
                ControlFlow::Break(event) => return Ok(Some(event)),
                ControlFlow::Continue(_) if is_last_try => return Ok(None),
                ControlFlow::Continue(watch) => watch,
            };
            let left = timeout.saturating_sub(start.elapsed());
            if left.is_zero() || watch.wait_timeout(left).is_none() {
                self.dispatcher.catch_up();
                is_last_try = true;
            }
        }
    }

    /// Awaits the next event, on any executor. Dropping the future loses nothing.
    ///
    /// # Errors
    ///
    /// As [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Event<P>, StreamError> {
        loop {
            // Before the step, so that no event is lost if the future is dropped meanwhile.
            if self.steps == MOST_STEPS_AT_ONCE {
                self.steps = 0;
                self.pace.wait(ready(())).await;
            }
            self.steps += 1;
            let watch = match self.step()? {
                ControlFlow::Break(event) => return Ok(event),
                ControlFlow::Continue(watch) => watch,
            };
            self.steps = 0;
            self.pace.wait(watch.changed()).await;
        }
    }

    fn step(&mut self) -> Step<P> {
        if let Some(error) = &self.ended {
            return Err(error.clone());
        }
        // Checked last, so that nothing published after a revocation gets through.
        let step = self.advance().and_then(|step| self.check_still_valid(&step).map(|()| step));
        step.inspect_err(|error| self.ended = Some(error.clone()))
    }

    fn advance(&mut self) -> Step<P> {
        loop {
            let mut inbox = self.seat.inbox.lock();
            if let Some(why) = &inbox.closed {
                return Err(why.clone());
            }
            if inbox.backlog.is_none() {
                drop(inbox);
                self.take_snapshot()?;
                self.announces_snapshot = false;
                return Ok(ControlFlow::Break(Event::NewSnapshotToFollow));
            }
            if std::mem::take(&mut self.announces_snapshot) {
                return Ok(ControlFlow::Break(Event::NewSnapshotToFollow));
            }
            let (batch, part) = match self.snapshot.take() {
                Some((whole, at)) if at == whole.payloads.len() => {
                    inbox.note_progress();
                    return Ok(ControlFlow::Break(Event::EndOfSnapshot { index: whole.index }));
                }
                Some((whole, at)) => {
                    self.snapshot = Some((Arc::clone(&whole), at + 1));
                    (whole, at..at + 1)
                }
                None => match inbox.pop() {
                    Some(batch) if batch.index <= self.seen => continue,
                    Some(batch) => (Arc::clone(&batch), 0..batch.payloads.len()),
                    None => {
                        let watch = WatchSet::new();
                        watch.add_signal(inbox.waiting.get_or_insert_default());
                        return Ok(ControlFlow::Continue(watch));
                    }
                },
            };
            drop(inbox);
            self.seen = batch.index;
            let payloads: Vec<_> =
                batch.payloads[part].iter().filter(|it| self.may_read(it)).cloned().collect();
            if !payloads.is_empty() {
                return Ok(ControlFlow::Break(Event::Batch { index: batch.index, payloads }));
            }
        }
    }

    fn take_snapshot(&mut self) -> Result<(), StreamError> {
        let snapshot = self.seat.snapshot()?;
        (self.seen, self.snapshot) = (snapshot.index, Some((snapshot, 0)));
        Ok(())
    }

    fn may_read(&self, payload: &P) -> bool {
        match (&self.permissions, &self.caller) {
            (Some(permissions), _) => payload.is_readable_by(permissions),
            (None, Caller::JudgedBy(authorizer)) => payload.is_readable_by(&**authorizer),
            (None, _) => true,
        }
    }

    /// If the subscriber is about to wait, this makes its set fire when the token changes.
    fn check_still_valid(&self, step: &ControlFlow<Event<P>, WatchSet>) -> Result<(), StreamError> {
        let catalog = self.dispatcher.catalog.read();
        if catalog.generation() != self.generation {
            return Err(StreamError::Restored);
        }
        let Caller::Presenting(secret) = self.caller else { return Ok(()) };
        let view = match step {
            ControlFlow::Continue(watch) => catalog.watching(watch),
            ControlFlow::Break(_) => catalog.view(),
        };
        let now = Permissions::resolve(view, secret);
        if now.ok().map(|now| now.value) == self.permissions {
            Ok(())
        } else {
            Err(StreamError::TokenChanged)
        }
    }
}

impl<S: fmt::Debug> fmt::Debug for Subscribe<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscribe")
            .field("subject", &self.subject)
            .field("index", &self.index)
            .finish_non_exhaustive()
    }
}

impl<P: Payload> fmt::Debug for Subscription<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("seen", &self.seen).finish_non_exhaustive()
    }
}
