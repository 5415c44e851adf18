//! The worker pool, and time, which everything takes from a [`Clock`] so that tests can set it.

mod backoff;
mod clock;
mod pool;
mod updates;
mod watched;

pub(crate) use backoff::Backoff;
pub use clock::{Clock, ManualClock, Timer};
pub(crate) use pool::{Job, spawn, spawn_tracked};
pub(crate) use updates::follow;
pub use updates::{BoxFuture, SourceError, Updates};
pub(crate) use watched::Watched;
