//! A body as `std::io::Read`, which is how the library takes a snapshot.

use std::io::{self, Read};
use std::time::Duration;

use axum::body::Body;
use futures_util::{TryStreamExt, stream};
use tokio::time::timeout;
use tokio_util::io::{StreamReader, SyncIoBridge};

/// For the whole of a request's JSON body, or for each piece of a streamed one.
pub const BODY_TIME: Duration = Duration::from_secs(30);

/// For use on a blocking thread, which waits up to `patience` for each piece. A slow sender keeps
/// that thread, so limit how many there are.
pub fn blocking_reader(body: Body, patience: Duration) -> impl Read + Send {
    let pieces = stream::try_unfold(body.into_data_stream(), move |mut pieces| async move {
        let piece = timeout(patience, pieces.try_next()).await?.map_err(io::Error::other)?;
        io::Result::Ok(piece.map(|piece| (piece, pieces)))
    });
    SyncIoBridge::new(StreamReader::new(Box::pin(pieces)))
}
