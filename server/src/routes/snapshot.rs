//! `/v1/snapshot`: the whole catalog, streamed out or in.

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use tokio::runtime::Handle;
use tokio_util::io::{ReaderStream, SyncIoBridge};
use watchpost::Catalog;
use watchpost::acl::Access;

use super::params::Params;
use super::query::{Answer, index_headers};
use crate::http::{ApiError, blocking_reader};

const MOST_BYTES: u64 = 8 << 30;
const PIECE_BYTES: usize = 64 << 10;

/// A snapshot holds every record, token and the CA's private key, so even saving one takes write access.
pub async fn save(params: Params) -> Answer {
    params.require_operator(Access::Write)?;
    let snapshot = params.agent.catalog.read();
    let headers = (
        index_headers(snapshot.last_index()),
        [(CONTENT_TYPE, "application/octet-stream"), (CACHE_CONTROL, "no-store")],
    );
    let (writer, reader) = tokio::io::duplex(PIECE_BYTES);
    let writer = SyncIoBridge::new(writer);
    // Writing fails only when the client has gone, and a cut stream fails its checksum.
    tokio::task::spawn_blocking(move || snapshot.write_to(writer));
    Ok((headers.0, headers.1, Body::from_stream(ReaderStream::with_capacity(reader, PIECE_BYTES)))
        .into_response())
}

pub async fn restore(params: Params, body: Body) -> Answer {
    params.require_operator(Access::Write)?;
    let (agent, upload) = (params.agent, blocking_reader(body, MOST_BYTES)?);
    let restoring = tokio::task::spawn_blocking(move || {
        let staged = Catalog::read_from(upload).map_err(ApiError::bad_request)?;
        let index = Handle::current().block_on(agent.restore(&staged))?;
        tracing::info!("restored a snapshot at index {index}");
        Ok(().into_response())
    });
    restoring.await?
}
