//! The inside of a topic: gives each subscriber a snapshot, then the batches of its subject.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use watchpost_store::WatchSet;

use super::audience::{Audience, Backlog, Batch, Cached, Inbox};
use super::{Payload, StreamError, TopicError, TopicOptions};
use crate::catalog::Indexed;
use crate::runtime::{Clock, SourceError, Turn, Wakes};

/// A subject, or `None` for the wildcard.
pub(super) type Choice<P> = Option<<P as Payload>::Subject>;

type Handler<P> =
    dyn Fn(Option<&<P as Payload>::Subject>) -> Result<Indexed<Vec<P>>, SourceError> + Send + Sync;

pub(super) struct Router<P: Payload> {
    pub(super) name: String,
    pub(super) options: TopicOptions,
    clock: Clock,
    handler: Box<Handler<P>>,
    state: Mutex<State<P>>,
}

struct State<P: Payload> {
    /// Only subjects that have subscribers.
    audiences: HashMap<Choice<P>, Audience<P>>,
    subscriptions: u64,
    /// The index of the last batch. It starts at 1, which an empty snapshot claims to include.
    published: u64,
    /// The highest index of any batch or snapshot.
    highest: u64,
    /// Indexes up to this one were also in use before a restore, so they cannot be resumed from.
    ambiguous: u64,
    is_shut_down: bool,
}

/// A subscriber's place in a topic, which it gives up when this is dropped.
pub(super) struct Seat<P: Payload> {
    router: Arc<Router<P>>,
    choice: Choice<P>,
    number: u64,
    pub(super) inbox: Arc<Mutex<Inbox<P>>>,
}

impl<P: Payload> Router<P> {
    pub(super) fn new(
        name: &str,
        options: TopicOptions,
        clock: Clock,
        handler: Box<Handler<P>>,
    ) -> Arc<Self> {
        let state = State {
            audiences: HashMap::new(),
            subscriptions: 0,
            published: 1,
            highest: 0,
            ambiguous: 0,
            is_shut_down: false,
        };
        Arc::new(Self { name: name.to_owned(), options, clock, handler, state: Mutex::new(state) })
    }

    pub(super) fn subscribers(&self) -> usize {
        self.state.lock().audiences.values().map(|audience| audience.inboxes.len()).sum()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.state.lock().audiences.is_empty()
    }

    pub(super) fn reset(&self, wakes: &mut Wakes) {
        self.state.lock().audiences.values_mut().for_each(|audience| audience.reset(wakes));
    }

    /// `as_of` is the catalog's last index when the payloads came about.
    pub(super) fn route(
        &self,
        index: u64,
        as_of: u64,
        payloads: Vec<P>,
        wakes: &mut Wakes,
    ) -> Result<(), TopicError> {
        if payloads.is_empty() {
            return Ok(());
        }
        let mut parts = HashMap::<Choice<P>, Vec<Arc<P>>>::new();
        for payload in payloads.into_iter().map(Arc::new) {
            parts.entry(Some(payload.subject())).or_default().push(Arc::clone(&payload));
            if self.options.wildcard {
                parts.entry(None).or_default().push(payload);
            }
        }
        let state = &mut *self.state.lock();
        // The catalog's indexes may fall in a restore, and its feed keeps them in order anyway.
        if index <= state.published && !self.options.built_in {
            return Err(TopicError::IndexNotAhead { index, last: state.published });
        }
        // A snapshot may have shown these payloads already, and when is not known.
        let as_of = if index <= state.highest && !self.options.built_in { 0 } else { as_of };
        (state.published, state.highest) = (index, state.highest.max(index));
        for (choice, payloads) in parts {
            if let Some(audience) = state.audiences.get_mut(&choice) {
                audience.newest_as_of = as_of;
                audience.deliver(Batch { index, payloads }, self.options.capacity, wakes);
            }
        }
        Ok(())
    }

    /// Also returns whether the subscriber, who has seen `index`, has missed nothing. A view
    /// from before `tokens_index` may have been filtered by other rules.
    pub(super) fn seat(
        self: &Arc<Self>,
        choice: Choice<P>,
        index: u64,
        tokens_index: u64,
    ) -> Result<(Seat<P>, bool), StreamError> {
        if choice.is_none() && !self.options.wildcard {
            return Err(StreamError::WildcardNotAllowed(self.name.clone()));
        }
        let state = &mut *self.state.lock();
        if state.is_shut_down {
            return Err(StreamError::Shutdown);
        }
        state.subscriptions += 1;
        let audience = state.audiences.entry(choice.clone()).or_default();
        let resumes = index > state.ambiguous
            && audience.newest == Some(index)
            && tokens_index <= audience.newest_as_of;
        let backlog = resumes.then(Backlog::default);
        let inbox = Inbox { backlog, catching_up: 0, closed: None, waiting: None };
        let inbox = Arc::new(Mutex::new(inbox));
        audience.inboxes.insert(state.subscriptions, Arc::clone(&inbox));
        Ok((Seat { router: Arc::clone(self), choice, number: state.subscriptions, inbox }, resumes))
    }
}

