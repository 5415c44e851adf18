//! An authority on a manual clock, and ways to check what it gives.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_lite::future::{block_on, poll_once};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, UnixTime};
use watchpost::Catalog;
use watchpost::certificates::{BuiltinCa, CaRoot, CaRoots, Leaf, LeafRequest};
use watchpost::runtime::{ManualClock, SourceError};
use webpki::ring::ECDSA_P256_SHA256;
use webpki::{EndEntityCert, KeyUsage};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

/// 2026-01-01, at midnight.
pub fn start() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_767_225_600)
}

pub fn setup() -> (ManualClock, Catalog, BuiltinCa) {
    let time = ManualClock::new();
    time.set_now(start());
    let catalog = Catalog::with_clock(time.clock());
    let ca = BuiltinCa::new(&catalog);
    (time, catalog, ca)
}

pub fn web() -> LeafRequest {
    LeafRequest::new("web", "dc1")
}

pub fn poll<T>(future: impl Future<Output = T>) -> Option<T> {
    block_on(poll_once(future))
}

#[track_caller]
pub fn ready<T>(future: impl Future<Output = Result<T, SourceError>>) -> T {
    poll(future).expect("there is no need to wait").expect("there is no error")
}

#[track_caller]
pub fn failure<T>(future: impl Future<Output = Result<T, SourceError>>) -> String {
    poll(future).expect("there is no need to wait").err().expect("there is an error").to_string()
}

pub fn der(pem: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(pem.as_bytes()).expect("it is PEM")
}

/// As a client's certificate and as a server's.
pub fn verify(leaf: &Leaf, root: &CaRoot, at: SystemTime) -> Result<(), webpki::Error> {
    let (leaf, root) = (der(&leaf.cert_pem), der(&root.pem));
    let (leaf, anchors) =
        (EndEntityCert::try_from(&leaf)?, [webpki::anchor_from_trusted_cert(&root)?]);
    let at = UnixTime::since_unix_epoch(at.duration_since(UNIX_EPOCH).expect("it is after 1970"));
    [KeyUsage::client_auth(), KeyUsage::server_auth()].into_iter().try_for_each(|usage| {
        leaf.verify_for_usage(&[ECDSA_P256_SHA256], &anchors, &[], at, usage, None, None).map(drop)
    })
}

pub fn hex(text: &str) -> Vec<u8> {
    text.split(':').map(|byte| u8::from_str_radix(byte, 16).expect("it is hexadecimal")).collect()
}

pub fn holds(pem: &str, bytes: &str) -> bool {
    let bytes = hex(bytes);
    der(pem).windows(bytes.len()).any(|window| window == bytes)
}

pub fn ids(roots: &CaRoots) -> Vec<&str> {
    roots.roots.iter().map(|root| &*root.id).collect()
}
