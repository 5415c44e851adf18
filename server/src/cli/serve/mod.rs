//! `watchpost serve`: its life from binding to shutdown.

mod advertise;
mod exposure;
mod files;
mod options;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::future::{OptionFuture, join3, select};
use tokio::runtime::{Handle, Runtime};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use watchpost::proxy::SourceOptions;
use watchpost::{Catalog, Command, Signal};

pub use self::options::Options;
use super::process::{TIME_TO_FLUSH, reload_on_hangup, stop_requested};
use crate::agent::run_probes;
use crate::cluster::{Cluster, Host, raft_runtime};
use crate::dns::DnsListener;
use crate::grpc::{self, peering::Dialler};
use crate::host::Local;
use crate::http::Api;
use crate::net::tasks::{run_on, until_fired};
use crate::net::{Identity, Listener, Protocol, Room, Trust, Verifier};
use crate::node::{Duties, Seed, Server, Settings, unused_index};

pub fn run(mut options: Options) -> Result<()> {
    options.process.start_logging();
    let runtime = Runtime::new().context("could not start the runtime")?;
    let (remotes, handle) = (std::mem::take(&mut options.remotes), runtime.handle().clone());
    let remotes = Arc::new(remotes.build(&options.datacenter, options.allow_plaintext, handle)?);
    let exposure = options.check_exposure(&remotes)?;
    let tokens = options.tokens.as_deref().map(files::read_token_file).transpose()?;
    let tls = options.tls_cert.as_deref().zip(options.tls_key.as_deref());
    let tls = tls.map(|(certificate, key)| Identity::read(certificate, key)).transpose()?;
    let advertised = options.advertise.read(options.tls_cert.as_deref())?;
    let members = (tls.is_some() && !options.cluster.cluster.is_empty()).then(|| {
        let trust = Trust::from_pems(&advertised.ca_pems, &advertised.server_name);
        trust.map(|trust| Verifier { trust, addresses: options.cluster.cluster.clone() })
    });
    reload_on_hangup(runtime.handle(), tls.clone(), members.transpose()?)?;

    let catalog = Catalog::starting_at(unused_index());
    for path in &options.load {
        files::load(&catalog, path, &options.datacenter)?;
    }
    if let Some(path) = &options.legacy_intentions {
        files::load_legacy_intentions(&catalog, path)?;
    }
    if let Some(tokens) = &tokens {
        catalog.apply(Command::ReplaceTokens(tokens.clone()))?;
    }

    let raft = options.cluster.data_dir.is_some().then(raft_runtime).transpose();
    let raft = raft.context("could not start Raft's runtime")?;
    let raft_handle = raft.as_ref().unwrap_or(&runtime).handle();
    let outcome = runtime.block_on(async {
        let room = Room::new(options.max_connections);
        let bind = |address, protocol, room| Listener::bind(address, protocol, tls.clone(), room);
        let listener = bind(options.http, Protocol::Http1, room.clone())?;
        let dns = OptionFuture::from(options.dns.map(|it| DnsListener::bind(it, room.clone())));
        let dns = dns.await.transpose()?;
        let is_member = !options.cluster.cluster.is_empty();
        let grpc = {
            // A socket is watched by the runtime that binds it, and heartbeats arrive on this one.
            let _runtime = is_member.then(|| raft_handle.enter());
            let room = if is_member { room.with_spare_seats() } else { room };
            options.grpc.map(|address| bind(address, Protocol::Http2, room)).transpose()?
        };
        let grpc_address = grpc.as_ref().map(Listener::address);
        // With a log, what the files gave is only offered to the cluster.
        let served = match options.cluster.data_dir {
            Some(_) => Catalog::new(),
            None => catalog.clone(),
        };
        let trust = || Trust::from_pems(&advertised.ca_pems, &advertised.server_name);
        let host = Host {
            catalog: &served,
            datacenter: &options.datacenter,
            bound: grpc_address,
            advertised: grpc_address.map(|bound| advertised.address(bound)),
            trust: advertised.has_tls().then(trust).transpose()?,
            has_seed: !options.load.is_empty() || options.legacy_intentions.is_some(),
            raft_runtime: raft_handle.clone(),
        };
        let cluster = Cluster::open(&options.cluster, host)?;
        let in_cluster = grpc_address.filter(|_| is_member);
        let settings = Settings {
            datacenter: options.datacenter,
            node: options.node.unwrap_or_else(|| default_node_name(in_cluster)),
            http: listener.address(),
            grpc: grpc_address,
            dns: dns.as_ref().map(|it| it.address),
            advertised,
            data_dir: options.cluster.data_dir.clone(),
            tokens,
            exposure,
            virtual_ips: options.virtual_ips,
            import_quota: options.max_import_mib.saturating_mul(1 << 20),
            proxies: SourceOptions::new()
                .with_grace_period(options.proxy_grace)
                .with_watch_limit(options.max_proxy_watches),
            remotes,
        };
        let dialler = Arc::new(Dialler(Handle::current()));
        let server = Server::start(served, cluster, settings, dialler).await?;
        let seed = Seed { catalog, tokens_to_reset: options.reset_tokens };
        serve(server, listener, grpc, dns, seed).await
    });
    // A transfer that outlasted the grace period must not hold up the exit.
    [runtime].into_iter().chain(raft).for_each(Runtime::shutdown_background);
    outcome
}

