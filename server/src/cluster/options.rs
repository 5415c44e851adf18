//! The flags that make a server durable, and one of a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use axum::http::HeaderValue;
use axum::http::uri::Authority;
use tokio::runtime::Handle;

use super::link::Links;
use crate::net::{Client, Trust, bom};

const SHORTEST_KEY: usize = 16;

#[derive(clap::Args)]
pub struct ClusterOptions {
    /// Keep the catalog in this folder, and acknowledge a write only once it is synced there
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The --grpc addresses of the cluster's members, this server's among them
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', value_parser = member, requires_all = ["data_dir", "grpc"])]
    pub cluster: Vec<String>,
    /// A file with the secret that the members share. Needed with tokens, and off loopback
    #[arg(long, value_name = "FILE", requires = "cluster")]
    cluster_key: Option<PathBuf>,
    /// Reach a member through a tunnel or a relay. May be repeated
    #[arg(long, value_name = "MEMBER=ADDR", value_parser = route, requires = "cluster")]
    cluster_route: Vec<(String, String)>,
    /// Take a snapshot, and compact the log, after this many entries
    #[arg(long, value_name = "N", default_value_t = 50_000, value_parser = clap::value_parser!(u64).range(2..), requires = "data_dir")]
    pub compact_after: u64,
}

pub fn member(text: &str) -> Result<String> {
    let address: Authority = text.trim().parse().context("expected HOST:PORT")?;
    let has_port = address.port_u16().is_some_and(|port| port != 0);
    ensure!(has_port && !text.contains('@'), "expected HOST:PORT, with a port other than 0");
    Ok(address.as_str().to_ascii_lowercase())
}

fn route(text: &str) -> Result<(String, String)> {
    let (to, through) = text.split_once('=').context("expected MEMBER=ADDR")?;
    Ok((member(to)?, member(through)?))
}

impl ClusterOptions {
    /// Whether it would take calls as a member from anyone on this machine.
    pub fn lacks_key(&self) -> bool {
        !self.cluster.is_empty() && self.cluster_key.is_none()
    }

    /// Which of the members this server is. Outside a cluster, it has no address.
    pub(super) fn own_address(&self, grpc: Option<SocketAddr>) -> Result<String> {
        let Some(own) = grpc.filter(|_| !self.cluster.is_empty()) else { return Ok(String::new()) };
        let distinct = BTreeSet::from_iter(&self.cluster).len();
        ensure!(distinct == self.cluster.len(), "--cluster names a member twice");
        let is_own =
            |it: &&String| it.to_socket_addrs().is_ok_and(|mut all| all.any(|it| it == own));
        ensure!(
            self.cluster.iter().filter(is_own).count() <= 1,
            "--cluster names this server twice"
        );
        let found = self.cluster.iter().find(is_own).cloned();
        found.with_context(|| format!("--cluster must include this server's own address, {own}"))
    }

    pub(super) fn links(
        &self,
        bound: Option<SocketAddr>,
        trust: Option<Trust>,
        runtime: Handle,
    ) -> Result<Links> {
        let key = self.cluster_key.as_deref().map(read_key).transpose()?;
        let routes = BTreeMap::from_iter(self.cluster_route.iter().cloned());
        let links = Links::new(Client::new(trust)?, key, routes, runtime);
        let own = bound.filter(|_| !self.cluster.is_empty()).map(|bound| bound.to_string());
        let relays = self.cluster_route.iter().map(|(_, relay)| relay);
        own.iter()
            .chain(&self.cluster)
            .chain(relays)
            .try_for_each(|address| links.require_safe(address))?;
        Ok(links)
    }
}

fn read_key(path: &Path) -> Result<HeaderValue> {
    let read = || {
        let text = std::fs::read(path)?;
        let key = bom::skip(&text).trim_ascii();
        let is_fit = key.len() >= SHORTEST_KEY && key.iter().all(u8::is_ascii_graphic);
        ensure!(
            is_fit,
            "it must hold one word of at least {SHORTEST_KEY} printable ASCII characters"
        );
        let mut key = HeaderValue::try_from(key)?;
        key.set_sensitive(true);
        Ok(key)
    };
    read().with_context(|| format!("cluster key {}", path.display()))
}
