//! Tells an idle HTTP/1 connection from one that is slow to send a request's headers.
//!
//! hyper has one timeout for both, which starts when the last answer ends. So it is given the long
//! one, and a timer that shortens it once a byte arrives.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::rt::{Sleep, Timer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

#[derive(Clone)]
pub struct HeadClock {
    header_time: Duration,
    /// Bytes so far.
    received: Arc<AtomicUsize>,
}

impl HeadClock {
    pub fn new(header_time: Duration) -> Self {
        Self { header_time, received: Arc::default() }
    }

    pub fn observe<'s, S>(&self, stream: &'s mut S) -> Observed<'s, S> {
        Observed { stream, received: Arc::clone(&self.received) }
    }
}

impl Timer for HeadClock {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        self.sleep_until(Instant::now() + duration)
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        Box::pin(HeadTimer {
            sleep: Box::pin(tokio::time::sleep_until(deadline.into())),
            idle_at: Some(self.received.load(Relaxed)),
            clock: self.clone(),
        })
    }
}

struct HeadTimer {
    sleep: Pin<Box<tokio::time::Sleep>>,
    /// The bytes received when the wait began, until it has been shortened.
    idle_at: Option<usize>,
    clock: HeadClock,
}

impl Sleep for HeadTimer {}

impl Future for HeadTimer {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { sleep, idle_at, clock } = &mut *self;
        // A connection that has never sent a request is not idle, but late.
        let has_begun =
            |before: &mut usize| *before == 0 || *before != clock.received.load(Relaxed);
        if idle_at.take_if(has_begun).is_some() {
            sleep.as_mut().reset(tokio::time::Instant::now() + clock.header_time);
        }
        sleep.as_mut().poll(context)
    }
}

pub struct Observed<'s, S> {
    stream: &'s mut S,
    received: Arc<AtomicUsize>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Observed<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = into.filled().len();
        let outcome = Pin::new(&mut self.stream).poll_read(context, into);
        self.received.fetch_add(into.filled().len() - before, Relaxed);
        outcome
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Observed<'_, S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    // Without these two, hyper would copy each body into a buffer of its own.
    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, pieces)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn only_a_connection_between_requests_gets_the_long_time() {
        let (clock, long) = (HeadClock::new(Duration::ZERO), Duration::from_secs(3600));
        let mut sent = &b"GG"[..];
        let mut stream = clock.observe(&mut sent);
        clock.sleep(long).await;

        stream.read_u8().await.unwrap();
        let mut idle = clock.sleep(long);
        assert!((&mut idle).now_or_never().is_none());
        clock.sleep(Duration::from_millis(2)).await;
        assert!((&mut idle).now_or_never().is_none());
        stream.read_u8().await.unwrap();
        idle.await;
    }
}
