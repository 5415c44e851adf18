//! The locks that every module uses, so that a model checker can swap in its own.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

#[cfg(shuttle)]
pub use self::checked::*;
#[cfg(not(shuttle))]
pub use self::real::*;

/// Runs a future on this thread, and gives `None` if `deadline` comes first.
pub fn block_on<F: Future>(future: F, deadline: Option<Instant>) -> Option<F::Output> {
    let latch = Arc::new(Latch::default());
    let waker = Waker::from(Arc::clone(&latch));
    let (mut future, mut is_late) = (pin!(future), false);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return Some(output),
            Poll::Pending if is_late => return None,
            Poll::Pending => is_late = !latch.wait(deadline),
        }
    }
}

impl Wake for Latch {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}

#[cfg(not(shuttle))]
mod real {
    use std::time::Instant;

    pub use parking_lot::{Mutex, MutexGuard};
    pub use std::sync::atomic::{AtomicBool, AtomicU64};
    pub use std::thread_local;

    /// A number above 0 that no other running thread has.
    #[inline]
    pub fn thread_id() -> usize {
        thread_local!(static ANCHOR: u8 = const { 0 });
        ANCHOR.with(|anchor| std::ptr::from_ref(anchor).addr())
    }

    /// Hands the lock to a thread that waits for it, so that a loop of short holds starves nobody.
    pub fn unlock_fair<T>(guard: MutexGuard<'_, T>) {
        MutexGuard::unlock_fair(guard);
    }

    /// A flag that one thread sleeps on until another raises it.
    #[derive(Default)]
    pub(super) struct Latch {
        raised: Mutex<bool>,
        changed: parking_lot::Condvar,
    }

    impl Latch {
        pub(super) fn raise(&self) {
            *self.raised.lock() = true;
            self.changed.notify_one();
        }

        /// Lowers the flag again, and returns whether it had been raised.
        pub(super) fn wait(&self, deadline: Option<Instant>) -> bool {
            let mut raised = self.raised.lock();
            match deadline {
                None => self.changed.wait_while(&mut raised, |raised| !*raised),
                Some(at) => _ = self.changed.wait_while_until(&mut raised, |raised| !*raised, at),
            }
            std::mem::take(&mut *raised)
        }
    }
}

#[cfg(shuttle)]
mod checked {
    use std::sync::{PoisonError, TryLockError};
    use std::time::Instant;

    pub use shuttle::sync::MutexGuard;
    pub use shuttle::sync::atomic::{AtomicBool, AtomicU64};
    pub use shuttle::thread_local;

    /// A number above 0 that no other running thread has.
    pub fn thread_id() -> usize {
        usize::from(shuttle::thread::current().id()) + 1
    }

    /// Shuttle already tries every order.
    pub fn unlock_fair<T>(guard: MutexGuard<'_, T>) {
        drop(guard);
    }

    /// Shuttle's mutex, without poisoning.
    #[derive(Debug, Default)]
    pub struct Mutex<T>(shuttle::sync::Mutex<T>);

    impl<T> Mutex<T> {
        /// Wraps a value.
        pub fn new(value: T) -> Self {
            Self(shuttle::sync::Mutex::new(value))
        }

        /// Takes the lock.
        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap_or_else(PoisonError::into_inner)
        }

        /// Takes the lock if it is free.
        pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            match self.0.try_lock() {
                Ok(guard) => Some(guard),
                Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) => None,
            }
        }

        /// Reaches the value without locking.
        pub fn get_mut(&mut self) -> &mut T {
            self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
        }
    }

    #[derive(Default)]
    pub(super) struct Latch {
        raised: Mutex<bool>,
        changed: shuttle::sync::Condvar,
    }

    impl Latch {
        pub(super) fn raise(&self) {
            *self.raised.lock() = true;
            self.changed.notify_one();
        }

        /// Shuttle has no time, so any deadline passes whenever the scheduler next picks this thread.
        pub(super) fn wait(&self, deadline: Option<Instant>) -> bool {
            if deadline.is_some() {
                shuttle::thread::yield_now();
                return false;
            }
            let raised = self.changed.wait_while(self.raised.lock(), |raised| !*raised);
            std::mem::take(&mut *raised.unwrap_or_else(PoisonError::into_inner))
        }
    }
}
