//! `watchpost agent`: its flags, and its life from binding to shutdown.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::http::Uri;
use clap::builder::NonEmptyStringValueParser;
use futures_util::future::{OptionFuture, join};
use tokio::runtime::{Handle, Runtime};
use tokio::time::timeout;
use watchpost::Node;

use super::process::{ProcessOptions, TIME_TO_FLUSH, reload_on_hangup, stop_requested};
use crate::agent::run_probes;
use crate::dns::DnsListener;
use crate::host::{HostAgent, HostSettings, Local, Servers};
use crate::http::host_router;
use crate::net::address::{diallable, is_loopback_ip, origin, to_listen_on};
use crate::net::{Client, Identity, Listener, Protocol, Room, Trust, header};
use crate::node::Ports;

#[derive(clap::Args)]
pub struct Options {
    /// The servers' HTTP addresses, each as HOST:PORT or a URL
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', required = true, value_parser = NonEmptyStringValueParser::new())]
    servers: Vec<String>,
    /// Where to listen for this host's applications. Port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8500", value_parser = to_listen_on)]
    http: SocketAddr,
    /// Also answer DNS queries for `consul.`, here, by asking the servers
    #[arg(long, value_name = "ADDR", value_parser = to_listen_on)]
    dns: Option<SocketAddr>,
    /// This host's node name [default: the host name]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    node: Option<String>,
    /// A label of the node. May be repeated
    #[arg(long, value_name = "KEY:VALUE", value_parser = label)]
    node_meta: Vec<(String, String)>,
    /// The address at which others reach this host [default: the one that reaches the servers]
    #[arg(long, value_name = "IP", value_parser = diallable)]
    advertise: Option<IpAddr>,
    /// The servers' datacenter
    #[arg(long, value_name = "NAME", default_value = "dc1", value_parser = NonEmptyStringValueParser::new())]
    datacenter: String,
    /// Keep the definitions of services and checks in this folder, so that they outlast a restart
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The secret of a token that may write this node. Prefer the variable, which `ps` does not show
    #[arg(long, value_name = "SECRET", env = "WATCHPOST_AGENT_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Reach the servers over HTTPS, and trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Serve HTTP over TLS, with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen on an address other than loopback even without --token
    #[arg(long)]
    allow_unauthenticated: bool,
    /// With tokens, serve and dial plain HTTP off loopback, because something else encrypts it
    #[arg(long)]
    allow_plaintext: bool,
    /// Refuse connections beyond this many
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: u32,
    #[command(flatten)]
    process: ProcessOptions,
}

