//! One HTTP/2 connection to another server, for tonic's generated clients.

use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use hyper::Uri;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::http::uri::{Authority, Scheme};
use hyper::rt::Executor;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service};

use crate::http::{Protocol, Stream, crypto};

/// For the name lookup and all the handshakes together.
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// A stream may be quiet, so only a ping shows that the server has vanished.
const PING_AFTER: Duration = Duration::from_secs(30);
const PING_TIME: Duration = Duration::from_secs(10);

/// How to verify a server.
#[derive(Clone)]
pub struct Tls {
    config: Arc<ClientConfig>,
    server_name: Option<ServerName<'static>>,
}

impl Tls {
    /// Trusts these roots and no others. An empty name stands for the host that is dialled.
    pub fn new(root_pems: &[String], server_name: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        let given = root_pems.iter().flat_map(|it| CertificateDer::pem_slice_iter(it.as_bytes()));
        roots.add_parsable_certificates(given.flatten());
        ensure!(!roots.is_empty(), "the CA holds no valid PEM certificate");
        let mut config = ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![Protocol::Http2.alpn().to_vec()];
        let server_name = (!server_name.is_empty()).then(|| name(server_name)).transpose()?;
        Ok(Self { config: Arc::new(config), server_name })
    }
}

fn name(text: &str) -> Result<ServerName<'static>> {
    ServerName::try_from(text.to_owned()).context("the server name is not a DNS name or an address")
}

/// The host of `host:port` or `[host]:port`.
fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}

/// Whether a connection to `host:port` stays on this machine, and so may go without TLS.
pub fn is_loopback(address: &str) -> bool {
    let host = host_of(address);
    host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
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
        let server_name = server_name.clone().map_or_else(|| name(host_of(address)), Ok)?;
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
