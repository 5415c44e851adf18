//! An in-memory MVCC store whose readers wake when, and only when, something they read changes.
//!
//! Declare [`Table`]s and [`Index`]es as statics, build a [`Store`], write in a [`Txn`], and read
//! a [`Snapshot`] through a [`View`]. A view made by [`Snapshot::watching`] records every read in
//! a [`WatchSet`].
//!
//! ```
//! use watchpost_store::{Index, Store, Table, WatchSet};
//!
//! #[derive(PartialEq)]
//! struct Task {
//!     id: u32,
//!     owner: String,
//! }
//!
//! static TASKS: Table<Task, u32> = Table::new("tasks", |task| task.id);
//! static BY_OWNER: Index<Task, String> = Index::new(&TASKS, "owner", |task| &task.owner);
//!
//! let store = Store::builder().table(&TASKS).index(&BY_OWNER).build()?;
//!
//! let watch = WatchSet::new();
//! assert_eq!(store.read().watching(&watch).list(&BY_OWNER, "ida").count(), 0);
//!
//! let mut txn = store.write();
//! txn.put(&TASKS, Task { id: 1, owner: "omar".into() })?;
//! txn.commit();
//! assert!(watch.fired().is_none());
//!
//! let mut txn = store.write();
//! txn.put(&TASKS, Task { id: 1, owner: "ida".into() })?;
//! txn.commit();
//! watch.wait(); // Or `wait_timeout`, or `changed().await`.
//! assert_eq!(store.read().view().list(&BY_OWNER, "ida").count(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Share one self-updating result among readers | [`Store::live`] |
//! | Keep a join or a sum true in every snapshot | [`StoreBuilder::derive`] |
//! | Reconcile each row with the outside world | [`Store::work_queue`] |
//! | Hear what has changed in a table, at your own pace | [`Store::follow`], [`Snapshot::changes_since`] |
//! | See every change, in commit order | [`Store::feed`] |
//! | Mirror a list from elsewhere | [`Txn::sync`], [`StoreBuilder::awaits`] |
//! | Plan on a private copy | [`Snapshot::fork`], [`Snapshot::fork_watching`] |
//! | Swap in a whole new state | [`Store::replace`] |
//! | Save to a file, and load it | `StoreBuilder::saved_table`, with the feature `save` |
//! | Page through an index | [`Cursor`] |
//! | Write from a task | [`Store::write_async`] |
//! | See who is waiting, and on what | [`Store::waiters`], [`Store::writer_stats`], [`Snapshot::inspect`] |
//! | Index by a type of your own | [`Key`] |
//!
//! # Rows
//!
//! A row is any `PartialEq + Send + Sync + 'static` type. Writing a row that equals the stored
//! one is no change, so equality must cover every field that readers care about, and a row
//! with a NaN always counts as changed. Key functions must give the same keys for a row every time,
//! which rules out keys behind interior mutability.

// What the docs show is a promise, so it must be meant and able to grow.
#![warn(
    unreachable_pub,
    clippy::exhaustive_enums,
    clippy::exhaustive_structs,
    clippy::missing_errors_doc,
    clippy::return_self_not_must_use
)]

mod builder;
mod change;
mod clock;
mod current;
mod cursor;
mod derive;
mod draft;
mod error;
mod feed;
mod follower;
mod handle;
mod hints;
mod inspect;
mod journal;
mod key;
mod layout;
mod live;
mod map;
mod pace;
mod queue;
mod readiness;
mod receive;
mod rows;
#[cfg(feature = "save")]
mod save;
mod scan;
mod slots;
mod snapshot;
mod state;
mod store;
mod stored;
mod table;
mod tracking;
mod txn;
mod view;
mod writer_lock;

pub use builder::StoreBuilder;
pub use change::Change;
pub use clock::{Clock, ManualClock, Timer};
pub use cursor::{Cursor, CursorError};
pub use error::{BuildError, Closed, FeedError, WriteError};
pub use feed::{Commit, Feed};
pub use follower::Follower;
pub use handle::{Index, Keys, Secondary, Source, Table, Unique, UniqueIndex};
pub use inspect::{InspectError, Stats, TableStats, Waiter, WriterStats};
pub use key::{Bounds, Encoder, Folded, Items, Key, Leading, List, Prefix, TextKey};
pub use live::Live;
pub use pace::Pace;
pub use queue::{Failure, Job, Pause, QueueStatus, WorkQueue};
pub use rows::{Rows, StoredRows};
#[cfg(feature = "save")]
#[doc(hidden)]
pub use save::for_hosts;
#[cfg(feature = "save")]
pub use save::{SaveError, SaveErrorKind};
pub use snapshot::Snapshot;
pub use store::Store;
pub use stored::{Revision, Stored};
pub use txn::{Synced, Txn};
pub use view::View;
pub use watchpost_watch::{Changed, ChangedRead, Fired, Selectable, Signal, WatchSet};
