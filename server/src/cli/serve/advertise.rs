//! The flags that say how other servers reach this one, and how they know it.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::net::address::diallable;
use crate::net::tls::{self, read_certificates};
use crate::node::Advertised;

#[derive(clap::Args)]
pub struct AdvertiseOptions {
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

impl AdvertiseOptions {
    /// `chain` is the file of `--tls-cert`.
    pub fn read(self, chain: Option<&Path>) -> Result<Advertised> {
        let roots = match (&self.tls_ca, chain) {
            (Some(roots), _) => read_certificates(roots)?,
            (None, Some(chain)) => Vec::from_iter(read_certificates(chain)?.pop()),
            (None, None) => Vec::new(),
        };
        let ca_pems = roots.iter().map(tls::to_pem).collect();
        let server_name = self.tls_server_name.unwrap_or_default();
        Ok(Advertised { ip: self.advertise, ca_pems, server_name })
    }
}
