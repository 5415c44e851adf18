//! Signals that are gathered under a lock, and fired after it.

use watchpost_store::Signal;

/// Firing a signal runs wakers, which are the user's code and so may run under no lock of ours.
/// A panic or a cancelled job loses no wake-up: signals that are left fire when this is dropped.
#[derive(Default)]
pub(crate) struct Wakes(Vec<Signal>);

impl Wakes {
    pub(super) fn of(signal: &Signal) -> Self {
        Self(vec![signal.clone()])
    }

    /// Runs `work`, which takes and releases its own locks, and then fires what it gathered.
    pub(crate) fn after<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let mut wakes = Self::default();
        let result = work(&mut wakes);
        wakes.wake();
        result
    }

    pub(crate) fn wake(mut self) {
        Signal::fire_all(&std::mem::take(&mut self.0));
    }

    pub(crate) fn add(&mut self, signal: Signal) {
        self.0.push(signal);
    }
}

impl Drop for Wakes {
    fn drop(&mut self) {
        Signal::fire_all(&self.0);
    }
}

/// Lets one caller at a time do a piece of work, with no lock held meanwhile.
#[derive(Default)]
pub(crate) struct Turns(Option<Signal>);

/// The next caller goes on once this is dropped, in a panic or a cancelled job too.
pub(crate) struct Turn(Signal);

impl Turns {
    /// If the turn is another's, gives the signal of its end.
    pub(crate) fn take(&mut self) -> Result<Turn, Signal> {
        match &mut self.0 {
            Some(ended) if !ended.is_fired() => Err(ended.clone()),
            free => Ok(Turn(free.insert(Signal::new()).clone())),
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.fire();
    }
}
