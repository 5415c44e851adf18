//! The locks that every module uses, so that a model checker can swap in its own.

#[cfg(shuttle)]
pub use checked::*;
#[cfg(not(shuttle))]
pub use real::*;

#[cfg(not(shuttle))]
mod real {
    use std::time::Instant;

    pub use parking_lot::{Mutex, MutexGuard};
    pub use std::thread::ThreadId;

    /// Identifies the calling thread.
    pub fn thread_id() -> ThreadId {
        std::thread::current().id()
    }

    /// Hands the lock to a thread that waits for it, so that a loop of short holds starves nobody.
    pub fn unlock_fair<T>(guard: MutexGuard<'_, T>) {
        MutexGuard::unlock_fair(guard);
    }

    /// A flag that one thread sleeps on until another raises it.
    #[derive(Default)]
    pub struct Latch {
        raised: Mutex<bool>,
        changed: parking_lot::Condvar,
    }

    impl Latch {
        pub fn raise(&self) {
            *self.raised.lock() = true;
            self.changed.notify_one();
        }

        pub fn wait(&self, deadline: Option<Instant>) {
            let mut raised = self.raised.lock();
            match deadline {
                None => self.changed.wait_while(&mut raised, |raised| !*raised),
                Some(at) => {
                    self.changed.wait_while_until(&mut raised, |raised| !*raised, at);
                }
            }
        }
    }
}

#[cfg(shuttle)]
mod checked {
    use std::sync::PoisonError;
    use std::time::Instant;

    pub use shuttle::sync::MutexGuard;
    pub use shuttle::thread::ThreadId;

    /// Identifies the calling thread.
    pub fn thread_id() -> ThreadId {
        shuttle::thread::current().id()
    }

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

        /// Reaches the value without locking.
        pub fn get_mut(&mut self) -> &mut T {
            self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
        }
    }

    #[derive(Default)]
    pub struct Latch {
        raised: Mutex<bool>,
        changed: shuttle::sync::Condvar,
    }

    impl Latch {
        pub fn raise(&self) {
            *self.raised.lock() = true;
            self.changed.notify_one();
        }

        /// Shuttle has no time, so any deadline passes whenever the scheduler next picks this thread.
        pub fn wait(&self, deadline: Option<Instant>) {
            match deadline {
                None => drop(self.changed.wait_while(self.raised.lock(), |raised| !*raised)),
                Some(_) => shuttle::thread::yield_now(),
            }
        }
    }
}
