//! Lets a live query follow the live queries that it reads, which have no other way to find it.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Weak};

use watchpost_internals::sync::{Mutex, thread_local};
use watchpost_watch::WatchSet;

use crate::receive::Sets;
use crate::snapshot::Snapshot;
use crate::view::View;

/// One run of a live query.
pub(super) struct Run {
    /// The query's address.
    query: usize,
    pub(super) snapshot: Snapshot,
    /// The run that is waiting for this one, on this thread or another.
    outer: Option<Arc<Run>>,
    /// The reads of the live queries that it has read. `None` once it is over.
    inherited: Mutex<Option<Sets>>,
}

/// Code of the user's that is under way, and whose reads are tracked.
enum Running {
    Query(Arc<Run>),
    Derivations,
}

thread_local! {
    /// Each is inside the one before.
    static RUNNING: RefCell<Vec<Running>> = const { RefCell::new(Vec::new()) };
}

fn inside<T>(running: Running, code: impl FnOnce() -> T) -> T {
    RUNNING.with(|all| all.borrow_mut().push(running));
    let value = catch_unwind(AssertUnwindSafe(code));
    let _finished = RUNNING.with(|all| all.borrow_mut().pop());
    value.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Runs a live query on a snapshot, and gives `reads` with those of the live queries that it read.
pub(super) fn run_query<T>(
    query: usize,
    outer: Option<&Arc<Run>>,
    snapshot: &Snapshot,
    reads: WatchSet,
    code: impl FnOnce(View<'_, '_>) -> T,
) -> (T, Sets) {
    let (outer, inherited) = (outer.cloned(), Mutex::new(Some(Sets::new())));
    let run = Arc::new(Run { query, snapshot: snapshot.clone(), outer, inherited });
    let value = inside(Running::Query(Arc::clone(&run)), || code(snapshot.watching(&reads)));
    let mut sets = run.inherited.lock().take().unwrap_or_default();
    sets.sort_unstable_by_key(Arc::as_ptr);
    sets.dedup_by_key(|set| Arc::as_ptr(set));
    sets.push(Arc::new(reads));
    (value, sets)
}

/// Runs the functions of derived tables, which may read no live query.
pub(crate) fn run_derivations(run: impl FnOnce()) {
    inside(Running::Derivations, run);
}

/// The run that made a reader. The reader reports to it from whichever thread it is sent to.
#[derive(Default)]
pub(super) struct Maker(Weak<Run>);

impl Maker {
    /// For a reader that is made now, from one that has this maker.
    pub(super) fn passed_on(&self) -> Self {
        RUNNING.with(|all| match all.borrow().last() {
            Some(Running::Query(run)) => Self(Arc::downgrade(run)),
            _ => Self(self.0.clone()),
        })
    }

    /// The run that is asking for `query`'s result, if one is.
    ///
    /// # Panics
    ///
    /// If the result could not be kept true for whoever is asking.
    pub(super) fn asking_for(&self, query: usize) -> Option<Arc<Run>> {
        let run = RUNNING.with(|all| match all.borrow().last() {
            Some(Running::Query(run)) => Some(Arc::clone(run)),
            Some(Running::Derivations) => {
                panic!(
                    "a derived table's function may not read a live query; read through its view"
                )
            }
            None => self.0.upgrade().filter(|run| run.inherited.lock().is_some()),
        })?;
        assert!(run.queries().all(|it| it != query), "a live query may not read its own result");
        Some(run)
    }
}

/// Which queries are waiting for which others. It is never held while waiting, so the model
/// checker need not know of it.
static WAITS: parking_lot::Mutex<Vec<(usize, usize)>> = parking_lot::Mutex::new(Vec::new());

/// Entries in [`WAITS`], for as long as it is held.
pub(super) struct Waiting(Vec<(usize, usize)>);

impl Run {
    /// Makes this run depend on these reads too.
    pub(super) fn inherit(&self, reads: &Sets) {
        if let Some(inherited) = &mut *self.inherited.lock() {
            inherited.extend(reads.iter().cloned());
        }
    }

    /// Notes that this run waits for another thread's run of `query`. `None` if that one is
    /// waiting for this, so that neither would end.
    pub(super) fn wait_for(&self, query: usize) -> Option<Waiting> {
        let (mut waits, mut reached, mut next) = (WAITS.lock(), vec![query], 0);
        while let Some(&from) = reached.get(next) {
            for &(waiter, awaited) in waits.iter() {
                if waiter == from && !reached.contains(&awaited) {
                    reached.push(awaited);
                }
            }
            next += 1;
        }
        if self.queries().any(|own| reached.contains(&own)) {
            return None;
        }
        let own = Vec::from_iter(self.queries().map(|own| (own, query)));
        waits.extend(&own);
        Some(Waiting(own))
    }

    /// Its own, and those of the runs that it is inside.
    fn queries(&self) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(self), |run| run.outer.as_deref()).map(|run| run.query)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let mut waits = WAITS.lock();
        for own in &self.0 {
            if let Some(position) = waits.iter().position(|it| it == own) {
                waits.swap_remove(position);
            }
        }
    }
}
