//! The pointer to a store's newest version. A model checker swaps in one that it can schedule.

use std::sync::Arc;

use crate::state::State;

/// Empty once the store is dropped.
#[derive(Default)]
pub(crate) struct Current(
    #[cfg(not(shuttle))] arc_swap::ArcSwapOption<State>,
    #[cfg(shuttle)] watchpost_internals::sync::Mutex<Option<Arc<State>>>,
);

#[cfg(not(shuttle))]
impl Current {
    #[inline]
    pub(crate) fn load(&self) -> Option<Arc<State>> {
        self.0.load_full()
    }

    pub(crate) fn swap(&self, next: Option<Arc<State>>) -> Option<Arc<State>> {
        self.0.swap(next)
    }
}

#[cfg(shuttle)]
impl Current {
    pub(crate) fn load(&self) -> Option<Arc<State>> {
        self.0.lock().clone()
    }

    pub(crate) fn swap(&self, next: Option<Arc<State>>) -> Option<Arc<State>> {
        std::mem::replace(&mut *self.0.lock(), next)
    }
}
