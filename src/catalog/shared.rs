//! A blocking query that many callers wait on, and that runs once for all of them.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use futures_lite::future::or;
use watchpost_store::{Fired, Live, Pace, WatchSet};

use super::blocking::Progress;
use super::{Catalog, CatalogView, QueryResult, Wait, counters};

/// A blocking query for many callers. Made by [`Catalog::shared_query`]; clones are the same query.
///
/// Callers that are blocked share one run for each change, and one result. Put costly work, such as
/// encoding the answer, inside the query.
///
/// ```
/// use watchpost::{Catalog, Wait};
///
/// let catalog = Catalog::new();
/// let web = catalog.shared_query(|view| view.health("web").map(|rows| rows.len()));
/// # futures_lite::future::block_on(async {
/// assert_eq!(web.wait(&Wait::after(0)).await.value, 0);
/// # });
/// ```
#[must_use = "it runs only while it is waited on"]
pub struct SharedQuery<R> {
    catalog: Catalog,
    query: Arc<Query<R>>,
    runs: Live<Run<R>>,
}

type Query<R> = dyn Fn(CatalogView<'_, '_>) -> R + Send + Sync;

struct Run<R> {
    result: Arc<R>,
    /// The catalog's, when the query ran.
    last_index: u64,
}

/// Every run is news to its readers, who each decide by their own index.
impl<R> PartialEq for Run<R> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.result, &other.result)
    }
}

impl Catalog {
    /// Prepares a blocking query that many callers can [wait](SharedQuery::wait) on.
    pub fn shared_query<R, F>(&self, query: F) -> SharedQuery<R>
    where
        R: QueryResult + Send + Sync + 'static,
        F: Fn(CatalogView<'_, '_>) -> R + Send + Sync + 'static,
    {
        let query: Arc<Query<R>> = Arc::new(query);
        let run = Arc::clone(&query);
        let runs = self.store.live(move |view| {
            counters::watch_for_restore(view);
            Run {
                result: Arc::new(run(CatalogView::new(view))),
                last_index: counters::last_index(view),
            }
        });
        SharedQuery { catalog: self.clone(), query, runs }
    }
}

impl<R: QueryResult + Send + Sync + 'static> SharedQuery<R> {
    /// As [`Catalog::blocking_query_async`], except that a restore returns the restored data.
    pub async fn wait(&self, wait: &Wait) -> Arc<R> {
        if wait.returns_at_once() {
            return self.run_alone();
        }
        let (ends, snapshot) = (WatchSet::new(), self.catalog.read());
        counters::watch_for_restore(snapshot.0.watching(&ends));
        let arrived_at = snapshot.last_index();
        drop(snapshot);
        let deadline = wait.deadline(&self.catalog.clock);
        wait.add_ends(&deadline, &ends);

        let (mut runs, mut ended) = (self.runs.clone(), pin!(ends.changed()));
        let (mut progress, mut last) = (Progress::new(wait), None::<Arc<Run<R>>>);
        let mut pace = Pace::new();
        let answer = loop {
            let end = async {
                ended.as_mut().await;
                None
            };
            let next = async {
                match last {
                    None => runs.recv_async().await.ok(),
                    Some(_) => pace.wait(runs.recv_async()).await.ok(),
                }
            };
            let Some(run) = or(end, next).await else { break last };
            let before = last.as_ref().map(|last| &*last.result);
            if progress.is_answer(before, &*run.result, run.last_index.max(arrived_at)) {
                break Some(run);
            }
            // A run from before this call may hold an index that is merely out of date.
            if last.is_none() && self.catalog.has_fallen(&*run.result, wait) {
                let now = self.run_alone();
                if self.catalog.has_fallen(&*now, wait) {
                    return now;
                }
            }
            last = Some(run);
        };
        if ends.fired() == Some(Fired::Abandoned) {
            let restored = self.runs.clone().recv_async().await;
            return restored.map_or_else(|_| self.run_alone(), |run| Arc::clone(&run.result));
        }
        // An index can rise without the rows changing, so a run from before this call may hold a
        // lower one than the caller has already seen.
        let fresh = answer.filter(|run| run.last_index >= arrived_at);
        fresh.map_or_else(|| self.run_alone(), |run| Arc::clone(&run.result))
    }

    fn run_alone(&self) -> Arc<R> {
        Arc::new((self.query)(self.catalog.read().view()))
    }
}

impl<R> Clone for SharedQuery<R> {
    fn clone(&self) -> Self {
        Self {
            catalog: self.catalog.clone(),
            query: Arc::clone(&self.query),
            runs: self.runs.clone(),
        }
    }
}

impl<R> fmt::Debug for SharedQuery<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedQuery").finish_non_exhaustive()
    }
}
