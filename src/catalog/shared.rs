//! A blocking query that many callers wait on, and that runs once for all of them.

use std::fmt;
use std::sync::Arc;

use futures_lite::StreamExt;
use watchpost_store::Live;

use super::blocking::{QueryResult, Run, Wait};
use super::{Catalog, CatalogView};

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
    runs: Live<Run<Arc<R>>>,
}

type Query<R> = dyn Fn(CatalogView<'_, '_>) -> Arc<R> + Send + Sync;

impl Catalog {
    /// Prepares a blocking query that many callers can [wait](SharedQuery::wait) on.
    pub fn shared_query<R, F>(&self, query: F) -> SharedQuery<R>
    where
        R: QueryResult + Send + Sync + 'static,
        F: Fn(CatalogView<'_, '_>) -> R + Send + Sync + 'static,
    {
        let query: Arc<Query<R>> = Arc::new(move |view| Arc::new(query(view)));
        let shared = Arc::clone(&query);
        let runs = self.store.live(move |view| Run::on(view, &*shared));
        SharedQuery { catalog: self.clone(), query, runs }
    }
}

impl<R: QueryResult + Send + Sync + 'static> SharedQuery<R> {
    /// Names it in [`Catalog::waiters`].
    pub fn named(self, name: impl Into<Arc<str>>) -> Self {
        Self { runs: self.runs.named(name), ..self }
    }

    /// As [`Catalog::blocking_query_async`].
    pub async fn wait(&self, wait: &Wait) -> Arc<R> {
        if wait.returns_at_once() {
            return self.run_alone().result;
        }
        let arrival = self.catalog.moment();
        let runs = self.runs.clone().map(|run| {
            // In a run from before this call, an index that seems to have fallen may be merely out of date.
            let is_doubtful = run.at < arrival && self.catalog.has_fallen(&run.result, wait);
            if is_doubtful { self.run_alone() } else { Run::clone(&run) }
        });
        let answer = self.catalog.await_answer(wait, arrival, runs).await;
        answer.unwrap_or_else(|| self.run_alone().result)
    }

    fn run_alone(&self) -> Run<Arc<R>> {
        Run::on(self.catalog.store.read().view(), &*self.query)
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
