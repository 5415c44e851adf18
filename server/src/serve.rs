//! `watchpost serve`: its flags, and its life from binding to shutdown.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use futures_util::future::{FutureExt, OptionFuture, join, select};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use watchpost::proxy::SourceOptions;
use watchpost::{Catalog, Publisher};

use crate::agent::{Agent, Settings, advertised};
use crate::cluster::{Cluster, ClusterOptions, Duties, Host};
use crate::contents::Contents;
use crate::http::{self, Listener, Protocol, Room, until_fired};
use crate::peers::{self, Peers};
use crate::remote::RemoteOptions;
use crate::{grpc, routes, startup};

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen. Port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8500", value_parser = address)]
    http: SocketAddr,
    /// Also serve gRPC server discovery and peering, here
    #[arg(long, value_name = "ADDR", value_parser = address)]
    grpc: Option<SocketAddr>,
    /// The datacenter's name
    #[arg(long, value_name = "NAME", default_value = "dc1", value_parser = NonEmptyStringValueParser::new())]
    datacenter: String,
    /// This server's node name [default: the host name, and in a cluster the gRPC port]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    node: Option<String>,
    /// Register bodies or a saved health answer, to apply before serving. May be repeated
    #[arg(long, value_name = "FILE")]
    load: Vec<PathBuf>,
    /// The tokens that callers must present. Without any, everything is allowed
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// Serve HTTP and gRPC over TLS, with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    peers: peers::Options,
    /// Listen on an address other than loopback even without --tokens
    #[arg(long)]
    allow_unauthenticated: bool,
    /// Refuse connections beyond this many
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,
    /// Keep a proxy's snapshot and certificate for this long after the last request for it
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    proxy_grace: Duration,
    /// Refuse open requests for proxies' snapshots beyond this many. 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_proxy_watches: usize,
    /// Give each service of the mesh a virtual IP, for transparent proxies
    #[arg(long)]
    virtual_ips: bool,
    /// A saved answer of Consul's /v1/connect/intentions, to start with and migrate
    #[arg(long, value_name = "FILE")]
    legacy_intentions: Option<PathBuf>,
    #[command(flatten)]
    remotes: RemoteOptions,
    #[command(flatten)]
    cluster: ClusterOptions,
}

fn duration(text: &str) -> Result<Duration> {
    watchpost::parse_duration(text).context("expected a duration such as 30s")
}

fn address(text: &str) -> Result<SocketAddr> {
    let mut found = text.to_socket_addrs().context("expected HOST:PORT")?;
    found.next().context("the host has no address")
}

