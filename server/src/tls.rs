//! Certificates and keys, and the TLS settings made from them.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper_rustls::ConfigBuilderExt;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::bom;

/// They make 64 characters of base64.
const BYTES_IN_A_PEM_LINE: usize = 48;

pub type Certificate = CertificateDer<'static>;

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds anywhere in seconds"
)]
pub fn crypto() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

pub fn server_config(certificate: &Path, key: &Path) -> Result<ServerConfig> {
    let chain = read_certificates(certificate)?;
    let secret = PrivateKeyDer::from_pem_slice(bom::skip(&read(key)?))
        .map_err(|_| anyhow!("{} holds no valid, unencrypted PEM private key", key.display()))?;

    let config = ServerConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, secret);
    config.with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))
}

/// Trusts `roots` and no others, or else the public ones.
pub fn client_config(roots: Option<Vec<Certificate>>) -> Result<ClientConfig> {
    let config =
        ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
    let config = match roots {
        None => config.with_webpki_roots(),
        Some(roots) => {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots);
            ensure!(!store.is_empty(), "the CA holds no valid PEM certificate");
            config.with_root_certificates(store)
        }
    };
    Ok(config.with_no_client_auth())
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

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("could not read {}", path.display()))
}
