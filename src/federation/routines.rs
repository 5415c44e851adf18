//! Background jobs that run for as long as a server leads.

use std::collections::HashMap;
use std::fmt;

use parking_lot::Mutex;
use watchpost_store::Signal;

use crate::runtime::{BoxFuture, Job, spawn_tracked};

/// Jobs that are started and stopped by name, on the library's worker threads. Dropping it stops
/// them all.
///
/// A job is stopped by dropping its future, so it ends at whichever wait it is in. It must not
/// block its thread.
///
/// ```
/// use watchpost::WatchSet;
/// use watchpost::federation::Routines;
///
/// let routines = Routines::new();
/// routines.start("sweep", std::future::pending());
/// assert!(routines.is_running("sweep"));
///
/// let stopped = WatchSet::new();
/// stopped.add_signal(&routines.stop("sweep"));
/// stopped.wait();
/// ```
#[derive(Default)]
#[must_use = "dropping it stops every routine"]
pub struct Routines(Mutex<HashMap<String, (Job, Signal)>>);

impl Routines {
    /// None running.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts `routine`, unless one of this name is running. The signal fires when the one that
    /// runs has ended. One that ends by itself is not started again.
    pub fn start(&self, name: &str, routine: impl Future<Output = ()> + Send + 'static) -> Signal {
        self.start_boxed(name, Box::pin(routine))
    }

    fn start_boxed(&self, name: &str, routine: BoxFuture<'static, ()>) -> Signal {
        let mut running = self.0.lock();
        running.retain(|_, (_, done)| !done.is_fired());
        if let Some((_, done)) = running.get(name) {
            return done.clone();
        }
        let label = name.to_owned();
        let (job, done) = spawn_tracked(async move {
            routine.await;
            tracing::debug!(routine = ?label, "a leader routine has ended");
        });
        running.insert(name.to_owned(), (job, done.clone()));
        done
    }

    /// Stops a routine. The signal fires once it is gone, and has already if there was none. The
    /// name can be started again at once.
    pub fn stop(&self, name: &str) -> Signal {
        let stopped = self.0.lock().remove(name);
        stopped.map(|(_, done)| done).unwrap_or_else(|| {
            let done = Signal::new();
            done.fire();
            done
        })
    }

    /// Stops every routine, and gives a signal for each.
    pub fn stop_all(&self) -> Vec<Signal> {
        let stopped = std::mem::take(&mut *self.0.lock());
        stopped.into_values().map(|(_, done)| done).collect()
    }

    /// Whether a routine of this name has been started, and has neither ended nor been stopped.
    pub fn is_running(&self, name: &str) -> bool {
        self.0.lock().get(name).is_some_and(|(_, done)| !done.is_fired())
    }
}

impl fmt::Debug for Routines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.lock().keys()).finish()
    }
}
