//! Making keys, and signing roots and leaves.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, SanType,
};
use time::OffsetDateTime;

use super::names;
use crate::certificates::{Leaf, LeafRequest, mesh_gateway_spiffe_id, service_spiffe_id};
use crate::model::{Authority, CaRoot, Secret, Timestamp};
use crate::runtime::{SourceError, random_uuid};

const ROOT_LIFETIME: Duration = Duration::from_secs(3653 * 24 * 3600);
/// For verifiers whose clocks are behind.
const BACKDATING: Duration = Duration::from_secs(60);

/// The active root of one version of the authority's record, ready to sign.
pub(super) struct Signer {
    authority: Arc<Authority>,
    issuer: Issuer<'static, KeyPair>,
}

impl Signer {
    pub(super) fn new(authority: &Arc<Authority>) -> Result<Self, SourceError> {
        // The parser's own error may quote the key.
        let key = KeyPair::from_pem(authority.signing_key.reveal()).ok();
        let Some(key) = key.filter(|key| root_id(key) == authority.roots.active_root_id) else {
            return Err(not_made(
                "the stored key is not the active root's; rotate to replace both",
            ));
        };
        Ok(Self { authority: Arc::clone(authority), issuer: Issuer::new(root_params(&key), key) })
    }

    pub(super) fn signs_for(&self, authority: &Arc<Authority>) -> bool {
        Arc::ptr_eq(&self.authority, authority)
    }

    pub(super) fn issue(
        &self,
        request: &LeafRequest,
        now: SystemTime,
        lifetime: Duration,
    ) -> Result<Leaf, SourceError> {
        names::check(request)?;
        let trust_domain = &self.authority.roots.trust_domain;
        let service_uri = match request.is_mesh_gateway {
            true => mesh_gateway_spiffe_id(trust_domain, &request.datacenter),
            false => service_spiffe_id(trust_domain, &request.datacenter, &request.service),
        };
        let serial = new_serial()?;
        let hosts = request.dns_names.iter().map(|name| host(name));

        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.serial_number = Some(serial.to_vec().into());
        params.subject_alt_names =
            [uri(&service_uri)].into_iter().chain(hosts).collect::<Result<_, _>>()?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let (valid_after, valid_before) = set_validity(&mut params, now, lifetime)?;

        let key = new_key()?;
        Ok(Leaf {
            serial_number: colon_hex(&serial),
            cert_pem: params.signed_by(&key, &self.issuer).map_err(not_made)?.pem(),
            private_key_pem: Secret::new(key.serialize_pem()),
            service: request.service.clone(),
            service_uri,
            valid_after,
            valid_before,
        })
    }
}

pub(super) fn new_trust_domain() -> Result<String, SourceError> {
    Ok(format!("{}.consul", random_uuid().map_err(not_made)?))
}

/// A root, and its key.
pub(super) fn new_root(
    trust_domain: &str,
    now: SystemTime,
) -> Result<(CaRoot, Secret), SourceError> {
    let key = new_key()?;
    let mut params = root_params(&key);
    params.serial_number = Some(new_serial()?.to_vec().into());
    params.subject_alt_names = vec![uri(&format!("spiffe://{trust_domain}"))?];
    let (not_before, not_after) = set_validity(&mut params, now, ROOT_LIFETIME)?;
    let pem = params.self_signed(&key).map_err(not_made)?.pem();
    Ok((CaRoot::new(root_id(&key), pem, not_before, not_after), Secret::new(key.serialize_pem())))
}

/// All that a leaf repeats of its root follows from the key, so no certificate has to be parsed.
/// Stored roots depend on the name staying as it is.
fn root_params(key: &KeyPair) -> CertificateParams {
    let mut params = CertificateParams::default();
    let name = format!("Watchpost CA {}", colon_hex(&params.key_identifier(key)[..8]));
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

/// The root's subject key identifier.
fn root_id(key: &KeyPair) -> String {
    colon_hex(&CertificateParams::default().key_identifier(key))
}

/// Returns the bounds as the certificate has them, in whole seconds.
fn set_validity(
    params: &mut CertificateParams,
    now: SystemTime,
    lifetime: Duration,
) -> Result<(Timestamp, Timestamp), SourceError> {
    // The encoder panics on a year that does not have four digits.
    let whole_second = |time: Option<SystemTime>| {
        let in_range = time.filter(|&time| SystemTime::from(Timestamp::from(time)) == time);
        let time = in_range.ok_or_else(|| not_made("the clock is outside the years 1 to 9999"))?;
        Ok::<_, SourceError>(OffsetDateTime::from(time).truncate_to_second())
    };
    params.not_before = whole_second(now.checked_sub(BACKDATING))?;
    params.not_after = whole_second(now.checked_add(lifetime))?;
    Ok((SystemTime::from(params.not_before).into(), SystemTime::from(params.not_after).into()))
}

fn uri(uri: &str) -> Result<SanType, SourceError> {
    uri.try_into().map(SanType::URI).map_err(not_made)
}

/// Clients match an address only against names that are marked as addresses.
fn host(name: &str) -> Result<SanType, SourceError> {
    match name.parse() {
        Ok(address) => Ok(SanType::IpAddress(address)),
        Err(_) => names::undotted(name).try_into().map(SanType::DnsName).map_err(not_made),
    }
}

fn new_key() -> Result<KeyPair, SourceError> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(not_made)
}

/// Positive and with no leading zero, so that it is encoded as it is.
fn new_serial() -> Result<[u8; 16], SourceError> {
    let mut serial = [0; 16];
    getrandom::fill(&mut serial).map_err(not_made)?;
    serial[0] = serial[0] & 0x3f | 0x40;
    Ok(serial)
}

fn colon_hex(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(":")
}

fn not_made(cause: impl fmt::Display) -> SourceError {
    SourceError::new(format_args!("cannot make a certificate: {cause}"))
}
