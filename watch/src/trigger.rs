//! The part of a set that stores and signals point at: whether it fired, and whom to wake.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::{mem, panic, thread};

use slab::Slab;
use smallvec::SmallVec;
use watchpost_internals::prefetch::{LOOK_AHEAD, prefetch_line};
use watchpost_internals::sync::Mutex;

/// What fired a trigger. Reads and signals go by their numbers in its set.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Read(u32),
    Signal(usize),
    Abandoned,
}

/// Its lock is the innermost: nothing else is locked, and no waker runs, while it is held.
pub(crate) struct Trigger {
    /// No other trigger has it.
    pub(crate) id: u64,
    /// Boxed to take one word, since most sets have none.
    name: Option<Box<Name>>,
    state: Mutex<State>,
}

struct Name(Arc<str>);

enum State {
    Waiting(Wakers),
    /// A work queue owns the set, and nothing else waits on it.
    Queued(Note),
    Fired(Cause),
}

/// Records that a set has fired, under the lock of whatever fired it, and says whom to wake later.
pub(crate) type Note = Box<dyn FnOnce() -> Option<Waker> + Send>;

/// Most sets have one waiter, whose waker is kept in place.
#[derive(Default)]
struct Wakers {
    first: Option<Waker>,
    others: Option<Box<Slab<Waker>>>,
}

/// Where a waiter's waker is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum WakerKey {
    First,
    Other(usize),
}

impl Wakers {
    fn insert(&mut self, waker: Waker) -> WakerKey {
        if self.first.is_some() {
            return WakerKey::Other(self.others.get_or_insert_default().insert(waker));
        }
        self.first = Some(waker);
        WakerKey::First
    }

    fn remove(&mut self, key: WakerKey) -> Option<Waker> {
        match key {
            WakerKey::First => self.first.take(),
            WakerKey::Other(key) => self.others.as_mut()?.try_remove(key),
        }
    }
}

impl Trigger {
    pub(crate) fn new(name: Option<Arc<str>>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            name: name.map(|name| Box::new(Name(name))),
            state: Mutex::new(State::Waiting(Wakers::default())),
        }
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.name.as_ref().map(|name| &*name.0)
    }

    pub(crate) fn is_awaited(&self) -> bool {
        match &*self.state.lock() {
            State::Waiting(Wakers { first, others }) => {
                first.is_some() || others.as_ref().is_some_and(|others| !others.is_empty())
            }
            State::Queued(_) => true,
            State::Fired(_) => false,
        }
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        match *self.state.lock() {
            State::Waiting(_) | State::Queued(_) => None,
            State::Fired(cause) => Some(cause),
        }
    }

    /// Returns whether this call was the one that fired it.
    pub(crate) fn fire(&self, cause: Cause, wakeups: &mut Wakeups) -> bool {
        let mut state = self.state.lock();
        if matches!(*state, State::Fired(_)) {
            return false;
        }
        let before = mem::replace(&mut *state, State::Fired(cause));
        drop(state);
        match before {
            State::Waiting(Wakers { first, others }) => {
                wakeups.0.extend(first);
                if let Some(mut others) = others {
                    wakeups.0.extend(others.drain());
                }
            }
            State::Queued(note) => wakeups.0.extend(note()),
            State::Fired(_) => {}
        }
        true
    }

    /// Keeps `note` in place of any waker. Returns `false` if the trigger has fired.
    pub(crate) fn keep_note(&self, note: Note) -> bool {
        let mut state = self.state.lock();
        if matches!(*state, State::Fired(_)) {
            return false;
        }
        let wakers = mem::replace(&mut *state, State::Queued(note));
        // A waiter that was leaked has left its waker, which is users' code.
        drop(state);
        drop(wakers);
        true
    }

    /// Keeps `waker` under `key`, unless the trigger has fired.
    pub(crate) fn listen(&self, key: &mut Option<WakerKey>, waker: &Waker) -> Option<Cause> {
        // Wakers are users' code, so they are cloned and dropped outside the lock.
        let waker = waker.clone();
        let _replaced;
        let mut state = self.state.lock();
        let wakers = match &mut *state {
            State::Fired(cause) => return Some(*cause),
            State::Waiting(wakers) => wakers,
            State::Queued(_) => unreachable!("a queue lends out no set that it has armed"),
        };
        _replaced = key.and_then(|key| wakers.remove(key));
        *key = Some(wakers.insert(waker));
        None
    }

    /// Takes back the waker under `key`, for the caller to drop outside the lock.
    pub(crate) fn unlisten(&self, key: WakerKey) -> Option<Waker> {
        match &mut *self.state.lock() {
            State::Waiting(wakers) => wakers.remove(key),
            State::Queued(_) | State::Fired(_) => None,
        }
    }

    pub(crate) fn reset(&self) {
        let _old = mem::replace(&mut *self.state.lock(), State::Waiting(Wakers::default()));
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
        let mut wakers = std::mem::take(&mut self.0).into_iter();
        while let Some(waker) = wakers.next() {
            if let Some(ahead) = wakers.as_slice().get(LOOK_AHEAD) {
                prefetch_line(ahead.data());
            }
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
