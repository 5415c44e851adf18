//! Certificates and keys, and the TLS settings made from them.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper_rustls::ConfigBuilderExt;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::bom;

/// They make 64 characters of base64.
const BYTES_IN_A_PEM_LINE: usize = 48;

pub type Certificate = CertificateDer<'static>;

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds anywhere in seconds"
)]
pub(super) fn crypto() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

/// How a client verifies a server.
#[derive(Clone, Default)]
pub struct Trust {
    /// `None` for the public ones.
    pub(super) roots: Option<Arc<RootCertStore>>,
    /// `None` for the host that is dialled.
    pub(super) server_name: Option<ServerName<'static>>,
}

impl Trust {
    /// Trusts the roots in a PEM file and no others.
    pub fn from_file(path: &Path) -> Result<Self> {
        Ok(Self { roots: Some(root_store(read_certificates(path)?)?), server_name: None })
    }

    /// Trusts these roots and no others. An empty name stands for the host that is dialled.
    pub fn from_pems(root_pems: &[String], name: &str) -> Result<Self> {
        let roots = root_pems.iter().flat_map(|it| Certificate::pem_slice_iter(it.as_bytes()));
        let roots = Some(root_store(roots.flatten().collect())?);
        Ok(Self { roots, server_name: (!name.is_empty()).then(|| server_name(name)).transpose()? })
    }

    pub(super) fn client_config(&self) -> Result<ClientConfig> {
        let config =
            ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
        let config = match &self.roots {
            Some(roots) => config.with_root_certificates(Arc::clone(roots)),
            None => config.with_webpki_roots(),
        };
        Ok(config.with_no_client_auth())
    }
}

fn root_store(roots: Vec<Certificate>) -> Result<Arc<RootCertStore>> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots);
    ensure!(!store.is_empty(), "the CA holds no valid PEM certificate");
    Ok(Arc::new(store))
}

pub fn server_name(text: &str) -> Result<ServerName<'static>> {
    ServerName::try_from(text.to_owned()).context("the server name is not a DNS name or an address")
}

/// The certificates of a PEM file, and nothing else of it: it may hold a key too.
pub fn read_certificates(path: &Path) -> Result<Vec<Certificate>> {
    // The parser's errors can quote the file.
    let all: Vec<_> = CertificateDer::pem_slice_iter(bom::skip(&read(path)?))
        .collect::<Result<_, _>>()
        .map_err(|_| anyhow!("{} is not valid PEM", path.display()))?;
    ensure!(!all.is_empty(), "{} holds no valid PEM certificate", path.display());
    let (_, invalid) = RootCertStore::empty().add_parsable_certificates(all.iter().cloned());
    ensure!(invalid == 0, "{} holds a certificate that is not valid", path.display());
    Ok(all)
}

pub fn to_pem(certificate: &Certificate) -> String {
    let lines = certificate.chunks(BYTES_IN_A_PEM_LINE).map(|line| STANDARD.encode(line) + "\n");
    format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n", String::from_iter(lines))
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("could not read {}", path.display()))
}