pub fn run(options: Options) -> Result<()> {
    // Raft reports every call that fails. What matters of that is logged in this server's own words.
    let levels =
        Targets::new().with_default(LevelFilter::INFO).with_target("openraft", LevelFilter::OFF);
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .finish()
        .with(levels)
        .init();
    for address in [options.http].into_iter().chain(options.grpc) {
        ensure!(
            address.ip().to_canonical().is_loopback()
                || options.tokens.is_some()
                || options.allow_unauthenticated,
            "{address} is not a loopback address, and without --tokens anyone who reaches it \
             could use all that it serves; give --tokens FILE, or --allow-unauthenticated"
        );
    }
    let tokens = options.tokens.as_deref().map(startup::read_token_file).transpose()?;
    let tls = options.tls_cert.as_deref().zip(options.tls_key.as_deref());
    let tls = tls.map(|(certificate, key)| http::tls_config(certificate, key)).transpose()?;
    let reach = options.peers.reach(options.tls_cert.as_deref())?;

    let catalog = Catalog::new();
    for path in &options.load {
        startup::load(&catalog, path, &options.datacenter)?;
    }
    if let Some(path) = &options.legacy_intentions {
        startup::load_legacy_intentions(&catalog, path)?;
    }

    let runtime = tokio::runtime::Runtime::new().context("could not start the runtime")?;
    let outcome = runtime.block_on(async {
        let remotes = Arc::new(options.remotes.build(&options.datacenter)?);
        let room = Room::new(options.max_connections);
        let bind = |address, protocol| Listener::bind(address, protocol, tls.clone(), room.clone());
        let listener = bind(options.http, Protocol::Http1)?;
        let grpc = options.grpc.map(|address| bind(address, Protocol::Http2)).transpose()?;
        let grpc_address = grpc.as_ref().map(Listener::address);
        let has_files = !options.load.is_empty() || options.legacy_intentions.is_some();
        let (contents, seed) = match options.cluster.data_dir {
            Some(_) => (Contents::default(), has_files.then_some(catalog)),
            None => (Contents::new(catalog), None),
        };
        let host = Host {
            contents: &contents,
            datacenter: &options.datacenter,
            grpc: grpc_address.map(|bound| (bound, advertised(bound, reach.advertise))),
            tls: reach.member_tls()?,
            has_seed: has_files,
        };
        let cluster = Cluster::open(&options.cluster, host)?;
        let in_cluster = grpc_address.filter(|_| !options.cluster.cluster.is_empty());
        let settings = Settings {
            datacenter: options.datacenter,
            node: options.node.unwrap_or_else(|| default_node_name(in_cluster)),
            http: listener.address(),
            grpc: grpc_address.map(|bound| (bound.port(), tls.is_some())),
            advertise: reach.advertise,
            tokens,
            virtual_ips: options.virtual_ips,
            proxies: SourceOptions::new()
                .with_grace_period(options.proxy_grace)
                .with_watch_limit(options.max_proxy_watches),
            remotes,
        };
        let agent = Arc::new(Agent::new(contents, cluster, settings));
        if agent.cluster.is_none() {
            agent.add_own_records(&agent.catalog).await.context("could not set up the catalog")?;
            agent.federation.lead().await;
        }
        serve(agent, listener, grpc, reach, seed).await
    });
    // A transfer that outlasted the grace period must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Several members may share a host.
fn default_node_name(in_cluster: Option<SocketAddr>) -> String {
    let host = gethostname::gethostname().to_string_lossy().into_owned();
    in_cluster.map_or(host.clone(), |grpc| format!("{host}-{}", grpc.port()))
}

async fn serve(
    agent: Arc<Agent>,
    http: Listener,
    grpc: Option<Listener>,
    reach: peers::Reach,
    seed: Option<Catalog>,
) -> Result<()> {
    let stop = stop_requested().context("could not listen for signals")?;
    let stopping = async {
        stop.await;
        tracing::info!("shutting down");
        OptionFuture::from(agent.cluster.as_ref().map(|cluster| cluster.leave())).await;
        agent.shutdown.fire();
    }
    .shared();
    // Made only for gRPC, since every commit pays for its change feed.
    let publisher = grpc.as_ref().map(|it| (Publisher::new(&agent.catalog), it.address()));
    let ready = publisher.as_ref().map(|(it, bound)| grpc::ready_servers(&agent, it, *bound));
    let ready = ready.transpose()?;
    let peers =
        Peers::start(&agent, reach, grpc.as_ref().map(Listener::address).zip(ready.as_ref()));
    let mut serving_grpc = None;
    if let Some((listener, ready)) = grpc.zip(ready.clone()) {
        let mut router = grpc::router(&agent, ready, &peers, listener.address()).await?;
        if let Some(cluster) = agent.cluster.as_ref().filter(|cluster| cluster.has_peers()) {
            router =
                router.merge(cluster.router(routes::leader_router(Arc::clone(&agent), &peers)));
        }
        tracing::info!("serving gRPC on {}", listener.url());
        serving_grpc = Some(listener.serve(router, stopping.clone()));
    }
    let serving_http = async {
        // A server that is alone is ready when it says so. Members must first find each other.
        if agent.cluster.as_ref().is_some_and(|cluster| !cluster.has_peers()) {
            select(pin!(until_fired(&agent.settled)), stopping.clone()).await;
        }
        tracing::info!("listening on {}", http.url());
        http.serve(routes::router(Arc::clone(&agent), Arc::clone(&peers)), stopping.clone()).await;
    };
    let duties = agent.cluster.clone().map(|cluster| {
        let (agent, peers) = (Arc::clone(&agent), Arc::clone(&peers));
        tokio::spawn(Duties { cluster, agent, peers, ready_servers: ready, seed }.run())
    });
    tokio::select! {
        Some(failure) = OptionFuture::from(duties) => failure?.map(|never| match never {}),
        _ = join(serving_http, OptionFuture::from(serving_grpc)) => Ok(()),
    }
}

/// Installs the handlers now, so that no signal is missed before the first poll.
#[cfg(unix)]
fn stop_requested() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_requested() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
