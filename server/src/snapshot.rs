//! `watchpost snapshot`: a client for `/v1/snapshot`.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ureq::http::{HeaderValue, Response};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Body, RequestBuilder};
use watchpost::Catalog;

use crate::http::header;
use crate::tls::{crypto, read_certificates};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Save the catalog to FILE, which is replaced only by a whole and verified snapshot
    Save {
        #[command(flatten)]
        options: Options,
        /// Take what this server has, even without a leader. It may lack the latest writes
        #[arg(long)]
        stale: bool,
    },
    /// Replace the catalog with the snapshot in FILE
    Restore(Options),
}

#[derive(clap::Args)]
pub struct Options {
    file: PathBuf,
    /// The server, as HOST:PORT or a URL
    #[arg(long, value_name = "ADDR", env = "CONSUL_HTTP_ADDR", default_value = "127.0.0.1:8500")]
    http: String,
    /// The secret of a token with operator write access. Prefer the variable, which `ps` does not show
    #[arg(long, value_name = "SECRET", env = "CONSUL_HTTP_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Use HTTPS, and trust the certificates in this PEM file
    #[arg(long, value_name = "FILE", env = "CONSUL_CACERT")]
    tls_ca: Option<PathBuf>,
}

pub fn run(action: &Action) -> Result<()> {
    match action {
        Action::Save { options, stale } => save(options, *stale)
            .with_context(|| format!("could not save {}", options.file.display())),
        Action::Restore(options) => restore(options)
            .with_context(|| format!("could not restore {}", options.file.display())),
    }
}

fn save(options: &Options, stale: bool) -> Result<()> {
    let url = options.url() + if stale { "?stale" } else { "" };
    let request = options.authenticated(options.client()?.get(url))?;
    let body = options.accepted(request.call())?;
    let snapshot = Catalog::read_from(body.into_reader())?.read();
    snapshot.save(&options.file)?;
    println!("saved {} at index {}", options.file.display(), snapshot.last_index());
    Ok(())
}

fn restore(options: &Options) -> Result<()> {
    // A server that refuses an upload midway closes the connection, which would hide its reason.
    let index = Catalog::open(&options.file)?.read().last_index();
    let request = options.authenticated(options.client()?.put(options.url()))?;
    options.accepted(request.header("Expect", "100-continue").send(File::open(&options.file)?))?;
    println!("restored {} from index {index}", options.file.display());
    Ok(())
}

impl Options {
    fn url(&self) -> String {
        let scheme = match self.tls_ca {
            _ if self.http.contains("://") => "",
            Some(_) => "https://",
            None => "http://",
        };
        format!("{scheme}{}/v1/snapshot", self.http.trim_end_matches('/'))
    }

    fn client(&self) -> Result<ureq::Agent> {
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

    fn authenticated<B>(&self, request: RequestBuilder<B>) -> Result<RequestBuilder<B>> {
        let Some(secret) = &self.token else { return Ok(request) };
        let secret =
            HeaderValue::from_str(secret.trim()).context("the token is not printable ASCII")?;
        Ok(request.header(header::TOKEN, secret))
    }

    fn accepted(&self, response: Result<Response<Body>, ureq::Error>) -> Result<Body> {
        let (head, mut body) =
            response.with_context(|| format!("no answer from {}", self.http))?.into_parts();
        if !head.status.is_success() {
            bail!(
                "the server answered {}: {}",
                head.status,
                body.read_to_string().unwrap_or_default().trim()
            );
        }
        Ok(body)
    }
}
