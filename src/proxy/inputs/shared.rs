//! One running query, and its latest value.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_lite::future::yield_now;
use watchpost_store::{Live, Signal};

use super::{Open, Reading, Source};
use crate::catalog::Catalog;
use crate::proxy::Fault;
use crate::runtime::{
    BoxFuture, Clock, Job, SourceError, Updates, Watched, follow, restart_on_panic, spawn,
};

/// Readers wake only when the value differs, however often the query runs.
pub(in crate::proxy) struct Shared<T> {
    latest: Arc<Latest<T>>,
    live: Option<Live<Run<T>>>,
    _job: Job,
}

struct Latest<T>(Watched<Run<T>>);

struct Run<T> {
    number: u64,
    reading: Reading<T>,
}

impl<T> Run<T> {
    const NONE: Self = Self { number: 0, reading: Reading { value: None, fault: None } };
}

/// Every run is news to the job. A reader may have stored one that the job skipped.
impl<T> PartialEq for Run<T> {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl<T: Clone + PartialEq + Send + Sync + 'static> Shared<T> {
    pub(super) fn start(catalog: &Catalog, source: Source<T>) -> Self {
        let latest = Arc::new(Latest(Watched::new(Run::NONE)));
        let (live, job) = match source {
            Source::Catalog(read) => {
                let runs = AtomicU64::new(1);
                let live = catalog.live(move |view| Run {
                    number: runs.fetch_add(1, Ordering::Relaxed),
                    reading: read(view).into(),
                });
                (
                    Some(live.clone()),
                    spawn(Arc::clone(&latest).follow_catalog(live, catalog.clock().clone())),
                )
            }
            Source::Outside(open) => {
                (None, spawn(Arc::clone(&latest).follow_outside(open, catalog.clock().clone())))
            }
        };
        Self { latest, live, _job: job }
    }

    /// The catalog's part is as of now, even if the job lags. The signal fires when it changes.
    pub(super) fn with_latest<R>(&self, look: impl FnOnce(&Reading<T>, &Signal) -> R) -> R {
        if let Some(run) = self.live.clone().and_then(|mut live| live.get().ok()) {
            self.latest.offer(&run);
        }
        self.latest.0.look(|run, replaced| look(&run.reading, replaced))
    }
}

impl<T: Clone + PartialEq + Send + Sync + 'static> Latest<T> {
    fn offer(&self, run: &Run<T>) {
        self.0.edit(|stored| {
            let is_news = run.number > stored.number && stored.reading != run.reading;
            stored.number = stored.number.max(run.number);
            if is_news {
                stored.reading = run.reading.clone();
            }
            is_news
        });
    }

    async fn follow_catalog(self: Arc<Self>, live: Live<Run<T>>, clock: Clock) {
        let follow = || async {
            let mut live = live.clone();
            while let Ok(run) = live.recv_async().await {
                self.offer(&run);
                yield_now().await;
            }
        };
        // Each reader then runs the query itself, and reports the panic on its own snapshot.
        restart_on_panic(clock, follow, |_| drop(self.0.edit(|_| true))).await;
    }

    async fn follow_outside(self: Arc<Self>, open: Box<Open<T>>, clock: Clock) {
        let mut run = Run::NONE;
        let report = move |outcome: Result<Reading<T>, SourceError>| {
            run.number += 1;
            match outcome {
                Ok(reading) => run.reading = reading,
                Err(error) => run.reading.fault = Some(Fault::Unavailable(error.to_string())),
            }
            self.offer(&run);
        };
        follow(|| Box::new(Readings(open())), clock, report).await;
    }
}

/// A source's values, each with what was withheld from it.
struct Readings<T>(Box<dyn Updates<T>>);

impl<T> Updates<Reading<T>> for Readings<T> {
    fn next(&mut self) -> BoxFuture<'_, Result<Reading<T>, SourceError>> {
        Box::pin(async move {
            let value = Some(self.0.next().await?);
            Ok(Reading { value, fault: self.0.withheld().map(Fault::Denied) })
        })
    }
}