/// Several members may share a host.
fn default_node_name(in_cluster: Option<SocketAddr>) -> String {
    let host = gethostname::gethostname().to_string_lossy().into_owned();
    in_cluster.map_or(host.clone(), |grpc| format!("{host}-{}", grpc.port()))
}

async fn serve(
    server: Arc<Server>,
    http: Listener,
    grpc: Option<Listener>,
    dns: Option<DnsListener>,
    seed: Seed,
) -> Result<()> {
    let stop = stop_requested().context("could not listen for signals")?;
    let stopping = async {
        stop.await;
        tracing::info!("shutting down");
        server.hand_over().await;
        server.shutdown.fire();
    };
    let api = Api::new(Arc::clone(&server));
    // The writes under way need the other members, so their port closes last.
    let (mut serving_grpc, http_is_done) = (None, Signal::new());
    if let Some(listener) = grpc {
        let mut router = grpc::router(&server, listener.address()).await?;
        let mut runtime = Handle::current();
        if let Some(cluster) = server.cluster.as_ref().filter(|cluster| cluster.has_peers()) {
            router = cluster.router(router, api.leader_router());
            runtime = cluster.raft_runtime().clone();
        }
        tracing::info!("serving gRPC on {}", listener.url());
        let serving = listener.serve(router, http_is_done.clone());
        serving_grpc = Some(async move { run_on(&runtime, serving).await });
    }
    let _dns = dns.map(|dns| {
        tracing::info!("serving DNS on {}", dns.address);
        AbortOnDropHandle::new(tokio::spawn(dns.serve(Local::Server(Arc::clone(&server)))))
    });
    let _probes = AbortOnDropHandle::new(tokio::spawn(run_probes(server.agent.clone())));
    let serving_http = async {
        select(pin!(server.until_started()), pin!(until_fired(&server.shutdown))).await;
        tracing::info!("listening on {}", http.url());
        http.serve(api.router(), server.shutdown.clone()).await;
        _ = timeout(TIME_TO_FLUSH, server.agent.flush()).await;
        // Another member that is stopping may have handed over to this one.
        server.hand_over().await;
        http_is_done.fire();
    };
    let duties = server
        .cluster
        .clone()
        .map(|cluster| tokio::spawn(Duties { cluster, server: Arc::clone(&server) }.run(seed)));
    tokio::select! {
        Some(failure) = OptionFuture::from(duties) => failure?.map(|never| match never {}),
        never = server.watch_agents() => match never {},
        _ = join3(stopping, serving_http, OptionFuture::from(serving_grpc)) => Ok(()),
    }
}
