//! `/v1/snapshot`: the whole catalog, streamed out or in.

use std::io;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use tokio::runtime::Handle;
use watchpost::Catalog;
use watchpost::acl::Access;

use crate::http::ApiError;
use crate::http::answer::{Answer, index_headers};
use crate::http::body::blocking_reader;
use crate::http::outflow::{Queue, Seats};
use crate::http::params::Params;

const MOST_BYTES: u64 = 8 << 30;

/// Each keeps one version of the catalog in memory.
static SAVES: Seats = Seats::new(4, "saves");
/// Each builds a whole catalog.
static RESTORES: Seats = Seats::new(2, "restores");

/// A snapshot holds every record, token and the CA's private key, so even saving one takes write access.
pub async fn save(params: Params) -> Answer {
    params.require_operator(Access::Write)?;
    let seat = SAVES.take(Queue::Limited).await?;
    let snapshot = params.server.catalog.read();
    let index = index_headers(snapshot.last_index());
    let kind = [(CONTENT_TYPE, "application/octet-stream"), (CACHE_CONTROL, "no-store")];
    let body = seat.stream(move |output| snapshot.write_to(output).map_err(io::Error::other))?;
    Ok((index, kind, body).into_response())
}

pub async fn restore(params: Params, body: Body) -> Answer {
    params.require_operator(Access::Write)?;
    let (server, upload) = (params.server, blocking_reader(body, MOST_BYTES)?);
    let seat = RESTORES.take(Queue::Limited).await?;
    let restoring = tokio::task::spawn_blocking(move || {
        let _seat = seat;
        let staged = Catalog::read_from(upload).map_err(ApiError::bad_request)?;
        let index = Handle::current().block_on(server.restore(&staged))?;
        tracing::info!("restored a snapshot at index {index}");
        Ok(().into_response())
    });
    restoring.await?
}
