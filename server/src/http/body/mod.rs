//! Request bodies, within limits of size and time.

mod json;
mod keys;

use std::io::Read;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

pub use self::json::{Fields, parse_json, parse_request, read_json, refuse_repeats};
use super::ApiError;
use crate::net::{self, BODY_TIME};

const MOST_JSON_BYTES: u64 = 1 << 20;
/// A body that is no larger takes no room, as a connection's buffers take none.
const FREE_BYTES: usize = 32 << 10;
const ROOM_BYTES: usize = 64 << 20;

static ROOM: Semaphore = Semaphore::const_new(ROOM_BYTES);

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
    read_within(body, MOST_JSON_BYTES).await
}

/// A large body waits for room, and holds it until it is dropped. So keep it while working on what
/// was read from it.
pub async fn read_within(body: Body, limit: u64) -> Result<Bytes, ApiError> {
    read_in(&ROOM, body, limit).await
}

async fn read_in(room: &'static Semaphore, body: Body, limit: u64) -> Result<Bytes, ApiError> {
    let (declared, deadline) = (body.size_hint().exact(), Instant::now() + BODY_TIME);
    let (mut body, mut whole) = (within(body, limit)?, Held { bytes: Vec::new(), room: None });
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| too_slow())? {
        let piece = match frame {
            Ok(frame) => frame.into_data().unwrap_or_default(),
            Err(error) if error.is::<LengthLimitError>() => return Err(too_large(limit)),
            Err(error) => {
                let cause = format!("could not read the request body: {error}");
                return Err(ApiError::bad_request(cause));
            }
        };
        // As a rule it comes in one piece, as does one that has been read before.
        if declared == Some(piece.len() as u64) {
            return Ok(piece);
        }
        if whole.room.is_none() && whole.bytes.len() + piece.len() > FREE_BYTES {
            // For all of it at once, or half-read bodies could wait for each other.
            let wanted = room.acquire_many(declared.unwrap_or(limit) as u32);
            whole.room = timeout_at(deadline, wanted).await.map_err(|_| no_room())?.ok();
        }
        whole.bytes.extend_from_slice(&piece);
    }
    Ok(Bytes::from_owner(whole))
}

struct Held {
    bytes: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn too_slow() -> ApiError {
    let cause = format!("the request body took longer than {BODY_TIME:?} to arrive");
    ApiError::new(StatusCode::REQUEST_TIMEOUT, cause)
}

fn no_room() -> ApiError {
    let cause = format!(
        "{} MiB of large request bodies are under way, which is the limit; try again",
        ROOM_BYTES >> 20
    );
    ApiError::new(StatusCode::TOO_MANY_REQUESTS, cause)
}

/// The body as a stream, for use on a blocking thread.
pub fn blocking_reader(body: Body, limit: u64) -> Result<impl Read + Send, ApiError> {
    Ok(net::blocking_reader(Body::new(within(body, limit)?), BODY_TIME))
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, stream};

    use super::*;

    #[tokio::test]
    async fn a_large_body_waits_until_another_is_dropped_and_a_small_one_passes() {
        static ROOM: Semaphore = Semaphore::const_new(MOST_JSON_BYTES as usize);
        let read = |pieces| {
            let pieces = (0..pieces).map(|_| std::io::Result::Ok(vec![7; FREE_BYTES / 2]));
            read_in(&ROOM, Body::from_stream(stream::iter(pieces)), MOST_JSON_BYTES)
        };
        let (first, mut second) = (read(3).await.unwrap(), read(4).boxed());
        assert!((&mut second).now_or_never().is_none());
        assert_eq!(read(2).await.unwrap().len(), FREE_BYTES);
        drop(first);
        assert_eq!(second.await.unwrap(), vec![7; 2 * FREE_BYTES]);
    }
}