impl<P: Payload> Seat<P> {
    /// A snapshot, from which on the inbox holds every batch. It may also hold some that the
    /// snapshot already shows.
    pub(super) fn snapshot(&self) -> Result<Arc<Batch<P>>, StreamError> {
        let Router { options, clock, handler, state, .. } = &*self.router;
        let _turn = if options.snapshot_ttl.is_zero() { None } else { Some(self.await_turn()?) };
        // The inbox opens before the handler runs, so that nothing falls between the two.
        let cached = self.with_audience(&mut state.lock(), |audience, inbox| {
            let cached = audience.cached.as_ref().filter(|it| !it.expiry.signal().is_fired());
            inbox.backlog = Some(cached.map(|it| it.since.clone()).unwrap_or_default());
            let snapshot = Arc::clone(&cached?.snapshot);
            inbox.catching_up = snapshot.payloads.len();
            Some(snapshot)
        })?;
        if let Some(snapshot) = cached {
            return Ok(snapshot);
        }

        let Indexed { index, value: payloads } =
            handler(self.choice.as_ref()).map_err(StreamError::Snapshot)?;
        let snapshot = Arc::new(Batch {
            index: index.max(1),
            payloads: payloads.into_iter().map(Arc::new).collect(),
        });
        let state = &mut *state.lock();
        state.highest = state.highest.max(snapshot.index);
        self.with_audience(state, |audience, inbox| {
            inbox.catching_up = snapshot.payloads.len();
            let since = inbox.backlog.as_ref().filter(|it| it.fits(options.capacity));
            if let Some(since) = since.filter(|_| !options.snapshot_ttl.is_zero()) {
                let (snapshot, expiry) = (Arc::clone(&snapshot), clock.timer(options.snapshot_ttl));
                audience.cached = Some(Cached { snapshot, since: since.clone(), expiry });
            }
        })?;
        Ok(snapshot)
    }

    /// Lets one of a subject's subscribers through at a time, so that the rest find its snapshot.
    fn await_turn(&self) -> Result<Turn, StreamError> {
        loop {
            let take = |audience: &mut Audience<P>, _: &mut Inbox<P>| audience.turns.take();
            let turn = self.with_audience(&mut self.router.state.lock(), take)?;
            let other = match turn {
                Ok(own) => return Ok(own),
                Err(other) => other,
            };
            let watch = WatchSet::new();
            watch.add_signal(&other);
            watch.wait();
        }
    }

    fn with_audience<T>(
        &self,
        state: &mut State<P>,
        work: impl FnOnce(&mut Audience<P>, &mut Inbox<P>) -> T,
    ) -> Result<T, StreamError> {
        let inbox = &mut *self.inbox.lock();
        match (&inbox.closed, state.audiences.get_mut(&self.choice)) {
            (None, Some(audience)) => Ok(work(audience, inbox)),
            (closed, _) => Err(closed.clone().unwrap_or(StreamError::Shutdown)),
        }
    }
}

impl<P: Payload> Drop for Seat<P> {
    fn drop(&mut self) {
        let audiences = &mut self.router.state.lock().audiences;
        if let Some(audience) = audiences.get_mut(&self.choice) {
            audience.inboxes.remove(&self.number);
            if audience.inboxes.is_empty() {
                audiences.remove(&self.choice);
            }
        }
    }
}

/// What a publisher does to all its topics, whatever they carry.
pub(super) trait AnyRouter: Send + Sync {
    fn name(&self) -> &str;
    fn close(&self, why: &StreamError, wakes: &mut Wakes);
}

impl<P: Payload> AnyRouter for Router<P> {
    fn name(&self) -> &str {
        &self.name
    }

    fn close(&self, why: &StreamError, wakes: &mut Wakes) {
        let state = &mut *self.state.lock();
        state.ambiguous = state.highest;
        state.is_shut_down |= *why == StreamError::Shutdown;
        state.audiences.drain().for_each(|(_, audience)| audience.close(why, wakes));
    }
}
