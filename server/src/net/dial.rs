//! A connection to an application that is being checked. It carries nothing of this server's.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use watchpost::CheckDefinition;

use super::address::host_of;
use super::protocol::Stream;
use super::tls::{crypto, server_name};

/// Applications often have certificates of a private CA that the host trusts.
static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// A lookup cannot be cancelled. If the resolver hangs, those of probes that have timed out would
/// pile up without end, ahead of the writes that need the same threads.
static LOOKUPS: Semaphore = Semaphore::const_new(128);

pub struct Tls<'a> {
    /// Empty for the host that is dialled.
    server_name: &'a str,
    verifies: bool,
    alpn: &'a [u8],
}

impl<'a> Tls<'a> {
    /// `alpn` is empty for none.
    pub fn of(check: &'a CheckDefinition, alpn: &'a [u8]) -> Self {
        Self { server_name: &check.tls_server_name, verifies: !check.tls_skip_verify, alpn }
    }
}

/// `address` is `host:port`, where an empty host is this machine.
pub async fn dial(address: &str, tls: Option<Tls<'_>>) -> Result<Box<dyn Stream>> {
    let host = Some(host_of(address)).filter(|it| !it.is_empty()).unwrap_or("localhost");
    let port =
        address.rsplit(':').next().and_then(|it| it.parse().ok()).context("it has no port")?;
    let stream = if host.eq_ignore_ascii_case("localhost") {
        // Its meaning is fixed, and the resolver would take a thread for each probe.
        match TcpStream::connect(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).await {
            Err(first) => TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await.map_err(|_| first),
            connected => connected,
        }
    } else {
        TcpStream::connect(&*look_up(host, port).await?).await
    }?;
    match tls {
        None => Ok(Box::new(stream)),
        // Boxed, or every plain connection would carry room for a handshake.
        Some(tls) => Box::pin(secure(stream, host, tls)).await,
    }
}

async fn look_up(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    if let Ok(ip) = host.parse::<IpAddr>() {
        return Ok(vec![(ip, port).into()]);
    }
    let (turn, host) = (LOOKUPS.acquire().await, host.to_owned());
    spawn_blocking(move || {
        let _turn = turn;
        (host, port).to_socket_addrs().map(Vec::from_iter)
    })
    .await?
}

async fn secure(stream: TcpStream, host: &str, tls: Tls<'_>) -> Result<Box<dyn Stream>> {
    let config =
        ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
    let config = match tls.verifies {
        true => config.with_root_certificates(Arc::clone(&SYSTEM_ROOTS)),
        false => config.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate)),
    };
    let mut config = config.with_no_client_auth();
    config.resumption = Resumption::disabled();
    config.alpn_protocols.extend((!tls.alpn.is_empty()).then(|| tls.alpn.to_vec()));
    let name = server_name(if tls.server_name.is_empty() { host } else { tls.server_name })?;
    stream.set_nodelay(true)?;
    Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await?))
}

/// For `TLSSkipVerify`.
#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto().signature_verification_algorithms.supported_schemes()
    }
}
