//! The routes under `/v1/agent` that speak of this node alone. A server and a host's agent serve
//! them alike.

mod caller;
mod checks;
mod describe;
mod services;

use axum::Router;
use axum::routing::{MethodRouter, get, put};
use watchpost::CheckStatus;

pub use self::describe::API_VERSION;
use super::error::nameless;
use crate::host::Local;

pub fn routes<S>(local: Local) -> Router<S> {
    let report = |status| put(move |id, caller| checks::report(status, id, caller));
    let by_id: [(&str, MethodRouter<Local>); 10] = [
        ("service", get(services::read)),
        ("service/deregister", put(services::deregister)),
        ("service/maintenance", put(checks::service_maintenance)),
        ("check/deregister", put(checks::deregister)),
        ("check/pass", report(CheckStatus::Passing)),
        ("check/warn", report(CheckStatus::Warning)),
        ("check/fail", report(CheckStatus::Critical)),
        ("check/update", put(checks::update)),
        ("health/service/id", get(services::health_by_id)),
        ("health/service/name", get(services::health_by_name)),
    ];
    let mut router = Router::new();
    for (path, route) in by_id {
        // An ID may hold slashes, so it is all the rest of the path.
        router = router
            .route(&format!("/v1/agent/{path}/{{*id}}"), route)
            .route(&format!("/v1/agent/{path}/"), nameless(format!("agent/{path}/<id>")));
    }
    router
        .route("/v1/agent/self", get(describe::describe))
        .route("/v1/agent/services", get(services::list))
        .route("/v1/agent/service/register", put(services::register))
        .route("/v1/agent/checks", get(checks::list))
        .route("/v1/agent/check/register", put(checks::register))
        .route("/v1/agent/maintenance", put(checks::node_maintenance))
        .with_state(local)
}
