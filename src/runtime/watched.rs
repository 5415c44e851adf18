//! A value outside the catalog that a watch set can wait on beside its reads.

use parking_lot::Mutex;
use watchpost_store::{Signal, WatchSet};

use super::Wakes;

#[derive(Default)]
pub(crate) struct Watched<T>(Mutex<(T, Signal)>);

impl<T> Watched<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new((value, Signal::new())))
    }

    pub(crate) fn changed(&self) -> Signal {
        self.0.lock().1.clone()
    }

    /// Shows the value without copying it, and the signal of its next change.
    pub(crate) fn look<R>(&self, look: impl FnOnce(&T, &Signal) -> R) -> R {
        let (value, changed) = &*self.0.lock();
        look(value, changed)
    }

    /// Wakes the readers if `edit` returns `true`.
    pub(crate) fn edit(&self, edit: impl FnOnce(&mut T) -> bool) {
        self.edit_quietly(edit).wake();
    }

    fn edit_quietly(&self, edit: impl FnOnce(&mut T) -> bool) -> Wakes {
        let (value, changed) = &mut *self.0.lock();
        if edit(value) { Wakes::of(&std::mem::take(changed)) } else { Wakes::default() }
    }
}

impl<T: Clone + PartialEq> Watched<T> {
    pub(crate) fn peek(&self) -> T {
        self.0.lock().0.clone()
    }

    /// `watch` fires when the value differs.
    pub(crate) fn read(&self, watch: &WatchSet) -> T {
        let (value, changed) = self.0.lock().clone();
        watch.add_signal(&changed);
        value
    }

    /// An equal value is dropped, so that readers go on sharing the one that they have.
    pub(crate) fn set(&self, value: T) {
        self.edit(|stored| {
            let differs = *stored != value;
            if differs {
                *stored = value;
            }
            differs
        });
    }

    /// If the value then differs, the result wakes the readers, once the caller's locks are released.
    pub(crate) fn update(&self, edit: impl FnOnce(&mut T)) -> Wakes {
        self.edit_quietly(|value| {
            let before = value.clone();
            edit(value);
            *value != before
        })
    }
}
