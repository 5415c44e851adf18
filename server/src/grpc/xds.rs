//! Envoy's streams, which only a server that knows the present intentions may have.

use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use parking_lot::Mutex;
use tonic::Status;
use tonic::server::NamedService;
use watchpost::Signal;
use watchpost_xds::Ads;

use super::layers::end_when;
use crate::net::header::secret;
use crate::node::{Consistency, Server};

/// Long enough for an election.
const MOST_STALE: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Holds the signal that fires when this member is next found to be cut off.
type CutOff = Arc<Mutex<Signal>>;

pub fn router(server: &Arc<Server>) -> Router {
    let cut_off = CutOff::default();
    if server.cluster.as_ref().is_some_and(|cluster| cluster.has_peers()) {
        tokio::spawn(notice_isolation(Arc::downgrade(server), Arc::clone(&cut_off)));
    }
    Router::new()
        .route_service(&format!("/{}/{{method}}", Ads::NAME), server.ads.clone())
        .route_layer(middleware::from_fn_with_state((Arc::clone(server), cut_off), admit))
}

/// A member that is behind would take an Envoy back to what another has replaced.
async fn admit(
    State((server, cut_off)): State<(Arc<Server>, CutOff)>,
    request: Request,
    next: Next,
) -> Response {
    let cut_off = cut_off.lock().clone();
    let current = async {
        server.begin_read(Consistency::Leased).await?;
        server.until_intentions_are_copied().await
    };
    if let Err(cause) = current.await {
        return Status::unavailable(cause.to_string()).into_http();
    }
    // Before the request is read, since it may be large.
    if let Err(cause) = server.permissions(secret(request.headers())) {
        return Status::unauthenticated(cause.to_string()).into_http();
    }
    end_when(cut_off, "this server is cut off from the leader", next.run(request).await)
}

/// An Envoy keeps what it has when its stream ends, and tries its other servers.
async fn notice_isolation(server: Weak<Server>, cut_off: CutOff) {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let Some(server) = server.upgrade() else { return };
        if server.begin_read(Consistency::StaleWithin(MOST_STALE)).await.is_err() {
            std::mem::take(&mut *cut_off.lock()).fire();
        }
    }
}
