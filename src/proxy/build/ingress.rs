//! The part of a snapshot that is an ingress gateway's own.

use std::collections::{BTreeMap, BTreeSet};

use super::pass::Pass;
use super::upstream::Wanted;
use crate::model::config::IngressGateway;
use crate::model::{Upstream, folded};
use crate::proxy::inputs::Inputs;
use crate::proxy::inputs::queries::IngressOf;
use crate::proxy::{Ingress, ProxySnapshot};

impl<I: Inputs> Pass<'_, I> {
    pub(super) fn fill_ingress_gateway(&mut self, snapshot: &mut ProxySnapshot) {
        let Some(all) = self.read(IngressOf(snapshot.service.name.clone())) else { return };
        let mut ingress = Ingress::clone(&all);
        ingress.bindings.retain(|binding| self.may_read(&binding.service));
        let dns_names = ingress.entry.as_deref().map(|entry| self.dns_names(entry));
        snapshot.leaf = self.leaf(&snapshot.service, dns_names.unwrap_or_default());

        let mut services = BTreeMap::new();
        services.extend(ingress.bindings.iter().map(|it| (folded(&it.service), &it.service)));
        let wanted = services.into_values().map(|service| Wanted {
            config: Upstream::new(service),
            explicit: true,
            implicit: false,
        });
        snapshot.upstreams = self.upstreams(wanted, false);
        snapshot.ingress = Some(ingress);
    }

    /// The names that callers from outside check the leaf against.
    fn dns_names(&self, entry: &IngressGateway) -> Vec<String> {
        let of_listeners = entry.listeners.iter().filter_map(|listener| listener.tls.as_ref());
        if !of_listeners.chain([&entry.tls]).any(|tls| tls.enabled) {
            return Vec::new();
        }
        let datacenter = &self.options.datacenter;
        let domains = [&self.options.domain, &self.options.alt_domain];
        let domains =
            domains.map(|it| it.trim_matches('.')).into_iter().filter(|it| !it.is_empty());
        let own = domains.flat_map(|domain| {
            [format!("*.ingress.{domain}"), format!("*.ingress.{datacenter}.{domain}")]
        });
        let services = entry.listeners.iter().flat_map(|listener| &listener.services);
        let hosts = services.flat_map(|service| &service.hosts).filter_map(|host| name_in(host));
        let mut names = BTreeSet::new();
        names.extend(own.chain(hosts));
        names.into_iter().collect()
    }
}

/// A certificate can hold neither a port nor a bare `*`.
fn name_in(host: &str) -> Option<String> {
    let name = host.split_once(':').map_or(host, |(name, _)| name);
    (name != crate::model::WILDCARD).then(|| name.to_ascii_lowercase())
}
