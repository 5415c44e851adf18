//! Signals that fire when their holder lets go, even in a panic or a cancelled job.

use watchpost_store::Signal;

/// Fires its signals when it is dropped, which its owner does after releasing its locks.
#[derive(Default)]
pub(crate) struct Wakes(Vec<Signal>);

impl Wakes {
    pub(super) fn of(signal: &Signal) -> Self {
        Self(vec![signal.clone()])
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

impl Turns {
    /// The turn lasts until the result is dropped. If it is another's, gives the signal of its end.
    pub(crate) fn take(&mut self) -> Result<Wakes, Signal> {
        match &mut self.0 {
            Some(ended) if !ended.is_fired() => Err(ended.clone()),
            free => Ok(Wakes::of(free.insert(Signal::new()))),
        }
    }
}
