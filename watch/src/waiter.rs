//! Waiting on a set as a future, and as a channel.

use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use crossbeam_channel::{Receiver, Sender};
use watchpost_internals::prefetch::prefetch;
use watchpost_internals::sync::Mutex;

use crate::fired::Fired;
use crate::set::WatchSet;
use crate::trigger::WakerKey;

/// Keeps a set armed from its first poll until it is dropped.
#[derive(Debug)]
struct Waiter<'w> {
    set: &'w WatchSet,
    waker_key: Option<WakerKey>,
    armed: bool,
    woken: bool,
}

impl<'w> Waiter<'w> {
    fn new(set: &'w WatchSet) -> Self {
        Self { set, waker_key: None, armed: false, woken: false }
    }

    fn poll(&mut self, waker: &Waker) -> Option<Fired> {
        // A later poll usually follows a wake-up, and then has no need to clone the waker.
        let woken_by = if std::mem::replace(&mut self.armed, true) {
            prefetch(self.set);
            self.set.trigger.cause()
        } else {
            self.set.arm();
            None
        };
        let cause = woken_by.or_else(|| self.set.trigger.listen(&mut self.waker_key, waker))?;
        self.woken = true;
        Some(self.set.describe(cause))
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if let (Some(key), false) = (self.waker_key, self.woken) {
            self.set.trigger.unlisten(key);
        }
        if self.armed {
            self.set.disarm(self.woken);
        }
    }
}

/// The future of [`WatchSet::changed`].
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Changed<'w>(Waiter<'w>);

impl<'w> Changed<'w> {
    pub(crate) fn new(set: &'w WatchSet) -> Self {
        Self(Waiter::new(set))
    }
}

impl Future for Changed<'_> {
    type Output = Fired;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Fired> {
        let Some(fired) = self.0.poll(context.waker()) else {
            return Poll::Pending;
        };
        // A finished future may be kept for long, and is no longer waiting.
        self.0 = Waiter::new(self.0.set);
        Poll::Ready(fired)
    }
}

/// The channel of [`WatchSet::selectable`]. The set is armed until this is dropped.
///
/// When the set fires, the channel delivers one message and disconnects, so it stays ready.
/// [`WatchSet::fired`] then gives the reason.
#[derive(Debug)]
#[must_use = "the set is armed only while this is held"]
pub struct Selectable<'w> {
    waiter: Waiter<'w>,
    receiver: Receiver<()>,
}

struct SendOnce(Mutex<Option<Sender<()>>>);

impl Wake for SendOnce {
    fn wake(self: Arc<Self>) {
        let sender = self.0.lock().take();
        // Sending fails only if the receiver is gone, and then nobody is waiting.
        let _ = sender.map(|sender| sender.try_send(()));
    }
}

impl<'w> Selectable<'w> {
    pub(crate) fn new(set: &'w WatchSet) -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let waker = Waker::from(Arc::new(SendOnce(Mutex::new(Some(sender)))));
        let mut waiter = Waiter::new(set);
        if waiter.poll(&waker).is_some() {
            waker.wake();
        }
        Self { waiter, receiver }
    }
}

impl Deref for Selectable<'_> {
    type Target = Receiver<()>;

    fn deref(&self) -> &Receiver<()> {
        &self.receiver
    }
}

impl Drop for Selectable<'_> {
    fn drop(&mut self) {
        self.waiter.woken = self.waiter.set.trigger.cause().is_some();
    }
}
