//! How the commands reach a running server.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ureq::http::{HeaderValue, Request, request};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{AsSendBody, Body};

use crate::address::is_plain_off_loopback;
use crate::http::header;
use crate::tls::{crypto, read_certificates};

#[derive(clap::Args)]
pub struct Client {
    /// The server, as HOST:PORT or a URL
    #[arg(long, value_name = "ADDR", env = "CONSUL_HTTP_ADDR", default_value = "127.0.0.1:8500")]
    http: String,
    /// The secret of a token with operator access. Prefer the variable, which `ps` does not show
    #[arg(long, value_name = "SECRET", env = "CONSUL_HTTP_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Use HTTPS, and trust the certificates in this PEM file
    #[arg(long, value_name = "FILE", env = "CONSUL_CACERT")]
    tls_ca: Option<PathBuf>,
    /// Send secrets over plain HTTP off loopback, because something else encrypts it
    #[arg(long)]
    allow_plaintext: bool,
}

impl Client {
    /// `path` is what follows `/v1/`.
    pub fn request(&self, method: &str, path: &str) -> request::Builder {
        Request::builder().method(method).uri(format!("{}/v1/{path}", self.origin()))
    }

    /// Gives the body of an answer that reports success.
    pub fn send(&self, mut request: request::Builder, body: impl AsSendBody) -> Result<Body> {
        if let Some(secret) = self.token.as_deref().map(str::trim).filter(|it| !it.is_empty()) {
            self.require_encryption()?;
            let secret =
                HeaderValue::from_str(secret).context("the token is not printable ASCII")?;
            request = request.header(header::TOKEN, secret);
        }
        let request = request.body(body).context("--http is not HOST:PORT or a URL")?;
        let response = self.agent()?.run(request);
        let (head, mut body) =
            response.with_context(|| format!("no answer from {}", self.http))?.into_parts();
        if !head.status.is_success() {
            let cause = body.read_to_string().unwrap_or_default();
            bail!("the server answered {}: {}", head.status, cause.trim());
        }
        Ok(body)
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

    fn agent(&self) -> Result<ureq::Agent> {
        _ = Arc::unwrap_or_clone(crypto()).install_default();
        let mut tls = TlsConfig::builder();
        if let Some(path) = &self.tls_ca {
            let roots = read_certificates(path)?;
            let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
            tls = tls.root_certs(RootCerts::from(roots));
        }
        // The token goes to the named server and to no other: no proxy, and no redirect.
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
        let config =
            config.http_status_as_error(false).timeout_connect(Some(Duration::from_secs(10)));
        Ok(config.tls_config(tls.build()).build().into())
    }
}
