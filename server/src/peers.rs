//! This server's peerings, and how other clusters can reach it.

use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Handle;
use tokio::task::block_in_place;
use tokio_rustls::rustls::pki_types::ServerName;
use watchpost::peering::{PeeringOptions, Peerings};
use watchpost::{BuiltinCa, ReadyServers};

use crate::agent::Agent;
use crate::grpc::peering::Dialler;
use crate::http::read_certificates;

#[derive(clap::Args)]
#[group(id = "peers")]
pub struct Options {
    /// The PEM roots by which peers verify this server [default: the last certificate of --tls-cert]
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
    /// The name that peers expect in this server's certificate [default: the host that they dial]
    #[arg(long, value_name = "NAME", requires = "tls_cert", value_parser = server_name)]
    tls_server_name: Option<String>,
    /// The address at which others reach this server [default: the one that it listens on]
    #[arg(long, value_name = "IP", value_parser = diallable)]
    advertise: Option<IpAddr>,
}

fn server_name(text: &str) -> Result<String> {
    ServerName::try_from(text).context("expected a DNS name or an IP address")?;
    Ok(text.to_owned())
}

fn diallable(text: &str) -> Result<IpAddr> {
    let ip: IpAddr = text.parse()?;
    ensure!(!ip.to_canonical().is_unspecified(), "nobody can dial that address");
    Ok(ip)
}

/// What a token tells a peer of this server.
#[derive(Default)]
pub struct Reach {
    pub advertise: Option<IpAddr>,
    /// Empty without TLS.
    ca_pems: Vec<String>,
    server_name: String,
}

impl Options {
    pub fn reach(self, chain: Option<&Path>) -> Result<Reach> {
        let ca_pems = match (&self.tls_ca, chain) {
            (Some(roots), _) => read_certificates(roots)?,
            (None, Some(chain)) => Vec::from_iter(read_certificates(chain)?.pop()),
            (None, None) => Vec::new(),
        };
        let server_name = self.tls_server_name.unwrap_or_default();
        Ok(Reach { advertise: self.advertise, ca_pems, server_name })
    }
}

pub struct Peers {
    pub peerings: Peerings,
    /// Why no peer may dial this server, if none may.
    pub refusal: Option<&'static str>,
    /// Whether it listens on every interface, and was not told which address to give.
    pub lacks_address: bool,
}

impl Peers {
    /// `grpc` is where the server listens for peers, and the servers to name in tokens.
    pub fn start(
        agent: &Agent,
        reach: Reach,
        grpc: Option<(SocketAddr, &Arc<ReadyServers>)>,
    ) -> Arc<Self> {
        let listening = grpc.map(|(bound, _)| bound.ip().to_canonical());
        let refusal = match listening {
            None => Some("peers cannot dial this server: start it with --grpc"),
            Some(ip) if !ip.is_loopback() && reach.ca_pems.is_empty() => Some(
                "peering off loopback needs TLS: start the server with --tls-cert and --tls-key",
            ),
            Some(_) => None,
        };
        let lacks_address =
            listening.is_some_and(|ip| ip.is_unspecified()) && reach.advertise.is_none();
        let (dialler, ca) = (Dialler(Handle::current()), BuiltinCa::new(&agent.catalog));
        let mut options =
            PeeringOptions::new(&agent.node.datacenter, Arc::new(dialler), Arc::new(ca))
                .with_tls(reach.ca_pems, reach.server_name);
        if let Some((_, ready)) = grpc {
            options = options.with_ready_servers(Arc::clone(ready));
        }
        let peerings = Peerings::start(&agent.catalog, options);
        Arc::new(Self { peerings, refusal, lacks_address })
    }
}

/// For a future that writes to the catalog. A large import, or waiting for the writer's lock, must
/// not stall the threads that serve reads.
pub async fn may_block<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    poll_fn(|context| block_in_place(|| future.as_mut().poll(context))).await
}