fn label(text: &str) -> Result<(String, String)> {
    let (key, value) =
        text.split_once(':').filter(|it| !it.0.is_empty()).context("expected KEY:VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub fn run(options: Options) -> Result<()> {
    options.process.start_logging();
    let runtime = Runtime::new().context("could not start the runtime")?;
    let outcome = runtime.block_on(serve(options));
    runtime.shutdown_background();
    outcome
}

async fn serve(options: Options) -> Result<()> {
    let origins = options.origins()?;
    let token = header::of_secret(options.token.as_deref())
        .context("the token has a character that a header cannot hold")?;
    let (has_token, node) = (token.is_some(), options.node(&origins)?);
    let client = Client::new(options.tls_ca.as_deref().map(Trust::from_file).transpose()?)?;
    let servers = Servers::new(origins.clone(), client, token, options.allow_plaintext);
    options.check_exposure(has_token, &servers)?;

    let tls = options.tls_cert.as_deref().zip(options.tls_key.as_deref());
    let tls = tls.map(|(certificate, key)| Identity::read(certificate, key)).transpose()?;
    reload_on_hangup(&Handle::current(), tls.clone(), None)?;
    let (room, has_tls) = (Room::new(options.max_connections), tls.is_some());
    let http = Listener::bind(options.http, Protocol::Http1, tls, room.clone())?;
    ensure!(!origins.contains(&http.url()), "--servers names this agent's own --http address");
    let dns =
        OptionFuture::from(options.dns.map(|it| DnsListener::bind(it, room))).await.transpose()?;
    let ports = Ports { grpc: None, dns: dns.as_ref().map(|it| it.address), has_tls };
    let host = HostAgent::start(HostSettings {
        node,
        bound: http.address(),
        ports,
        data_dir: options.data_dir,
        servers,
    })?;

    let stop = stop_requested().context("could not listen for signals")?;
    let stopping = async {
        stop.await;
        tracing::info!("shutting down");
        host.shutdown.fire();
    };
    if let Some(dns) = dns {
        tracing::info!("serving DNS on {}", dns.address);
        tokio::spawn(dns.serve(Local::Host(Arc::clone(&host))));
    }
    tokio::spawn(run_probes(host.agent.clone()));
    let (name, address) = (&host.agent.node().name, &host.agent.node().address);
    tracing::info!("this is the agent of node {name:?}, at {address}");
    tracing::info!("listening on {}", http.url());
    tokio::select! {
        never = host.beat() => match never {},
        Err(error) = host.require_servers_datacenter() => return Err(error),
        _ = join(stopping, http.serve(host_router(&host), host.shutdown.clone())) => {}
    }
    Ok(timeout(TIME_TO_FLUSH, host.agent.flush()).await.unwrap_or(Ok(()))?)
}

impl Options {
    fn origins(&self) -> Result<Vec<String>> {
        let scheme = if self.tls_ca.is_some() { "https" } else { "http" };
        let origins = self.servers.iter().map(|it| it.trim()).map(|server| {
            ensure!(
                server.contains(':'),
                "--servers {server:?} has no port: expected HOST:PORT or a URL"
            );
            let url = if server.contains("://") {
                server.to_owned()
            } else {
                format!("{scheme}://{server}")
            };
            origin(&url).context("--servers")
        });
        origins.collect()
    }

    fn node(&self, origins: &[String]) -> Result<Node> {
        let name = self
            .node
            .clone()
            .unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into_owned());
        let address = self.advertise.or_else(|| origins.iter().find_map(|it| address_towards(it)));
        let address = address.context(
            "no server's address can be found, so give this host's own with --advertise",
        )?;
        let family = if address.is_ipv4() { "ipv4" } else { "ipv6" };
        let mut node = Node::new(name, address.to_string()).with_datacenter(&self.datacenter);
        for tag in
            ["lan".to_owned(), "wan".to_owned(), format!("lan_{family}"), format!("wan_{family}")]
        {
            node = node.with_tagged_address(tag, address.to_string());
        }
        Ok(self.node_meta.iter().fold(node, |node, (key, value)| node.with_meta(key, value)))
    }

    fn check_exposure(&self, has_token: bool, servers: &Servers) -> Result<()> {
        let is_open = |it: &SocketAddr| !is_loopback_ip(it.ip());
        if let Some(address) = [self.http].into_iter().chain(self.dns).find(is_open) {
            ensure!(
                has_token || self.allow_unauthenticated,
                "{address} is not a loopback address, and without tokens anyone who reaches it could \
                 use all that the servers serve; give --token, or --allow-unauthenticated"
            );
        }
        let is_plain = is_open(&self.http) && self.tls_cert.is_none() && !self.allow_plaintext;
        let plain =
            is_plain.then(|| self.http.to_string()).or(servers.exposed().map(str::to_owned));
        if let Some(address) = plain {
            ensure!(
                !has_token,
                "tokens would not be safe: {address} is not on loopback, and speaks plain HTTP; use \
                 TLS, or --allow-plaintext if something else encrypts it"
            );
        }
        Ok(())
    }
}

/// This host's address on the way to a server. Connecting a UDP socket sends nothing.
fn address_towards(origin: &str) -> Option<IpAddr> {
    let url: Uri = origin.parse().ok()?;
    let host = url.host()?.trim_matches(['[', ']']);
    let server = (host, url.port_u16().unwrap_or(80))
        .to_socket_addrs()
        .ok()?
        .min_by_key(SocketAddr::is_ipv6)?;
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(server).ok()?;
    Some(socket.local_addr().ok()?.ip())
}
