//! Follows other datacenters' data with blocking queries, under the replication token.

use std::marker::PhantomData;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{HeaderMap, Request};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use tokio::time::sleep;
use watchpost::ServiceHealth;
use watchpost::certificates::CaRoots;
use watchpost::config::{ConfigEntry, Intention};
use watchpost::federation::{Datacenters, Replica};
use watchpost::runtime::{BoxFuture, SourceError, Updates};
use watchpost::unstable::abridge;

use super::{Remote, Remotes};
use crate::net::tasks::run_on;
use crate::net::{header, read_answer};

/// A peer that vanishes without a word is noticed this much later.
const WAIT: Duration = Duration::from_secs(60);
/// Keeps a server that answers at once, with nothing new, from being asked in a tight loop.
const AFTER_NO_NEWS: Duration = Duration::from_millis(250);

struct Followed<T> {
    remotes: Remotes,
    datacenter: String,
    path: String,
    /// What to block on; 0 to be answered at once.
    index: u64,
    withheld: Option<String>,
    answer: PhantomData<fn() -> T>,
}

struct Fetched<T> {
    /// What to block on next.
    index: u64,
    value: T,
    withheld: Option<String>,
}

/// A table of a primary that may be too old to send its identity.
struct Identified<T> {
    table: Followed<Replica<T>>,
    /// The trust domain, as it was before the table was last asked for.
    before: Option<String>,
}

impl Datacenters for Remotes {
    fn connect_health(
        &self,
        datacenter: &str,
        service: &str,
    ) -> Box<dyn Updates<Vec<ServiceHealth>>> {
        let service = utf8_percent_encode(service, NON_ALPHANUMERIC);
        Box::new(self.follow(datacenter, format!("/v1/health/connect/{service}")))
    }

    fn mesh_gateways(&self, datacenter: &str) -> Box<dyn Updates<Vec<ServiceHealth>>> {
        Box::new(self.follow(datacenter, "/v1/replication/mesh-gateways".to_owned()))
    }

    fn config_entries(&self, datacenter: &str) -> Box<dyn Updates<Replica<ConfigEntry>>> {
        let table = self.follow(datacenter, "/v1/replication/config-entries".to_owned());
        Box::new(Identified { table, before: None })
    }

    fn legacy_intentions(&self, datacenter: &str) -> Box<dyn Updates<Replica<Intention>>> {
        let table = self.follow(datacenter, "/v1/replication/legacy-intentions".to_owned());
        Box::new(Identified { table, before: None })
    }

    fn names(&self) -> Vec<String> {
        Self::names(self).map(str::to_owned).collect()
    }

    fn roots(&self, datacenter: &str) -> Box<dyn Updates<Option<CaRoots>>> {
        Box::new(self.follow(datacenter, "/v1/connect/ca/roots".to_owned()))
    }
}

impl Remotes {
    fn follow<T>(&self, datacenter: &str, path: String) -> Followed<T> {
        let (remotes, datacenter) = (self.clone(), datacenter.to_owned());
        Followed { remotes, datacenter, path, index: 0, withheld: None, answer: PhantomData }
    }

    fn withheld(&self, from: &Remote, headers: &HeaderMap) -> Option<String> {
        let says = |name, value: &str| headers.get(name).is_some_and(|it| it == value);
        let cause = if says(header::FILTERED, "true") {
            "left out endpoints that the replication token may not read"
        // A caller without a secret is not told whether anything was left out.
        } else if self.replication_token.is_none() && says(header::DEFAULT_POLICY, "deny") {
            "has tokens, and may have left out endpoints: give --replication-token"
        } else {
            return None;
        };
        Some(format!("datacenter {:?} {cause}", from.name))
    }

    async fn fetch<T: DeserializeOwned>(
        &self,
        from: &Remote,
        path: &str,
        after: u64,
    ) -> Result<Fetched<T>, String> {
        let failed = |cause: String| abridge(format!("datacenter {:?} {cause}", from.name));
        let mut request = Request::get(format!("{path}?index={after}&wait={}s", WAIT.as_secs()));
        if let Some(token) = &self.replication_token {
            request = request.header(header::TOKEN, token);
        }
        let request = request.body(Body::empty()).map_err(|error| failed(error.to_string()))?;
        let wait = if after == 0 { Duration::ZERO } else { WAIT };
        let asked = Instant::now();
        let (head, body) = self.send(from, request, wait).await?.into_parts();
        let body = read_answer(body).await.map_err(failed)?;
        if !head.status.is_success() {
            let cause = String::from_utf8_lossy(&body[..body.len().min(300)]);
            return Err(failed(format!("answered {}: {cause}", head.status)));
        }
        let index = head.headers.get(header::INDEX).and_then(|it| it.to_str().ok()?.parse().ok());
        let index = index.filter(|&it| it > 0).ok_or_else(|| failed("gave no index".to_owned()))?;
        let value = serde_json::from_slice(&body);
        let value = value.map_err(|error| failed(format!("gave an unreadable answer: {error}")))?;
        let withheld = self.withheld(from, &head.headers);
        if index == after && asked.elapsed() < WAIT {
            // So answers a server that is stopping, and the next one there has indexes of its own.
            sleep(AFTER_NO_NEWS).await;
            return Ok(Fetched { index: 0, value, withheld });
        }
        Ok(Fetched { index, value, withheld })
    }
}

impl<T: DeserializeOwned + Send + 'static> Updates<T> for Followed<T> {
    fn next(&mut self) -> BoxFuture<'_, Result<T, SourceError>> {
        Box::pin(async move {
            let unknown = || {
                SourceError::new(abridge(format!("No path to datacenter {:?}", self.datacenter)))
            };
            let from = self.remotes.named(&self.datacenter).ok_or_else(unknown)?.clone();
            let (remotes, path, after) = (self.remotes.clone(), self.path.clone(), self.index);
            let fetch = async move { remotes.fetch(&from, &path, after).await };
            let fetched = run_on(&self.remotes.runtime, fetch).await.map_err(SourceError::new)?;
            let Fetched { index, value, withheld } = fetched.map_err(SourceError::new)?;
            (self.index, self.withheld) = (index, withheld);
            Ok(value)
        })
    }

    fn withheld(&self) -> Option<String> {
        self.withheld.clone()
    }
}

impl<T: DeserializeOwned + Send + 'static> Updates<Replica<T>> for Identified<T> {
    /// A server's identity is its trust domain. That takes a request of its own, so it counts only
    /// if it is the same before the table is read and after.
    fn next(&mut self) -> BoxFuture<'_, Result<Replica<T>, SourceError>> {
        Box::pin(async move {
            loop {
                let table = self.table.next().await?;
                if table.identity.is_some() {
                    return Ok(table);
                }
                let Followed { remotes, datacenter, .. } = &self.table;
                let mut roots =
                    remotes.follow::<CaRoots>(datacenter, "/v1/connect/ca/roots".to_owned());
                let after = roots.next().await?.trust_domain;
                if self.before.replace(after.clone()).as_ref() == Some(&after) {
                    return Ok(table.with_identity(after));
                }
                self.table.index = 0;
            }
        })
    }
}
