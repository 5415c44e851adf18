//! A commit as a feed's reader gets it, and rebuilding its snapshot if that was let go.

use std::fmt;
use std::sync::{Arc, OnceLock};

use watchpost_internals::sync::Mutex;

use super::changes::Changes;
use crate::change::{Change, Direction};
use crate::draft::Draft;
use crate::handle::Table;
use crate::handle::sealed::Identified;
use crate::key::Key;
use crate::snapshot::Snapshot;
use crate::state::{Schema, State};

/// One commit's net changes, and the state that it led to.
#[derive(Clone)]
pub struct Commit {
    pub(super) changes: Arc<Changes>,
    result: Outcome,
}

#[derive(Clone)]
enum Outcome {
    Kept(Snapshot),
    /// The commit's place in a backlog, and its snapshot once that has been asked for.
    Rebuilt(Arc<Backlog>, usize, OnceLock<Snapshot>),
}

/// A run of commits, with the snapshot of one of them. Any other's is reached by undoing or redoing
/// the commits between, so a reader that goes in order pays for each commit twice in all.
pub(super) struct Backlog {
    schema: Arc<Schema>,
    commits: Vec<Arc<Changes>>,
    reached: Mutex<(usize, Snapshot)>,
}

impl Commit {
    pub(super) fn new(changes: Arc<Changes>, snapshot: Snapshot) -> Self {
        Self { changes, result: Outcome::Kept(snapshot) }
    }

    /// The store as this commit left it.
    ///
    /// A feed keeps the snapshots of its newest few commits only. That of an older commit is rebuilt
    /// here from the changes, so a reader that is behind catches up sooner if it does not ask.
    pub fn snapshot(&self) -> &Snapshot {
        match &self.result {
            Outcome::Kept(snapshot) => snapshot,
            Outcome::Rebuilt(backlog, at, snapshot) => {
                snapshot.get_or_init(|| backlog.rebuild(*at))
            }
        }
    }

    /// One change for each row of `table` that differs, in the order they were first written. Those
    /// of a derived table are by primary key.
    ///
    /// # Panics
    ///
    /// If the table was not given to the store's builder.
    #[track_caller]
    pub fn changes<R: 'static, K: Key>(&self, table: &Table<R, K>) -> &[Change<R>] {
        let schema = match &self.result {
            Outcome::Kept(snapshot) => &snapshot.0.schema,
            Outcome::Rebuilt(backlog, ..) => &backlog.schema,
        };
        self.changes.of(schema.expect_place(table.identity()).table)
    }
}

impl Backlog {
    /// `next` is the commit that follows these, which still has its snapshot.
    pub(super) fn new(mut commits: Vec<Arc<Changes>>, next: (Arc<Changes>, Snapshot)) -> Arc<Self> {
        let (schema, reached) = (Arc::clone(&next.1.0.schema), Mutex::new((commits.len(), next.1)));
        commits.push(next.0);
        Arc::new(Self { schema, commits, reached })
    }

    /// Whether it has a commit to give at this place. The last is still in the feed's queue.
    pub(super) fn has(&self, at: usize) -> bool {
        at + 1 < self.commits.len()
    }

    pub(super) fn commit(self: &Arc<Self>, at: usize) -> Commit {
        let changes = Arc::clone(&self.commits[at]);
        Commit { changes, result: Outcome::Rebuilt(Arc::clone(self), at, OnceLock::new()) }
    }

    fn rebuild(&self, at: usize) -> Snapshot {
        let (from, start) = self.reached.lock().clone();
        let revision = self.commits[at].revision;
        // Rows may come back in other slots, by which derived rows' reads are filed.
        let mut draft =
            Draft::new(State { revision, dependencies: None, ..State::clone(&start.0) });
        let between = self.commits[from.min(at) + 1..=from.max(at)].iter();
        if at < from {
            between.rev().for_each(|commit| commit.replay(&mut draft, Direction::Undo));
        } else {
            between.for_each(|commit| commit.replay(&mut draft, Direction::Redo));
        }
        draft.for_each_own_table(|table| table.seal(revision));
        let snapshot = Snapshot(Arc::new(draft.state));
        let _passed = std::mem::replace(&mut *self.reached.lock(), (at, snapshot.clone()));
        snapshot
    }
}

impl fmt::Debug for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Commit").field("changes", &self.changes.len()).finish_non_exhaustive()
    }
}
