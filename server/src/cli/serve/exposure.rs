//! Flags with which a secret, or all that is served, would be open to others.

use std::net::SocketAddr;

use anyhow::{Result, bail, ensure};

use super::options::Options;
use crate::net::address::is_loopback_ip;
use crate::remote::Remotes;

const UNLESS_ENCRYPTED: &str = "or --allow-plaintext if something else encrypts it";

impl Options {
    /// Refuses flags that are unsafe as they stand. Otherwise it says why the server must not come
    /// to have tokens, if it must not.
    pub(super) fn check_exposure(&self, remotes: &Remotes) -> Result<Option<String>> {
        let open_dns = self.dns.filter(|it| !is_loopback_ip(it.ip()));
        if let Some(address) = self.address_off_loopback().or(open_dns) {
            ensure!(
                self.tokens.is_some() || self.allow_unauthenticated,
                "{address} is not a loopback address, and without --tokens anyone who reaches it \
                 could use all that it serves; give --tokens FILE, or --allow-unauthenticated"
            );
        }
        if let Some(cause) = plain_remote(remotes).filter(|_| remotes.has_replication_token()) {
            bail!("the replication token would not be safe: {cause}");
        }
        let exposure = self.plain_listener().or_else(|| plain_remote(remotes)).or_else(|| {
            let cause = "without --cluster-key any local user could act as a member, who needs no \
                         token: give every member the same --cluster-key FILE";
            self.cluster.lacks_key().then(|| cause.to_owned())
        });
        match exposure {
            Some(cause) if self.tokens.is_some() => bail!("--tokens would not be safe: {cause}"),
            _ => Ok(exposure),
        }
    }

    fn address_off_loopback(&self) -> Option<SocketAddr> {
        [self.http].into_iter().chain(self.grpc).find(|it| !is_loopback_ip(it.ip()))
    }

    fn plain_listener(&self) -> Option<String> {
        let is_plain = self.tls_cert.is_none() && !self.allow_plaintext;
        let address = self.address_off_loopback().filter(|_| is_plain)?;
        Some(format!(
            "{address} is not a loopback address, and is served over plain HTTP: give --tls-cert \
             and --tls-key, {UNLESS_ENCRYPTED}"
        ))
    }
}

fn plain_remote(remotes: &Remotes) -> Option<String> {
    Some(format!(
        "--remote {:?} is not on loopback, and is dialled over plain HTTP: give an https:// URL, \
         {UNLESS_ENCRYPTED}",
        remotes.exposed()?.name
    ))
}
