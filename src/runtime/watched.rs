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

    /// `watch` fires when the value differs.
    pub(crate) fn read(&self, watch: &WatchSet) -> T {
        let (value, changed) = self.0.lock().clone();
        watch.add_signal(&changed);
        value
    }

    pub(crate) fn set(&self, value: T) {
        self.update(|stored| *stored = value);
    }

    pub(crate) fn update<R>(&self, edit: impl FnOnce(&mut T) -> R) -> R {
        let mut stored = self.0.lock();
        let before = stored.0.clone();
        let outcome = edit(&mut stored.0);
        let changed = (stored.0 != before).then(|| std::mem::take(&mut stored.1));
        drop(stored);
        changed.inspect(Signal::fire);
        outcome
    }

    /// Waits until `pick` finds something.
    pub(crate) async fn until<R>(&self, mut pick: impl FnMut(T) -> Option<R>) -> R {
        loop {
            let watch = WatchSet::new();
            if let Some(found) = pick(self.read(&watch)) {
                return found;
            }
            watch.changed().await;
        }
    }
}
