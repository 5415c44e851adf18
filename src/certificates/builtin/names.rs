//! Which names a leaf can hold.

use crate::certificates::LeafRequest;
use crate::model::clip;
use crate::runtime::SourceError;

const MAX_NAME: usize = 1024;
/// Verifiers refuse a certificate from 64 KiB on.
const MAX_DNS_BYTES: usize = 32 * 1024;
/// A tag and a length of up to two bytes go before each name.
const DNS_OVERHEAD: usize = 3;

pub(super) fn check(request: &LeafRequest) -> Result<(), SourceError> {
    let refuse = |cause: String| {
        let service = clip(&request.service);
        Err(SourceError::new(format_args!("cannot issue a certificate for {service:?}: {cause}")))
    };
    for (what, name) in [("service", &request.service), ("datacenter", &request.datacenter)] {
        if matches!(name.as_str(), "" | "." | "..") {
            return refuse(format!("a SPIFFE ID cannot hold the {what} name {name:?}"));
        }
        if name.len() > MAX_NAME {
            return refuse(format!("the {what} name is too long: the limit is {MAX_NAME} bytes"));
        }
    }
    if let Some(name) = request.dns_names.iter().find(|name| !is_host_name(undotted(name))) {
        return refuse(format!(
            "{:?} is not a host name such as \"shop.example\" or \"*.shop.example\"",
            clip(name)
        ));
    }
    let dns_bytes: usize = request.dns_names.iter().map(|name| name.len() + DNS_OVERHEAD).sum();
    if dns_bytes > MAX_DNS_BYTES {
        return refuse(format!(
            "the DNS names take {dns_bytes} bytes, and the limit is {MAX_DNS_BYTES}"
        ));
    }
    Ok(())
}

/// Certificates leave out the dot that ends a fully qualified name.
pub(super) fn undotted(name: &str) -> &str {
    name.strip_suffix('.').unwrap_or(name)
}

fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    name.len() <= 253 && name.strip_prefix("*.").unwrap_or(name).split('.').all(is_label)
}
