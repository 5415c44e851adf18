//! A stream's requests. Tonic's reader would keep, for the stream's life, the buffer that Envoy's
//! large first request needed: a third of all that a stream costs.

use std::future::poll_fn;
use std::pin::Pin;

use bytes::Bytes;
use prost::Message;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::Body as _;

use crate::wire::Request;

/// Envoy's first request lists its extensions, and after a reconnection all that it holds.
const MOST_BYTES: usize = 4 << 20;
/// A flag for compression, and a length.
const HEADER_BYTES: usize = 5;

pub(crate) struct Requests {
    body: Body,
    unread: Bytes,
    /// As much as has come of the next request, with its header.
    begun: Vec<u8>,
}

impl Requests {
    pub(crate) fn new(body: Body) -> Self {
        Self { body, unread: Bytes::new(), begun: Vec::new() }
    }

    /// `None` once the client has finished. Dropping the future loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Option<Request>, Status> {
        loop {
            let missing = self.next_length()? - self.begun.len();
            if missing == 0 {
                let request = Request::decode(&std::mem::take(&mut self.begun)[HEADER_BYTES..]);
                return request.map(Some).map_err(|it| Status::invalid_argument(it.to_string()));
            }
            if self.unread.is_empty() {
                match poll_fn(|context| Pin::new(&mut self.body).poll_frame(context)).await {
                    Some(frame) => self.unread = frame?.into_data().unwrap_or_default(),
                    None if self.begun.is_empty() => return Ok(None),
                    None => return Err(Status::invalid_argument("the last request was cut short")),
                }
            }
            self.begun.extend_from_slice(&self.unread.split_to(missing.min(self.unread.len())));
        }
    }

    /// Until the header has come, that of the header alone.
    fn next_length(&self) -> Result<usize, Status> {
        let Some(&[flag, ref length @ ..]) = self.begun.first_chunk::<HEADER_BYTES>() else {
            return Ok(HEADER_BYTES);
        };
        match (flag, u32::from_be_bytes(*length) as usize) {
            (0, length @ ..=MOST_BYTES) => Ok(HEADER_BYTES + length),
            (0, _) => Err(Status::out_of_range(format!("a request may have {MOST_BYTES} bytes"))),
            _ => Err(Status::invalid_argument("requests may not be compressed")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::{FutureExt, stream};
    use http_body::Frame;
    use http_body_util::StreamBody;
    use tonic::Code;

    use super::*;

    /// The nonces, and how the stream ended.
    fn read(bytes: &[u8], cut_every: usize) -> (Vec<String>, Code) {
        let piece = |it| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(it)));
        let pieces = Vec::from_iter(bytes.chunks(cut_every).map(piece));
        let mut requests = Requests::new(Body::new(StreamBody::new(stream::iter(pieces))));
        let mut nonces = Vec::new();
        loop {
            match requests.next().now_or_never().unwrap() {
                Ok(Some(request)) => nonces.push(request.nonce),
                end => return (nonces, end.err().map_or(Code::Ok, |it| it.code())),
            }
        }
    }

    #[test]
    fn requests_are_read_wherever_they_are_cut_and_bad_ones_end_the_stream() {
        let good = *b"\0\0\0\0\x03\x32\x01a\0\0\0\0\0\0\0\0\0\x04\x32\x02bc";
        let endings: [(&[u8], _); 5] = [
            (b"", Code::Ok),
            (b"\0\0\0\0\x02\x32", Code::InvalidArgument),
            (b"\0\0\0\0\x01\xff", Code::InvalidArgument),
            (b"\x01\0\0\0\0", Code::InvalidArgument),
            (b"\0\0\x40\0\x01", Code::OutOfRange),
        ];
        for (ending, code) in endings {
            for cut_every in 1..30 {
                let nonces = ["a", "", "bc"].map(str::to_owned).into();
                assert_eq!(read(&[&good, ending].concat(), cut_every), (nonces, code));
            }
        }
    }
}
