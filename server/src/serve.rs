//! `watchpost serve`: its flags, and its life from binding to shutdown.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use futures_util::future::{FutureExt, OptionFuture};
use watchpost::proxy::SourceOptions;
use watchpost::{Catalog, Publisher};

use crate::agent::Agent;
use crate::http::{self, Listener, Protocol, Room};
use crate::peers::{self, Peers};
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
    /// This server's node name [default: the host name]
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
}

fn duration(text: &str) -> Result<Duration> {
    watchpost::parse_duration(text).context("expected a duration such as 30s")
}

fn address(text: &str) -> Result<SocketAddr> {
    let mut found = text.to_socket_addrs().context("expected HOST:PORT")?;
    found.next().context("the host has no address")
}

pub fn run(options: Options) -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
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

    let runtime = tokio::runtime::Runtime::new().context("could not start the runtime")?;
    let outcome = runtime.block_on(async {
        let room = Room::new(options.max_connections);
        let bind = |address, protocol| Listener::bind(address, protocol, tls.clone(), room.clone());
        let listener = bind(options.http, Protocol::Http1)?;
        let grpc = options.grpc.map(|address| bind(address, Protocol::Http2)).transpose()?;
        let node = options
            .node
            .unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into_owned());
        let proxies = SourceOptions::new()
            .with_grace_period(options.proxy_grace)
            .with_watch_limit(options.max_proxy_watches);
        let mut agent =
            Agent::new(catalog, options.datacenter, node, listener.address(), tokens, proxies)
                .with_virtual_ips(options.virtual_ips)
                .with_advertise(reach.advertise);
        if let Some(grpc) = &grpc {
            agent = agent.with_grpc_port(grpc.address().port(), tls.is_some());
        }
        let agent = Arc::new(agent);
        agent.add_own_records(&agent.catalog).await.context("could not set up the catalog")?;
        serve(agent, listener, grpc, reach).await
    });
    // A transfer that outlasted the grace period must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn serve(
    agent: Arc<Agent>,
    http: Listener,
    grpc: Option<Listener>,
    reach: peers::Reach,
) -> Result<()> {
    let stop = stop_requested().context("could not listen for signals")?;
    let stopping = async {
        stop.await;
        tracing::info!("shutting down");
        agent.shutdown.fire();
    }
    .shared();
    let (peers, serving_grpc) = match grpc {
        None => (Peers::start(&agent, reach, None), None),
        Some(listener) => {
            // Made only for gRPC, since every commit pays for its change feed.
            let publisher = Publisher::new(&agent.catalog);
            let ready = grpc::ready_servers(&agent, &publisher, listener.address())?;
            let peers = Peers::start(&agent, reach, Some((listener.address(), &ready)));
            let router = grpc::router(&agent, ready, &peers, listener.address()).await?;
            tracing::info!("serving gRPC on {}", listener.url());
            (peers, Some(listener.serve(router, stopping.clone()).map(move |()| drop(publisher))))
        }
    };
    tracing::info!("listening on {}", http.url());
    let serving_http = http.serve(routes::router(Arc::clone(&agent), peers), stopping);
    tokio::join!(serving_http, OptionFuture::from(serving_grpc));
    Ok(())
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
