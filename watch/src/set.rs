//! The watch set, and its passage from unarmed to armed to fired.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use watchpost_internals::sync::{Mutex, MutexGuard, block_on};

use crate::fired::Fired;
use crate::reads::Reads;
use crate::signal::Signal;
use crate::trigger::{Cause, Trigger, Wakeups};
use crate::waiter::{Changed, Selectable};

/// A set with more reads and signals than this stays registered when its last waiter leaves, until
/// it is cleared or dropped. So a woken waiter is not held up, and waiting again is O(1).
const SMALL_SET: usize = 32;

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
pub(crate) struct Contents {
    pub(crate) reads: Reads,
    signals: Vec<Signal>,
    /// For each of the first signals, the key under which the set listens to it.
    listening: Vec<usize>,
    /// While there are any and the set has not fired, every read and signal is registered.
    pub(crate) waiters: usize,
}

impl WatchSet {
    /// An empty set.
    pub fn new() -> Self {
        Self { trigger: Arc::new(Trigger::new(None)), contents: Mutex::default() }
    }

    /// An empty set that has a name in its store's list of waiters, and in its `Debug`.
    pub fn named(name: impl Into<Arc<str>>) -> Self {
        Self { trigger: Arc::new(Trigger::new(Some(name.into()))), contents: Mutex::default() }
    }

    /// What it was [named](Self::named), if anything.
    pub fn name(&self) -> Option<&str> {
        self.trigger.name()
    }

    /// Makes the set fire when `signal` does, or at once if it already has.
    pub fn add_signal(&self, signal: &Signal) {
        self.add(|contents| contents.signals.push(signal.clone()));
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
        block_on(self.changed(), None).expect("there is no deadline")
    }

    /// Blocks until the set fires, or returns `None` after `timeout`. The set can be waited on again.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Fired> {
        if timeout.is_zero() {
            return self.fired();
        }
        block_on(self.changed(), Instant::now().checked_add(timeout))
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
        contents.release(&self.trigger);
        contents.reads.clear();
        contents.signals.clear();
        self.trigger.reset();
    }

    pub(crate) fn arm(&self) {
        self.add(|contents| contents.waiters += 1);
    }

    /// `woken` says that the waiter is leaving because the set fired.
    pub(crate) fn disarm(&self, woken: bool) {
        self.update(|contents| {
            contents.waiters -= 1;
            if contents.waiters > 0 {
                return Ok(());
            }
            contents.reads.count_as_armed(false);
            if contents.reads.len() + contents.signals.len() > SMALL_SET {
                return Ok(());
            }
            let outcome = if woken { Ok(()) } else { contents.catch_up(&self.trigger) };
            contents.unregister(&self.trigger);
            outcome
        });
    }

    pub(crate) fn describe(&self, cause: Cause) -> Fired {
        match cause {
            Cause::Read(number) => Fired::Changed(self.contents.lock().reads.describe(number)),
            Cause::Signal(number) => Fired::Signal(self.contents.lock().signals[number].clone()),
            Cause::Abandoned => Fired::Abandoned,
        }
    }

    /// Lets `add` put in reads, signals or a waiter, and registers what is new if the set is armed.
    #[inline]
    pub(crate) fn add<T>(&self, add: impl FnOnce(&mut Contents) -> T) -> T {
        let mut contents = self.contents.lock();
        let added = add(&mut contents);
        if contents.waiters > 0
            && let Err(cause) = contents.register(&self.trigger)
        {
            self.fire(cause, contents);
        }
        added
    }

    /// Runs `edit` under the lock and fires the set if it finds a cause. Waiters wake afterwards.
    #[inline]
    pub(crate) fn update(&self, edit: impl FnOnce(&mut Contents) -> Result<(), Cause>) {
        let mut contents = self.contents.lock();
        if let Err(cause) = edit(&mut contents) {
            self.fire(cause, contents);
        }
    }

    fn fire(&self, cause: Cause, contents: MutexGuard<'_, Contents>) {
        let mut wakeups = Wakeups::default();
        self.trigger.fire(cause, &mut wakeups);
        drop(contents);
        // Wakers are users' code, so they run outside the lock.
        drop(wakeups);
    }
}

impl Contents {
    #[inline]
    pub(crate) fn register_if_armed(&mut self, trigger: &Arc<Trigger>) -> Result<(), Cause> {
        if self.waiters == 0 { Ok(()) } else { self.register(trigger) }
    }

    fn register(&mut self, trigger: &Arc<Trigger>) -> Result<(), Cause> {
        if trigger.cause().is_some() {
            return Ok(());
        }
        for (number, signal) in self.signals.iter().enumerate().skip(self.listening.len()) {
            self.listening.push(signal.listen(trigger, number).ok_or(Cause::Signal(number))?);
        }
        self.reads.register(trigger)?;
        self.reads.count_as_armed(true);
        Ok(())
    }

    /// Accounts for every commit and signal so far. Those that the set listens to have fired it.
    fn catch_up(&mut self, trigger: &Trigger) -> Result<(), Cause> {
        let mut unheard = self.signals.iter().enumerate().skip(self.listening.len());
        match unheard.find(|(_, signal)| signal.is_fired()) {
            Some((number, _)) => Err(Cause::Signal(number)),
            None => self.reads.catch_up(trigger),
        }
    }

    fn unregister(&mut self, trigger: &Trigger) {
        self.reads.unregister(trigger);
        for (signal, key) in self.signals.iter().zip(self.listening.drain(..)) {
            signal.unlisten(key);
        }
    }

    /// Leaves nothing in any store or signal, even if a waiter was leaked.
    fn release(&mut self, trigger: &Trigger) {
        self.waiters = 0;
        self.reads.count_as_armed(false);
        self.unregister(trigger);
    }
}

impl Default for WatchSet {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for WatchSet {
    fn drop(&mut self) {
        self.contents.get_mut().release(&self.trigger);
    }
}

impl fmt::Debug for WatchSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fired = self.trigger.cause().map(|cause| self.describe(cause));
        let mut fields = f.debug_struct("WatchSet");
        if let Some(name) = self.name() {
            fields.field("name", &name);
        }
        fields.field("reads", &self.len()).field("fired", &fired).finish_non_exhaustive()
    }
}
