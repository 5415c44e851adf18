//! One HTTP/2 connection to another server, which the client has opened.

use std::sync::Arc;
use std::task::{Context, Poll};

use anyhow::Result;
use axum::body::Body;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::rt::{Executor, Read, Write};
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioTimer;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::codegen::{BoxFuture, Service};

use super::protocol::{PING_AFTER, PING_TIME};

/// Clones share the connection. Dropping the last one closes it, and ends the calls under way.
/// It does not reconnect.
#[derive(Clone)]
pub struct Channel {
    sender: SendRequest<Body>,
    origin: Uri,
    _tasks: Arc<DropGuard>,
}

impl Channel {
    pub async fn over(
        stream: impl Read + Write + Unpin + Send + 'static,
        origin: Uri,
    ) -> Result<Self> {
        let tasks = Tasks(CancellationToken::new());
        let _tasks = Arc::new(tasks.0.clone().drop_guard());
        let (sender, connection) = Builder::new(tasks.clone())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_TIME)
            .keep_alive_while_idle(true)
            .handshake(stream)
            .await?;
        // Its error reaches every call.
        tasks.execute(async { _ = connection.await });
        Ok(Self { sender, origin, _tasks })
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    /// The request needs only a path.
    pub async fn send(&mut self, mut request: Request<Body>) -> hyper::Result<Response<Incoming>> {
        let mut uri = self.origin.clone().into_parts();
        uri.path_and_query = request.uri().path_and_query().cloned();
        *request.uri_mut() = Uri::from_parts(uri).unwrap_or_default();
        self.sender.send_request(request).await
    }
}

/// For tonic's generated clients.
impl Service<Request<tonic::body::Body>> for Channel {
    type Response = Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        self.sender.poll_ready(context)
    }

    fn call(&mut self, request: Request<tonic::body::Body>) -> Self::Future {
        let mut channel = self.clone();
        Box::pin(async move { channel.send(request.map(Body::new)).await })
    }
}

/// Hyper's own would outlive the channel for as long as the server left a request unread.
#[derive(Clone)]
struct Tasks(CancellationToken);

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Tasks {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}
