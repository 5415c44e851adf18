//! Consul's routes. Each translates a request into a query or a command, and the result into JSON.

mod agent;
mod chain;
mod config;
mod consistency;
mod forward;
mod intentions;
mod metrics;
mod operator;
mod params;
mod peering;
mod proxy;
mod query;
mod reads;
mod replication;
mod snapshot;
mod tokens;
mod writes;

use std::fmt::Display;
use std::sync::Arc;

use axum::http::{StatusCode, Uri};
use axum::routing::{MethodRouter, any, delete, get, post, put};
use axum::{Extension, Router, middleware};

use self::forward::forward_to_other_datacenters;
use crate::agent::Agent;
use crate::guard::refuse_foreign_pages;
use crate::http::ApiError;
use crate::peers::Peers;

/// What Consul serves under each path, and this server does not. The first match counts.
const NOT_IMPLEMENTED: &[(&str, &str)] = &[
    ("kv", "the KV store"),
    ("session", "sessions"),
    ("agent/check", "running checks; report their results through /v1/catalog/register"),
    ("agent/connect/ca/leaf", "leaf certificates on their own; a proxy gets one from /v1/proxy"),
    ("agent", "this part of the agent API"),
    ("catalog/gateway-services", "gateway links"),
    ("health/ingress", "gateway links"),
    ("acl", "the ACL API; see /v1/tokens and `watchpost token`"),
    ("query", "prepared queries or DNS"),
    ("event", "user events"),
    ("coordinate", "network coordinates"),
    ("operator", "this part of the operator API"),
    ("connect/ca", "configuring the certificate authority"),
    ("internal", "the web UI or its API"),
];

pub fn router(agent: Arc<Agent>, peers: Arc<Peers>) -> Router {
    let by_name: [(&str, MethodRouter<Arc<Agent>>); 11] = [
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
        ("discovery-chain", get(chain::plain).post(chain::with_overrides)),
    ];
    let router = by_name.into_iter().fold(Router::new(), |router, (path, route)| {
        // A name may hold slashes, so it is all the rest of the path.
        router
            .route(&format!("/v1/{path}/{{*name}}"), route)
            .route(&format!("/v1/{path}/"), nameless(format!("{path}/<name>")))
    });
    router
        .merge(mesh_routes())
        .merge(peering::routes(&peers))
        .route("/v1/catalog/datacenters", get(agent::datacenters))
        .route("/v1/catalog/nodes", get(reads::nodes))
        .route("/v1/catalog/services", get(reads::services))
        .route("/v1/catalog/register", put(writes::register))
        .route("/v1/catalog/deregister", put(writes::deregister))
        .route("/v1/txn", put(writes::txn))
        .route("/v1/status/leader", get(operator::leader))
        .route("/v1/status/peers", get(operator::peers))
        .route("/v1/operator/raft/configuration", get(operator::configuration))
        .route(
            "/v1/operator/raft/peer",
            put(operator::add).post(operator::add).delete(operator::remove),
        )
        .route("/v1/agent/self", get(agent::describe))
        .route("/v1/agent/services", get(agent::services))
        .route("/v1/agent/service/register", put(agent::register))
        .route("/v1/snapshot", get(snapshot::save).put(snapshot::restore))
        .route("/v1/tokens", get(tokens::list).put(tokens::replace).post(tokens::create))
        .route("/v1/tokens/{*name}", delete(tokens::revoke))
        .route("/v1/tokens/", nameless("tokens/<name>"))
        .route("/v1/replication/config-entries", get(replication::config_entries))
        .route("/v1/replication/legacy-intentions", get(replication::legacy_intentions))
        .route("/v1/replication/mesh-gateways", get(replication::mesh_gateways))
        .route("/v1/replication/status", get(replication::status))
        .route("/v1/replication/accept", post(replication::accept))
        .route("/metrics", get(metrics::scrape).layer(Extension(peers)))
        .method_not_allowed_fallback(|| async {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route takes another method; see the Allow header",
            )
        })
        .fallback(unknown)
        .layer(middleware::from_fn_with_state(Arc::clone(&agent), consistency::keep_reads_fresh))
        .layer(middleware::from_fn_with_state(Arc::clone(&agent), forward_to_other_datacenters))
        .layer(middleware::from_fn_with_state(Arc::clone(&agent), refuse_foreign_pages))
        .layer(middleware::map_response_with_state(Arc::clone(&agent), params::add_default_policy))
        .with_state(agent)
}

/// For the requests that a follower passes on. It has checked where they come from.
pub fn leader_router(agent: Arc<Agent>, peers: &Arc<Peers>) -> Router {
    peering::routes(peers)
        .route("/v1/replication/status", get(replication::status))
        .route("/v1/replication/accept", post(replication::accept))
        .with_state(agent)
}

fn mesh_routes() -> Router<Arc<Agent>> {
    use intentions::{by_id, by_names};

    let router = Router::new()
        .route("/v1/config", put(config::write))
        .route("/v1/config/{kind}", get(config::list))
        .route("/v1/config/{kind}/{*name}", get(config::read).delete(config::delete))
        .route("/v1/connect/ca/roots", get(proxy::roots))
        .route("/v1/agent/connect/ca/roots", get(proxy::roots))
        .route("/v1/connect/intentions", get(intentions::list).post(by_id::create))
        .route("/v1/connect/intentions/check", get(intentions::check))
        .route("/v1/connect/intentions/match", get(intentions::matching))
        .route(
            "/v1/connect/intentions/exact",
            get(by_names::read).put(by_names::write).delete(by_names::delete),
        )
        .route(
            "/v1/connect/intentions/{id}",
            get(by_id::read).put(by_id::update).delete(by_id::delete),
        )
        .route("/v1/proxy/{node}/{*id}", get(proxy::snapshot));
    let cut_short: [(&str, &[&str]); 4] = [
        ("config/<kind>/<name>", &["config/", "config/{kind}/"]),
        ("connect/intentions/<id>", &["connect/intentions/"]),
        ("discovery-chain/<name>", &["discovery-chain"]),
        ("proxy/<node>/<service id>", &["proxy", "proxy/", "proxy/{node}", "proxy/{node}/"]),
    ];
    let cut_short = cut_short.into_iter().flat_map(|(whole, paths)| {
        paths.iter().map(move |path| (format!("/v1/{path}"), nameless(whole)))
    });
    cut_short.fold(router, |router, (path, route)| router.route(&path, route))
}

fn nameless(expected: impl Display) -> MethodRouter<Arc<Agent>> {
    let error = ApiError::bad_request(format_args!("Missing name: expected /v1/{expected}"));
    any(move || async move { error })
}

async fn unknown(uri: Uri) -> ApiError {
    let path = uri.path().strip_prefix("/v1/").unwrap_or_default();
    match NOT_IMPLEMENTED.iter().find(|(start, _)| path.starts_with(start)) {
        Some((_, feature)) => ApiError::not_implemented(feature),
        None => ApiError::not_found("there is no such route"),
    }
}
