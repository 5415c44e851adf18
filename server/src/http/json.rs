//! A body of JSON: encoded once while memory allows, and otherwise as each client reads it.

use std::hash::{BuildHasher, DefaultHasher, Hasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::sync::{Arc, LazyLock};

use axum::body::{Body, Bytes};
use axum::http::HeaderValue;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde::Serialize;

use super::ApiError;
use super::budget::Budget;
use super::outflow::{Queue, Seat, Seats};

pub static BODIES: Budget = Budget::new(256 << 20);
static STREAMS: Seats = Seats::new(64, "large answers");

type Encode = dyn Fn(&mut BufWriter<&mut dyn Write>) -> io::Result<()> + Send + Sync;

#[derive(Clone)]
pub enum Json {
    Kept(Bytes),
    /// In parts, which it shares with the other versions of the same answer.
    Parts(Arc<[Bytes]>),
    /// It holds the value, whose records are the catalog's own. The number is a hash of the text.
    Streamed(Arc<Encode>, Option<u64>),
}

impl Json {
    pub fn of<T>(value: T, pretty: bool) -> Result<Self, ApiError>
    where
        T: Serialize + Send + Sync + 'static,
    {
        Ok(Self::kept(&value, pretty, usize::MAX)?.unwrap_or_else(|| Self::streamed(value, pretty)))
    }

    fn streamed(value: impl Serialize + Send + Sync + 'static, pretty: bool) -> Self {
        Self::Streamed(Arc::new(move |output| encode(&value, pretty, output)), None)
    }

    pub fn bytes_held(&self) -> usize {
        match self {
            Self::Kept(text) => text.len(),
            Self::Parts(parts) => length(parts),
            Self::Streamed(..) => 0,
        }
    }

    /// Lets a streamed body equal another with the same text.
    pub fn comparable(self) -> Result<Self, ApiError> {
        static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let Self::Streamed(encode, None) = self else { return Ok(self) };
        let mut hash = Hash(KEYS.build_hasher());
        buffered(&*encode, &mut hash).map_err(ApiError::internal)?;
        Ok(Self::Streamed(encode, Some(hash.0.finish())))
    }

    pub async fn into_response(self, queue: Queue) -> Result<Response, ApiError> {
        match self {
            Self::Kept(text) => Ok(json_response(text.into())),
            Self::Parts(parts) => Ok(response_of_parts(parts)),
            Self::Streamed(..) => self.into_response_from(STREAMS.take(queue).await?),
        }
    }

    /// Only a streamed body keeps the seat.
    pub fn into_response_from(self, seat: Seat) -> Result<Response, ApiError> {
        Ok(json_response(match self {
            Self::Kept(text) => text.into(),
            Self::Parts(parts) => return Ok(response_of_parts(parts)),
            Self::Streamed(encode, _) => seat.stream(move |output| buffered(&*encode, output))?,
        }))
    }

    /// `None` if the text is longer than `longest`, or there is no memory for it.
    pub fn kept(
        value: &impl Serialize,
        pretty: bool,
        longest: usize,
    ) -> Result<Option<Self>, ApiError> {
        let mut buffer = BODIES.buffer(longest);
        match encode(value, pretty, &mut buffer) {
            Ok(()) => Ok(Some(Self::Kept(buffer.into()))),
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => Ok(None),
            Err(error) => Err(ApiError::internal(error)),
        }
    }
}

/// A doubt counts as a difference, which costs a blocked client only a needless answer.
impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Kept(ours), Self::Kept(theirs)) => ours == theirs,
            (Self::Parts(ours), Self::Parts(theirs)) => have_same_text(ours, theirs),
            (Self::Streamed(_, Some(ours)), Self::Streamed(_, Some(theirs))) => ours == theirs,
            _ => false,
        }
    }
}

/// The two may be cut in different places. A part that they share is not read.
fn have_same_text(ours: &[Bytes], theirs: &[Bytes]) -> bool {
    if length(ours) != length(theirs) {
        return false;
    }
    let (mut theirs, mut left) = (theirs.iter(), &[][..]);
    ours.iter().map(|part| &**part).all(|mut part| {
        while !part.is_empty() {
            while left.is_empty() {
                left = theirs.next().expect("the lengths are equal");
            }
            let common = ..part.len().min(left.len());
            let (own, other) = (part.split_off(common), left.split_off(common));
            if own.map(<[u8]>::as_ptr) != other.map(<[u8]>::as_ptr) && own != other {
                return false;
            }
        }
        true
    })
}

fn length(parts: &[Bytes]) -> usize {
    parts.iter().map(Bytes::len).sum()
}

fn response_of_parts(parts: Arc<[Bytes]>) -> Response {
    let length = HeaderValue::from(length(&parts));
    let each = (0..parts.len()).map(move |at| Ok::<_, io::Error>(parts[at].clone()));
    ([(CONTENT_LENGTH, length)], json_response(Body::from_stream(stream::iter(each))))
        .into_response()
}

pub fn encode(value: &impl Serialize, pretty: bool, output: impl Write) -> io::Result<()> {
    if pretty {
        Ok(serde_json::to_writer_pretty(output, value)?)
    } else {
        Ok(serde_json::to_writer(output, value)?)
    }
}

pub fn json_response(body: Body) -> Response {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
}

fn buffered(encode: &Encode, output: &mut dyn Write) -> io::Result<()> {
    let mut output = BufWriter::with_capacity(64 << 10, output);
    encode(&mut output)?;
    output.flush()
}

struct Hash(DefaultHasher);

impl Write for Hash {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streamed_bodies_are_compared_by_their_text() {
        let streamed = |last: u32| {
            let value = Vec::from_iter((0..20_000).chain([last]));
            Json::streamed(value, false).comparable().unwrap()
        };
        assert!(streamed(1) == streamed(1) && streamed(1) != streamed(2));
    }

    #[test]
    fn parts_are_compared_wherever_they_are_cut() {
        let parts = |text: &'static str| Json::Parts(text.split('|').map(Bytes::from).collect());
        for (other, is_equal) in
            [("a|bc|d", true), ("|abcd|", true), ("ab|cx", false), ("ab|c", false)]
        {
            assert_eq!(parts("ab|cd") == parts(other), is_equal, "{other}");
        }
    }
}
