//! The URIs that name services in certificates.

use std::fmt;

/// The URI in the certificate of a service.
pub fn service_spiffe_id(trust_domain: &str, datacenter: &str, service: &str) -> String {
    let (datacenter, service) = (Segment(datacenter), Segment(service));
    format!("spiffe://{trust_domain}/ns/default/dc/{datacenter}/svc/{service}")
}

/// The URI in the certificate of a datacenter's mesh gateways.
pub fn mesh_gateway_spiffe_id(trust_domain: &str, datacenter: &str) -> String {
    format!("spiffe://{trust_domain}/gateway/mesh/dc/{}", Segment(datacenter))
}

/// Text as one segment of a URI's path.
struct Segment<'a>(&'a str);

impl fmt::Display for Segment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Identities are compared as text, so this leaves alone just what Consul's URIs do.
        // Proxies ignore the case of ASCII alone, so other letters have one spelling.
        let spelled =
            |c: char| if c.is_ascii() { c.to_string() } else { c.to_lowercase().collect() };
        String::from_iter(self.0.chars().map(spelled)).bytes().try_for_each(|byte| {
            if byte.is_ascii_alphanumeric() || b"-._~$&+,:;=@".contains(&byte) {
                write!(f, "{}", char::from(byte))
            } else {
                write!(f, "%{byte:02X}")
            }
        })
    }
}
