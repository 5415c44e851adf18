//! `/livez` and `/readyz`. They stand outside the middleware, so that no token, `Host` or missing
//! leader comes between them and an orchestrator. So they say nothing of the catalog.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use crate::host::Local;
use crate::http::ApiError;

const OK: &str = "ok\n";

pub fn routes<S>(local: Local) -> Router<S> {
    Router::new().route("/livez", get(async || OK)).route("/readyz", get(ready)).with_state(local)
}

async fn ready(State(local): State<Local>) -> Result<&'static str, ApiError> {
    let readiness = match &local {
        Local::Server(server) if !server.shutdown.is_fired() => server.readiness().await,
        Local::Host(host) if !host.shutdown.is_fired() => host
            .is_heard()
            .then_some(())
            .ok_or("no leader takes this agent's heartbeat: see its log"),
        _ => Err("it is shutting down"),
    };
    readiness.map(|()| OK).map_err(|cause| {
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format_args!("not ready: {cause}"))
    })
}
