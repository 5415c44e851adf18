//! `watchpost serve`: its life from binding to shutdown.

mod files;
mod options;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::future::{FutureExt, OptionFuture, join, select};
use tokio::runtime::Handle;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use watchpost::proxy::SourceOptions;
use watchpost::stream::Publisher;
use watchpost::{Catalog, Command};

pub use self::options::Options;
use crate::address::{advertised, is_loopback_ip};
use crate::agent::{Agent, Settings};
use crate::cluster::{Cluster, Host};
use crate::duties::Duties;
use crate::grpc::peering::Dialler;
use crate::http::{Listener, Protocol, Room};
use crate::peers::Peers;
use crate::reach::Reach;
use crate::tasks::until_fired;
use crate::{grpc, routes, tls};

pub fn run(options: Options) -> Result<()> {
    start_logging();
    for address in [options.http].into_iter().chain(options.grpc) {
        ensure!(
            is_loopback_ip(address.ip())
                || options.tokens.is_some()
                || options.allow_unauthenticated,
            "{address} is not a loopback address, and without --tokens anyone who reaches it \
             could use all that it serves; give --tokens FILE, or --allow-unauthenticated"
        );
    }
    let tokens = options.tokens.as_deref().map(files::read_token_file).transpose()?;
    let tls = options.tls_cert.as_deref().zip(options.tls_key.as_deref());
    let tls = tls.map(|(certificate, key)| tls::server_config(certificate, key)).transpose()?;
    let reach = options.reach.reach(options.tls_cert.as_deref())?;

    let catalog = Catalog::new();
    for path in &options.load {
        files::load(&catalog, path, &options.datacenter)?;
    }
    if let Some(path) = &options.legacy_intentions {
        files::load_legacy_intentions(&catalog, path)?;
    }
    if let Some(tokens) = &tokens {
        catalog.apply(Command::ReplaceTokens(tokens.clone()))?;
    }

    let runtime = tokio::runtime::Runtime::new().context("could not start the runtime")?;
    let outcome = runtime.block_on(async {
        let remotes = Arc::new(options.remotes.build(&options.datacenter)?);
        let room = Room::new(options.max_connections);
        let bind = |address, protocol| Listener::bind(address, protocol, tls.clone(), room.clone());
        let listener = bind(options.http, Protocol::Http1)?;
        let grpc = options.grpc.map(|address| bind(address, Protocol::Http2)).transpose()?;
        let grpc_address = grpc.as_ref().map(Listener::address);
        let served = match options.cluster.data_dir {
            Some(_) => Catalog::new(),
            None => catalog.clone(),
        };
        let host = Host {
            catalog: &served,
            datacenter: &options.datacenter,
            grpc: grpc_address.map(|bound| (bound, advertised(bound, reach.advertise))),
            tls: reach.member_tls()?,
            has_seed: !options.load.is_empty() || options.legacy_intentions.is_some(),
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
        let agent = Arc::new(Agent::new(served, cluster, settings));
        if agent.cluster.is_none() {
            agent.add_own_records(&agent.catalog).await.context("could not set up the catalog")?;
            agent.federation.lead().await;
        }
        serve(agent, listener, grpc, reach, catalog).await
    });
    // A transfer that outlasted the grace period must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn start_logging() {
    // Raft reports every call that fails. What matters of that is logged in this server's own words.
    let levels =
        Targets::new().with_default(LevelFilter::INFO).with_target("openraft", LevelFilter::OFF);
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .finish()
        .with(levels)
        .init();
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
    reach: Reach,
    seed: Catalog,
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
    let listening = grpc.as_ref().map(Listener::address).zip(ready.as_ref());
    let peers = Peers::start(&agent, reach, Dialler(Handle::current()), listening);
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
        tokio::spawn(Duties { cluster, agent, peers, ready_servers: ready }.run(seed))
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
