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
mod reads;
mod recording;
mod registry;
mod set;
mod signal;
mod trigger;
mod version;
mod waiter;

pub use fired::{ChangedRead, Fired};
pub use set::WatchSet;
pub use signal::Signal;
pub use waiter::{Changed, Selectable};

/// How a store records reads in a set, and fires them. It is for `watchpost-store`, and may change
/// in any release.
#[doc(hidden)]
pub mod for_stores {
    pub use crate::recording::{ReadNumber, Recorder};
    pub use crate::registry::{IndexName, Registry, Touched, Written};
    pub use crate::version::{Version, WatchedStore};
}
