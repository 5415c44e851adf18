//! Lets a live query follow the live queries that it reads, which have no other way to find it.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use watchpost_internals::sync::thread_local;
use watchpost_watch::WatchSet;

use crate::receive::Sets;
use crate::snapshot::Snapshot;
use crate::view::View;

/// Code of the user's that is under way, and whose reads are tracked.
enum Running {
    Query {
        /// The query's address.
        query: usize,
        snapshot: Snapshot,
        /// The reads of the live queries that it has read.
        inherited: Sets,
    },
    Derivations,
}

thread_local! {
    /// Each is inside the one before.
    static RUNNING: RefCell<Vec<Running>> = const { RefCell::new(Vec::new()) };
}

fn inside<T>(running: Running, code: impl FnOnce() -> T) -> (T, Option<Running>) {
    RUNNING.with(|all| all.borrow_mut().push(running));
    let value = catch_unwind(AssertUnwindSafe(code));
    let running = RUNNING.with(|all| all.borrow_mut().pop());
    (value.unwrap_or_else(|panic| resume_unwind(panic)), running)
}

/// Runs a live query on a snapshot, and gives `reads` with those of the live queries that it read.
pub(super) fn run_query<T>(
    query: usize,
    snapshot: &Snapshot,
    reads: WatchSet,
    run: impl FnOnce(View<'_, '_>) -> T,
) -> (T, Sets) {
    let running = Running::Query { query, snapshot: snapshot.clone(), inherited: Sets::new() };
    let (value, running) = inside(running, || run(snapshot.watching(&reads)));
    let mut sets = match running {
        Some(Running::Query { inherited, .. }) => inherited,
        _ => Sets::new(),
    };
    sets.sort_unstable_by_key(Arc::as_ptr);
    sets.dedup_by_key(|set| Arc::as_ptr(set));
    sets.push(Arc::new(reads));
    (value, sets)
}

/// Runs the functions of derived tables, which may read no live query.
pub(crate) fn run_derivations(run: impl FnOnce()) {
    inside(Running::Derivations, run);
}

/// The snapshot of the live query that is asking for `query`'s result, if one is.
///
/// # Panics
///
/// If the result could not be kept true for whoever is asking.
pub(super) fn outer_snapshot(query: usize) -> Option<Snapshot> {
    RUNNING.with(|all| {
        let all = all.borrow();
        let is_itself =
            |it: &Running| matches!(it, Running::Query { query: outer, .. } if *outer == query);
        assert!(!all.iter().any(is_itself), "a live query may not read its own result");
        match all.last()? {
            Running::Query { snapshot, .. } => Some(snapshot.clone()),
            Running::Derivations => {
                panic!(
                    "a derived table's function may not read a live query; read through its view"
                )
            }
        }
    })
}

/// Makes the live query that is running, if one is, depend on these reads too.
pub(super) fn pass_to_outer(reads: &Sets) {
    RUNNING.with(|all| {
        if let Some(Running::Query { inherited, .. }) = all.borrow_mut().last_mut() {
            inherited.extend(reads.iter().cloned());
        }
    });
}
