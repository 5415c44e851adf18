//! The names of clusters, which are also the server names that mesh gateways route by.

use watchpost::chain::TargetId;
use watchpost::unstable::folded;

pub(super) fn internal(target: &TargetId, trust_domain: &str) -> String {
    let TargetId { service, subset, datacenter, .. } = target;
    let lead = match &**subset {
        // Or the service `v1.db` would be taken for a subset of `db`.
        "" if service.contains('.') => "dotted~".to_owned(),
        "" => String::new(),
        subset => format!("{subset}."),
    };
    folded(&format!("{lead}{service}.default.{}", datacenter_suffix(datacenter, trust_domain)))
}

pub(super) fn datacenter_suffix(datacenter: &str, trust_domain: &str) -> String {
    folded(&format!("{datacenter}.internal.{trust_domain}"))
}

pub(super) fn imported(target: &TargetId, trust_domain: &str) -> String {
    folded(&format!("{}.default.{}.external.{trust_domain}", target.service, target.peer))
}

/// What a peer asks our gateways for.
pub(super) fn exported(service: &str, peer: &str, trust_domain: &str) -> String {
    folded(&format!("{service}.default.default.{peer}.external.{trust_domain}"))
}

/// Whether Envoy takes it as one server's name.
pub(super) fn is_server_name(name: &str) -> bool {
    (1..=255).contains(&name.len()) && !name.contains(|c: char| c == '*' || c.is_control())
}
