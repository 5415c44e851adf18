//! The certificate that the listeners present, which can be replaced while they run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::RwLock;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{PrivateKeyDer, UnixTime};
use tokio_rustls::rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{CertificateError, Error, RootCertStore, ServerConfig};

use super::address::host_of;
use super::bom;
use super::protocol::Protocol;
use super::tls::{Certificate, Trust, crypto, read, read_certificates, server_name};

#[derive(Debug)]
pub struct Identity {
    certificate: PathBuf,
    key: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

/// How the other members of a cluster judge this one's certificate.
pub struct Verifier {
    pub trust: Trust,
    /// This server is dialled at one of them.
    pub addresses: Vec<String>,
}

impl Identity {
    pub fn read(certificate: &Path, key: &Path) -> Result<Arc<Self>> {
        let current = RwLock::new(read_pair(certificate, key)?);
        Ok(Arc::new(Self { certificate: certificate.into(), key: key.into(), current }))
    }

    /// Reads the files again, for the connections to come. An error changes nothing.
    pub fn reload(&self, members: Option<&Verifier>) -> Result<()> {
        let new = read_pair(&self.certificate, &self.key)?;
        let judged = require_in_date(&new.cert)
            .and_then(|()| members.map_or(Ok(()), |members| members.accept(&new.cert)));
        judged.with_context(|| format!("cannot use {}", self.certificate.display()))?;
        *self.current.write() = new;
        Ok(())
    }

    pub(super) fn acceptor(self: Arc<Self>, protocol: Protocol) -> Result<TlsAcceptor> {
        let mut config = ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![protocol.alpn().to_vec()];
        Ok(Arc::new(config).into())
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(Arc::clone(&self.current.read()))
    }
}

impl Verifier {
    fn accept(&self, chain: &[Certificate]) -> Result<()> {
        const REFUSED: &str = "the other members would refuse it";
        if let Some(roots) = &self.trust.roots {
            verify(chain, roots).context(REFUSED)?;
        }
        let hosts = self.addresses.iter().filter_map(|it| server_name(host_of(it)).ok());
        let names = self.trust.server_name.clone().map_or_else(|| hosts.collect(), |it| vec![it]);
        let leaf = ParsedCertificate::try_from(&chain[0])?;
        ensure!(
            names.iter().any(|name| verify_server_name(&leaf, name).is_ok()),
            "{REFUSED}: it must name --tls-server-name, or else this server's host in --cluster"
        );
        Ok(())
    }
}

fn read_pair(certificate: &Path, key: &Path) -> Result<Arc<CertifiedKey>> {
    let chain = read_certificates(certificate)?;
    let secret = PrivateKeyDer::from_pem_slice(bom::skip(&read(key)?))
        .map_err(|_| anyhow!("{} holds no valid, unencrypted PEM private key", key.display()))?;
    let pair = CertifiedKey::from_der(chain, secret, &crypto()).map(Arc::new);
    pair.with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))
}

/// Dates are judged before the issuer, so no root is needed to hear of them.
fn require_in_date(chain: &[Certificate]) -> Result<()> {
    use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};

    match verify(chain, &RootCertStore::empty()) {
        Err(Error::InvalidCertificate(Expired | ExpiredContext { .. })) => bail!("it has expired"),
        Err(Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. })) => {
            bail!("it is not valid yet")
        }
        _ => Ok(()),
    }
}

fn verify(chain: &[Certificate], roots: &RootCertStore) -> Result<(), Error> {
    let (leaf, issuers) = chain.split_first().ok_or(Error::NoCertificatesPresented)?;
    let (leaf, known) = (leaf.try_into()?, crypto().signature_verification_algorithms.all);
    verify_server_cert_signed_by_trust_anchor(&leaf, roots, issuers, UnixTime::now(), known)
}
