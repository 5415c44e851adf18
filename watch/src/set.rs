//! The watch set, and its passage from unarmed to armed to fired.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::fired::Fired;
use crate::reads::Reads;
use crate::signal::Signal;
use crate::source::Version;
use crate::span::{Span, Used};
use crate::sync::Mutex;
use crate::trigger::{Cause, Trigger, Wakeups};
use crate::waiter::{Changed, Selectable, Waiter};

/// A fired set with more reads than this stays registered until it is cleared or dropped, so that
/// its waiter wakes without that work.
const UNREGISTER_ON_WAKE: usize = 32;

/// Records reads, and fires when, and only when, one of them no longer holds.
///
/// Pass a set to a snapshot's `watching`, read through the view that you get, and then wait. The
/// set fires if the rows behind any of those reads now differ or change later, however much time
/// has passed since the read. It also fires for a [`Signal`] that it holds, and when a store that
/// it read is replaced or dropped.
///
/// Firing is sticky and wakes every waiter. To go round again, [`clear`](Self::clear) the set or
/// make a new one, and read from a new snapshot.
///
/// A set costs writers nothing until something waits on it, which *arms* it. Reads added while it
/// is armed count at once. It holds any number of reads, of any snapshots and stores, and keeps
/// none of those alive.
///
/// ```
/// use std::time::Duration;
/// use watchpost_watch::WatchSet;
///
/// // Nothing was read, so nothing can change.
/// let watch = WatchSet::new();
/// assert_eq!(watch.wait_timeout(Duration::from_millis(1)), None);
/// ```
pub struct WatchSet {
    pub(crate) trigger: Arc<Trigger>,
    /// Locked before any registry or signal.
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    reads: Reads,
    /// Each signal, and its key there while the set listens to it.
    signals: Vec<(Signal, Option<usize>)>,
    waiters: usize,
    /// While this holds and the set has not fired, every read and signal is registered.
    registered: bool,
}

impl WatchSet {
    /// An empty set.
    pub fn new() -> Self {
        Self { trigger: Arc::new(Trigger::new()), contents: Mutex::default() }
    }

    /// Makes the set fire when `signal` does, or at once if it already has.
    pub fn add_signal(&self, signal: &Signal) {
        self.update(|contents| {
            contents.signals.push((signal.clone(), None));
            if !contents.is_listening(&self.trigger) {
                return Ok(());
            }
            contents.listen_to_signals(contents.signals.len() - 1, &self.trigger)
        });
    }

    /// Why the set has fired, if it has. This neither waits nor arms the set.
    pub fn fired(&self) -> Option<Fired> {
        if self.trigger.cause().is_none() {
            self.update(|contents| contents.catch_up(&self.trigger));
        }
        self.trigger.cause().map(|cause| self.describe(cause))
    }

    /// Blocks until the set fires. An empty set blocks until another thread adds to it.
    pub fn wait(&self) -> Fired {
        loop {
            if let Some(fired) = Waiter::new(self).block(None) {
                return fired;
            }
        }
    }

