//! Counts and times requests. No label holds anything that a caller chose, so the series are few.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::net::Query;

const OTHER: &str = "other";
const METHODS: [&str; 5] = ["GET", "PUT", "POST", "DELETE", "HEAD"];
const SECONDS: [f64; 10] = [0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Asked {
    route: String,
    method: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Answered {
    route: String,
    method: &'static str,
    status: u16,
}

pub struct Measures {
    requests: Family<Answered, Counter>,
    times: Family<Asked, Histogram>,
}

impl Default for Measures {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            times: Family::new_with_constructor(|| Histogram::new(SECONDS)),
        }
    }
}

impl Measures {
    pub fn add_to(&self, registry: &mut Registry) {
        registry.register("http_requests", "Requests that were answered", self.requests.clone());
        let help = "Time until the answer began, for requests that could not block";
        registry.register("http_request_duration_seconds", help, self.times.clone());
    }
}

pub async fn measure(
    State(measures): State<Arc<Measures>>,
    request: Request,
    next: Next,
) -> Response {
    let (start, matched) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let method = METHODS.into_iter().find(|it| request.method() == it).unwrap_or(OTHER);
    // How long a query blocks says nothing of the server, and would bury the times that do.
    let may_block = Query::of(request.uri())
        .pairs()
        .any(|(key, value)| matches!(&*key, "index" | "hash") && !matches!(&*value, "" | "0"));
    let response = next.run(request).await;

    let (seconds, status) = (start.elapsed().as_secs_f64(), response.status().as_u16());
    let route = matched.as_ref().map_or(OTHER, MatchedPath::as_str);
    // The route and not the URL, which may hold a token.
    tracing::debug!(method, route, status, seconds, "answered a request");
    measures.requests.get_or_create(&Answered { route: route.into(), method, status }).inc();
    if !may_block {
        measures.times.get_or_create(&Asked { route: route.into(), method }).observe(seconds);
    }
    response
}
