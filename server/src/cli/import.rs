//! `watchpost import`: its flags, and what it prints.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::runtime::Handle;

use super::process::{ProcessOptions, stop_requested};
use crate::import::{Endpoint, Import, Mode, follow};
use crate::net::address::{is_plain_off_loopback, origin};
use crate::net::{Client, Trust, header};

// Consul's variables are not read: with two sides, one's secret could reach the other.
#[derive(clap::Args)]
pub struct Options {
    /// A Consul server, as HOST:PORT or a URL. It is only read
    #[arg(long, value_name = "URL")]
    from: String,
    /// The secret of a Consul token that may read everything. Prefer the variable
    #[arg(long, value_name = "SECRET", env = "WATCHPOST_FROM_TOKEN", hide_env_values = true)]
    from_token: Option<String>,
    /// Reach Consul over HTTPS, and trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    from_ca: Option<PathBuf>,
    /// The Watchpost server, as HOST:PORT or a URL
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8500")]
    http: String,
    /// The secret of a Watchpost token that may write all nodes, services and Mesh. Prefer the variable
    #[arg(long, value_name = "SECRET", env = "WATCHPOST_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Reach Watchpost over HTTPS, and trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Send secrets over plain HTTP off loopback, because something else encrypts it
    #[arg(long)]
    allow_plaintext: bool,
    /// Where to note which records were brought. No others are ever changed or removed
    #[arg(long, value_name = "FILE", default_value = "watchpost-import.json")]
    state: PathBuf,
    /// Treat a record that Watchpost already has as brought, unless an agent keeps it
    #[arg(long)]
    adopt: bool,
    /// List what would change, and write nothing
    #[arg(long, conflicts_with = "follow")]
    dry_run: bool,
    /// Go on copying Consul's changes until stopped
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    process: ProcessOptions,
}

pub fn run(options: &Options) -> Result<()> {
    options.process.start_logging();
    let Options { from, from_token, from_ca, http, token, tls_ca, .. } = options;
    let consul = options.endpoint("Consul", from, from_token.as_deref(), from_ca.as_deref());
    let watchpost = options.endpoint("Watchpost", http, token.as_deref(), tls_ca.as_deref());
    let (consul, watchpost) = (consul.context("--from")?, watchpost.context("--http")?);
    tracing::info!("reading Consul at {}", consul.origin);
    let mode = Mode { is_dry: options.dry_run, adopts: options.adopt };
    let mut import = Import::new(consul, watchpost, &options.state, mode)?;

    Handle::current().block_on(async {
        let report = import.once().await?;
        // Before the report, which tells whoever started this that it may be stopped.
        let stop = options.follow.then(stop_requested).transpose()?;
        let ending =
            if options.dry_run { "This was a dry run: nothing was written.\n" } else { "" };
        write!(std::io::stdout(), "{report}{ending}").context("could not print the report")?;
        let Some(stop) = stop else {
            let count = report.problems();
            ensure!(count == 0, "not everything can be brought: {count} left out");
            return Ok(());
        };
        // A round may be cut short anywhere, since it notes what it will create beforehand.
        tokio::select! {
            never = follow(&mut import, report) => match never {},
            () = stop => Ok(()),
        }
    })
}

impl Options {
    fn endpoint(
        &self,
        name: &'static str,
        address: &str,
        secret: Option<&str>,
        roots: Option<&Path>,
    ) -> Result<Endpoint> {
        let scheme = match roots {
            _ if address.contains("://") => "",
            Some(_) => "https://",
            None => "http://",
        };
        let origin = origin(&format!("{scheme}{address}"))?;
        let token = header::of_secret(secret)
            .context("its token has a character that a header cannot hold")?;
        ensure!(
            token.is_none() || self.allow_plaintext || !is_plain_off_loopback(&origin),
            "{origin} is not a loopback address, and a secret is not sent there over plain HTTP: \
             give an https:// URL, or --allow-plaintext if something else encrypts it"
        );
        let client = Client::new(roots.map(Trust::from_file).transpose()?)?;
        Ok(Endpoint { name, origin, client, token })
    }
}