    /// Blocks until the set fires, or returns `None` after `timeout`. The set can be waited on again.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Fired> {
        if timeout.is_zero() {
            return self.fired();
        }
        Waiter::new(self).block(Instant::now().checked_add(timeout))
    }

    /// Resolves when the set fires.
    ///
    /// The future is `Send` and works on any executor. It arms the set when first polled.
    /// Dropping it loses nothing: the next wait sees whatever happened in between.
    pub fn changed(&self) -> Changed<'_> {
        Changed::new(self)
    }

    /// Arms the set and gives a channel for `crossbeam_channel::select!`, which is ready once the
    /// set has fired. The channel is `crossbeam-channel` 0.5's.
    ///
    /// ```
    /// use crossbeam_channel::{select, unbounded};
    /// use watchpost_watch::{Signal, WatchSet};
    ///
    /// let (_sender, jobs) = unbounded::<u32>();
    /// let (watch, stop) = (WatchSet::new(), Signal::new());
    /// watch.add_signal(&stop);
    ///
    /// let fired = watch.selectable();
    /// stop.fire();
    /// select! {
    ///     recv(fired) -> _ => assert!(watch.fired().is_some()),
    ///     recv(jobs) -> _ => unreachable!(),
    /// }
    /// ```
    pub fn selectable(&self) -> Selectable<'_> {
        Selectable::new(self)
    }

    /// How many reads the set holds. One query may record several.
    pub fn len(&self) -> usize {
        self.contents.lock().reads.len()
    }

    /// Whether the set holds no reads. It may still hold signals.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Makes the set as new, without reads or signals, and keeps its storage.
    pub fn clear(&mut self) {
        let contents = self.contents.get_mut();
        contents.unregister(&self.trigger);
        contents.reads.clear();
        contents.signals.clear();
        contents.waiters = 0;
        self.trigger.reset();
    }

    pub(crate) fn arm(&self) {
        self.update(|contents| {
            contents.waiters += 1;
            if contents.registered || self.trigger.cause().is_some() {
                return Ok(());
            }
            contents.registered = true;
            contents.listen_to_signals(0, &self.trigger)?;
            contents.reads.register(0, &self.trigger)
        });
    }

    /// `woken` says that the waiter is leaving because the set fired.
    pub(crate) fn disarm(&self, woken: bool) {
        self.update(|contents| {
            contents.waiters -= 1;
            if contents.waiters > 0 || woken && contents.reads.len() > UNREGISTER_ON_WAKE {
                return Ok(());
            }
            let outcome = if woken { Ok(()) } else { contents.catch_up(&self.trigger) };
            contents.unregister(&self.trigger);
            outcome
        });
    }

    pub(crate) fn describe(&self, cause: Cause) -> Fired {
        match cause {
            Cause::Read(slot) => Fired::Changed(self.contents.lock().reads.describe(slot)),
            Cause::Signal(slot) => Fired::Signal(self.contents.lock().signals[slot].0.clone()),
            Cause::Abandoned => Fired::Abandoned,
        }
    }

    /// Runs `edit` under the lock and fires the set if it finds a cause. Waiters wake afterwards.
    #[inline]
    fn update(&self, edit: impl FnOnce(&mut Contents) -> Result<(), Cause>) {
        let mut contents = self.contents.lock();
        if let Err(cause) = edit(&mut contents) {
            let mut wakeups = Wakeups::default();
            self.trigger.fire(cause, &mut wakeups);
            drop(contents);
        }
    }
}

impl Contents {
    #[inline]
    fn is_listening(&self, trigger: &Trigger) -> bool {
        self.registered && trigger.cause().is_none()
    }

    fn listen_to_signals(&mut self, from: usize, trigger: &Arc<Trigger>) -> Result<(), Cause> {
        for (slot, (signal, key)) in self.signals.iter_mut().enumerate().skip(from) {
            *key = Some(signal.listen(trigger, slot).ok_or(Cause::Signal(slot))?);
        }
        Ok(())
    }

    /// Accounts for every commit and signal so far.
    fn catch_up(&mut self, trigger: &Trigger) -> Result<(), Cause> {
        if let Some(slot) = self.signals.iter().position(|(signal, _)| signal.is_fired()) {
            return Err(Cause::Signal(slot));
        }
        let now = self.reads.revisions();
        if !self.registered && !self.reads.is_checked_through(&now) {
            self.reads.check(0, None)?;
        }
        if trigger.cause().is_none() {
            self.reads.set_checked_through(&now);
        }
        Ok(())
    }

    fn unregister(&mut self, trigger: &Trigger) {
        if !std::mem::take(&mut self.registered) {
            return;
        }
        self.reads.unregister(trigger);
        for (signal, key) in &mut self.signals {
            if let Some(key) = key.take() {
                signal.unlisten(key);
            }
        }
    }
}

/// Adds a read of `span` and returns its slot. `entries` is how many the span holds, if known.
#[inline]
pub fn record<V: Version + 'static>(
    set: &WatchSet,
    version: &Arc<V>,
    index: usize,
    span: Span,
    entries: Option<usize>,
) -> usize {
    let mut slot = 0;
    set.update(|contents| {
        slot = contents.reads.len();
        contents.reads.push(version, index, span, entries);
        if contents.is_listening(&set.trigger) {
            contents.reads.register(slot, &set.trigger)?;
        }
        Ok(())
    });
    slot
}

/// Cuts the read in `slot` down to what its iterator used.
pub fn narrow(set: &WatchSet, slot: usize, used: Used) {
    let contents = &mut *set.contents.lock();
    if set.trigger.cause().is_none() {
        contents.reads.narrow(slot, used, contents.registered.then_some(&set.trigger));
    }
}

impl Default for WatchSet {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for WatchSet {
    fn drop(&mut self) {
        self.contents.get_mut().unregister(&self.trigger);
    }
}

impl fmt::Debug for WatchSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fired = self.trigger.cause().map(|cause| self.describe(cause));
        let mut fields = f.debug_struct("WatchSet");
        fields.field("reads", &self.len()).field("fired", &fired).finish_non_exhaustive()
    }
}
