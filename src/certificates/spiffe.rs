//! The URIs that name services in certificates.

use std::fmt;

pub(crate) fn service_spiffe_id(trust_domain: &str, datacenter: &str, service: &str) -> String {
    let (datacenter, service) = (Segment(datacenter), Segment(service));
    format!("spiffe://{trust_domain}/ns/default/dc/{datacenter}/svc/{service}")
}

pub(crate) fn mesh_gateway_spiffe_id(trust_domain: &str, datacenter: &str) -> String {
    format!("spiffe://{trust_domain}/gateway/mesh/dc/{}", Segment(datacenter))
}

/// Text as one segment of a URI's path.
struct Segment<'a>(&'a str);

impl fmt::Display for Segment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Identities are compared as text, so this leaves alone just what Consul's URIs do.
        self.0.bytes().try_for_each(|byte| {
            if byte.is_ascii_alphanumeric() || b"-._~$&+,:;=@".contains(&byte) {
                write!(f, "{}", char::from(byte))
            } else {
                write!(f, "%{byte:02X}")
            }
        })
    }
}
