//! What the flags say of a server.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use watchpost::acl::Token;
use watchpost::proxy::SourceOptions;

use crate::remote::Remotes;

pub struct Settings {
    pub datacenter: String,
    pub node: String,
    /// Where it listens for HTTP.
    pub http: SocketAddr,
    /// Where it listens for gRPC.
    pub grpc: Option<SocketAddr>,
    /// Where it listens for DNS.
    pub dns: Option<SocketAddr>,
    pub advertised: Advertised,
    /// Where its agent keeps its definitions.
    pub data_dir: Option<PathBuf>,
    /// Those of `--tokens`, for a catalog that has none.
    pub tokens: Option<Vec<Token>>,
    /// Why tokens would not be safe with this server, if they would not.
    pub exposure: Option<String>,
    pub virtual_ips: bool,
    /// The bytes of imports that one peer may have.
    pub import_quota: usize,
    pub proxies: SourceOptions,
    pub remotes: Arc<Remotes>,
}

/// The listeners besides that for HTTP.
#[derive(Clone, Copy)]
pub struct Ports {
    pub grpc: Option<SocketAddr>,
    pub dns: Option<SocketAddr>,
    pub has_tls: bool,
}

/// How others reach this server, and how they know it.
#[derive(Default)]
pub struct Advertised {
    /// `None` for the address that it listens on.
    pub ip: Option<IpAddr>,
    /// Empty without TLS.
    pub ca_pems: Vec<String>,
    pub server_name: String,
}

impl Advertised {
    /// Where others reach the listener at `bound`. An address of every interface cannot be dialled,
    /// so loopback stands in for it.
    pub fn address(&self, bound: SocketAddr) -> SocketAddr {
        let ip = self.ip.or(Some(bound.ip()).filter(|ip| !ip.is_unspecified()));
        SocketAddr::new(ip.unwrap_or(Ipv4Addr::LOCALHOST.into()), bound.port())
    }

    pub fn has_tls(&self) -> bool {
        !self.ca_pems.is_empty()
    }
}
