//! Putting saved contents in a store, so that no revision comes to stand for two writes.
//!
//! Revisions may be held from three sources: the running store, the saved one, and whatever the
//! saved one went on to do after the save.

use std::fmt;
use std::time::{Duration, SystemTime};

use super::contents::Contents;
use super::error::SaveErrorKind;
use crate::handle::Table;
use crate::handle::sealed::Identified;
use crate::key::Key;
use crate::readiness::AWAITED;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::stored::Stored;
use crate::txn::Txn;

/// A replace that takes saved contents. Until it has written something, it takes no revision, so a
/// refused file does not cost the next one its own.
pub struct Loading<'a> {
    txn: Txn<'a>,
    revisions: Renumbering,
}

/// Decides each loaded row's revision.
pub(super) struct Renumbering {
    replaced: Snapshot,
    /// The running store may have used the revisions up to this one.
    given_out: u64,
    /// No revision above this one has been used anywhere.
    last: u64,
}

impl<'a> Loading<'a> {
    /// Waits for the writer's lock.
    #[track_caller]
    pub fn begin(store: &'a Store) -> Self {
        let txn = store.emptied();
        let (replaced, last) = (store.read(), txn.revisions().last());
        let given_out = replaced.0.declarations().given_out(last);
        let last = last.max(revision_by_clock());
        Self { txn, revisions: Renumbering { replaced, given_out, last } }
    }

    /// The highest revision that a user of the store can have been given.
    pub fn given_out(&self) -> u64 {
        self.revisions.given_out
    }

    /// For a host to write its own tables.
    pub fn txn(&mut self) -> &mut Txn<'a> {
        self.txn.revisions().skip_to(self.revisions.last);
        &mut self.txn
    }

    /// Puts the contents in, and gives the transaction to commit.
    pub fn fill(mut self, contents: Contents) -> Result<Txn<'a>, SaveErrorKind> {
        let (Contents { tables, summary }, revisions) = (contents, &mut self.revisions);
        revisions.last = revisions.last.max(summary.revision).max(self.txn.revisions().last());
        tables.into_iter().try_for_each(|rows| rows.put(&mut self.txn, revisions))?;

        self.txn().await_every_source();
        let state = &self.revisions.replaced.0;
        for &(table, source) in &state.schema.definition.awaited {
            let name = state.tables[table].name();
            if !state.is_transient(table)
                && summary.ready.iter().any(|it| it.0 == name && it.1 == source)
            {
                let heard = self.txn.delete(&AWAITED, (table, source));
                heard.expect("a store that awaits a source has this table");
            }
        }
        Ok(self.txn)
    }
}

impl Renumbering {
    /// A row keeps its revision if that is new to the running store, or is the row's there too.
    /// Otherwise it may have meant another write, or have gone stale, and must not match again.
    pub(super) fn stamp<R, K: Key>(&mut self, table: &Table<R, K>, row: Stored<R>) -> Stored<R>
    where
        R: Clone + PartialEq + 'static,
    {
        if row.revision().0 > self.given_out {
            return row;
        }
        let state = &self.replaced.0;
        match state.table::<R>(state.number_of(table.identity())).find_primary(row.key()) {
            Some((_, held)) if held.revision() == row.revision() && *held == row => held.clone(),
            _ => {
                self.last += 1;
                Stored::new(row.key().clone(), self.last, R::clone(&row))
            }
        }
    }
}

/// Above every revision that any store has reached by now, which is all that can be known of those
/// given out after a save. It gains ten a microsecond, faster than a store writes rows, and is
/// below 2^53, where JSON's numbers are exact, until 2053.
fn revision_by_clock() -> u64 {
    const START_OF_2025: Duration = Duration::from_secs(1_735_689_600);
    let elapsed = (SystemTime::UNIX_EPOCH + START_OF_2025).elapsed().unwrap_or_default();
    (elapsed.as_nanos() / 100) as u64
}

impl fmt::Debug for Loading<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loading").finish_non_exhaustive()
    }
}
