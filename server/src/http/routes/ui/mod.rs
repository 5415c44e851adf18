//! `/v1/internal/ui`: what the page at `/ui` shows. Only that page may rely on the shapes.
//!
//! No route says whether it hid rows: with `?from`, that would let a caller search for their names.

mod calls;
mod checks;
mod listing;
mod nodes;
mod services;
mod session;
mod shapes;
mod sight;
mod store;
mod summary;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;

use super::chain;
use crate::http::Api;
use crate::http::answer::Answer;
use crate::http::params::MeshParams;

/// Names go in `?name`, since a browser rewrites a path that has a name such as `..` in it.
pub fn routes() -> Router<Api> {
    Router::new()
        .route("/v1/internal/ui/session", get(session::read))
        .route("/v1/internal/ui/summary", get(summary::read))
        .route("/v1/internal/ui/service-list", get(services::list))
        .route("/v1/internal/ui/service", get(services::read))
        .route("/v1/internal/ui/calls", get(calls::read))
        .route("/v1/internal/ui/chain", get(chain))
        .route("/v1/internal/ui/node-list", get(nodes::list))
        .route("/v1/internal/ui/node", get(nodes::read))
        .route("/v1/internal/ui/check-list", get(checks::list))
        .route("/v1/internal/ui/store", get(store::read))
}

async fn chain(params: MeshParams) -> Answer {
    chain::plain(Path(params.0.required("name")?.to_owned()), params).await
}
