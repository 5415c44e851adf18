//! Followers: one table's changes, for a reader that goes at its own pace.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;

use crate::change::{Change, changes_between};
use crate::error::Closed;
use crate::handle::Identity;
use crate::receive::{self, Attempt, Name, Receiving};
use crate::slots::Slots;
use crate::snapshot::Snapshot;
use crate::store::Shared;
use crate::view::View;

/// Tells how one table has changed since it last told. Made by [`Store::follow`](crate::Store::follow).
///
/// It first gives every row as an insert, even if there are none. From then on it gives one change
/// for each row that differs, deletes included, by primary key. It has no queue, so it cannot fall
/// behind, and a replace is one more set of changes. It keeps the rows that it last saw in memory,
/// and costs writers nothing unless it is waiting.
///
/// It is a [`Stream`] of what [`recv_async`](Self::recv_async) gives, which ends with the store.
///
/// ```
/// use watchpost_store::{Store, Table};
///
/// static PORTS: Table<u16, u16> = Table::new("ports", |port| *port);
///
/// let store = Store::builder().table(&PORTS).build()?;
/// let mut follower = store.follow(&PORTS);
/// let mut txn = store.write();
/// txn.sync(&PORTS, [80, 443])?;
/// txn.commit();
/// assert_eq!(follower.recv()?.len(), 2);
///
/// for ports in [[22, 80], [80, 8443]] {
///     let mut txn = store.write();
///     txn.sync(&PORTS, ports)?;
///     txn.commit();
/// }
/// let changes = Vec::from_iter(follower.recv()?.iter().map(|it| (**it.row(), it.is_deleted())));
/// assert_eq!(changes, [(443, true), (8443, false)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Follower<R> {
    shared: Arc<Shared>,
    table: &'static Identity,
    seen: Option<Slots<R>>,
    name: Name,
    receiving: Receiving,
}

/// Changes, and the snapshot that they lead to.
type Reached<R> = (Vec<Change<R>>, Snapshot);

impl<R: PartialEq + 'static> Follower<R> {
    pub(crate) fn new(shared: Arc<Shared>, table: &'static Identity) -> Self {
        Self { shared, table, seen: None, name: None, receiving: Receiving::default() }
    }

    /// Gives the follower a name in [`Store::waiters`](crate::Store::waiters).
    #[must_use]
    pub fn named(self, name: impl Into<Arc<str>>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Blocks until the table differs from what this follower last saw.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn recv(&mut self) -> Result<Vec<Change<R>>, Closed> {
        Ok(self.recv_with_snapshot()?.0)
    }

    /// As [`recv`](Self::recv), but gives `None` after `timeout`, which may be zero.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Vec<Change<R>>>, Closed> {
        Ok(receive::block_for(timeout, || self.attempt())?.map(|(changes, _)| changes))
    }

    /// As [`recv`](Self::recv), but awaits. Dropping the future loses nothing.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub async fn recv_async(&mut self) -> Result<Vec<Change<R>>, Closed> {
        Ok(self.recv_with_snapshot_async().await?.0)
    }

    /// As [`recv`](Self::recv), with the snapshot that the changes lead to.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub fn recv_with_snapshot(&mut self) -> Result<(Vec<Change<R>>, Snapshot), Closed> {
        receive::block(|| self.attempt())
    }

    /// As [`recv_async`](Self::recv_async), with the snapshot that the changes lead to.
    ///
    /// # Errors
    ///
    /// If the store was dropped.
    pub async fn recv_with_snapshot_async(&mut self) -> Result<(Vec<Change<R>>, Snapshot), Closed> {
        let mut budget = std::mem::take(&mut self.receiving.budget);
        let result = receive::wait(&mut budget, || self.attempt()).await;
        self.receiving.budget = budget;
        result
    }

    /// Moves on to the version behind `view`, without waiting, and gives what differs there.
    ///
    /// A watching view records a read of the whole table. So several followers can reach the same
    /// snapshot, and then wait on one set.
    #[track_caller]
    pub fn advance(&mut self, view: View<'_, '_>) -> Vec<Change<R>> {
        let rows = view.whole_table(self.table);
        let changes = changes_between(self.seen.as_ref().unwrap_or(&Slots::new()), rows);
        self.seen = Some(rows.clone());
        changes
    }

    fn attempt(&mut self) -> Result<Attempt<Reached<R>>, Closed> {
        let (snapshot, watch) = (self.shared.newest()?, receive::set_named(self.name.as_ref()));
        let is_first = self.seen.is_none();
        let changes = self.advance(snapshot.watching(&watch));
        Ok(if is_first || !changes.is_empty() {
            Attempt::Ready((changes, snapshot))
        } else {
            Attempt::after_set(watch, None)
        })
    }
}

impl<R: PartialEq + 'static> Stream for Follower<R> {
    type Item = Vec<Change<R>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut receiving = std::mem::take(&mut self.receiving);
        let next = receiving.poll(context, || self.attempt());
        self.receiving = receiving;
        next.map(|next| Some(next.ok()?.0))
    }
}

/// Its rows are all behind pointers.
impl<R> Unpin for Follower<R> {}

impl<R: PartialEq + 'static> Clone for Follower<R> {
    /// Another follower, which has seen what this one has.
    fn clone(&self) -> Self {
        Self {
            seen: self.seen.clone(),
            name: self.name.clone(),
            ..Self::new(Arc::clone(&self.shared), self.table)
        }
    }
}

impl<R> fmt::Debug for Follower<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Follower").field(self.table).finish()
    }
}
