//! One running query, and the job that keeps its value current.

use std::sync::Arc;

use futures_lite::future::yield_now;
use watchpost_store::{Live, Signal};

use super::provider::{Open, Provider, Reading};
use super::queries::Value;
use crate::catalog::Catalog;
use crate::proxy::Fault;
use crate::runtime::{
    BoxFuture, Clock, Job, SourceError, Updates, Watched, follow, restart_on_panic, spawn,
};

/// Its readers wake only when the value differs, however often the query runs.
pub(in crate::proxy) struct Input {
    value: Current,
    _job: Job,
}

enum Current {
    Catalog(Live<Reading<Value>>),
    Outside(Arc<Watched<Reading<Value>>>),
}

impl Input {
    pub(in crate::proxy) fn start(catalog: &Catalog, provider: Provider<Value>) -> Self {
        let clock = catalog.clock().clone();
        match provider {
            Provider::Catalog(read) => {
                let live = catalog.live(move |view| read(view).into());
                let job = spawn(keep_running(live.clone(), clock));
                Self { value: Current::Catalog(live), _job: job }
            }
            Provider::Outside(open) => {
                let latest = Arc::new(Watched::new(Reading { value: None, fault: None }));
                let job = spawn(follow_outside(open, Arc::clone(&latest), clock));
                Self { value: Current::Outside(latest), _job: job }
            }
        }
    }

    /// Shows the value, and the signal that fires when it changes. The catalog's part is as of
    /// now, even if the job lags.
    pub(super) fn look<R>(&self, look: impl FnOnce(&Reading<Value>, &Signal) -> R) -> R {
        match &self.value {
            Current::Catalog(live) => {
                let mut live = live.clone();
                let reading = live.get().expect("the manager holds the catalog");
                look(&reading, &live.outdated())
            }
            Current::Outside(latest) => latest.look(look),
        }
    }
}

/// A panic wakes the readers too. Each then runs the query, and reports it on its own snapshot.
async fn keep_running(live: Live<Reading<Value>>, clock: Clock) {
    let receive = || async {
        let mut live = live.clone();
        while live.recv_async().await.is_ok() {
            yield_now().await;
        }
    };
    restart_on_panic(clock, receive, drop).await;
}

async fn follow_outside(
    open: Box<Open<Value>>,
    latest: Arc<Watched<Reading<Value>>>,
    clock: Clock,
) {
    let report = |outcome: Result<Reading<Value>, SourceError>| {
        latest.set(outcome.unwrap_or_else(|error| Reading {
            fault: Some(Fault::Unavailable(error.to_string())),
            ..latest.peek()
        }));
    };
    follow(|| Box::new(Readings(open())), clock, report).await;
}

/// A source's values, each with what was withheld from it.
struct Readings(Box<dyn Updates<Value>>);

impl Updates<Reading<Value>> for Readings {
    fn next(&mut self) -> BoxFuture<'_, Result<Reading<Value>, SourceError>> {
        Box::pin(async move {
            let value = Some(self.0.next().await?);
            Ok(Reading { value, fault: self.0.withheld().map(Fault::Denied) })
        })
    }
}
