//! Consul's routes. Each translates a request into a query or a command, and the result into JSON.

mod agent;
mod metrics;
mod query;
mod reads;
mod snapshot;
mod writes;

use std::sync::Arc;

use axum::http::{StatusCode, Uri};
use axum::routing::{MethodRouter, get, put};
use axum::{Router, middleware};

pub use self::query::SharedQueries;
use crate::agent::Agent;
use crate::http::{ApiError, refuse_foreign_pages};

/// What Consul serves under each path, and this server does not. The first match counts.
const NOT_IMPLEMENTED: &[(&str, &str)] = &[
    ("kv", "the KV store"),
    ("session", "sessions"),
    ("agent/check", "running checks; report their results through /v1/catalog/register"),
    ("agent", "this part of the agent API"),
    ("catalog/gateway-services", "gateway links"),
    ("health/ingress", "gateway links"),
    ("acl", "the ACL API; tokens come from --tokens"),
    ("query", "prepared queries or DNS"),
    ("event", "user events"),
    ("coordinate", "network coordinates"),
    ("operator", "the operator API"),
    ("config", "config entries"),
    ("connect", "the Connect API"),
    ("discovery-chain", "discovery chains"),
    ("peering", "the peering API"),
    ("internal", "the web UI or its API"),
];

pub fn router(agent: Arc<Agent>) -> Router {
    let by_name: [(&str, MethodRouter<Arc<Agent>>); 10] = [
        ("catalog/node", get(reads::node)),
        ("catalog/node-services", get(reads::node_services)),
        ("catalog/service", get(reads::service_nodes)),
        ("catalog/connect", get(reads::connect_nodes)),
        ("health/node", get(reads::node_checks)),
        ("health/checks", get(reads::service_checks)),
        ("health/service", get(reads::health)),
        ("health/connect", get(reads::connect_health)),
        ("health/state", get(reads::checks_in_state)),
        ("agent/service/deregister", put(agent::deregister)),
    ];
    let router = by_name.into_iter().fold(Router::new(), |router, (path, route)| {
        let nameless = move || async move {
            ApiError::bad_request(format_args!("Missing name: expected /v1/{path}/<name>"))
        };
        // A name may hold slashes, so it is all the rest of the path.
        router
            .route(&format!("/v1/{path}/{{*name}}"), route)
            .route(&format!("/v1/{path}/"), axum::routing::any(nameless))
    });
    router
        .route("/v1/catalog/datacenters", get(agent::datacenters))
        .route("/v1/catalog/nodes", get(reads::nodes))
        .route("/v1/catalog/services", get(reads::services))
        .route("/v1/catalog/register", put(writes::register))
        .route("/v1/catalog/deregister", put(writes::deregister))
        .route("/v1/txn", put(writes::txn))
        .route("/v1/status/leader", get(agent::leader))
        .route("/v1/status/peers", get(agent::peers))
        .route("/v1/agent/self", get(agent::describe))
        .route("/v1/agent/services", get(agent::services))
        .route("/v1/agent/service/register", put(agent::register))
        .route("/v1/snapshot", get(snapshot::save).put(snapshot::restore))
        .route("/metrics", get(metrics::scrape))
        .method_not_allowed_fallback(|| async {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route takes another method; see the Allow header",
            )
        })
        .fallback(unknown)
        .layer(middleware::from_fn_with_state(Arc::clone(&agent), refuse_foreign_pages))
        .with_state(agent)
}

async fn unknown(uri: Uri) -> ApiError {
    let path = uri.path().strip_prefix("/v1/").unwrap_or_default();
    match NOT_IMPLEMENTED.iter().find(|(start, _)| path.starts_with(start)) {
        Some((_, feature)) => ApiError::not_implemented(feature),
        None => ApiError::new(StatusCode::NOT_FOUND, "there is no such route"),
    }
}
