//! The flags of `watchpost serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;

use super::advertise::AdvertiseOptions;
use crate::cli::process::ProcessOptions;
use crate::cluster::ClusterOptions;
use crate::net::address::to_listen_on;
use crate::remote::RemoteOptions;

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen. Port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8500", value_parser = to_listen_on)]
    pub(super) http: SocketAddr,
    /// Also serve Envoy's xDS, server discovery and peering over gRPC, here
    #[arg(long, value_name = "ADDR", value_parser = to_listen_on)]
    pub(super) grpc: Option<SocketAddr>,
    /// Also answer DNS queries for `consul.`, here, over UDP and TCP
    #[arg(long, value_name = "ADDR", value_parser = to_listen_on)]
    pub(super) dns: Option<SocketAddr>,
    /// The datacenter's name
    #[arg(long, value_name = "NAME", default_value = "dc1", value_parser = NonEmptyStringValueParser::new())]
    pub(super) datacenter: String,
    /// This server's node name [default: the host name, and in a cluster the gRPC port]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(super) node: Option<String>,
    /// Register bodies or a saved health answer, to apply before serving. May be repeated
    #[arg(long, value_name = "FILE")]
    pub(super) load: Vec<PathBuf>,
    /// The tokens that callers must present. Without any, everything is allowed. With --data-dir,
    /// only for a catalog that has none: `watchpost token` changes them
    #[arg(long, value_name = "FILE")]
    pub(super) tokens: Option<PathBuf>,
    /// Replace lost tokens with those of --tokens, once. The log gives the index
    #[arg(long, value_name = "INDEX", requires_all = ["tokens", "data_dir"])]
    pub(super) reset_tokens: Option<u64>,
    /// Serve HTTP and gRPC over TLS, with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(super) tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(super) tls_key: Option<PathBuf>,
    #[command(flatten)]
    pub(super) advertise: AdvertiseOptions,
    /// Listen on an address other than loopback even without --tokens
    #[arg(long)]
    pub(super) allow_unauthenticated: bool,
    /// With tokens, serve and dial plain HTTP off loopback, because something else encrypts it
    #[arg(long)]
    pub(super) allow_plaintext: bool,
    /// Refuse connections beyond this many
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) max_connections: u32,
    /// Keep a proxy's snapshot and certificate for this long after the last request for it
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    pub(super) proxy_grace: Duration,
    /// Refuse open requests for proxies' snapshots beyond this many. 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) max_proxy_watches: usize,
    /// The most that one peer's imports may take, in MiB of JSON
    #[arg(long, value_name = "N", default_value_t = 256)]
    pub(super) max_import_mib: usize,
    /// Give each service of the mesh a virtual IP, for transparent proxies
    #[arg(long)]
    pub(super) virtual_ips: bool,
    /// A saved answer of Consul's /v1/connect/intentions, to start with and migrate
    #[arg(long, value_name = "FILE")]
    pub(super) legacy_intentions: Option<PathBuf>,
    #[command(flatten)]
    pub(super) remotes: RemoteOptions,
    #[command(flatten)]
    pub(super) cluster: ClusterOptions,
    #[command(flatten)]
    pub(super) process: ProcessOptions,
}

fn duration(text: &str) -> Result<Duration> {
    watchpost::unstable::parse_duration(text).context("expected a duration such as 30s")
}
