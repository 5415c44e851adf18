//! Request bodies, within limits of size and time.

mod json;
mod keys;

use std::io::{self, Read};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::runtime::Handle;
use tokio::time::timeout;

pub use self::json::{Fields, parse_json, parse_request, read_json};
use super::ApiError;

const MOST_JSON_BYTES: usize = 1 << 20;
/// For a whole JSON body, or for each piece of a streamed one.
const BODY_TIME: Duration = Duration::from_secs(30);

fn too_large(limit: u64) -> ApiError {
    let cause = format!("the request body is larger than the limit of {} MiB", limit >> 20);
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
}

/// Refuses a body by its declared length, before reading any of it.
fn within(body: Body, limit: u64) -> Result<Limited<Body>, ApiError> {
    if body.size_hint().lower() > limit {
        return Err(too_large(limit));
    }
    Ok(Limited::new(body, limit.try_into().unwrap_or(usize::MAX)))
}

pub async fn read_body(body: Body) -> Result<Bytes, ApiError> {
    match timeout(BODY_TIME, within(body, MOST_JSON_BYTES as u64)?.collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(MOST_JSON_BYTES as u64)),
        Ok(Err(error)) => {
            Err(ApiError::bad_request(format_args!("could not read the request body: {error}")))
        }
        Err(_) => {
            let cause = format!("the request body took longer than {BODY_TIME:?} to arrive");
            Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, cause))
        }
    }
}

/// The body as a stream, for use on a blocking thread.
pub fn blocking_reader(body: Body, limit: u64) -> Result<impl Read + Send, ApiError> {
    Ok(BodyReader { body: within(body, limit)?, runtime: Handle::current(), piece: Bytes::new() })
}

struct BodyReader {
    body: Limited<Body>,
    runtime: Handle,
    piece: Bytes,
}

impl Read for BodyReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let next =
                self.runtime.block_on(async { timeout(BODY_TIME, self.body.frame()).await })?;
            let Some(frame) = next else { return Ok(0) };
            self.piece = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        (&self.piece.split_to(into.len().min(self.piece.len()))[..]).read(into)
    }
}
