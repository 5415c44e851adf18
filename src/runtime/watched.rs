//! A value outside the catalog that a watch set can wait on beside its reads.

use parking_lot::Mutex;
use watchpost_store::{Signal, WatchSet};

#[derive(Default)]
pub(crate) struct Watched<T>(Mutex<(T, Signal)>);

impl<T: Clone + PartialEq> Watched<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new((value, Signal::new())))
    }

    pub(crate) fn peek(&self) -> T {
        self.0.lock().0.clone()
    }

    pub(crate) fn changed(&self) -> Signal {
        self.0.lock().1.clone()
    }

    /// `watch` fires when the value differs.
    pub(crate) fn read(&self, watch: &WatchSet) -> T {
        let (value, changed) = self.0.lock().clone();
        watch.add_signal(&changed);
        value
    }

    pub(crate) fn set(&self, value: T) {
        self.update(|stored| *stored = value);
    }

    pub(crate) fn update(&self, edit: impl FnOnce(&mut T)) {
        self.update_quietly(edit).fire();
    }

    /// Leaves it to the caller to fire the signal, once it has released its own locks.
    #[must_use]
    pub(crate) fn update_quietly(&self, edit: impl FnOnce(&mut T)) -> Signal {
        let (value, changed) = &mut *self.0.lock();
        let before = value.clone();
        edit(value);
        if *value == before { Signal::new() } else { std::mem::take(changed) }
    }
}
