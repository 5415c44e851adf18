//! Counts and times requests. No label holds anything that a caller chose, so the series are few.

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::StatusCode;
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

    pub fn count(
        &self,
        Stopwatch { start, route, method, may_block }: Stopwatch,
        status: StatusCode,
    ) {
        let (seconds, status) = (start.elapsed().as_secs_f64(), status.as_u16());
        let route = route.as_ref().map_or(OTHER, MatchedPath::as_str);
        // The route and not the URL, which may hold a token.
        tracing::debug!(method, route, status, seconds, "answered a request");
        self.requests.get_or_create(&Answered { route: route.into(), method, status }).inc();
        // How long a query blocks says nothing of the server, and would bury the times that do.
        if !may_block {
            self.times.get_or_create(&Asked { route: route.into(), method }).observe(seconds);
        }
    }
}

/// What is known of a request before it is answered.
pub struct Stopwatch {
    start: Instant,
    route: Option<MatchedPath>,
    method: &'static str,
    may_block: bool,
}

impl Stopwatch {
    pub fn start(request: &Request) -> Self {
        let may_block = Query::of(request.uri())
            .pairs()
            .any(|(key, value)| matches!(&*key, "index" | "hash") && !matches!(&*value, "" | "0"));
        Self {
            start: Instant::now(),
            route: request.extensions().get::<MatchedPath>().cloned(),
            method: METHODS.into_iter().find(|it| request.method() == it).unwrap_or(OTHER),
            may_block,
        }
    }
}
