//! How other servers reach this one, and how they know it.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::http::Tls;
use crate::tls::{self, read_certificates};

#[derive(clap::Args)]
pub struct ReachOptions {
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
    tls::server_name(text)?;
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
    pub ca_pems: Vec<String>,
    pub server_name: String,
}

impl ReachOptions {
    pub fn reach(self, chain: Option<&Path>) -> Result<Reach> {
        let roots = match (&self.tls_ca, chain) {
            (Some(roots), _) => read_certificates(roots)?,
            (None, Some(chain)) => Vec::from_iter(read_certificates(chain)?.pop()),
            (None, None) => Vec::new(),
        };
        let ca_pems = roots.iter().map(tls::to_pem).collect();
        let server_name = self.tls_server_name.unwrap_or_default();
        Ok(Reach { advertise: self.advertise, ca_pems, server_name })
    }
}

impl Reach {
    /// How this server verifies the others of its cluster.
    pub fn member_tls(&self) -> Result<Option<Tls>> {
        (!self.ca_pems.is_empty()).then(|| Tls::new(&self.ca_pems, &self.server_name)).transpose()
    }
}
