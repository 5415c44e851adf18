//! The table of routes.

use std::sync::Arc;

use axum::Router;
use axum::http::Uri;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, delete, get, post, put};

use super::agent;
use super::error::{ApiError, nameless, wrong_method};
use super::middleware::{around_api, around_files};
use super::routes::{
    chain, config, hosts, intentions, metrics, native, node, operator, peering, probes, proxy,
    reads, replication, snapshot, tokens, ui, writes,
};
use super::state::Api;
use crate::host::Local;

/// What Consul serves under each path, and this server does not. The first match counts.
const NOT_IMPLEMENTED: &[(&str, &str)] = &[
    ("kv", "the KV store"),
    ("session", "sessions"),
    ("agent", "this part of the agent API"),
    ("catalog/gateway-services", "gateway links"),
    ("health/ingress", "gateway links"),
    ("acl", "the ACL API; see /v1/tokens and `watchpost token`"),
    ("query", "prepared queries"),
    ("event", "user events"),
    ("coordinate", "network coordinates"),
    ("operator", "this part of the operator API"),
    ("connect/ca", "configuring the certificate authority"),
    ("internal", "the API of Consul's web UI; its own page is at /ui"),
];

impl Api {
    pub fn router(&self) -> Router {
        let server = || Arc::clone(&self.server);
        catalog_routes()
            .merge(agent::routes(Local::Server(server())))
            .merge(mesh_routes())
            .merge(operator_routes())
            .merge(leader_routes())
            .merge(ui::routes())
            .method_not_allowed_fallback(wrong_method)
            .fallback(unknown)
            .layer(from_fn_with_state(self.clone(), around_api))
            .merge(crate::ui::files().layer(from_fn_with_state(self.clone(), around_files)))
            .merge(probes::routes(Local::Server(server())))
            .with_state(self.clone())
    }

    /// For the requests that a follower passes on. It has checked where they come from.
    pub fn leader_router(&self) -> Router {
        leader_routes().with_state(self.clone())
    }
}

fn catalog_routes() -> Router<Api> {
    let by_name: [(&str, MethodRouter<Api>); 11] = [
        ("catalog/node", get(node::services_by_id)),
        ("catalog/node-services", get(node::services)),
        ("catalog/service", get(reads::service_nodes)),
        ("catalog/connect", get(reads::connect_nodes)),
        ("health/node", get(reads::node_checks)),
        ("health/checks", get(reads::service_checks)),
        ("health/service", get(reads::health)),
        ("health/connect", get(reads::connect_health)),
        ("health/state", get(reads::checks_in_state)),
        ("agent/connect/ca/leaf", get(native::leaf)),
        ("discovery-chain", get(chain::plain).post(chain::with_overrides)),
    ];
    let mut router = Router::new();
    for (path, route) in by_name {
        // A name may hold slashes, so it is all the rest of the path.
        router = router
            .route(&format!("/v1/{path}/{{*name}}"), route)
            .route(&format!("/v1/{path}/"), nameless(format!("{path}/<name>")));
    }
    router
        .route("/v1/catalog/datacenters", get(reads::datacenters))
        .route("/v1/catalog/nodes", get(reads::nodes))
        .route("/v1/catalog/services", get(reads::services))
        .route("/v1/catalog/register", put(writes::register))
        .route("/v1/catalog/deregister", put(writes::deregister))
        .route("/v1/txn", put(writes::txn))
        .route("/v1/agent/members", get(hosts::members))
        .route("/v1/host", get(hosts::read).put(hosts::write))
        .route("/v1/host/rules", get(hosts::rules))
}

fn operator_routes() -> Router<Api> {
    let peer = put(operator::add).post(operator::add).delete(operator::remove);
    Router::new()
        .route("/v1/status/leader", get(operator::leader))
        .route("/v1/status/peers", get(operator::peers))
        .route("/v1/operator/raft/configuration", get(operator::configuration))
        .route("/v1/operator/raft/peer", peer)
        .route("/v1/snapshot", get(snapshot::save).put(snapshot::restore))
        .route("/v1/tokens", get(tokens::list).put(tokens::replace).post(tokens::create))
        .route("/v1/tokens/{*name}", delete(tokens::revoke))
        .route("/v1/tokens/", nameless("tokens/<name>"))
        .route("/v1/replication/config-entries", get(replication::config_entries))
        .route("/v1/replication/legacy-intentions", get(replication::legacy_intentions))
        .route("/v1/replication/mesh-gateways", get(replication::mesh_gateways))
        .route("/metrics", get(metrics::scrape))
}

/// A follower passes these on if `FOR_THE_LEADER`, in the middleware, has their paths.
fn leader_routes() -> Router<Api> {
    Router::new()
        .route("/v1/host/heartbeat", post(hosts::heartbeat))
        .route("/v1/peerings", get(peering::list))
        // One route, since a peer may be named `token` or `establish`.
        .route("/v1/peering/{name}", get(peering::read).delete(peering::delete).post(peering::act))
        .route("/v1/peering/{name}/resume", post(peering::resume))
        .route("/v1/peering/{name}/accept", post(peering::accept))
        .route("/v1/peering/", nameless("peering/<name>"))
        .route("/v1/peering", nameless("peering/<name>"))
        .route("/v1/replication/status", get(replication::status))
        .route("/v1/replication/accept", post(replication::accept))
}

fn mesh_routes() -> Router<Api> {
    use intentions::{by_id, by_names};

    let mut router = Router::new()
        .route("/v1/config", put(config::write))
        .route("/v1/config/{kind}", get(config::list))
        .route("/v1/config/{kind}/{*name}", get(config::read).delete(config::delete))
        .route("/v1/connect/ca/roots", get(proxy::roots))
        .route("/v1/connect/ca/rotate", post(proxy::rotate))
        .route("/v1/agent/connect/ca/roots", get(proxy::roots))
        .route("/v1/agent/connect/authorize", post(native::authorize))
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
    for (whole, paths) in cut_short {
        for path in paths {
            router = router.route(&format!("/v1/{path}"), nameless(whole));
        }
    }
    router
}

async fn unknown(uri: Uri) -> ApiError {
    let path = uri.path().strip_prefix("/v1/").unwrap_or_default();
    match NOT_IMPLEMENTED.iter().find(|(start, _)| path.starts_with(start)) {
        Some((_, feature)) => ApiError::not_implemented(feature),
        None => ApiError::not_found("there is no such route"),
    }
}
