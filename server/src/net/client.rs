//! The one HTTP client: for the subcommands, other datacenters, a cluster's members, and peers.
//! It uses no proxy and follows no redirect, so a secret goes only to the server that was named.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum::body::{Body, Bytes};
use axum::http::uri::{Authority, Scheme};
use axum::http::{Request, Response, Uri};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_rustls::{
    DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, ResolveServerName,
};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::timeout;
use tonic::codegen::Service;

use super::channel::Channel;
use super::protocol::{HEADER_TIME, Protocol};
use super::tls::Trust;

const CONNECT_TIME: Duration = Duration::from_secs(5);
const TIME_TO_READ: Duration = Duration::from_secs(120);
const MOST_ANSWER_BYTES: usize = 256 << 20;

type Connector = HttpsConnector<HttpConnector>;

/// Clones share their idle connections.
#[derive(Clone)]
pub struct Client {
    http1: legacy::Client<Connector, Body>,
    http2: Connector,
    /// That of its channels, which are given no URL.
    scheme: Scheme,
}

impl Client {
    /// Without a `trust`, its channels are not encrypted, and `https://` has the public roots.
    pub fn new(trust: Option<Trust>) -> Result<Self> {
        let scheme = if trust.is_some() { Scheme::HTTPS } else { Scheme::HTTP };
        let trust = trust.unwrap_or_default();
        let http1 = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            // Well before the other side would close it, which could cross a request.
            .pool_idle_timeout(HEADER_TIME / 2)
            .build(connector(&trust, Protocol::Http1)?);
        Ok(Self { http1, http2: connector(&trust, Protocol::Http2)?, scheme })
    }

    pub fn encrypts_channels(&self) -> bool {
        self.scheme == Scheme::HTTPS
    }

    /// Sends one request to its URL over HTTP/1, on an idle connection if there is one.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, legacy::Error> {
        self.http1.request(request).await
    }

    /// Opens an HTTP/2 connection of the caller's own to `host:port`.
    pub async fn channel(&self, address: &str) -> Result<Channel> {
        let opened = timeout(CONNECT_TIME, self.open(address)).await;
        let opened = opened.unwrap_or_else(|_| Err(anyhow!("it timed out")));
        opened.with_context(|| format!("could not connect to {address:?}"))
    }

    async fn open(&self, address: &str) -> Result<Channel> {
        let authority: Authority = address.parse().context("expected host:port")?;
        // Callers judge the host by the text, and with an `@` in it another would be dialled.
        ensure!(authority.port().is_some() && !address.contains('@'), "expected host:port");
        let origin = Uri::builder().scheme(self.scheme.clone()).authority(authority);
        let origin = origin.path_and_query("/").build()?;
        let stream = self.http2.clone().call(origin.clone()).await;
        Channel::over(stream.map_err(|error| anyhow!("{}", root_cause(&*error)))?, origin).await
    }
}

fn connector(trust: &Trust, protocol: Protocol) -> Result<Connector> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIME));
    let mut config = trust.client_config()?;
    config.alpn_protocols = vec![protocol.alpn().to_vec()];
    let name: Arc<dyn ResolveServerName + Send + Sync> = match trust.server_name.clone() {
        Some(name) => Arc::new(FixedServerNameResolver::new(name)),
        None => Arc::new(DefaultServerNameResolver::default()),
    };
    Ok(HttpsConnector::new(tcp, config, false, name))
}

/// The whole body of another server's answer, within limits of size and time.
pub async fn read_answer(body: Incoming) -> Result<Bytes, String> {
    let cause = match timeout(TIME_TO_READ, Limited::new(body, MOST_ANSWER_BYTES).collect()).await {
        Ok(Ok(whole)) => return Ok(whole.to_bytes()),
        Ok(Err(error)) => error.to_string(),
        Err(late) => late.to_string(),
    };
    Err(format!("broke off its answer: {cause}"))
}

/// The outer errors of a failed request only say which layer it failed in.
pub fn root_cause<'e>(mut error: &'e (dyn Error + 'static)) -> &'e dyn Error {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error
}
