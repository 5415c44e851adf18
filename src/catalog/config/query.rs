//! Queries for config entries, and for what follows from them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::exports::{EXPORTS, is_exported, peers_of};
use super::{ENTRIES, SERVERS, with_referrers};
use crate::catalog::{CatalogView, Counted, HOME, Indexed, SIDECAR_SUFFIX};
use crate::chain::{Chain, ChainError, ChainRequest, compile, protocol_of};
use crate::model::config::{
    ConfigEntry, ConfigKind, Entry, ExportedServices, IngressGateway, IngressListener,
};
use crate::model::{WILDCARD, folded, same_name};

/// One service behind one listener of an ingress gateway.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct IngressBinding {
    /// The listener's port.
    pub port: u16,
    /// The listener's protocol.
    pub protocol: String,
    /// The service.
    pub service: String,
    /// The hosts that the listener gives for the service.
    pub hosts: Vec<String>,
    /// Whether the listener has the service through `*`, rather than by name.
    pub from_wildcard: bool,
}

/// Config entries exist only in the default partition and namespace, so these queries ignore the
/// view's scope and selection.
impl CatalogView<'_, '_> {
    /// The config entry of type `T` with this name.
    ///
    /// ```
    /// use watchpost::Catalog;
    /// use watchpost::config::ServiceDefaults;
    ///
    /// let catalog = Catalog::new();
    /// catalog.apply(ServiceDefaults::new("web").with_protocol("HTTP"))?;
    /// let stored = catalog.read().view().config::<ServiceDefaults>("web").value;
    /// assert_eq!(stored.unwrap().protocol, "http");
    /// # Ok::<(), watchpost::ApplyError>(())
    /// ```
    pub fn config<T: Entry>(self, name: &str) -> Indexed<Option<Arc<T>>> {
        let entry = self.view.get(&ENTRIES, (HOME, T::KIND.as_str(), name));
        self.among_entries(entry.and_then(T::of).cloned())
    }

    /// The config entry with this kind and name.
    pub fn config_entry(self, kind: ConfigKind, name: &str) -> Indexed<Option<ConfigEntry>> {
        self.among_entries(self.entry(kind, name))
    }

    /// The config entries of one kind, by name.
    pub fn config_entries(self, kind: ConfigKind) -> Indexed<Vec<ConfigEntry>> {
        let entries = self.view.under(&ENTRIES, (HOME, kind.as_str()));
        self.among_entries(entries.take_while(|_| self.spend(1)).cloned().collect())
    }

    /// Every config entry, by kind and name.
    pub fn all_config_entries(self) -> Indexed<Vec<ConfigEntry>> {
        self.among_entries(self.view.all(&ENTRIES).take_while(|_| self.spend(1)).cloned().collect())
    }

    /// Compiles a service's discovery chain. It watches the entries that bear on the chain, absent
    /// ones included, and the service's virtual IP.
    ///
    /// # Errors
    ///
    /// If the entries make no chain for this request. Writes that would break a chain are refused,
    /// but they are tried in one datacenter and without overrides.
    pub fn discovery_chain(self, request: &ChainRequest) -> Result<Indexed<Chain>, ChainError> {
        let chain = compile(request, |kind, name| self.entry(kind, name))?;
        let address = self.at_home().virtual_ip(&chain.service_name);
        Ok(self.among_entries(chain).zip(address).map(|(mut chain, address)| {
            chain.virtual_ips.extend(address);
            chain
        }))
    }

    /// What an ingress gateway serves, listener by listener: the services that it names, and then
    /// for `*` every other typical service of the listener's protocol, except `consul`.
    pub fn ingress_services(self, gateway: &str) -> Indexed<Vec<IngressBinding>> {
        let Indexed { mut index, value: gateway } = self.config::<IngressGateway>(gateway);
        let mut bindings = Vec::new();
        for listener in gateway.iter().flat_map(|gateway| &gateway.listeners) {
            let bind = |service, hosts, from_wildcard| IngressBinding {
                port: listener.port,
                protocol: listener.protocol.clone(),
                service,
                hosts,
                from_wildcard,
            };
            let named = listener.services.iter().filter(|service| service.name != WILDCARD);
            bindings.extend(named.map(|it| bind(it.name.clone(), it.hosts.clone(), false)));
            if listener.services.iter().any(|service| service.name == WILDCARD) {
                let others = self.behind_wildcard(listener);
                index = index.max(others.index);
                bindings.extend(others.value.into_iter().map(|it| bind(it, Vec::new(), true)));
            }
        }
        Indexed { index, value: bindings }
    }

    /// The peers that a service is exported to, by name or through `*`, in lower-cased order.
    /// The service `consul` is never exported.
    pub fn peers_importing(self, service: &str) -> Indexed<Vec<String>> {
        self.among_entries(in_name_order(peers_of(self.view, service).cloned()))
    }

    /// The other exported services whose chains may lead to this one, by their folded names.
    pub(crate) fn exported_referrers(self, service: &str) -> Vec<String> {
        // So that a mesh without peers watches no router for this.
        if self.view.all(&EXPORTS).first().is_none() {
            return Vec::new();
        }
        let referrers = with_referrers(self.view, service, &mut HashSet::new()).into_iter().skip(1);
        referrers.filter(|it| is_exported(self.view, it)).map(folded).collect()
    }

    /// The names that are exported to a peer, each once, in the order of their folded forms.
    pub(crate) fn exported_names(self, peer: &str) -> Vec<String> {
        let entry = self.config::<ExportedServices>(ExportedServices::NAME).value;
        let exports = entry.iter().flat_map(|entry| &entry.services);
        let for_peer = exports.filter(|it| it.consumers.iter().any(|it| same_name(&it.peer, peer)));
        let mut names = Vec::from_iter(for_peer.map(|it| it.name.clone()));
        if names.iter().any(|name| name == WILDCARD) {
            names.extend(self.typical_service_names().value);
            let routed =
                ConfigKind::ROUTING.into_iter().flat_map(|kind| self.config_entries(kind).value);
            names.extend(routed.map(|entry| entry.name().to_owned()));
        }
        let mut by_key = BTreeMap::new();
        for name in names {
            let key = folded(&name);
            if key != WILDCARD && key != SERVERS && !key.ends_with(SIDECAR_SUFFIX) {
                by_key.entry(key).or_insert(name);
            }
        }
        by_key.into_values().collect()
    }

    fn behind_wildcard(self, listener: &IngressListener) -> Indexed<Vec<String>> {
        let named = listener.services.iter().map(|service| &*service.name);
        let left_out: HashSet<_> = named.chain([SERVERS]).map(folded).collect();
        let mut names = self.at_home().typical_service_names();
        names.value.retain(|service| {
            !left_out.contains(&folded(service))
                && protocol_of(service, |kind, name| self.entry(kind, name)) == listener.protocol
        });
        names
    }

    pub(super) fn entry(self, kind: ConfigKind, name: &str) -> Option<ConfigEntry> {
        self.view.get(&ENTRIES, (HOME, kind.as_str(), name)).cloned()
    }

    /// The view of the services that config entries are about.
    pub(in crate::catalog) fn at_home(self) -> Self {
        Self::new(self.view)
    }

    pub(in crate::catalog) fn among_entries<T>(self, value: T) -> Indexed<T> {
        Indexed { index: self.highest(HOME, &[Counted::ConfigEntries]), value }
    }
}

/// Each name once, in its first spelling.
pub(in crate::catalog) fn in_name_order(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut spellings = BTreeMap::new();
    for name in names {
        spellings.entry(folded(&name)).or_insert(name);
    }
    spellings.into_values().collect()
}
