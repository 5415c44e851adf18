//! Time, and the types through which background jobs call your code.
//!
//! The library needs no async runtime: two threads of its own run every background job, and one
//! fires every [`Timer`]. All time comes from the catalog's [`Clock`], so a test can set it with a
//! [`ManualClock`]. Traits that you implement return a [`BoxFuture`] or a source of [`Updates`].
//!
//! A panic in your code, or a waker of yours, is logged and treated as a failure of that call.

mod backoff;
mod error;
mod panics;
mod pool;
mod random;
mod updates;
mod wakes;
mod watched;
mod workers;

pub(crate) use backoff::Backoff;
pub use error::SourceError;
pub(crate) use panics::{catch_panic, catch_panic_in, restart_on_panic};
// For this workspace's server. Any release may change them.
#[doc(hidden)]
pub use pool::{Member, Pool};
pub(crate) use random::random_uuid;
pub(crate) use updates::follow;
pub use updates::{BoxFuture, Updates};
pub(crate) use wakes::{Turn, Turns, Wakes};
pub(crate) use watched::Watched;
pub use watchpost_store::{Clock, ManualClock, Timer};
pub(crate) use workers::{Job, spawn, spawn_tracked};
