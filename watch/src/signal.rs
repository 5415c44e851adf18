//! A one-way flag that a set can wait on beside its reads.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use slab::Slab;
use watchpost_internals::sync::{AtomicBool, Mutex};

use crate::trigger::{Cause, Trigger, Wakeups};

/// A flag that fires once and stays fired, for cancellation, shutdown and deadlines.
///
/// Clones are the same signal, and compare equal. Dropping a signal does not fire it.
///
/// ```
/// use watchpost_watch::{Signal, WatchSet};
///
/// let cancel = Signal::new();
/// let watch = WatchSet::new();
/// watch.add_signal(&cancel);
/// assert!(watch.fired().is_none());
///
/// cancel.fire();
/// assert!(watch.fired().is_some());
/// ```
#[derive(Clone)]
pub struct Signal(Arc<Shared>);

struct Shared {
    /// Raised under the lock, so that finding a signal quiet takes none.
    is_firing: AtomicBool,
    listeners: Mutex<Option<Listeners>>,
}

/// The armed sets that hold the signal, each with its number for it. Gone once the signal has fired.
type Listeners = Slab<(Arc<Trigger>, usize)>;

impl Signal {
    /// A signal that has not fired.
    pub fn new() -> Self {
        let listeners = Mutex::new(Some(Slab::new()));
        Self(Arc::new(Shared { is_firing: AtomicBool::new(false), listeners }))
    }

    /// Fires every set that holds the signal, now or later. Further calls do nothing.
    pub fn fire(&self) {
        Self::fire_all([self]);
    }

    /// Fires all the signals before any waker runs, so that one that panics holds up none of them.
    /// It is for Watchpost's own crates, and may change in any release.
    #[doc(hidden)]
    pub fn fire_all<'s>(signals: impl IntoIterator<Item = &'s Self>) {
        let mut wakeups = Wakeups::default();
        for signal in signals {
            let mut listeners = signal.0.listeners.lock();
            signal.0.is_firing.store(true, Ordering::SeqCst);
            for (_, (trigger, number)) in listeners.take().into_iter().flatten() {
                trigger.fire(Cause::Signal(number), &mut wakeups);
            }
        }
    }

    /// Whether [`fire`](Self::fire) has been called.
    pub fn is_fired(&self) -> bool {
        self.0.is_firing.load(Ordering::SeqCst) && self.0.listeners.lock().is_none()
    }

    /// Returns the key to unlisten with, or `None` if the signal has fired.
    pub(crate) fn listen(&self, trigger: &Arc<Trigger>, number: usize) -> Option<usize> {
        Some(self.0.listeners.lock().as_mut()?.insert((Arc::clone(trigger), number)))
    }

    pub(crate) fn unlisten(&self, key: usize) {
        if let Some(listeners) = &mut *self.0.listeners.lock() {
            listeners.remove(key);
        }
    }
}

impl Default for Signal {
    fn default() -> Self {
        Self::new()
    }
}

impl PartialEq for Signal {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Signal {}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signal").field("fired", &self.is_fired()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::WatchSet;

    #[test]
    fn waiters_that_time_out_leave_no_listener_behind() {
        let signal = Signal::new();
        let watch = WatchSet::new();
        watch.add_signal(&signal);
        let listeners = || signal.0.listeners.lock().as_ref().map(Slab::len);

        let armed = watch.selectable();
        assert_eq!(listeners(), Some(1));
        drop(armed);
        assert_eq!(watch.wait_timeout(Duration::from_nanos(1)), None);
        assert_eq!(listeners(), Some(0));
    }
}
