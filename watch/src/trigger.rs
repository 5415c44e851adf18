//! The part of a set that stores and signals point at: whether it fired, and whom to wake.

use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::{mem, panic, thread};

use slab::Slab;
use smallvec::SmallVec;

use crate::sync::Mutex;

/// What fired a trigger. The numbers are slots in its set.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Read(usize),
    Signal(usize),
    Abandoned,
}

/// Its lock is the innermost: nothing else is locked, and no waker runs, while it is held.
pub(crate) struct Trigger {
    /// Rises with age, so that the watchers of one key wake oldest first.
    pub(crate) id: u64,
    state: Mutex<State>,
}

enum State {
    Waiting(Slab<Waker>),
    Fired(Cause),
}

impl Trigger {
    pub(crate) fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            state: Mutex::new(State::Waiting(Slab::new())),
        }
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        match *self.state.lock() {
            State::Waiting(_) => None,
            State::Fired(cause) => Some(cause),
        }
    }

    /// Returns whether this call was the one that fired it.
    pub(crate) fn fire(&self, cause: Cause, wakeups: &mut Wakeups) -> bool {
        let mut state = self.state.lock();
        let State::Waiting(wakers) = &mut *state else {
            return false;
        };
        wakeups.0.extend(wakers.drain());
        *state = State::Fired(cause);
        true
    }

    /// Keeps `waker` under `key`, unless the trigger has fired.
    pub(crate) fn listen(&self, key: &mut Option<usize>, waker: &Waker) -> Option<Cause> {
        let mut waker = waker.clone();
        let mut state = self.state.lock();
        match (&mut *state, *key) {
            (State::Fired(cause), _) => return Some(*cause),
            (State::Waiting(wakers), Some(key)) => mem::swap(&mut wakers[key], &mut waker),
            (State::Waiting(wakers), None) => {
                if wakers.capacity() == 0 {
                    // Most sets have one waiter, and the slab would make room for four.
                    wakers.reserve_exact(1);
                }
                *key = Some(wakers.insert(waker));
            }
        }
        None
    }

    /// Takes back the waker under `key`, for the caller to drop outside the lock.
    pub(crate) fn unlisten(&self, key: usize) -> Option<Waker> {
        match &mut *self.state.lock() {
            State::Waiting(wakers) => wakers.try_remove(key),
            State::Fired(_) => None,
        }
    }

    pub(crate) fn reset(&self) {
        let _old = mem::replace(&mut *self.state.lock(), State::Waiting(Slab::new()));
    }
}

/// Wakers that are called when this is dropped, which its owner does after releasing its locks.
#[derive(Debug, Default)]
#[must_use = "dropping this wakes the waiters, so keep it until the locks are released"]
pub struct Wakeups(SmallVec<[Waker; 2]>);

impl Drop for Wakeups {
    /// Calls every waker even if some panic. The first panic then goes on, unless that would abort.
    fn drop(&mut self) {
        let mut first_panic = None;
        for waker in self.0.drain(..) {
            if let Err(panic) = panic::catch_unwind(|| waker.wake()) {
                first_panic.get_or_insert(panic);
            }
        }
        if let Some(panic) = first_panic
            && !thread::panicking()
        {
            panic::resume_unwind(panic);
        }
    }
}
