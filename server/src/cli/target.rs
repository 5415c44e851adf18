//! The flags that name a running server, and requests to it.

use std::fs::File;
use std::io::{BufReader, Read, read_to_string};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::body::Body;
use axum::http::header::{CONTENT_LENGTH, EXPECT};
use axum::http::{HeaderValue, Request};
use futures_util::{StreamExt, stream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use crate::net::address::is_plain_off_loopback;
use crate::net::{Client, Trust, blocking_reader, header, root_cause};

/// Something on the way may not pass `100 Continue` on.
const CONTINUE_TIME: Duration = Duration::from_secs(1);
const MOST_CAUSE_BYTES: u64 = 1 << 20;

/// Runs a subcommand that makes requests. It blocks its own thread, so another drives them.
pub fn with_runtime(subcommand: impl FnOnce() -> Result<()>) -> Result<()> {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.context("could not start the runtime")?;
    let _entered = runtime.enter();
    subcommand()
}

#[derive(clap::Args)]
pub struct Target {
    /// The server, as HOST:PORT or a URL
    #[arg(long, value_name = "ADDR", env = "CONSUL_HTTP_ADDR", default_value = "127.0.0.1:8500")]
    http: String,
    /// The secret of a token with operator access. Prefer the variable, which `ps` does not show
    #[arg(long, value_name = "SECRET", env = "CONSUL_HTTP_TOKEN", hide_env_values = true)]
    pub(super) token: Option<String>,
    /// Use HTTPS, and trust the certificates in this PEM file
    #[arg(long, value_name = "FILE", env = "CONSUL_CACERT")]
    pub(super) tls_ca: Option<PathBuf>,
    /// Send secrets over plain HTTP off loopback, because something else encrypts it
    #[arg(long)]
    pub(super) allow_plaintext: bool,
}

impl Target {
    /// Gives the body of an answer that reports success. `path` is what follows `/v1/`.
    pub fn send(&self, method: &str, path: &str, body: Body) -> Result<impl Read + use<>> {
        self.answer(self.request(method, path, body)?)
    }

    /// Sends a file with `PUT`, once the server has said that it takes it. A snapshot holds private
    /// keys, and may be large.
    pub fn upload(&self, path: &str, file: File) -> Result<()> {
        let (length, invited) = (file.metadata()?.len(), Arc::new(Notify::new()));
        let invite = Arc::clone(&invited);
        let pieces = stream::once(async move {
            _ = timeout(CONTINUE_TIME, invited.notified()).await;
            ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10)
        });
        let mut request = self.request("PUT", path, Body::from_stream(pieces.flatten()))?;
        request.headers_mut().insert(CONTENT_LENGTH, length.into());
        request.headers_mut().insert(EXPECT, HeaderValue::from_static("100-continue"));
        hyper::ext::on_informational(&mut request, move |_| invite.notify_one());
        self.answer(request).map(drop)
    }

    /// For a request that carries a secret.
    pub fn require_encryption(&self) -> Result<()> {
        ensure!(
            self.allow_plaintext || !is_plain_off_loopback(&self.origin()),
            "{} is not a loopback address, and a secret is not sent there over plain HTTP: give \
             an https:// URL or --tls-ca, or --allow-plaintext if something else encrypts it",
            self.http
        );
        Ok(())
    }

    fn origin(&self) -> String {
        let scheme = match self.tls_ca {
            _ if self.http.contains("://") => "",
            Some(_) => "https://",
            None => "http://",
        };
        format!("{scheme}{}", self.http.trim_end_matches('/'))
    }

    fn request(&self, method: &str, path: &str, body: Body) -> Result<Request<Body>> {
        let mut request =
            Request::builder().method(method).uri(format!("{}/v1/{path}", self.origin()));
        if let Some(secret) = self.token.as_deref().map(str::trim).filter(|it| !it.is_empty()) {
            self.require_encryption()?;
            let secret =
                HeaderValue::from_str(secret).context("the token is not printable ASCII")?;
            request = request.header(header::TOKEN, secret);
        }
        request.body(body).context("--http is not HOST:PORT or a URL")
    }

    fn answer(&self, request: Request<Body>) -> Result<impl Read + use<>> {
        let client = Client::new(self.tls_ca.as_deref().map(Trust::from_file).transpose()?)?;
        let response = Handle::current().block_on(client.send(request));
        let unanswered = |error| anyhow!("no answer from {}: {}", self.http, root_cause(&error));
        let (head, body) = response.map_err(unanswered)?.into_parts();
        let body = BufReader::new(blocking_reader(Body::new(body), Duration::MAX));
        if !head.status.is_success() {
            let cause = read_to_string(body.take(MOST_CAUSE_BYTES)).unwrap_or_default();
            bail!("the server answered {}: {}", head.status, cause.trim());
        }
        Ok(body)
    }
}
