//! Consul's headers.

use axum::http::header::{AUTHORIZATION, InvalidHeaderValue};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use watchpost::acl::SecretHash;

use super::query::Query;

pub const CONTENT_HASH: HeaderName = HeaderName::from_static("x-consul-contenthash");
pub const DEFAULT_POLICY: HeaderName = HeaderName::from_static("x-consul-default-acl-policy");
pub const FILTERED: HeaderName = HeaderName::from_static("x-consul-results-filtered-by-acls");
pub const INDEX: HeaderName = HeaderName::from_static("x-consul-index");
pub const KNOWN_LEADER: HeaderName = HeaderName::from_static("x-consul-knownleader");
pub const LAST_CONTACT: HeaderName = HeaderName::from_static("x-consul-lastcontact");
pub const NAMESPACE: HeaderName = HeaderName::from_static("x-consul-namespace");
pub const PARTITION: HeaderName = HeaderName::from_static("x-consul-partition");
pub const REASON: HeaderName = HeaderName::from_static("x-consul-reason");
pub const TOKEN: HeaderName = HeaderName::from_static("x-consul-token");

pub fn secret(headers: &HeaderMap) -> Option<SecretHash> {
    presented(headers).map(SecretHash::of)
}

/// The secret itself, for passing on.
pub fn presented(headers: &HeaderMap) -> Option<&[u8]> {
    let bearer = || {
        let (scheme, secret) =
            headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"Bearer ").then_some(secret.trim_ascii())
    };
    let own = headers.get(TOKEN).map(|secret| secret.as_bytes()).filter(|it| !it.is_empty());
    own.or_else(bearer)
}

/// `None` for a secret that is absent or blank.
pub fn of_secret(secret: Option<&str>) -> Result<Option<HeaderValue>, InvalidHeaderValue> {
    let secret = secret.map(str::trim).filter(|it| !it.is_empty());
    let mut value = secret.map(HeaderValue::try_from).transpose()?;
    value.iter_mut().for_each(|value| value.set_sensitive(true));
    Ok(value)
}

pub fn has_secret(headers: &HeaderMap, uri: &Uri) -> bool {
    let is_set = |name| headers.get(name).is_some_and(|it: &HeaderValue| !it.is_empty());
    [AUTHORIZATION, TOKEN].into_iter().any(is_set) || Query::of(uri).value("token").is_some()
}
