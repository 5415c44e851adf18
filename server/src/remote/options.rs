//! The flags that say where other datacenters are.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tokio::runtime::Handle;

use super::{Remote, Remotes};
use crate::net::address::origin;
use crate::net::{Client, Trust, header};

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
    Ok(Remote { name: name.to_owned(), origin: origin(url)? })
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
        let replication_token = header::of_secret(self.replication_token.as_deref())
            .context("the replication token has a character that a header cannot hold")?;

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
