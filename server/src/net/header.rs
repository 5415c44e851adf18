//! Consul's headers.

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName};
use watchpost::acl::SecretHash;

pub const DEFAULT_POLICY: HeaderName = HeaderName::from_static("x-consul-default-acl-policy");
pub const FILTERED: HeaderName = HeaderName::from_static("x-consul-results-filtered-by-acls");
pub const INDEX: HeaderName = HeaderName::from_static("x-consul-index");
pub const KNOWN_LEADER: HeaderName = HeaderName::from_static("x-consul-knownleader");
pub const LAST_CONTACT: HeaderName = HeaderName::from_static("x-consul-lastcontact");
pub const NAMESPACE: HeaderName = HeaderName::from_static("x-consul-namespace");
pub const PARTITION: HeaderName = HeaderName::from_static("x-consul-partition");
pub const TOKEN: HeaderName = HeaderName::from_static("x-consul-token");

pub fn secret(headers: &HeaderMap) -> Option<SecretHash> {
    let bearer = || {
        let (scheme, secret) =
            headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"Bearer ").then_some(secret.trim_ascii())
    };
    let own = headers.get(TOKEN).map(|secret| secret.as_bytes()).filter(|it| !it.is_empty());
    own.or_else(bearer).map(SecretHash::of)
}
