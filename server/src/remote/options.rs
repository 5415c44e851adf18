//! The flags that say where other datacenters are.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use axum::http::{HeaderValue, Uri};
use tokio::runtime::Handle;

use super::{Remote, Remotes};
use crate::net::{Client, Trust};

#[derive(Default, clap::Args)]
pub struct RemoteOptions {
    /// The datacenter whose config entries and intentions this one copies [default: this one]
    #[arg(long, value_name = "NAME")]
    primary_datacenter: Option<String>,
    /// Another datacenter, such as dc2=https://10.0.0.5:8500. May be repeated
    #[arg(long, value_name = "NAME=URL", value_parser = remote)]
    remote: Vec<Remote>,
    /// Check other datacenters' certificates against these PEM roots, not the public ones
    #[arg(long, value_name = "FILE")]
    remote_ca: Option<PathBuf>,
    /// The secret with which this server reads other datacenters. Prefer the variable
    #[arg(
        long,
        value_name = "SECRET",
        env = "WATCHPOST_REPLICATION_TOKEN",
        hide_env_values = true
    )]
    replication_token: Option<String>,
}

fn remote(text: &str) -> Result<Remote> {
    let (name, url) = text.split_once('=').context("expected NAME=URL")?;
    ensure!(!name.is_empty(), "the name is empty");
    let url = Uri::try_from(url).context("expected a URL such as http://10.0.0.5:8500")?;
    let (Some(scheme @ ("http" | "https")), Some(authority)) = (url.scheme_str(), url.authority())
    else {
        return Err(anyhow!("the URL must start with http:// or https://"));
    };
    let is_bare = url.path() == "/" && url.query().is_none() && !authority.as_str().contains('@');
    ensure!(is_bare, "the URL may have only a scheme, a host and a port");
    ensure!(!authority.host().is_empty(), "the host is empty");
    // The client would take a port that it cannot read for the scheme's usual one.
    let has_no_port = authority.as_str() == authority.host();
    ensure!(has_no_port || authority.port_u16() > Some(0), "the port must be from 1 to 65535");
    Ok(Remote { name: name.to_owned(), origin: format!("{scheme}://{authority}") })
}

impl RemoteOptions {
    pub fn build(
        self,
        own_datacenter: &str,
        allows_plaintext: bool,
        runtime: Handle,
    ) -> Result<Remotes> {
        let mut names = vec![own_datacenter];
        for Remote { name, .. } in &self.remote {
            let is_new = !names.iter().any(|known| known.eq_ignore_ascii_case(name));
            ensure!(is_new, "--remote {name:?} is this datacenter, or is given twice");
            names.push(name);
        }
        let token = self.replication_token.as_deref().map(str::trim).filter(|it| !it.is_empty());
        let mut replication_token = token
            .map(HeaderValue::try_from)
            .transpose()
            .context("the replication token has a character that a header cannot hold")?;
        replication_token.iter_mut().for_each(|token| token.set_sensitive(true));

        let trust = self.remote_ca.as_deref().map(Trust::from_file).transpose()?;
        let mut all = Remotes {
            remotes: self.remote,
            primary: None,
            client: Client::new(trust)?,
            replication_token,
            allows_plaintext,
            runtime,
        };
        if let Some(name) =
            self.primary_datacenter.filter(|it| !it.eq_ignore_ascii_case(own_datacenter))
        {
            let missing = || format!("--primary-datacenter {name:?} needs --remote {name}=URL");
            all.primary = Some(all.named(&name).with_context(missing)?.clone());
        }
        Ok(all)
    }
}
