//! The server's certificate and key.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

pub fn tls_config(certificate: &Path, key: &Path) -> Result<ServerConfig> {
    let (chain_pem, key_pem) = (read_pem(certificate)?, read_pem(key)?);
    // The parser's errors can quote the file, and either file may hold the key.
    let chain: Vec<_> =
        CertificateDer::pem_slice_iter(&chain_pem).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!chain.is_empty(), "{} holds no valid PEM certificate", certificate.display());
    let secret = PrivateKeyDer::from_pem_slice(&key_pem)
        .map_err(|_| anyhow!("{} holds no valid, unencrypted PEM private key", key.display()))?;

    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds anywhere in seconds"
    )]
    let builder = ServerConfig::builder_with_provider(ring::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, secret);
    config.with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))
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
