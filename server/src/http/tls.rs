//! The server's certificate and key.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

pub fn tls_config(certificate: &Path, key: &Path) -> Result<ServerConfig> {
    let (chain, key_pem) = (parse_certificates(certificate)?, read_pem(key)?);
    let secret = PrivateKeyDer::from_pem_slice(&key_pem)
        .map_err(|_| anyhow!("{} holds no valid, unencrypted PEM private key", key.display()))?;

    let config = ServerConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, secret);
    config.with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))
}

pub fn parse_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    // The parser's errors can quote the file, which may hold a key.
    let all: Vec<_> = CertificateDer::pem_slice_iter(&read_pem(path)?)
        .collect::<Result<_, _>>()
        .unwrap_or_default();
    ensure!(!all.is_empty(), "{} holds no valid PEM certificate", path.display());
    Ok(all)
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds anywhere in seconds"
)]
pub fn crypto() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

/// Each certificate of a file as PEM, and nothing else of it: it may hold a key too.
pub fn read_certificates(path: &Path) -> Result<Vec<String>> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let text = String::from_utf8_lossy(&read_pem(path)?).into_owned();
    let bodies = text.split(BEGIN).skip(1).map(|rest| rest.split("-----").next().unwrap_or(rest));
    let pems = Vec::from_iter(bodies.map(|body| format!("{BEGIN}{body}{END}\n")));
    let is_valid = |pem: &String| {
        let certificate = CertificateDer::from_pem_slice(pem.as_bytes());
        certificate.is_ok_and(|it| RootCertStore::empty().add(it).is_ok())
    };
    ensure!(
        !pems.is_empty() && pems.iter().all(is_valid),
        "{} must hold PEM certificates, all of them valid",
        path.display()
    );
    Ok(pems)
}

fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let bytes =
        std::fs::read(path).with_context(|| format!("could not read {}", path.display()))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}
