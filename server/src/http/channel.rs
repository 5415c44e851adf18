//! One HTTP/2 connection to another server.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Context as _, Result};
use hyper::Uri;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::http::uri::{Authority, Scheme};
use hyper::rt::Executor;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service};

use super::protocol::{PING_AFTER, PING_TIME, Protocol, Stream};
use crate::address::host_of;
use crate::tls::{self, Certificate};

/// For the name lookup and all the handshakes together.
const CONNECT_TIME: Duration = Duration::from_secs(5);

/// How to verify a server.
#[derive(Clone)]
pub struct Tls {
    config: Arc<ClientConfig>,
    server_name: Option<ServerName<'static>>,
}

impl Tls {
    /// Trusts these roots and no others. An empty name stands for the host that is dialled.
    pub fn new(root_pems: &[String], server_name: &str) -> Result<Self> {
        let roots = root_pems.iter().flat_map(|it| Certificate::pem_slice_iter(it.as_bytes()));
        let mut config = tls::client_config(Some(roots.flatten().collect()))?;
        config.alpn_protocols = vec![Protocol::Http2.alpn().to_vec()];
        let server_name =
            (!server_name.is_empty()).then(|| tls::server_name(server_name)).transpose()?;
        Ok(Self { config: Arc::new(config), server_name })
    }
}

/// Clones share the connection. Dropping the last one closes it, and ends the calls under way.
/// It does not reconnect.
#[derive(Clone)]
pub struct Channel {
    sender: SendRequest<Body>,
    scheme: Scheme,
    authority: Authority,
    _tasks: Arc<DropGuard>,
}

impl Channel {
    /// `address` is `host:port`.
    pub async fn connect(address: &str, tls: Option<&Tls>) -> Result<Self> {
        let opened = timeout(CONNECT_TIME, Self::open(address, tls)).await;
        opened
            .context("it timed out")
            .and_then(|it| it)
            .with_context(|| format!("could not connect to {address:?}"))
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    async fn open(address: &str, tls: Option<&Tls>) -> Result<Self> {
        let authority = address.parse().context("expected host:port")?;
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let Some(Tls { config, server_name }) = tls else {
            return Self::over(stream, Scheme::HTTP, authority).await;
        };
        let server_name =
            server_name.clone().map_or_else(|| tls::server_name(host_of(address)), Ok)?;
        let handshake = TlsConnector::from(Arc::clone(config)).connect(server_name, stream);
        Self::over(handshake.await.context("TLS failed")?, Scheme::HTTPS, authority).await
    }

    async fn over(stream: impl Stream, scheme: Scheme, authority: Authority) -> Result<Self> {
        let tasks = Tasks(CancellationToken::new());
        let _tasks = Arc::new(tasks.0.clone().drop_guard());
        let (sender, connection) = Builder::new(tasks.clone())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_TIME)
            .keep_alive_while_idle(true)
            .handshake(TokioIo::new(stream))
            .await?;
        // Its error reaches every call.
        tasks.execute(async { _ = connection.await });
        Ok(Self { sender, scheme, authority, _tasks })
    }
}

impl Service<hyper::Request<Body>> for Channel {
    type Response = hyper::Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        self.sender.poll_ready(context)
    }

    /// The request needs only a path.
    fn call(&mut self, mut request: hyper::Request<Body>) -> Self::Future {
        let mut uri = request.uri().clone().into_parts();
        (uri.scheme, uri.authority) = (Some(self.scheme.clone()), Some(self.authority.clone()));
        *request.uri_mut() = Uri::from_parts(uri).unwrap_or_default();
        Box::pin(self.sender.send_request(request))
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
