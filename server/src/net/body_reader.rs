//! A body as `std::io::Read`, which is how the library takes a snapshot.

use std::io::{self, Read};
use std::time::Duration;

use axum::body::{Body, Bytes};
use http_body_util::BodyExt;
use tokio::runtime::Handle;
use tokio::time::timeout;

/// For the whole of a request's JSON body, or for each piece of a streamed one.
pub const BODY_TIME: Duration = Duration::from_secs(30);

/// For use on a blocking thread, which waits up to `patience` for each piece. A slow sender keeps
/// that thread, so limit how many there are.
pub fn blocking_reader(body: Body, patience: Duration) -> impl Read + Send {
    BodyReader { body, patience, runtime: Handle::current(), piece: Bytes::new() }
}

struct BodyReader {
    body: Body,
    patience: Duration,
    runtime: Handle,
    piece: Bytes,
}

impl Read for BodyReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let next = async { timeout(self.patience, self.body.frame()).await };
            let Some(frame) = self.runtime.block_on(next)? else { return Ok(0) };
            self.piece = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        let taken = self.piece.split_to(into.len().min(self.piece.len()));
        into[..taken.len()].copy_from_slice(&taken);
        Ok(taken.len())
    }
}
