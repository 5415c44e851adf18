//! Speaks one version of HTTP on an open connection, within limits.

use std::pin::{Pin, pin};
use std::time::Duration;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::CONNECTION;
use axum::response::Response;
use futures_util::TryFutureExt;
use hyper::server::conn::{http1, http2};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use watchpost::Signal;

use super::head_clock::HeadClock;

/// For a handshake and each HTTP/1 request's headers.
pub const HEADER_TIME: Duration = Duration::from_secs(10);
/// Longer than Go's clients keep one (90 s), or a request could meet the close on its way.
const IDLE_TIME: Duration = Duration::from_secs(120);
/// How long the rest of a refused request is read: in all, and with nothing arriving.
const DRAIN_TIME: Duration = Duration::from_secs(30);
const DRAIN_SILENCE: Duration = Duration::from_secs(2);
const MOST_HEADER_BYTES: u32 = 64 << 10;
const MOST_STREAMS: u32 = 128;
/// A stream may be quiet for days, so only a ping shows that the other end has vanished.
pub const PING_AFTER: Duration = Duration::from_secs(30);
pub const PING_TIME: Duration = Duration::from_secs(10);
const PREFACE_BYTES: usize = 24;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

/// What a listener's connections serve.
#[derive(Clone)]
pub struct Routes {
    pub router: Router,
    /// From then on, HTTP/1 clients are told not to send another request on their connections.
    pub stop: Signal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
}

impl Protocol {
    pub fn alpn(self) -> &'static [u8] {
        match self {
            Self::Http1 => b"http/1.1",
            Self::Http2 => b"h2",
        }
    }

    /// When the client hangs up, hyper drops the request's future, and with it any watch.
    /// A failure is the client's, and hyper has already answered what it could.
    pub async fn converse(self, stream: impl Stream, routes: Routes, closing: CancellationToken) {
        match self {
            Self::Http1 => converse_http1(stream, routes, closing).await,
            // Boxed, or every HTTP/1 connection would carry room for this one.
            Self::Http2 => Box::pin(converse_http2(stream, routes, closing)).await,
        }
    }
}

async fn converse_http1(mut stream: impl Stream, routes: Routes, closing: CancellationToken) {
    let (clock, service) = (HeadClock::new(HEADER_TIME), TowerToHyperService::new(routes.router));
    let say_close_once_stopped = |mut response: Response| {
        if routes.stop.is_fired() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    };
    let answer = service_fn(|request| service.call(request).map_ok(say_close_once_stopped));
    let outcome = {
        let connection = pin!(
            http1::Builder::new()
                .timer(clock.clone())
                .header_read_timeout(IDLE_TIME)
                .max_header_size(MOST_HEADER_BYTES as usize)
                .max_buf_size(MOST_HEADER_BYTES as usize)
                .title_case_headers(true)
                .serve_connection(TokioIo::new(clock.observe(&mut stream)), answer)
        );
        until_closed(connection, &closing, |it| it.graceful_shutdown()).await
    };
    if !outcome.is_err_and(|error| error.is_timeout()) {
        closing.run_until_cancelled(timeout(DRAIN_TIME, drain(stream))).await;
    }
}

/// Closing with input unread resets the connection. A client that is still sending a request which
/// was refused would then see a broken pipe, and not the answer.
async fn drain(mut stream: impl Stream) {
    _ = stream.shutdown().await;
    let mut unwanted = vec![0; 16 << 10];
    while let Ok(Ok(1..)) = timeout(DRAIN_SILENCE, stream.read(&mut unwanted)).await {}
}

async fn until_closed<C: Future>(
    mut connection: Pin<&mut C>,
    closing: &CancellationToken,
    wind_down: impl FnOnce(Pin<&mut C>),
) -> C::Output {
    if let Some(outcome) = closing.run_until_cancelled(connection.as_mut()).await {
        return outcome;
    }
    wind_down(connection.as_mut());
    connection.await
}

async fn converse_http2(mut stream: impl Stream, routes: Routes, closing: CancellationToken) {
    // Read here and handed back, since hyper would wait for it for ever.
    let mut preface = [0; PREFACE_BYTES];
    let Ok(Ok(_)) = timeout(HEADER_TIME, stream.read_exact(&mut preface)).await else { return };
    let (reader, writer) = tokio::io::split(stream);
    let stream = tokio::io::join(std::io::Cursor::new(preface).chain(reader), writer);
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .max_concurrent_streams(MOST_STREAMS)
        .max_header_list_size(MOST_HEADER_BYTES)
        .keep_alive_interval(PING_AFTER)
        .keep_alive_timeout(PING_TIME)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.router));
    _ = until_closed(pin!(connection), &closing, |it| it.graceful_shutdown()).await;
}
