//! Bodies that are written only as fast as their clients read them, a limited number at once.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::timeout;

use super::ApiError;

/// A client that takes nothing for this long loses its seat, if another is waiting for one.
const STALL: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_QUEUE: usize = 64;
const PIECE_BYTES: usize = 128 << 10;

/// Held while a piece is being made, so that many fast readers cannot take every core.
static TURNS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(half_the_cores()));

pub fn half_the_cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2))
}

pub struct Seats {
    free: Semaphore,
    count: usize,
    waiting: AtomicUsize,
    what: &'static str,
}

pub struct Seat {
    seats: &'static Seats,
    _held: SemaphorePermit<'static>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Queue {
    /// The request is refused if too many wait, or after too long.
    Limited,
    /// For a value that is in memory whether or not the request waits, and for a write's outcome.
    Unlimited,
}

impl Seats {
    pub const fn new(count: usize, what: &'static str) -> Self {
        Self { free: Semaphore::const_new(count), count, waiting: AtomicUsize::new(0), what }
    }

    pub async fn take(&'static self, queue: Queue) -> Result<Seat, ApiError> {
        struct Waiting<'a>(&'a AtomicUsize);

        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }

        let (ahead, _waiting) = (self.waiting.fetch_add(1, Relaxed), Waiting(&self.waiting));
        let held = match queue {
            Queue::Unlimited => Some(self.free.acquire().await),
            Queue::Limited if ahead >= LONGEST_QUEUE => None,
            Queue::Limited => timeout(PATIENCE, self.free.acquire()).await.ok(),
        };
        let Self { count, what, .. } = self;
        held.and_then(Result::ok).map(|_held| Seat { seats: self, _held }).ok_or_else(|| {
            let cause = format!("{count} {what} are under way, which is the limit; try again");
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, cause)
        })
    }
}

impl Seat {
    /// Runs `write` on a thread of its own, since tokio's would be missed by writes to the catalog.
    /// If it fails, the connection is cut, so that no client takes a part for the whole.
    pub fn stream(
        self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<Body, ApiError> {
        let (pieces, mut received) = mpsc::channel(1);
        let mut pipe = Pipe { pieces, runtime: Handle::current(), turn: None, seat: self };
        let writing = move || write(&mut pipe).and_then(|()| pipe.send(None));
        std::thread::Builder::new().spawn(writing).map_err(ApiError::internal)?;
        Ok(Body::from_stream(futures_util::stream::poll_fn(move |context| {
            Poll::Ready(match ready!(received.poll_recv(context)) {
                Some(piece) => piece.map(Ok),
                None => Some(Err(io::Error::other("the body was cut short"))),
            })
        })))
    }
}

struct Pipe {
    /// `None` is the end.
    pieces: mpsc::Sender<Option<Bytes>>,
    runtime: Handle,
    turn: Option<SemaphorePermit<'static>>,
    seat: Seat,
}

impl Pipe {
    fn send(&mut self, piece: Option<Bytes>) -> io::Result<()> {
        self.turn = None;
        let (pieces, waiting) = (&self.pieces, &self.seat.seats.waiting);
        self.turn = self.runtime.block_on(async {
            let room = loop {
                match timeout(STALL, pieces.reserve()).await {
                    Ok(room) => break room.map_err(|_| io::ErrorKind::BrokenPipe)?,
                    Err(_) if waiting.load(Relaxed) > 0 => return Err(io::ErrorKind::TimedOut),
                    Err(_) => {}
                }
            };
            room.send(piece);
            Ok(TURNS.acquire().await.ok())
        })?;
        Ok(())
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.send(Some(Bytes::copy_from_slice(piece))).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_body_arrives_whole_or_fails() {
        static SEATS: Seats = Seats::new(1, "tests");
        let seat = SEATS.take(Queue::Limited).await.unwrap();
        let whole = seat.stream(|output| output.write_all(&[7; 1 << 20])).unwrap();
        assert_eq!(whole.collect().await.unwrap().to_bytes(), vec![7; 1 << 20]);

        let seat = SEATS.take(Queue::Limited).await.unwrap();
        let cut = seat.stream(|output| output.write_all(b"[").and(Err(io::Error::other("no"))));
        assert!(cut.unwrap().collect().await.is_err());
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_client_that_does_not_read_gives_way_and_a_long_queue_is_refused() {
        static SEATS: Seats = Seats::new(1, "tests");
        let seat = SEATS.take(Queue::Limited).await.unwrap();
        let unread = seat.stream(|output| output.write_all(&[7; 1 << 20])).unwrap();
        let mut queue =
            Vec::from_iter((0..LONGEST_QUEUE).map(|_| SEATS.take(Queue::Limited).boxed()));
        assert!(queue.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        assert!(SEATS.take(Queue::Limited).await.is_err());

        assert!(queue.remove(0).await.is_ok());
        assert!(unread.collect().await.is_err());
    }
}
