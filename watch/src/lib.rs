//! Watch sets: wait until something that you read has changed.
//!
//! A [`WatchSet`] collects the reads made through a watching view of a `watchpost-store`
//! snapshot, and any [`Signal`]s that you add. You can then block on it, await it, or put it in
//! a `crossbeam_channel::select!`. It tells you why it woke with a [`Fired`].
//!
//! ```
//! use watchpost_watch::{Fired, Signal, WatchSet};
//!
//! let shutdown = Signal::new();
//! let watch = WatchSet::new();
//! watch.add_signal(&shutdown);
//!
//! std::thread::scope(|scope| {
//!     scope.spawn(|| shutdown.fire());
//!     assert_eq!(watch.wait(), Fired::Signal(shutdown.clone()));
//! });
//! ```
//!
//! `watchpost-store` re-exports everything here, so most programs need not name this crate.

mod fired;
mod key_bytes;
mod prefetch;
mod reads;
mod registry;
mod set;
mod signal;
mod source;
mod span;
mod sync;
mod trigger;
mod waiter;

pub use fired::{ChangedRead, Fired};
pub use set::WatchSet;
pub use signal::Signal;
pub use waiter::{Changed, Selectable};

/// What `watchpost-store` needs from this crate. It may change in any release.
#[doc(hidden)]
pub mod hook {
    pub use crate::key_bytes::KeyBytes;
    pub use crate::prefetch::{LOOK_AHEAD, prefetch, prefetch_all, prefetch_at};
    pub use crate::registry::{IndexName, Registry, RegistryStats, Touched};
    pub use crate::set::{narrow, record};
    pub use crate::source::{Source, Tally, Version};
    pub use crate::span::{End, Range, Span, Used, UsedEnd};
    pub use crate::sync::{Mutex, MutexGuard, ThreadId, thread_id};
    pub use crate::trigger::Wakeups;
}
