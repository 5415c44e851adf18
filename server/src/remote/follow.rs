//! Follows other datacenters' data with blocking queries, under the replication token.

use std::marker::PhantomData;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::Request;
use http_body_util::{BodyExt, Limited};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use watchpost::ServiceHealth;
use watchpost::config::{ConfigEntry, Intention};
use watchpost::federation::{Datacenters, Replica};
use watchpost::runtime::{BoxFuture, SourceError, Updates};

use super::{Remote, Remotes};
use crate::http::header;
use crate::tasks::run_on;

/// A peer that vanishes without a word is noticed this much later.
const WAIT: Duration = Duration::from_secs(60);
const TIME_TO_READ: Duration = Duration::from_secs(120);
const MOST_BYTES: usize = 256 << 20;
/// Keeps a server that answers at once, with nothing new, from being asked in a tight loop.
const AFTER_NO_NEWS: Duration = Duration::from_millis(250);

struct Followed<T> {
    remotes: Remotes,
    datacenter: String,
    path: String,
    /// What to block on; 0 to be answered at once.
    index: u64,
    answer: PhantomData<fn() -> T>,
}

impl Datacenters for Remotes {
    fn connect_health(
        &self,
        datacenter: &str,
        service: &str,
    ) -> Box<dyn Updates<Vec<ServiceHealth>>> {
        let service = utf8_percent_encode(service, NON_ALPHANUMERIC);
        self.follow(datacenter, format!("/v1/health/connect/{service}"))
    }

    fn mesh_gateways(&self, datacenter: &str) -> Box<dyn Updates<Vec<ServiceHealth>>> {
        self.follow(datacenter, "/v1/replication/mesh-gateways".to_owned())
    }

    fn config_entries(&self, datacenter: &str) -> Box<dyn Updates<Replica<ConfigEntry>>> {
        self.follow(datacenter, "/v1/replication/config-entries".to_owned())
    }

    fn legacy_intentions(&self, datacenter: &str) -> Box<dyn Updates<Replica<Intention>>> {
        self.follow(datacenter, "/v1/replication/legacy-intentions".to_owned())
    }
}

impl Remotes {
    fn follow<T>(&self, datacenter: &str, path: String) -> Box<dyn Updates<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let (remotes, datacenter) = (self.clone(), datacenter.to_owned());
        Box::new(Followed { remotes, datacenter, path, index: 0, answer: PhantomData })
    }

    /// The value, and the index to block on next.
    async fn fetch<T: DeserializeOwned>(
        &self,
        from: &Remote,
        path: &str,
        after: u64,
    ) -> Result<(u64, T), String> {
        let failed = |cause: String| format!("datacenter {:?} {cause}", from.name);
        let mut request = Request::get(format!("{path}?index={after}&wait={}s", WAIT.as_secs()));
        if let Some(token) = &self.replication_token {
            request = request.header(header::TOKEN, token);
        }
        let request = request.body(Body::empty()).map_err(|error| failed(error.to_string()))?;
        let wait = if after == 0 { Duration::ZERO } else { WAIT };
        let asked = Instant::now();
        let (head, body) = self.send(from, request, wait).await?.into_parts();
        let body =
            tokio::time::timeout(TIME_TO_READ, Limited::new(body, MOST_BYTES).collect()).await;
        let body = body.map_err(Into::into).and_then(|whole| whole);
        let body =
            body.map_err(|error| failed(format!("broke off its answer: {error}")))?.to_bytes();
        if !head.status.is_success() {
            let cause = String::from_utf8_lossy(&body[..body.len().min(300)]);
            return Err(failed(format!("answered {}: {cause}", head.status)));
        }
        let index = head.headers.get(header::INDEX).and_then(|it| it.to_str().ok()?.parse().ok());
        let index = index.filter(|&it| it > 0).ok_or_else(|| failed("gave no index".to_owned()))?;
        let value = serde_json::from_slice(&body);
        let value = value.map_err(|error| failed(format!("gave an unreadable answer: {error}")))?;
        if index == after && asked.elapsed() < WAIT {
            // So answers a server that is stopping, and the next one there has indexes of its own.
            tokio::time::sleep(AFTER_NO_NEWS).await;
            return Ok((0, value));
        }
        Ok((index, value))
    }
}

impl<T: DeserializeOwned + Send + 'static> Updates<T> for Followed<T> {
    fn next(&mut self) -> BoxFuture<'_, Result<T, SourceError>> {
        Box::pin(async move {
            let unknown =
                || SourceError::new(format!("No path to datacenter {:?}", self.datacenter));
            let from = self.remotes.named(&self.datacenter).ok_or_else(unknown)?.clone();
            let (remotes, path, after) = (self.remotes.clone(), self.path.clone(), self.index);
            let fetch = async move { remotes.fetch(&from, &path, after).await };
            let fetched = run_on(&self.remotes.runtime, fetch).await.map_err(SourceError::new)?;
            let (index, value) = fetched.map_err(SourceError::new)?;
            self.index = index;
            Ok(value)
        })
    }
}
